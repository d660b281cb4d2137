"""Skips the rules that are about other values, so that a rule for each of 1,000 customers does not slow an ask."""

from collections.abc import Sequence
from typing import Any

from sayso.gate.policy.action import condition_of
from sayso.gate.policy.conditions import Undecided
from sayso.gate.policy.conditions.values import kind_of
from sayso.gate.policy.rules import Rule


class ByValue:
    """A list of rules, indexed by the value that each requires of an argument."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._others: list[int] = []
        self._places: dict[tuple[str, str], dict[object, list[int]]] = {}  # by argument and kind, and then by value
        for place, rule in enumerate(rules):
            # A `command:` rule matters even if its condition is false: a line that may hide a match is not allowed.
            condition = condition_of(rule.when) if rule.when and not rule.command else None
            if condition is None or isinstance(condition, Undecided) or condition.requires is None:
                self._others.append(place)
            else:
                name, value = condition.requires
                self._places.setdefault((name, kind_of(value)), {}).setdefault(value, []).append(place)

    def for_args(self, args: dict[str, Any]) -> list[Rule]:
        """In their order, without those whose condition is sure to be false."""
        places = self._others.copy()
        for (name, kind), by_value in self._places.items():
            if kind_of(args.get(name)) == kind:
                places += by_value.get(args[name], ())
            else:  # the argument is missing or of another kind, so these must be tried, and may be undecided
                places += (place for each in by_value.values() for place in each)
        return [self._rules[place] for place in sorted(places)]
