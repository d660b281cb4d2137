"""Looks after the database: prunes the inbox, applies an admin's retention, and notices when a fault is over."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from sayso.bot.inbox.conversations import is_direct
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.storage import threads
from sayso.storage.pruning import apply_retention, forget_attachments, forget_seen, forget_threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

SEEN_FOR = timedelta(days=7)  # Slack's last retry comes within a day
_EVERY_S = 3600
_PROBE_S = 1


async def keep_house(store: SqlStore, gate: Gate) -> None:
    while True:
        try:
            await tidy(store, gate)
        except StoreError as error:
            log.error("Pruning failed: %s", error)
        await asyncio.sleep(_EVERY_S)


async def watch_for_recovery(store: SqlStore) -> None:
    """Try a small write after a fault. A server that is not ready may get no other traffic to show that it is over."""
    while True:
        await asyncio.sleep(_PROBE_S)
        if store.writer.failure and not store.lock.trouble:
            with suppress(StoreError):
                await store.writer.write([threads.probe(now())])


async def tidy(store: SqlStore, gate: Gate) -> None:
    # A waiting request's thread will be read again, and what was seen in it must not look new.
    waiting = (request for request in gate.unfinished() if request.unstarted)
    oldest = min((request.created_at for request in (*waiting, *gate.granting())), default=now())
    await forget_seen(store.driver, store.writer, min(now() - SEEN_FOR, oldest - timedelta(hours=1)))
    await forget_attachments(store.driver, store.writer, now() - timedelta(hours=1))
    retention = gate.rules.applying(None, None).get("retention")
    if retention and retention.seconds:
        before = now() - timedelta(seconds=retention.seconds)
        if deleted := await apply_retention(store.driver, store.writer, before, store.subscribers):
            await store.log.append(
                [Event(at=now(), kind="pruned", detail=f"{deleted} events before {before:%Y-%m-%d}")]
            )
        await forget_threads(store.driver, store.writer, before, _in_use(gate))


def _in_use(gate: Gate) -> Callable[[str, str], bool]:
    """Whether a thread's marks may yet bear on an answer or a `stop`. In a DM, every thread's may."""
    places = {place for request in gate.unfinished() for place in request.threads}
    channels = {channel for channel, _ in places}
    return lambda channel, thread: (channel, thread) in places or (is_direct(channel) and channel in channels)
