"""The time now, and lengths of time as people type and read them."""

import re
from datetime import UTC, datetime, timedelta

from sayso.gate.errors import Refused

SHORTEST_S = 1
LONGEST_S = 30 * 24 * 3600
# Every number needs its unit: `30` and `1:30` could each mean two things.
_WITH_UNITS = re.compile(r"(\d+(\.\d+)? ?[a-z]+,? ?){1,5}", re.ASCII)


def now() -> datetime:
    return datetime.now(UTC)


def parse_duration(text: str, *, longest_s: float = LONGEST_S) -> float:
    """Seconds in `90s`, `30 min` or `1h30m`."""
    typed = " ".join(word for word in text[:80].lower().split() if word != "and")
    seconds = _seconds(typed) if len(text) <= 80 and _WITH_UNITS.fullmatch(typed) else None
    if not isinstance(seconds, int | float):
        raise Refused(f"{text[:80]!r} is not a length of time. Give a unit, as in 90s, 30 min or 1h30m.")
    if not SHORTEST_S <= seconds <= longest_s:
        raise Refused(f"{text!r} is out of range: give from 1 second to {describe_duration(longest_s)}.")
    return float(seconds)


def _seconds(typed: str) -> object:
    if typed.removesuffix("s").isdigit():  # as an installed hook gives it, on every call
        return int(typed[:-1])
    import pytimeparse2  # slow to import

    return pytimeparse2.parse(typed)


def describe_duration(seconds: float) -> str:
    import humanize  # slow to import, and clients seldom get here

    return humanize.precisedelta(timedelta(seconds=round(seconds)), suppress=["years", "months"])
