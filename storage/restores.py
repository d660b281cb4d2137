"""Notices that the database is a restored backup, and closes what was open in it.

Whatever was open then may have been decided, and run, since. So none of it may be approved or collected again.
"""

import asyncio
import logging

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.teardown import close_after_crash
from sayso.gate.transitions import Draft
from sayso.storage import threads
from sayso.storage.driver import Driver, Sql
from sayso.storage.log import EventLog
from sayso.storage.requests import Requests, saving

log = logging.getLogger("sayso")

REASON = "Sayso was restored from a backup. This may have been decided and run since then: check before asking again."
RESTORED, HALF_COPIED = "restored", "half-copied"  # no engine's fingerprint
MARK_RESTORED = f"UPDATE origin SET fingerprint = '{RESTORED}'"
_STAMP = Sql("UPDATE origin SET fingerprint = ?")


async def stamped(driver: Driver) -> str:
    """The engine's fingerprint at the last start. Empty before the first."""
    [(fingerprint,)] = await driver.fetch("SELECT fingerprint FROM origin")
    return str(fingerprint)


async def stamp(driver: Driver, fingerprint: str) -> None:
    await driver.transact({_STAMP: [(fingerprint,)]})


async def close_what_was_open(requests: Requests, inbox: threads.Threads, events: EventLog) -> None:
    drafts = [Draft(request, now()) for request in await requests.unfinished()]
    for draft in drafts:  # not left to recovery, after which its thread would be read and acted on again
        close_after_crash(draft, waiting=REASON, running=REASON)
    await asyncio.gather(*(events.append(draft.events, [saving(draft)]) for draft in drafts))
    messages = await inbox.open_messages()  # acted on again, one could start its turn a second time
    detail = f"Closed {len(drafts)} open requests and {len(messages)} unread messages."
    await events.append([Event(at=now(), kind="restored", detail=detail)], map(threads.close, messages))
    log.warning("This database is a restored backup. %s", detail)
