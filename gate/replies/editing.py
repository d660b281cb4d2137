"""Reads `edit K7Q2 amount=50 note="a b"`. It is a command, so it is the same in every language."""

import re

from sayso.gate.codes import CODE_PATTERN
from sayso.gate.errors import BadValue, Refused
from sayso.gate.replies.reading import Reading

_NAME = r"[^\s=,\"“”]{1,200}+"
_COMMAND = re.compile(
    rf"(?:please )?`?(?:(?P<before>{CODE_PATTERN})[:,]?\s++)?edit\b`?:?\s*+`?"
    rf"(?:[*`]?(?P<after>{CODE_PATTERN})[*`]?[:,]?(?:\s++(?!=)|\Z)`?)?"
    rf"(?P<rest>{_NAME}\s*+=.*|(?:\w++:? (?:to )?[$\d]\S*+)?\Z)",
    re.IGNORECASE | re.DOTALL,
)
_ASSIGNED = re.compile(rf"({_NAME})\s*+=[ \t]*+")
_VALUE = re.compile(
    r"""(?:["“”„](?P<double>(?:\\.|[^\\])*?)["“”]|['‘’](?P<single>.*?)['‘’]|`(?P<ticked>[^`]*+)`"""
    r"""|(?P<bare>(?:[\[{].*?[\]}])|(?:[^\s"“”„'‘’`\[{]\S*?)))"""
    rf"(?:[,;]?\s*+\Z|[,;]?\s++(?:and\s++)?(?={_NAME}\s*+=))",
    re.DOTALL,
)
_ESCAPED_QUOTE = re.compile(r'\\(["“”])')
_MOST = 50


def edit_command(typed: str) -> Reading | None:
    """It is also an objection, which is what it does wherever it cannot edit."""
    if not (match := _COMMAND.match(typed)):
        return None
    rest, codes = match["rest"], tuple(code.upper() for code in match.group("before", "after") if code)
    in_a_code_span = typed.count("`", 0, match.start("rest")) % 2
    return Reading("objection", codes, edit=rest.removesuffix("`") if in_a_code_span else rest)


def assignments(text: str) -> dict[str, str]:
    """The text for each name, without its quotes. Raises `Refused`."""
    found: dict[str, str] = {}
    at = 0
    while at < len(text) or not found:
        if not (named := _ASSIGNED.match(text, at)) or len(found) == _MOST:
            raise Refused("Give each change as name=value.")
        if not (value := _VALUE.match(text, named.end())):
            raise BadValue(named[1], 'needs one value. Put text that has spaces in quotes, as in "a b".')
        if named[1] in found:
            raise BadValue(named[1], "is given twice.")
        words = value[value.lastgroup or 0]
        found[named[1]], at = _ESCAPED_QUOTE.sub('"', words) if value.lastgroup == "double" else words, value.end()
    return found
