"""Finds the rules that keep another rule from working."""

from collections.abc import Iterable, Iterator

from sayso.gate.policy.policy import Policy
from sayso.gate.policy.rules import DEFAULTS, Rule, narrowness, rank


def overlap(one: Rule, other: Rule) -> bool:
    """Whether some request could match both rules."""
    same_channel = one.channel is None or other.channel in (None, one.channel)
    return same_channel and _share_a_name(one.tool or "*", other.tool or "*")


def overruling(rules: Iterable[Rule], rule: Rule) -> Iterator[Rule]:
    """The rules that override this one, in all or part of its scope."""
    for other in rules:
        if other.name == rule.name:
            beats = rank(other) > rank(rule) and other.value != rule.value
        else:
            beats = (rule.name, other.name) == ("auto-approve", "quorum") and rule.on and other.count > 1
        if beats and overlap(other, rule):
            yield other


def too_late(rules: Iterable[Rule], changed: Rule) -> Iterator[tuple[Rule, Rule]]:
    """The (reminder or escalation, timeout) pairs that this change affects, where the timeout comes first."""
    names = ("timeout", "remind", "escalate")
    near = [each for each in rules if each.name in names and changed.name in names and overlap(each, changed)]
    if all(each.name == "timeout" for each in near):
        return
    found, policy = set(), Policy(near)
    for other in (changed, *near):
        tool = max(changed.tool, other.tool, key=narrowness)
        in_force = DEFAULTS | policy.applying(changed.channel or other.channel, tool)
        timeout = in_force["timeout"]
        for timer in (in_force["remind"], in_force["escalate"]):
            late = timer.seconds and timeout.seconds and timer.seconds >= timeout.seconds
            if late and changed.name in ("timeout", timer.name) and (timer, timeout) not in found:
                found.add((timer, timeout))
                yield timer, timeout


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
