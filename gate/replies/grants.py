"""Reads the `for 30m` that makes a yes a grant, and notices other ways of asking for one."""

import re
from contextlib import suppress
from dataclasses import replace

from sayso.gate.clock import parse_duration
from sayso.gate.errors import Refused
from sayso.gate.replies.parts import parts_of
from sayso.gate.replies.reading import Reading
from sayso.gate.replies.yeses import whole_yes, yes_with_note

_NUMBERS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "eight": 8, "ten": 10}
_NUMBERS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty-five": 45, "sixty": 60, "ninety": 90}
_UNIT = r"(?:s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)"
_IN_DIGITS = rf"\d{{1,6}}(?: \. \d{{1,2}})?[ -]?{_UNIT}"
_IN_WORDS = rf"(?:(?:{'|'.join(_NUMBERS)}) |(?<=next ))(?:min|minute|hr|hour|day|week)s?"
_HALF_AN_HOUR = r"(?:a )?half[ -](?:an[ -])?hour"
_LENGTH = rf"{_IN_DIGITS}(?:(?: and)? ?{_IN_DIGITS})?|{_HALF_AN_HOUR}|{_IN_WORDS}"
_FOR = re.compile(rf"(?: [,–—-])? for (?:(?:the )?next )?(?P<length>{_LENGTH})(?= |\Z)", re.ASCII)
# What may stand before `for`. After any other verb the time is the action's: `run it for 30m`, `book it for 2 days`.
_PERMISSION = re.compile(
    r"(?!shipit)\S+|(?:(?:i|we) )?(?:approve|allow|authori[sz]e)(?: (?:it|this|that|(?:the|this) request))?"
    r"|(?:you (?:can|may) )?(?:go ahead|proceed)|good to go|green light|permission (?:granted|given)|/ (?:approve|lgtm)"
)
_WISH = re.compile(
    rf"\b(?:always|forever|from now on|every time|(?:don't|dont|do not|never) ask (?:me )?again|stop asking"
    rf"|for (?:today|the (?:day|rest|next|session)|this (?:session|thread)|a (?:while|bit|few|couple)))\b"
    rf"|(?<!\bin )(?<!\bafter )\b(?:{_LENGTH})(?= |\Z)|\bfor \d\d?(?: [.!])?\Z"
)
_ALWAYS_YES = re.compile(r"always (?:yes|allow|approve)(?: it| this| that| these)?(?: [.!])?")
_LONGEST_WISH = 12  # words
_BLANK = "\0"  # stands for a word of the length, so that the other words keep their places


def yes_with_grant(words: list[str], typed: str) -> Reading | None:
    """Without its length of time, the reply must be a yes by the usual rules. An agreement is not enough."""
    match = _FOR.search(text := " ".join(words)) if "for" in words else None
    if match is None or (seconds := _seconds(match["length"])) is None:
        return None
    start = len(text[: match.start()].split(" "))
    end = start + match[0].count(" ")
    parts = parts_of([*words[:start], *[_BLANK] * (end - start), *words[end:]])
    parts = [part for part in parts if not start <= part.start < end]
    before = [
        part for part in parts if part.start < start and part.kind not in ("pause", "polite", "code", "and", "all")
    ]
    kinds = {part.kind for part in before}
    if "yes" not in kinds or "note" in kinds or not _PERMISSION.fullmatch(before[-1].text):
        return None
    yes = whole_yes(parts) or yes_with_note(parts, words, typed)
    return replace(yes, grant_s=seconds) if yes else None


def noting_a_wish(reading: Reading, words: list[str]) -> Reading:
    """For a reply that decides nothing: marks it if its writer seems to want a grant."""
    if len(words) > _LONGEST_WISH or (reading.kind == "other" and words[:1] != ["always"]):
        return reading
    text = " ".join(words)
    if reading.kind == "other":
        return Reading("acknowledgement", wants_grant=True) if _ALWAYS_YES.fullmatch(text) else reading
    wish = _WISH.search(text)
    # In an objection, a length of time is a delay: `wait 10 minutes`.
    wants = wish is not None and (reading.kind == "acknowledgement" or "ask" in wish[0])
    return replace(reading, wants_grant=True) if wants else reading


def _seconds(length: str) -> float | None:
    if "half" in length:
        return 1800.0
    if length[0].isalpha():
        number, _, unit = length.rpartition(" ")
        length = f"{_NUMBERS.get(number, 1)} {unit}"
    with suppress(Refused):
        return parse_duration(length.replace(" . ", ".").replace("-", " "))
    return None
