"""Reads a no, with the reason that follows it."""

import re

from sayso.gate.replies.parts import AGREEING, Part, codes_in
from sayso.gate.replies.reading import Reading
from sayso.gate.replies.words import span

_PREDICATES = {"is", "was", "looks", "seems", "can", "may", "should", "stays", "good"}
_OPENING_MARKS = re.compile(r"(?<=\s)[-.!*_`]{1,8}\Z")  # part of a word, as in `--force` and `.env`


def whole_no(parts: list[Part]) -> Reading | None:
    kinds, codes = {part.kind for part in parts}, codes_in(parts)
    rest = kinds - {"polite", "pause", "code" if codes else "all"} - ({"and"} if len(codes) > 1 else set())
    return Reading("no", codes, "all" in kinds) if rest == {"no"} else None


def no_with_reason(parts: list[Part], typed: str) -> Reading | None:
    end = 0
    for at, part in enumerate(parts):
        follows_code = end > 0 and parts[end - 1].kind == "code"
        joins = follows_code and at + 1 < len(parts) and parts[at + 1].kind in ("code", "no")
        if part.kind in ("no", "code", "all", "polite"):
            end = at + 1
        elif not (joins and part.kind in ("pause", "and")):
            break
    if _opens_a_remark(parts, end - 1):
        end = max(at for at, part in enumerate(parts[: end - 1]) if part.kind not in ("pause", "and")) + 1
    head = whole_no(parts[:end])
    if head is None or end == len(parts):
        return None
    if parts[end].kind != "pause" and parts[end - 1].kind != "code":
        return None  # `no idea`
    rest = [part for part in parts[end:] if part.kind != "pause"]
    first = next((part.kind for part in rest if part.kind not in ("polite", "lead_in")), None)
    mentioned = tuple(code for code in codes_in(rest) if code not in head.codes)
    about_another = bool(head.codes and mentioned)  # `no K7Q2, yes M3X8`
    if not rest or (first in AGREEING and not about_another) or rest[0].text == "?":
        return None  # `no, go ahead`
    before, start = parts[parts.index(rest[0]) - 1], span(typed, rest[0].start)[0]
    if marks := _OPENING_MARKS.search(typed, 0, start):
        start = marks.start()
    elif before.kind == "pause":
        start = span(typed, before.start)[1]
    return Reading("no", head.codes, head.all, typed[start:].strip(), mentioned=mentioned)


def _opens_a_remark(parts: list[Part], at: int) -> bool:
    """Whether this code, after another, starts a sentence of its own: `no K7Q2, M3X8 is fine`."""
    if not 0 < at < len(parts) - 1 or parts[at].kind != "code" or all(part.kind != "code" for part in parts[:at]):
        return False
    following = next((part for part in parts[at + 1 :] if part.kind != "pause"), None)
    if following and (following.kind in AGREEING or following.text.partition(" ")[0] in _PREDICATES):
        return True
    return parts[at - 1].kind == "pause" and parts[at + 1].kind != "pause"
