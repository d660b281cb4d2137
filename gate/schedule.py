"""What the passing of time does to a request."""

from datetime import datetime, timedelta

from sayso.gate import endings
from sayso.gate.clock import LONGEST_S, describe_duration
from sayso.gate.request import Act, Request
from sayso.gate.transitions import Draft

PICKUP_S = 900.0
_WORTH_TELLING_S = 60
_UNREAD = "Slack could not be read for a last check, so an answer may have been missed."


def next_due(request: Request) -> datetime | None:
    if request.status == "pending":
        if request.cardless or (request.terms.remind_s is None and request.terms.escalate_s is None):
            return request.expires_at
        times = (request.expires_at, _remind_at(request), _escalate_at(request))
        return min((time for time in times if time is not None), default=None)
    return collectable_until(request)


def collectable_until(request: Request) -> datetime | None:
    """An approval does not lapse while it waits in the queue, or for a paused turn."""
    if request.state == "approved" and request.owner != "queue" and not request.paused and request.closed_at:
        return request.closed_at + timedelta(seconds=request.pickup_s or PICKUP_S)
    return None


def advance(draft: Draft, now: datetime) -> None:
    """Make the moves that have come due, other than expiry."""
    request = draft.request
    if request.status != "pending":
        if _passed(next_due(request), now):
            why = f"Nobody collected the approval within {describe_duration(request.pickup_s or PICKUP_S)}."
            draft.move("unused", detail=why).detail = why
            endings.announce(draft)
        return
    if _passed(_remind_at(request), now):
        draft.move("reminded", reminded=True)
        _call_on_people(draft, "reminder")
    if _passed(_escalate_at(request), now):
        draft.move("escalated", escalated=True).detail = " ".join(request.terms.escalate_to)
        if request.terms.escalate_to:
            _call_on_people(draft, "escalation")


def _call_on_people(draft: Draft, topic: str) -> None:
    draft.announce(topic)
    for copy in draft.request.copies:
        if copy.card:
            draft.announce(topic, (copy.channel, copy.thread))


def extend(draft: Draft, seconds: float, act: Act, now: datetime) -> bool:
    """Whether the deadline has moved."""
    request = draft.request
    assert request.expires_at
    if act.message is not None and act.message == request.extended_by:
        return True
    later = min(request.expires_at + timedelta(seconds=seconds), now + timedelta(seconds=LONGEST_S))
    gained_s = (later - request.expires_at).total_seconds()
    if gained_s < min(seconds - 0.001, _WORTH_TELLING_S):  # it is already at the longest timeout, or nearly
        return False
    event = draft.move("extended", expires_at=later, extended_by=act.message).credit(act)
    event.detail = describe_duration(gained_s)
    return True


def expire(draft: Draft, *, thread_read: bool) -> None:
    request = draft.request
    assert request.expires_at
    if request.channel is not None and request.card is None and not request.cardless:
        draft.close("undeliverable", "The card was still waiting for Slack at the deadline.")
        return
    allowed = describe_duration((request.expires_at - request.created_at).total_seconds())
    reason = f"Expired: not decided within {allowed}."
    draft.close("expired", reason if thread_read else f"{reason} {_UNREAD}", expired_unread=not thread_read)
    draft.announce("expiry")


def _remind_at(request: Request) -> datetime | None:
    return None if request.reminded else _after(request, request.terms.remind_s)


def _escalate_at(request: Request) -> datetime | None:
    return None if request.escalated else request.escalates_at


def _after(request: Request, seconds: float | None) -> datetime | None:
    return None if seconds is None else request.created_at + timedelta(seconds=seconds)


def _passed(time: datetime | None, now: datetime) -> bool:
    return time is not None and now >= time
