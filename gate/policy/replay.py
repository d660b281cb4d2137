"""What other rules would have done with past requests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sayso.gate.policy.action import Action
from sayso.gate.policy.policy import Policy, Ruling
from sayso.gate.request import Request


@dataclass
class Past:
    """A stored request, and what people did about it."""

    request: Request
    stopped_by: str | None = None  # who said no or `stop`, before or after a yes
    held: bool = False  # someone objected, even if they later let it go on

    @cached_property
    def action(self) -> Action:
        return Action.stored(self.request).masked()

    @property
    def has_secrets(self) -> bool:
        return self.action.args != self.request.args

    @property
    def answer(self) -> Literal["yes", "no"] | None:
        """What people said to this very request."""
        if self.stopped_by:
            return "no"
        return "yes" if (self.request.status, self.request.cause) == ("approved", "person") else None


@dataclass
class Replay:
    policy: Policy
    requests: int = 0
    allowed: int = 0
    denied: int = 0
    allowed_though_refused: int = 0
    denied_though_approved: int = 0
    with_secrets: int = 0

    def add(self, past: Past) -> Ruling:
        """Count one request. Grants play no part."""
        ruling = self.policy.judge(past.action)
        self.requests += 1
        self.allowed += ruling.verdict == "allow"
        self.denied += ruling.verdict == "deny"
        self.allowed_though_refused += (ruling.verdict, past.answer) == ("allow", "no")
        self.denied_though_approved += (ruling.verdict, past.answer) == ("deny", "yes")
        self.with_secrets += past.has_secrets
        return ruling
