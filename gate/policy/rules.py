"""An admin's rule, and which of two rules comes first."""

import re
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from sayso.gate.policy.people import ADMINS
from sayso.gate.request import GRANT_S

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
    "grants",
    "channel",
    "allow",
    "ask",
    "deny",
]
# These say what happens to a request. All the other rules are settings: they give a value.
VERDICTS: tuple[RuleName, ...] = ("allow", "ask", "deny")
MAX_RULES = 10_000


class Rule(Struct, frozen=True, omit_defaults=True):
    name: RuleName
    # Its scope. None matches everything.
    channel: str | None = None
    tool: str | None = None  # a pattern, in lower case
    client: str | None = None  # a token's name, in lower case
    command: str | None = None  # the text of a `CommandPattern`
    when: str | None = None  # the source of a `Condition`
    # Its value.
    seconds: float | None = None  # None is `never` or `off`
    people: tuple[str, ...] = ()
    count: int = 1
    on: bool = False
    to: str | None = None  # the channel that cards go to
    because: str | None = None

    @property
    def key(self) -> tuple[str, ...]:
        """Setting a rule replaces the one with the same key."""
        return self.name, self.channel or "", self.tool or "", self.client or "", self.command or "", self.when or ""

    @property
    def value(self) -> tuple[object, ...]:
        return self.seconds, frozenset(self.people), self.count, self.on, self.to

    @property
    def is_conditional(self) -> bool:
        """Whether it depends on a request's arguments."""
        return self.command is not None or self.when is not None

    def matches(self, channel: str | None, tool: str | None, client: str | None = None) -> bool:
        """Whether the rule is for this channel, tool and client. Its `command` and `when` are not looked at."""
        if self.channel not in (None, channel) or self.client not in (None, client and client.casefold()):
            return False
        if self.tool is None or tool is None:
            return self.tool is None
        name = tool.casefold()
        # Only `*` and `?` are special. The first test spares an exact name the compiling of a pattern.
        return name == self.tool or fnmatchcase(name, self.tool.replace("[", "[[]"))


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
        Rule("grants", seconds=GRANT_S),
        Rule("channel"),
    )
}


def tier(rule: Rule) -> tuple[object, ...]:
    """Of two matching settings with one name, the one in the higher tier wins."""
    holds_anyway = {"quorum": rule.count, "self-approval": int(not rule.on)}.get(rule.name, 0)
    conditions = rule.when is not None, rule.command is not None
    # The caller names the channel, so a rule for one channel must not use a condition to pass a client's or a tool's.
    first = conditions if rule.channel is None else (False, False)
    names = rule.client is not None, rule.tool is not None, rule.channel is not None
    return holds_anyway, *first, *names, *conditions, *narrowness(rule.tool)


def rank(rule: Rule) -> tuple[object, ...]:
    """`tier`, with no ties. In a tie, the rule that does not auto-approve wins."""
    return *tier(rule), not rule.on, rule.key


def narrowness(pattern: str | None) -> tuple[bool, int]:
    """A sort key. An exact name is the narrowest, and then the pattern with the most literal characters."""
    if pattern is None:
        return False, -1
    wildcards = pattern.count("*") + pattern.count("?")
    return not wildcards, len(pattern) - wildcards


def fixed_start(pattern: str | None) -> str:
    """The part of a tool pattern before its first wildcard."""
    return re.split(r"[*?]", pattern or "", maxsplit=1)[0]
