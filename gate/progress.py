"""The moves that record what happened to a request, other than answers and the passing of time."""

from datetime import datetime

from sayso.gate import endings
from sayso.gate.masking import mask
from sayso.gate.masking.declared import Secrets
from sayso.gate.request import Request
from sayso.gate.transitions import Draft
from sayso.gate.withdrawal import Withdrawal


def place(draft: Draft, channel: str, thread: str, card: str, drawn: int | None) -> None:
    if draft.request.awaits_card and card not in draft.request.replaced_cards:
        stale = drawn != draft.request.version or bool(draft.request.edits)  # the old card must point to this one
        event = draft.move("placed", channel=channel, thread=thread, card=card)
        event.message, event.unsent, event.found = card, stale, drawn is None
        event.detail = "Found after an uncertain send." if event.found else None
        if (request := draft.request).asked_in and request.asked_in != channel and not request.edits:
            draft.announce("moved", request.origin or (request.asked_in, None))


def join_thread(draft: Draft, thread: str) -> None:
    if draft.request.cardless and draft.request.thread is None:
        draft.move("placed", thread=thread)


def fail_delivery(draft: Draft, reason: str) -> None:
    if draft.request.status == "pending":
        draft.close("undeliverable", reason)
    elif draft.request.state == "approved":  # without its card, nobody could check it or say no before it starts
        Withdrawal(reason).apply(draft)


def end_meeting(draft: Draft, at: datetime | None) -> None:
    if draft.request.status == "pending" and draft.request.meeting_ended_at is None:
        draft.move("meeting-ended", meeting_ended_at=at or draft.now)


def lose_touch(draft: Draft) -> None:
    if draft.request.is_running:
        draft.move("lost-touch", lost_touch=True).detail = "The asker stopped renewing its lease."
        endings.announce(draft)


def bypass(draft: Draft, how: str) -> Request:
    """Its action ran with no approval from Sayso. Whoever said no is told, since they believe that it did not."""
    request = Withdrawal(how, departed_holders={None}).apply(draft)
    if request.state in ("denied", "unused") and request.question is None and not request.bypassed:
        draft.move("bypassed", bypassed=True, detail=how).detail = how
        if request.veto or (request.status == "denied" and not request.unanswered):
            draft.announce("result")
    return draft.request


def finish(draft: Draft, ok: bool | None, detail: str, holder: str | None, output: str, client: str | None) -> Request:
    """`output` is kept only until it is posted."""
    if (
        draft.request.run == "started"
        and holder in (None, draft.request.holder)
        and client in (None, draft.request.client)
    ):
        move = "interrupted" if ok is None else "succeeded" if ok else "failed"
        draft.move(move, detail=detail or None).detail = detail or None
        if output.strip() or (draft.request.owner == "queue" and not (ok and draft.request.is_summarised)):
            secrets = Secrets.of(draft.request.args, draft.request.secret)
            draft.announce("result", detail=mask(secrets.hide_in_cut(output)) or None)
        elif not (ok or (ok is None and draft.request.lost_touch)):
            endings.announce(draft)
    return draft.request
