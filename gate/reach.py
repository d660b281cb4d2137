"""Who is notified of a request, and the copies of its card for those who cannot see where it was asked."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sayso.gate.events import Event
from sayso.gate.request import Copy, Request, StandIn
from sayso.gate.transitions import Draft

MOST_COPIES = 60


def notified(request: Request, named: Iterable[str]) -> list[str]:
    """Those of `named` who have yet to vote, with each stand-in in place of the person who is away."""
    voted = {vote.by for vote in request.votes}
    standing_in = [each for each in request.stand_ins if voted.isdisjoint((each.by, each.away))]
    everyone = [id for id in dict.fromkeys((*(each.by for each in standing_in), *named)) if id not in voted]
    present = [id for id in everyone if all(each.away != id for each in standing_in)]
    # A stand-in has one vote, so the person who is away may still be needed.
    is_enough = not request.terms.panels and len(present) + len(voted) >= request.terms.quorum
    return present if is_enough else everyone


def seen_in(request: Request, channel: str | None) -> Request:
    """The request as if the copy in this channel were its card. With no copy there, it is the request itself."""
    copy = request.copy_in(channel)
    if copy is None or channel == request.channel:
        return request
    return replace(without_card(request), channel=channel, thread=copy.card, card=copy.card, asked_in=None, origin=None)


def without_card(request: Request) -> Request:
    """The request for someone who cannot see its conversation: it has nothing that links there."""
    return replace(request, card=None, holds=tuple(replace(hold, link=None) for hold in request.holds))


def set_stand_ins(draft: Draft, stand_ins: tuple[StandIn, ...]) -> None:
    if draft.request.status == "pending" and stand_ins != draft.request.stand_ins:
        event = draft.move("delegated", stand_ins=stand_ins)
        event.detail = ", ".join(f"{each.by} for {each.away}" for each in stand_ins) or "Nobody stands in any more."
        event.unsent &= draft.request.card is not None


def forward(draft: Draft, wanted: Sequence[Copy]) -> None:
    """Have these copies posted. Each person gets one, and another try if theirs failed."""
    request = draft.request
    has = {each.channel for each in request.copies if not each.failed}
    new = {each.channel: each for each in wanted if each.channel not in has}
    kept = [each for each in request.copies if each.channel not in new]
    added = list(new.values())[: MOST_COPIES - len(kept)]
    if added and request.status == "pending" and request.card:
        draft.move("forwarded", copies=(*kept, *added)).detail = " ".join(each.person for each in added)
        for copy in added:
            draft.announce("copy", (copy.channel, None))


def place(draft: Draft, channel: str, card: str, drawn: Request | None) -> None:
    """Record where a copy landed. `drawn` is the request that it shows, if that is known."""
    request = draft.request
    if (copy := request.copy_in(channel)) and copy.card is None:
        event = _change(draft, replace(copy, card=card, failed=False))
        event.thread, event.message, event.detail = card, card, copy.person
        if drawn is None or replace(drawn, copies=request.copies, version=request.version) != request:
            draft.announce("redraw", (channel, card))
        if copy.failed:
            draft.announce("redraw")


def fail(draft: Draft, channel: str, why: str) -> None:
    if (copy := draft.request.copy_in(channel)) and copy.card is None:
        _change(draft, replace(copy, failed=True)).detail = f"{copy.person} could not be reached: {why}"
        draft.announce("redraw")


def _change(draft: Draft, copy: Copy) -> Event:
    event = draft.move("copied", copies=tuple(copy if c.channel == copy.channel else c for c in draft.request.copies))
    event.channel, event.thread = copy.channel, None
    return event


def redraws(draft: Draft) -> list[Event]:
    """To store with the draft: when its moves change the card, an edit of each copy."""
    request = draft.request
    if not request.copies:
        return []
    changes = [each for each in draft.events if each.unsent and each.kind not in ("notice", "forwarded")]
    edits = []
    for copy in filter(lambda each: each.card, request.copies if changes else ()):
        edit = Event(at=draft.now, kind="notice", topic="redraw", request=request.id, channel=copy.channel, unsent=True)
        if own := next((each for each in changes if each.by == copy.person), None):
            edit.by, edit.via = own.by, own.via  # they are waiting to see it
        edits.append(edit)
    return edits
