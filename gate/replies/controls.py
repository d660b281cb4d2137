"""Reads the control words. They are commands, so they are the same in every language."""

import re

from sayso.gate.codes import CODE_PATTERN
from sayso.gate.replies.parts import Part, codes_in
from sayso.gate.replies.reading import Reading

OPENERS = frozenset({"stop", "pause", "resume", "status", "extend", "revoke"})
_STOPS = ("stop", "stop it", "stop that", "stop all", "stop everything")
_EXTEND = re.compile(
    rf"extend(?: (?:it|this|that|(?:the|this) (?:deadline|request|time|timeout)))?(?: (?P<before>{CODE_PATTERN}))?"
    r"(?: by| for)?(?: another)?(?: (?P<length>\d.{0,40}?|(?:an? |one )?(?:minute|hour|day|week)|half an hour))??"
    rf"(?: more| longer)?(?:(?: for| on)? (?P<after>{CODE_PATTERN}))?"
)
_REVOKE = re.compile(
    r"revoke(?: it| this| that|(?: all)?(?: the| my| this| that| these)?(?: grants?)?)"
    rf"(?:(?: on| for)?(?:(?: and| ,)? {CODE_PATTERN}){{1,20}})?"
)


def control(parts: list[Part]) -> Reading | None:
    said = [part.text for part in parts if part.kind != "polite"]
    words = " ".join(said).strip(" ,.!?")
    if words in _STOPS:
        return Reading("control", control="stop")
    if words in ("pause", "resume", "status"):
        return Reading("control", control=words)
    if _REVOKE.fullmatch(words):
        return Reading("control", codes_in(parts), control="revoke")
    if match := _EXTEND.fullmatch(words.replace(" . ", ".")):
        codes = tuple(code.upper() for code in match.group("before", "after") if code)
        return Reading("control", codes, control="extend", length=_in_digits(match["length"] or ""))
    return None


def _in_digits(length: str) -> str:
    if length == "half an hour":
        return "30 minutes"
    return f"1 {length.split()[-1]}" if length[:1].isalpha() else length.replace(" more ", " ")
