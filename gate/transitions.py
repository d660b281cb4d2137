"""The one transition table. Every change to a request is a move in it, and logs an event."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from sayso.gate.events import POSTS_A_CARD, Event
from sayso.gate.masking.declared import Secrets, scrubbed
from sayso.gate.request import Cause, Request, Vote

STATES = (
    *("pending", "approved", "denied", "answered"),
    *("started", "succeeded", "failed", "interrupted", "unused"),
)
_ONCE_APPROVED = [state for state in STATES if state not in ("pending", "denied", "answered")]

# (state, move) -> state. A pair that is not here cannot happen.
TABLE: dict[tuple[str, str], str] = {
    ("pending", "voted"): "pending",
    ("pending", "withdrawn"): "pending",
    ("pending", "edited"): "pending",
    ("pending", "extended"): "pending",
    ("pending", "reminded"): "pending",
    ("pending", "escalated"): "pending",
    ("pending", "forwarded"): "pending",
    ("pending", "delegated"): "pending",
    ("pending", "meeting-ended"): "pending",
    ("pending", "referred"): "pending",  # a rule was to decide it, but it needs a person after all
    ("pending", "approved"): "approved",
    ("pending", "denied"): "denied",
    ("pending", "answered"): "answered",
    **{(state, move): state for state in ("pending", "approved") for move in ("held", "lifted", "refused")},
    ("approved", "voted"): "approved",  # a yes while it is on hold
    ("approved", "granted"): "approved",
    ("approved", "paused"): "approved",
    ("approved", "collected"): "started",
    ("approved", "unused"): "unused",
    ("started", "unused"): "unused",  # its holder left before it learned of the approval
    ("started", "lost-touch"): "started",
    ("started", "succeeded"): "succeeded",
    ("started", "failed"): "failed",
    ("started", "interrupted"): "interrupted",
    ("denied", "explained"): "denied",
    ("unused", "explained"): "unused",
    ("denied", "bypassed"): "denied",
    ("unused", "bypassed"): "unused",
    **{(state, move): state for state in _ONCE_APPROVED for move in ("revoked", "shortened")},
    **{(state, move): state for state in STATES for move in ("placed", "copied", "uploaded", "shared")},
}
_NOT_ON_THE_CARD = {"reminded", "meeting-ended", "placed", "copied", "refused", "uploaded", "revealed"}
_NOT_COVERED = "No rule or grant covers it any more."
_IN_A_SUMMARY = {"approved", "denied", "failed", "interrupted", "unused"}


class IllegalMove(Exception):
    """This is a bug, because callers must check the state before a move."""


class Draft:
    """The moves of one transaction. `request` is the row after those moves."""

    __slots__ = ("before", "events", "now", "request")

    def __init__(self, request: Request, now: datetime, *, new: bool = False) -> None:
        self.before = None if new else request
        self.request = request
        self.now = now
        self.events: list[Event] = []

    def move(self, move: str, **fields: Any) -> Event:
        request, state = self.request, self.request.state
        target = TABLE.get((state, move))
        if target is None:
            raise IllegalMove(f"A request that is {state} cannot be {move}.")
        if target != state and state == "pending":
            fields["status"], fields["closed_at"] = target, self.now
        elif target != state:
            fields["run"] = target
        fields["version"] = request.version + 1
        self.request = replace(request, **fields)
        if request.secret:
            self.request = scrubbed(self.request)
        return self.log(move)

    def scrub_events(self) -> None:
        secrets = Secrets.of(self.request.args, self.request.secret)
        for event in self.events:
            event.detail = event.detail and secrets.hide_in_cut(event.detail)

    def cast(self, move: str, vote: Vote, **fields: Any) -> Event:
        """A move that a person's vote makes. It takes the place of any earlier vote of theirs."""
        fields["votes"] = (*[other for other in self.request.votes if other.by != vote.by], vote)
        if move != "voted":
            fields["cause"], fields["by"] = "person", vote.by
        event = self.move(move, **fields).credit(vote)
        over = f"Given over the objection of {', '.join(vote.over)}." if vote.over else None
        said = self.request.reason or self.request.answer or (vote.note and f"Note: {vote.note}")
        event.cause, event.detail = self.request.cause, " ".join(filter(None, (over, said))) or None
        return event

    def close(self, cause: Cause, reason: str, **fields: Any) -> Event:
        """Deny the request without a person's answer."""
        event = self.move("denied", cause=cause, reason=reason, **fields)
        event.cause, event.detail = cause, reason
        return event

    def close_by_rule(self, reason: str, *, approved: bool, **fields: Any) -> Event:
        """Decide it by a rule or a grant. With no card to show that, it goes into a summary."""
        event = self.move("approved" if approved else "denied", cause="rule", reason=reason, **fields)
        event.cause, event.detail = "rule", reason
        return event

    def refer_to_people(self, *why: str) -> None:
        """Give a card to a pending request that a rule or a grant was to decide."""
        if self.request.cardless and self.request.status == "pending":
            self.move("referred", cardless=False, why_asked=why).detail = " ".join(why) or _NOT_COVERED

    def announce(self, topic: str, where: tuple[str, str | None] | None = None, detail: str | None = None) -> None:
        """Also post a new message, because editing a card notifies nobody. With no card, it goes where it was asked."""
        if self.request.channel is not None:
            event = self.log("notice")
            event.topic, event.detail = topic, detail
            if where := where or (self.request.origin if self.request.cardless else None):
                event.channel, event.thread = where

    def log(self, kind: str) -> Event:
        request = self.request
        is_counted = kind in _IN_A_SUMMARY and request.is_summarised
        # With no card yet, there is nothing to redraw. If the card lands out of date, `progress.place` sees to that.
        is_on_a_card = kind not in _NOT_ON_THE_CARD and (request.card is not None or kind in POSTS_A_CARD)
        is_shown = is_counted or kind == "notice" or (is_on_a_card and not request.cardless)
        event = Event(
            at=self.now,
            kind=kind,
            request=request.id,
            tool=request.tool,
            channel=request.channel,
            thread=request.thread,
            metadata=request.metadata,
            traceparent=request.traceparent,
            topic="summary" if is_counted else None,
            unsent=request.channel is not None and is_shown,
        )
        self.events.append(event)
        return event
