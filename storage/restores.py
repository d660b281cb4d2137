"""Detects that the database is a restored backup, and closes the requests that were open in it.

Such a request may have been decided and run after the backup was taken, so it must not be approved or collected again.
"""

import asyncio
import logging

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.policy import grants
from sayso.gate.transitions import Draft
from sayso.gate.withdrawal import close_after_restore
from sayso.storage import threads, webhooks
from sayso.storage.driver import Driver, Sql
from sayso.storage.log import EventLog
from sayso.storage.requests import Requests, saving

log = logging.getLogger("sayso")

RESTORED, HALF_COPIED = "restored", "half-copied"  # special values, which never equal a real fingerprint
MARK_RESTORED = f"UPDATE origin SET fingerprint = '{RESTORED}'"
_MAY_BE_REVOKED = "Sayso was restored from a backup, and this grant may have been revoked since."
_STAMP = Sql("UPDATE origin SET fingerprint = ?")


async def stamped(driver: Driver) -> str:
    """Return the fingerprint that was stored at the last start. It is empty before the first start."""
    [(fingerprint,)] = await driver.fetch("SELECT fingerprint FROM origin")
    return str(fingerprint)


async def stamp(driver: Driver, fingerprint: str) -> None:
    await driver.transact({_STAMP: [(fingerprint,)]})


async def close_what_was_open(requests: Requests, inbox: threads.Threads, events: EventLog) -> None:
    drafts = [Draft(request, now()) for request in await requests.unfinished()]
    for draft in drafts:  # normal recovery would read each thread and act on its replies again
        close_after_restore(draft)
    # It is not yet known which tokens have a webhook. The rows of the others are never sent.
    await asyncio.gather(*(events.append(draft.events, [saving(draft), *webhooks.owing(draft)]) for draft in drafts))
    granting = [Draft(request, now()) for request in await requests.with_grants(now())]
    revoked = [draft for draft in granting if grants.revoke(draft, _MAY_BE_REVOKED)]
    await asyncio.gather(*(events.append(draft.events, [saving(draft)]) for draft in revoked))
    messages = await inbox.open_messages()  # Close these too: handling one again could start its turn a second time.
    detail = f"Closed {len(drafts)} open requests and {len(messages)} unread messages."
    await events.append([Event(at=now(), kind="restored", detail=detail)], map(threads.close, messages))
    log.warning("This database is a restored backup. %s", detail)
