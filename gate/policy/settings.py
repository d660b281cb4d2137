"""Picks the value of each setting for an action. Where more than one rule may apply, the stricter value holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from sayso.gate.policy.action import Action, condition_of
from sayso.gate.policy.conditions import Undecided
from sayso.gate.policy.rules import DEFAULTS, Rule, RuleName, tier


@dataclass(slots=True)
class Choice:
    """The rules that may give one setting its value, highest first."""

    rules: list[Rule] = field(default_factory=list)
    undecided: list[tuple[Rule, Undecided]] = field(default_factory=list)


def choose(name: RuleName, ranked: Sequence[Rule], action: Action) -> Choice:
    """`ranked` are the rules of this name for the action's channel, tool and client, highest first."""
    choice, certain = Choice(), None
    for rule in ranked:
        # Two conditions in one tier can both be true, and neither is more specific. Then both rules hold.
        if certain and not (certain.is_conditional and tier(rule) == tier(certain)):
            break
        holds = action.has_command(rule) and action.meets_condition(rule)
        if isinstance(holds, Undecided):
            choice.undecided.append((rule, holds))
            holds = _worst_case(rule) if name == "approvers" else holds
        if holds is not False:
            choice.rules.append(rule)
        if holds is True and action.has_only_command(rule):
            certain = rule
    if choice.rules and not certain:
        choice.rules.append(DEFAULTS[name])
    return choice


def _worst_case(rule: Rule) -> bool | Undecided:
    """No group of people is stricter than another. But under a threshold, the risk is that the number is large."""
    condition = condition_of(rule.when or "")
    large = None if isinstance(condition, Undecided) else condition.for_a_huge_number
    return Undecided("") if large is None else large


def strictest(rules: Sequence[Rule]) -> Rule:
    """One rule that is as strict as each of these, which have one name."""
    first = rules[0]
    if all(rule.value == first.value for rule in rules):
        return first
    match first.name:
        case "approvers":  # each rule's people must say yes, which `Ruling.panels` sees to
            return Rule("approvers", people=tuple(dict.fromkeys(id for rule in rules for id in rule.people)))
        case "quorum":
            return max(rules, key=lambda rule: rule.count)
        case "self-approval" | "auto-approve":
            return min(rules, key=lambda rule: rule.on)
        case "escalate":  # it lets more people answer
            return DEFAULTS["escalate"]
        case "grants":
            return min(rules, key=lambda rule: rule.seconds or 0)
        case "channel":
            return first
        case _:
            return min(rules, key=lambda rule: rule.seconds or math.inf)
