"""What rules see of a request, and whether a rule's `command:` and `when` hold for it."""

import re
import shlex
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from sayso.gate.asking import Ask, is_command_line
from sayso.gate.commands.line import CommandLine, SimpleCommand, read_line
from sayso.gate.commands.patterns import CommandPattern
from sayso.gate.errors import Refused
from sayso.gate.masking import mask, mask_args
from sayso.gate.masking.declared import without_secrets
from sayso.gate.policy.conditions import Condition, Facts, Undecided
from sayso.gate.policy.rules import Rule
from sayso.gate.request import Request

_USUAL_NAME = re.compile(r"(?:shell[-_]?)?(?:command|cmd)(?:s|[-_]?line)?|argv|script", re.IGNORECASE)
_MOST_COMPILED = 20_000
pattern_of = lru_cache(maxsize=_MOST_COMPILED)(CommandPattern)


@lru_cache(maxsize=_MOST_COMPILED)
def condition_of(source: str) -> Condition | Undecided:
    try:
        return Condition(source)
    except Refused:  # it was stored by a version that took it
        return Undecided("its condition is no longer valid")


@dataclass
class Action:
    tool: str
    args: dict[str, Any]  # the real ones, not masked
    shell: str | None = None
    secret: tuple[str, ...] = ()
    client: str | None = None
    requester: str | None = None
    channel: str | None = None  # where it was asked
    is_question: bool = False
    from_turn: bool = False
    auto_approvable: bool = False
    own_approvers: bool = False
    own_quorum: int = 0

    @classmethod
    def asked(
        cls, ask: Ask, *, client: str | None, requester: str | None, channel: str | None, from_turn: bool
    ) -> Self:
        return cls(
            tool=ask.tool or "question",
            args=ask.args,
            shell=ask.shell,
            secret=ask.secret,
            client=client,
            requester=requester,
            channel=channel,
            is_question=ask.question is not None,
            from_turn=from_turn,
            auto_approvable=ask.auto_approvable,
            own_approvers=ask.approvers is not None,
            own_quorum=ask.quorum or 0,
        )

    @classmethod
    def stored(cls, request: Request) -> Self:
        return cls(
            tool=request.tool,
            args=request.args,
            shell=request.shell,
            secret=request.secret,
            client=request.client,
            requester=request.requester,
            channel=request.asked_in or request.default_channel or request.channel,
            is_question=request.question is not None,
            from_turn=request.from_turn,
            auto_approvable=request.auto_approvable or request.terms.auto,
            own_approvers=request.terms.chosen,
            own_quorum=request.terms.own_quorum,
        )

    def masked(self) -> Self:
        """A copy to try rules on afterwards. With the real values, a condition could read a secret letter by letter."""
        return replace(self, tool=mask(self.tool), args=mask_args(without_secrets(self.args, self.secret)))

    @property
    def names_people(self) -> bool:
        return self.own_approvers or self.own_quorum > 0

    @cached_property
    def line(self) -> CommandLine | None:
        return None if self.shell is None else read_line(self.args[self.shell])

    @cached_property
    def likely_line(self) -> CommandLine | None:
        """For grants, and the rules that tighten. A caller that leaves out `shell` must not get past them."""
        if self.shell is not None:
            return self.line
        found = ((name, value) for name, value in self.args.items() if _USUAL_NAME.fullmatch(name))
        lines = [_as_text(name, value) for name, value in found if is_command_line(value)]
        if len(lines) == 1 and is_command_line(rest := self.args.get("args")):  # the program and its arguments
            lines[0] += f" {_as_text('args', rest)}"
        # With one line break, a backslash at the end of a line would join it to the next.
        return read_line("\n\n".join(lines)) if lines else None

    @property
    def line_is_secret(self) -> bool:
        if self.shell is not None:
            return self.shell in self.secret
        return any(name == "args" or _USUAL_NAME.fullmatch(name) for name in self.secret)

    @cached_property
    def _facts(self) -> Facts:
        return Facts(args=self.args, tool=self.tool, client=self.client or "", requester=self.requester)

    def meets_condition(self, rule: Rule) -> bool | Undecided:
        if rule.when is None:
            return True
        condition = condition_of(rule.when)
        return condition if isinstance(condition, Undecided) else condition.holds(self._facts)

    def has_command(self, rule: Rule) -> bool:
        """Whether any command in its line matches, as far as one can see."""
        if rule.command is None:
            return True
        return self.likely_line is not None and pattern_of(rule.command).is_in(self.likely_line)

    def has_only_command(self, rule: Rule) -> bool:
        """Whether its line does nothing but the rule's command, apart from reading."""
        if rule.command is None or self.line is None:
            return rule.command is None
        return not self.line.hidden and all(each.read_only or covers(rule, each) for each in self.line.commands)


def _as_text(name: str, value: str | list[str]) -> str:
    if isinstance(value, str):
        return value
    return "\n\n".join(value) if name.lower().endswith(("commands", "cmds")) else shlex.join(value)


def covers(rule: Rule, command: SimpleCommand) -> bool:
    return pattern_of(rule.command or "*").allows(command)
