"""The webhooks table: the posts that tokens' receivers are still owed."""

from datetime import datetime
from typing import NamedTuple

from sayso.gate.transitions import Draft
from sayso.storage.driver import Driver, Sql, Statement, from_us, to_us

# With `due_at` at 0, a first attempt goes ahead of every retry.
_OWE = Sql("INSERT INTO webhooks (request, version, client, kind, at, attempts, due_at) VALUES (?, ?, ?, ?, ?, 0, 0)")
_POSTPONE = Sql("UPDATE webhooks SET attempts = ?, due_at = ? WHERE request = ? AND version = ?")
_DELETE = Sql("DELETE FROM webhooks WHERE request = ? AND version = ?")


class Owed(NamedTuple):
    request: str
    version: int
    kind: str
    at: datetime
    attempts: int
    due_at: datetime

    @property
    def id(self) -> str:
        return f"msg_{self.request}_{self.version}"


def owing(draft: Draft) -> list[Statement]:
    request = draft.request
    if request.client is None:
        return []
    is_bypass = request.bypassed and not (draft.before and draft.before.bypassed)
    # A bypass may also close the request. That is a move of its own, so each post has its own version.
    kinds = filter(None, ["bypassed" if is_bypass else None, _news(draft)])
    return [
        (_OWE, (request.id, request.version - back, request.client, kind, to_us(draft.now)))
        for back, kind in enumerate(kinds)
    ]


def _news(draft: Draft) -> str | None:
    before, request = draft.before, draft.request
    if before and before.unstarted and request.state == "unused":
        return "unused"
    if before is None or before.status == "pending":
        return None if request.status == "pending" else request.status
    # A receiver that found the approval on hold, or its edit not yet shown, must learn that it can now be collected.
    shows_an_edit = request.edits and any(each.kind in ("placed", "shared") for each in draft.events)
    return "approved" if request.state == "approved" and (before.holds or shows_an_edit) and not request.holds else None


def postponing(owed: Owed, until: datetime) -> Statement:
    return _POSTPONE, (owed.attempts + 1, to_us(until), owed.request, owed.version)


def deleting(owed: Owed) -> Statement:
    return _DELETE, (owed.request, owed.version)


async def count(driver: Driver, client: str) -> int:
    [(owed,)] = await driver.fetch("SELECT COUNT(*) FROM webhooks WHERE client = ?", (client,))
    return int(owed)


async def earliest(driver: Driver, client: str, limit: int) -> list[Owed]:
    rows = await driver.fetch(
        "SELECT request, version, kind, at, attempts, due_at FROM webhooks"
        " WHERE client = ? ORDER BY due_at, at LIMIT ?",
        (client, limit),
    )
    return [Owed(id, version, kind, from_us(at), tries, from_us(due)) for id, version, kind, at, tries, due in rows]
