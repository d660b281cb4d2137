"""Notices that the database is a restored backup, and closes what was open in it.

Whatever was open then may have been decided, and run, since. So none of it may be approved or collected again.
"""

import asyncio
import logging
from typing import TYPE_CHECKING

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.transitions import Draft
from sayso.gate.withdrawal import close_after_restore
from sayso.storage import threads
from sayso.storage.driver import Driver, Sql

if TYPE_CHECKING:
    from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

RESTORED, HALF_COPIED = "restored", "half-copied"  # no engine's fingerprint
MARK_RESTORED = f"UPDATE origin SET fingerprint = '{RESTORED}'"
_STAMP = Sql("UPDATE origin SET fingerprint = ?")


async def stamped(driver: Driver) -> str:
    """The engine's fingerprint at the last start. Empty before the first."""
    [(fingerprint,)] = await driver.fetch("SELECT fingerprint FROM origin")
    return str(fingerprint)


async def stamp(driver: Driver, fingerprint: str) -> None:
    await driver.transact({_STAMP: [(fingerprint,)]})


async def close_what_was_open(store: "SqlStore") -> None:
    drafts = [Draft(request, now()) for request in await store.unfinished()]
    for draft in drafts:  # not left to recovery, after which its thread would be read and acted on again
        close_after_restore(draft)
    await asyncio.gather(*(store.save(draft, lambda committed: None) for draft in drafts))
    messages = await store.threads.open_messages()  # acted on again, one could start its turn a second time
    detail = f"Closed {len(drafts)} open requests and {len(messages)} unread messages."
    await store.log.append([Event(at=now(), kind="restored", detail=detail)], map(threads.close, messages))
    log.warning("This database is a restored backup. %s", detail)
