"""Who is notified of a request, and the copies of its card for those who cannot see where it was asked.

`seen_in` gives a request as if its copy were its card, so routing, read-back and drawing need no second path.
"""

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
    cards = dict(copy.cards)
    edits = tuple(replace(edit, card=cards.get(number)) for number, edit in enumerate(request.edits))
    here = {"channel": channel, "thread": copy.thread, "card": copy.card, "edits": edits}
    return replace(without_card(request), **here, asked_in=None, origin=None)


def without_card(request: Request) -> Request:
    """The request for someone who cannot see its conversation: it has nothing that links there."""
    holds = tuple(replace(hold, link=None) for hold in request.holds)
    files = tuple(file if file.to else replace(file, url=None) for file in request.files)
    return replace(request, card=None, holds=holds, files=files)


def set_stand_ins(draft: Draft, stand_ins: tuple[StandIn, ...]) -> None:
    if draft.request.status == "pending" and stand_ins != draft.request.stand_ins:
        event = draft.move("delegated", stand_ins=stand_ins)
        event.detail = ", ".join(f"{each.by} for {each.away}" for each in stand_ins) or "Nobody stands in any more."


def forward(draft: Draft, wanted: Sequence[Copy]) -> None:
    """Have these copies posted. Each person gets one for each version, and another if theirs failed or is gone."""
    request, added = draft.request, []
    anew = {each.channel for each in request.copies if each.deleted} & {each.channel for each in wanted}
    copies = {each.channel: each for each in request.copies if each.channel not in anew}
    for copy in (copies.get(each.channel, each) for each in wanted):
        if copy.channel in copies:
            is_on_its_way = not copy.failed and copy.due > max(dict(copy.cards), default=-1)
            if is_on_its_way or not seen_in(request, copy.channel).awaits_card or copy in added:
                continue
        elif len(copies) >= MOST_COPIES:
            continue
        added.append(copies.setdefault(copy.channel, copy))
    if added and request.status == "pending" and not request.awaits_card:
        copies |= {each.channel: replace(each, due=len(request.edits), failed=False) for each in added}
        files = tuple(each for each in request.files if each.to not in anew)
        event = draft.move("forwarded", copies=tuple(copies.values()), files=files)
        event.detail = " ".join(each.person for each in added)
        for copy in added:
            draft.announce("copy", (copy.channel, copy.thread))


def place(draft: Draft, channel: str, card: str, drawn: Request | None) -> None:
    """Record where a copy landed. `drawn` is the request that it shows, if that is known."""
    request = draft.request
    if (copy := request.copy_in(channel)) is None:
        return
    version = len(drawn.edits) if drawn else copy.due  # in doubt, it shows the oldest that it can
    if all(number < version and ts != card for number, ts in copy.cards):
        event = _change(draft, replace(copy, cards=(*copy.cards, (version, card)), failed=False, deleted=False))
        event.thread, event.message, event.detail = copy.thread or card, card, copy.person
        if drawn is None or copy.cards or replace(drawn, copies=request.copies, version=request.version) != request:
            draft.announce("redraw", (channel, card))
        if copy.failed:
            draft.announce("redraw")


def fail(draft: Draft, channel: str, why: str) -> None:
    if (copy := draft.request.copy_in(channel)) and seen_in(draft.request, channel).awaits_card:
        _change(draft, replace(copy, failed=True)).detail = f"{copy.person} could not be reached: {why}"
        draft.announce("redraw")


def note_deletion(draft: Draft, channel: str, card: str) -> None:
    if (copy := draft.request.copy_in(channel)) and copy.card == card and not copy.deleted:
        _change(draft, replace(copy, deleted=True)).detail = f"The copy for {copy.person} was deleted."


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
