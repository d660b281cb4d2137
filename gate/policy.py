"""Admins' rules, and the terms that they and a caller's options come to."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from sayso.gate.asking import Ask
from sayso.gate.people import ADMINS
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
        covers_tool = self.tool is None or (tool is not None and fnmatchcase(tool.casefold(), self.tool))
        return covers_tool and self.channel in (None, channel)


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
    """The admins' rule of each name that holds here. A name that is missing has its default."""
    matching = sorted((rule for rule in rules if rule.matches(channel, tool)), key=_rank)
    return {rule.name: rule for rule in matching}


def _rank(rule: Rule) -> tuple[object, ...]:
    holds_anyway = {"quorum": rule.count, "self-approval": int(not rule.on)}.get(rule.name, 0)
    specific = (rule.tool is not None, rule.channel is not None, len(rule.tool or ""))
    return holds_anyway, *specific, not rule.on, rule.scope  # a tie never falls to auto-approval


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
        # A quorum always holds, and a rule is not two people.
        auto=is_action and ask.auto_approvable and rules["auto-approve"].on and quorum == 1,
        timeout_s=min((seconds for seconds in timeouts if seconds is not None), default=None),
        remind_s=rules["remind"].seconds,
        escalate_s=rules["escalate"].seconds,
        escalate_to=rules["escalate"].people,
    )
