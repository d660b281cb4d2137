"""How one set of rules differs from another."""

from collections.abc import Iterable
from typing import NamedTuple

from sayso.gate.policy.rules import DEFAULTS, Rule

_ORDER = [*DEFAULTS, "deny", "ask", "allow"]


class Change(NamedTuple):
    old: Rule | None  # None if the rule is added
    new: Rule | None  # None if it is removed

    @property
    def rule(self) -> Rule:
        rule = self.new or self.old
        assert rule
        return rule


def order(rule: Rule) -> tuple[object, ...]:
    """A sort key for people who read rules: settings first, and then the verdicts from the strongest down."""
    return _ORDER.index(rule.name), rule.key


def is_same(one: Rule, other: Rule) -> bool:
    """Whether two rules with one key do the same."""
    return one is other or (one.value, one.because) == (other.value, other.because)


def difference(old: Iterable[Rule], new: Iterable[Rule]) -> list[Change]:
    left = {rule.key: rule for rule in old}
    pairs = [Change(left.pop(rule.key, None), rule) for rule in new]
    changed = (each for each in pairs if not (each.old and is_same(each.old, each.rule)))
    return sorted([*changed, *(Change(rule, None) for rule in left.values())], key=lambda each: order(each.rule))
