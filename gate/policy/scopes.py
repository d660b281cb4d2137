"""Compares the scopes of two rules, without a request. It decides no request."""

import operator
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from sayso.gate.commands.line import CommandLine, read_line
from sayso.gate.commands.patterns import READ_ONLY
from sayso.gate.errors import Refused
from sayso.gate.policy.action import pattern_of
from sayso.gate.policy.conditions.syntax import Node, parse
from sayso.gate.policy.rules import MAX_RULES, Rule, fixed_start

Family = Literal["either", "tools", "commands"]  # `tools` are those that take no command line

_SHELL_TOOLS = ("bash", "sh", "shell", "run", "exec", "terminal", "run_command", "run_shell_command")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARE |= {"==": operator.eq, "!=": operator.ne}
_UNUSUAL = "zq9"  # stands for a wildcard; no real pattern asks for it
_remembered = lru_cache(maxsize=2 * MAX_RULES)


class _Test(NamedTuple):
    """A condition that only compares one thing with a number, or with a text."""

    subject: object
    op: str
    value: Any

    def passes(self, value: Any) -> bool:
        return bool(_COMPARE[self.op](value, self.value))


def overlap(one: Rule, other: Rule) -> bool:
    """Whether a request is likely to match both rules."""
    return (
        (one.channel is None or other.channel in (None, one.channel))
        and (one.client is None or other.client in (None, one.client))
        and share_a_name(one.tool or "*", other.tool or "*")
        and (not (one.when and other.when) or any(a and b for a, b in _outcomes(one.when, other.when)))
        and _share_a_command(one, other)
    )


def includes(wide: Rule, narrow: Rule) -> bool:
    """Whether every request that matches `narrow` also matches `wide`."""
    return (
        wide.channel in (None, narrow.channel)
        and wide.client in (None, narrow.client)
        and _includes_names(wide, narrow.tool or "*")
        and all(a or not b for a, b in _outcomes(wide.when, narrow.when))
        and (wide.command in (None, narrow.command) or _finds(wide.command, narrow.command))
    )


@_remembered
def meaning(condition: str) -> object:
    """Equal for two conditions that differ only in spacing, quotes or needless brackets."""
    return _shape(tree) if (tree := _tree(condition)) else condition


def identity(rule: Rule) -> tuple[object, ...]:
    """`Rule.key`, but equal for two spellings of one condition."""
    return *rule.key[:-1], rule.when and meaning(rule.when)


def compared_with(condition: str, variable: str) -> list[str]:
    """The texts that a condition expects this variable to equal."""
    found = []
    for node in _walk(_tree(condition)) if variable in condition else ():
        if node.op in ("==", "!=", "in") and any((each.op, each.value) == ("name", variable) for each in node.parts):
            items = (item for part in node.parts for item in (part.parts if part.op == "list" else (part,)))
            found += [item.value for item in items if item.op == "literal" and isinstance(item.value, str)]
    return list(dict.fromkeys(found))


def equality(rule: Rule) -> tuple[object, object]:
    """What its condition looks at and the one value that it accepts, if it is that simple. Otherwise two Nones."""
    test = _test(rule.when) if rule.when else None
    return (test.subject, test.value) if test and test.op == "==" else (None, None)


def family(rule: Rule) -> Family:
    if rule.command:
        return "either" if rule.tool else "commands"
    return "either" if not rule.tool or _may_be_a_shell(rule.tool) else "tools"


def may_meet(one: Family, other: Family) -> bool:
    """`command:read-only` and `tool:refund` could meet in theory, but to say so would be noise."""
    return one == other or "either" in (one, other)


@_remembered
def _may_be_a_shell(pattern: str) -> bool:
    start = fixed_start(pattern)
    return any(name.startswith(start) and share_a_name(pattern, name) for name in _SHELL_TOOLS)


def program_of(rule: Rule) -> str | None:
    """The one program that its `command:` is about, if there is one."""
    first = (rule.command or READ_ONLY).split()[0]
    return first.rpartition("/")[2].lower() if first != READ_ONLY and re.fullmatch(r"[\w./-]+", first) else None


@_remembered
def share_a_name(one: str, other: str) -> bool:
    """Whether some name matches both patterns. It tries every way to match their wildcards."""
    if "*" in (one, other) or one == other:
        return True
    ahead, reached = [(0, 0)], set()
    while ahead:
        if (place := ahead.pop()) not in reached:
            reached.add(place)
            i, j = place
            a, b = one[i : i + 1], other[j : j + 1]
            if "*" in (a, b):
                ahead += [(i + len(a), j), (i, j + len(b))]
            elif a and b and (a == b or "?" in (a, b)):
                ahead.append((i + 1, j + 1))
    return (len(one), len(other)) in reached


def _includes_names(wide: Rule, pattern: str) -> bool:
    if wide.tool in (None, pattern):
        return True
    names = (pattern.replace("*", ""), pattern.replace("*", _UNUSUAL * 70))
    return all(wide.matches(wide.channel, name, wide.client) for name in names)


def _share_a_command(one: Rule, other: Rule) -> bool:
    if one.command and other.command:
        return one.command == other.command or _finds(one.command, other.command) or _finds(other.command, one.command)
    return not (one.command or other.command) or may_meet(family(one), family(other))


def _finds(wide: str | None, narrow: str | None) -> bool:
    if wide is None or narrow is None or narrow == READ_ONLY:
        return wide == "*" and narrow is not None
    return pattern_of(wide).is_in(_sample(narrow))


@_remembered
def _sample(pattern: str) -> CommandLine:
    return read_line(re.sub(r"[*?]", _UNUSUAL, pattern))


def _outcomes(one: str | None, other: str | None) -> list[tuple[bool, bool]]:
    """The ways in which two conditions may come out together. When that is not known, it is every way."""
    if one is None or other is None:
        return [(True, True), (one is None, other is None)]
    if meaning(one) == meaning(other):
        return [(True, True)]
    a, b = _test(one), _test(other)
    if not (a and b and a.subject == b.subject and isinstance(a.value, str) == isinstance(b.value, str)):
        return [(True, True), (True, False), (False, True)]
    if isinstance(a.value, str):
        values = [a.value, b.value, f"{a.value}{b.value}{_UNUSUAL}"]
    else:
        low, high = sorted((a.value, b.value))
        values = [float("-inf"), low, (low + high) / 2, high, float("inf")]
    return [(a.passes(value), b.passes(value)) for value in values]


@_remembered
def _test(condition: str) -> _Test | None:
    match meaning(condition):
        case (str(op), _, _, subject, ("literal", kind, value)) if op in _COMPARE:
            if kind in (int, float) or (kind is str and op in ("==", "!=")):
                return _Test(subject, op, value)
    return None


def _tree(condition: str) -> Node | None:
    try:
        return parse(condition)
    except Refused:  # it was stored by a version that took it
        return None


def _shape(node: Node) -> object:
    return node.op, type(node.value), node.value, *map(_shape, node.parts)


def _walk(node: Node | None) -> Iterator[Node]:
    if node:
        yield node
        for part in node.parts:
            yield from _walk(part)
