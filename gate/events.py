"""The event log: the audit trail, the event stream and Slack delivery all read it."""

from datetime import datetime
from typing import Self

from msgspec import Struct

from sayso.gate.request import Act, Cause, Vote

POSTS_A_CARD = ("asked", "referred", "edited")


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    seq: int = 0  # given by the store
    at: datetime
    kind: str  # a move in the transition table, or asked, refused, stopped, rule, pruned or notice
    request: str | None = None
    tool: str | None = None
    channel: str | None = None
    thread: str | None = None
    by: str | None = None
    via: str | None = None
    message: str | None = None
    given_at: datetime | None = None  # when the person acted, which may be long before `at`
    cause: Cause | None = None
    detail: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    traceparent: str | None = None
    # A notice is a message to post in a thread. It is deleted once posted, and is not in the audit trail.
    topic: str | None = None
    found: bool = False  # a card was not confirmed when it was sent, and has been found since
    unsent: bool = False  # Slack has yet to show it
    attempted: bool = False  # it was sent to Slack while an older event of its channel was still unsent

    @property
    def is_card(self) -> bool:
        """Whether Slack shows it by posting its request's card."""
        return self.kind in POSTS_A_CARD

    def credit(self, act: Act | Vote) -> Self:
        self.by, self.via, self.message, self.given_at = act.by, act.via, act.message, act.at
        return self
