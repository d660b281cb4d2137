"""Admins' rules, and how they combine with a caller's options into a request's terms."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from sayso.gate.asking import Ask
from sayso.gate.policy.people import ADMINS
from sayso.gate.request import Terms

RuleName = Literal[
    "timeout",
    "meeting-timeout",
    "approvers",
    "quorum",
    "self-approval",
    "remind",
    "escalate",
    "auto-approve",
    "retention",
]


class Rule(Struct, frozen=True, omit_defaults=True):
    name: RuleName
    channel: str | None = None
    tool: str | None = None  # a pattern, in lower case
    seconds: float | None = None  # None is `never` or `off`
    people: tuple[str, ...] = ()
    count: int = 1
    on: bool = False

    @property
    def scope(self) -> tuple[str, str, str]:
        return self.name, self.channel or "", self.tool or ""

    def matches(self, channel: str | None, tool: str | None) -> bool:
        pattern = self.tool and self.tool.replace("[", "[[]")  # only `*` and `?` are special
        covers_tool = pattern is None or (tool is not None and fnmatchcase(tool.casefold(), pattern))
        return covers_tool and self.channel in (None, channel)

    def overlaps(self, other: "Rule") -> bool:
        """Whether some request could match both rules."""
        same_channel = self.channel is None or other.channel in (None, self.channel)
        return same_channel and _share_a_name(self.tool or "*", other.tool or "*")


DEFAULTS: dict[RuleName, Rule] = {
    rule.name: rule
    for rule in (
        Rule("timeout", seconds=15 * 60),
        Rule("meeting-timeout", seconds=2 * 60),
        Rule("approvers", people=(ADMINS,)),
        Rule("quorum", count=1),
        Rule("self-approval", on=True),
        Rule("remind"),
        Rule("escalate"),
        Rule("auto-approve"),
        Rule("retention"),
    )
}


def applying(rules: Iterable[Rule], channel: str | None, tool: str | None) -> dict[RuleName, Rule]:
    """For each rule name, the admins' rule that applies here. A missing name means the default."""
    matching = sorted((rule for rule in rules if rule.matches(channel, tool)), key=_rank)
    return {rule.name: rule for rule in matching}


def _rank(rule: Rule) -> tuple[object, ...]:
    holds_anyway = {"quorum": rule.count, "self-approval": int(not rule.on)}.get(rule.name, 0)
    specific = (rule.tool is not None, rule.channel is not None, *_narrowness(rule.tool))
    return holds_anyway, *specific, not rule.on, rule.scope  # in a tie, the rule that does not auto-approve wins


def _narrowness(pattern: str | None) -> tuple[bool, int]:
    """A sort key. An exact name is the narrowest, and then the pattern with the most literal characters."""
    if pattern is None:
        return False, -1
    wildcards = pattern.count("*") + pattern.count("?")
    return not wildcards, len(pattern) - wildcards


def _share_a_name(one: str, other: str) -> bool:
    """Whether some name matches both patterns. It tries every way to match their wildcards."""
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


def overruling(rules: Iterable[Rule], rule: Rule) -> Iterator[Rule]:
    """The rules that override this one, in all or part of its scope."""
    for other in rules:
        if other.name == rule.name:
            beats = _rank(other) > _rank(rule) and _value(other) != _value(rule)
        else:
            beats = (rule.name, other.name) == ("auto-approve", "quorum") and rule.on and other.count > 1
        if beats and other.overlaps(rule):
            yield other


def _value(rule: Rule) -> tuple[object, ...]:
    return rule.seconds, set(rule.people), rule.count, rule.on


def too_late(rules: Iterable[Rule], changed: Rule) -> Iterator[tuple[Rule, Rule]]:
    """The (reminder or escalation, timeout) pairs that this change affects, where the timeout comes first."""
    names = ("timeout", "remind", "escalate")
    near = [each for each in rules if each.name in names and changed.name in names and each.overlaps(changed)]
    if all(each.name == "timeout" for each in near):
        return
    found = set()
    for other in (changed, *near):
        tool = max(changed.tool, other.tool, key=_narrowness)
        in_force = DEFAULTS | applying(near, changed.channel or other.channel, tool)
        timeout = in_force["timeout"]
        for timer in (in_force["remind"], in_force["escalate"]):
            late = timer.seconds and timeout.seconds and timer.seconds >= timeout.seconds
            if late and changed.name in ("timeout", timer.name) and (timer, timeout) not in found:
                found.add((timer, timeout))
                yield timer, timeout


def terms_for(ask: Ask, admins_set: dict[RuleName, Rule], *, in_meeting: bool) -> Terms:
    """A caller's option replaces a default, but can only tighten what an admin has set."""
    rules = DEFAULTS | admins_set
    timeouts = [ask.timeout_s]
    if ask.timeout_s is None or "timeout" in admins_set:
        timeouts.append(rules["timeout"].seconds)
    if in_meeting:
        timeouts.append(rules["meeting-timeout"].seconds)
    chosen = ask.approvers is not None
    is_action = ask.question is None
    quorum = max(ask.quorum or 1, rules["quorum"].count) if is_action else 1
    return Terms(
        approvers=rules["approvers"].people if ask.approvers is None else ask.approvers,
        within=rules["approvers"].people if chosen and "approvers" in admins_set else (),
        chosen=chosen,
        exclude=ask.exclude,
        quorum=quorum,
        self_approval=rules["self-approval"].on,
        # A rule never replaces a quorum of two or more people.
        auto=is_action and ask.auto_approvable and rules["auto-approve"].on and quorum == 1,
        timeout_s=min(filter(None, timeouts), default=None),
        remind_s=rules["remind"].seconds,
        escalate_s=rules["escalate"].seconds,
        escalate_to=rules["escalate"].people,
    )
