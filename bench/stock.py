"""Fills a database through the store's own statements, with the rows and events that real requests leave."""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice

from bench.cycles import ARGS
from sayso import open_gate
from sayso.gate.arguments import freeze_args
from sayso.gate.clock import now
from sayso.gate.codes import Mint
from sayso.gate.request import Grant, Request, Terms, Vote
from sayso.gate.transitions import Draft
from sayso.storage import threads, webhooks
from sayso.storage.requests import saving
from sayso.storage.store import open_store

_AT_ONCE = 20_000
_TERMS = Terms(approvers=("UALICE",), timeout_s=86_400)


def _posted(mint: Mint, at: datetime, card: str, client: str | None = None) -> Draft:
    request = Request(
        id=mint.id(at),
        code=mint.code(),
        tool="refund",
        args_json=freeze_args(ARGS),
        summary="Refund an order",
        terms=_TERMS,
        channel="COPS",
        requester="UBOB",
        created_at=at,
        expires_at=at + timedelta(days=1),
        client=client,
    )
    draft = Draft(request, at, new=True)
    draft.log("asked").by = request.requester
    draft.move("placed", thread=card, card=card).message = card
    return draft


def _approved(mint: Mint, at: datetime, card: str, client: str | None, *, grants: bool = False) -> Draft:
    draft = _posted(mint, at, card, client)
    draft.cast("approved", Vote("UALICE", "yes", at, "typed", card))
    if grants:
        draft.move("granted", grant=Grant("UALICE", at, at + timedelta(hours=1), card))
    draft.move("collected", holder="0123456789abcdef")
    return draft


async def _save(database: str, drafts: Iterator[Draft], *, owed: bool = False) -> None:
    async with open_store(database) as store:
        writing: asyncio.Future[None] | None = None
        while batch := list(islice(drafts, _AT_ONCE)):
            events = [event for draft in batch for event in draft.events]
            for event in events:
                event.unsent = False
            if writing:
                await writing
            posts = [each for draft in batch for each in webhooks.owing(draft)] if owed else []
            writing = store.log.append(events, [*map(saving, batch), *posts])
        if writing:
            await writing


async def store_closed(database: str, count: int, owed_to: str | None = None) -> None:
    """Approved and collected over the past year, each in a thread of its own. `owed_to` lacks their webhooks."""
    mint, year = Mint(), timedelta(days=365)
    start = now() - year - timedelta(days=1)

    def closed(number: int) -> Draft:
        at = start + year * (number / count)
        return _approved(mint, at, f"{at.timestamp():.6f}", owed_to)

    await _save(database, map(closed, range(count)), owed=bool(owed_to))


async def store_granting(database: str, cards: Iterable[str]) -> None:
    mint = Mint()
    await _save(database, (_approved(mint, now(), card, "bench", grants=True) for card in cards))


async def store_pending(database: str, cards: Iterable[str]) -> None:
    mint = Mint()
    await _save(database, (_posted(mint, now(), card) for card in cards))


async def pending(database: str) -> list[Request]:
    async with open_store(database) as store:
        return [each for each in await store.unfinished() if each.status == "pending"]


async def set_deadlines(database: str, deadline: datetime) -> None:
    def moved(request: Request) -> Draft:
        draft = Draft(request, now())
        draft.move("extended", expires_at=deadline)
        return draft

    await _save(database, map(moved, await pending(database)))


async def settle(database: str) -> None:
    """End what an earlier row left open or unposted, which would be work for the next."""
    async with open_gate(database) as gate:
        await asyncio.gather(*(gate.cancel(each.id) for each in gate.unfinished()))
    async with open_store(database) as store:
        turns = [threads.end_turn(channel, thread) for channel, thread, _ in await store.threads.running_turns()]
        messages = map(threads.close, await store.threads.open_messages())
        await store.log.sent(await store.log.unsent(), [*turns, *messages])
