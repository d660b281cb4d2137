"""Reads a yes or an agreement. Every part of it must be known."""

from dataclasses import replace
from itertools import pairwise

from sayso.gate.replies.parts import Part, codes_in
from sayso.gate.replies.reading import Reading
from sayso.gate.replies.search import warnings_in
from sayso.gate.replies.words import span

_AROUND = {"polite", "pause", "lead_in", "and", "code", "all"}


def whole_yes(parts: list[Part]) -> Reading | None:
    kinds = [part.kind for part in parts if part.kind != "pause"]
    said, codes = set(kinds) - _AROUND, codes_in(parts)
    if not said & {"yes", "agreement"} or not said <= {"yes", "agreement", "acknowledgement"}:
        return None
    # Only plain punctuation may stand beside a yes: `yes:` and `yes and` promise more, and `- yes` is a list.
    if parts[0].kind in ("pause", "and") or kinds[-1] in ("and", "lead_in"):
        return None
    if parts[-1].kind == "pause" and parts[-1].text not in ".!。":
        return None
    if parts[-1].text == "right ." or any(one.text == other.text == "." for one, other in pairwise(parts)):
        return None  # `approved, right.` asks, and `yes. . .` trails off
    kind = "yes" if "yes" in said else "agreement"
    if kind == "agreement" and "lead_in" in kinds:
        return None  # `oh, that's nice` is surprise or sarcasm
    if "all" in kinds and (codes or (kind, "all") not in pairwise(kinds)):
        return None  # `all approved` may be a report
    if "all" in kinds and kind == "agreement" and (kind, "all") not in pairwise(part.kind for part in parts):
        return None  # `sounds good, all` speaks to everyone
    if parts[0].text != "yes" and any(one.kind == "pause" and other.text == "all" for one, other in pairwise(parts)):
        return None  # so may `good to go, all`
    if len(codes) > 1 and len(said) > 1 and not _side_by_side(kinds):
        return None  # `yes K7Q2, noted M3X8` says a different thing about each
    return Reading("yes" if kind == "yes" else "agreement", codes, "all" in kinds)


def yes_with_note(parts: list[Part], words: list[str], typed: str) -> Reading | None:
    at = next((at for at, part in enumerate(parts) if part.kind == "note"), 0)
    head = parts[:at]
    while head and head[-1].kind == "pause":
        head.pop()
    if not (yes := whole_yes(head)):
        return None
    end = parts[at].end
    if end == len(words) or warnings_in(words[end:]) or not set(codes_in(parts[at:])) <= set(yes.codes):
        return None
    note = typed[span(typed, end - 1)[1] :]
    closing = len(note) - len(note.lstrip("*_"))  # the end of a bold `*note:*`
    return replace(yes, note=(note[closing:] if note[closing : closing + 1].isspace() else note).strip())


def _side_by_side(kinds: list[str]) -> bool:
    """Whether the codes make one list, with nothing but thanks after it."""
    return set(kinds[kinds.index("code") :]) <= {"code", "and", "polite"}
