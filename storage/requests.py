"""The requests table: the statement that saves a request, and the queries that find them."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from sayso.gate.errors import StoreError
from sayso.gate.request import Request, Status
from sayso.gate.transitions import Draft
from sayso.storage.driver import Driver, Row, Sql, Statement, to_json, to_us
from sayso.storage.summaries import named_id

_STATE = "version, status, run, unfinished, claim, expires_at, closed_at, body"
_RARE = "channel, thread, card, grant_until, code"  # these seldom change
_INSERT = Sql(
    f"INSERT INTO requests ({_STATE}, {_RARE}, id, thread_name, meeting, requester, client, created_at)"
    f" VALUES ({', '.join('?' * 19)})"
)
# An update applies only if the row still has the version and status that were read, so the first write wins.
# There are two because SQLite rewrites the indexes of every column that is set, changed or not.
_UPDATE, _UPDATE_ALL = (
    Sql(f"UPDATE requests SET {columns.replace(',', ' = ?,')} = ? WHERE id = ? AND version = ? AND status = ?", True)
    for columns in (_STATE, f"{_STATE}, {_RARE}")
)
_MAX_RECENTLY_CLOSED = 20
# Codes are random, so an index on them would cost each new request a page write. Search only recent rows instead.
_RECENT = "id >= (SELECT MIN(id) FROM (SELECT id FROM requests ORDER BY id DESC LIMIT 50000) AS recent)"

_decode = msgspec.json.Decoder(Request).decode


def saving(draft: Draft) -> Statement:
    row, before = draft.request, draft.before
    state = (
        row.version,
        row.status,
        row.run,
        int(row.unfinished),
        _claim(row.client, row.key) if row.holds_key else None,
        row.expires_at and to_us(row.expires_at),
        row.closed_at and to_us(row.closed_at),
        to_json(row),
    )
    rare = row.channel, row.thread, row.card, to_us(row.grant.until) if row.grant else None, row.code
    if before is None:
        fixed = row.id, row.thread_name, row.meeting, row.requester, row.client, to_us(row.created_at)
        return _INSERT, state + rare + fixed
    guard = row.id, before.version, before.status
    is_usual = row.card == before.card and row.grant is before.grant and row.code == before.code
    return (_UPDATE, state + guard) if is_usual else (_UPDATE_ALL, state + rare + guard)


def _claim(client: str | None, key: str | None) -> str:
    return f"{client or ''}\n{key}"


class Requests:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    async def _where(self, clause: str, parameters: Row = ()) -> list[Request]:
        rows = await self._driver.fetch(f"SELECT body FROM requests WHERE {clause}", parameters)
        try:
            return [_decode(body) for (body,) in rows]
        except msgspec.DecodeError as error:
            raise StoreError(f"A stored request is damaged: {error}. Restore the database from a backup.") from error

    async def _one(self, clause: str, parameters: Row) -> Request | None:
        return next(iter(await self._where(f"{clause} LIMIT 1", parameters)), None)

    async def request(self, id: str) -> Request | None:
        return await self._one("id = ?", (id,)) if id.isascii() and id.isalnum() else None

    async def with_ids(self, ids: Sequence[str]) -> list[Request]:
        """Return the requests with these ids. Pass at most 500."""
        return await self._where(f"id IN ({', '.join('?' * len(ids))})", ids) if ids else []

    async def asked_by(self, client: str, ids: Sequence[str]) -> set[str]:
        """Return those of these ids whose requests this client made. Pass at most 500."""
        query = f"SELECT id FROM requests WHERE id IN ({', '.join('?' * len(ids))}) AND COALESCE(client, '') = ?"
        return {id for (id,) in await self._driver.fetch(query, (*ids, client))} if ids else set()

    async def request_with_key(self, client: str | None, key: str) -> Request | None:
        return await self._one("claim = ?", (_claim(client, key),))

    async def request_with_card(self, channel: str, card: str) -> Request | None:
        return await self._one("channel = ? AND card = ?", (channel, card))

    async def unfinished(self) -> list[Request]:
        return await self._where("unfinished = 1 ORDER BY id")

    async def with_grants(self, at: datetime) -> list[Request]:
        return await self._where("grant_until > ?", (to_us(at),))

    async def lately_closed(self, channel: str, thread: str | None) -> list[Request]:
        """Return the latest closed requests with a card in this thread or, if `thread` is None, in this channel."""
        here, place = ("channel = ? AND thread = ?", (channel, thread)) if thread else ("channel = ?", (channel,))
        order = f"ORDER BY closed_at DESC LIMIT {_MAX_RECENTLY_CLOSED}"
        return await self._where(f"{here} AND card IS NOT NULL AND closed_at IS NOT NULL {order}", place)

    async def copied_to(self, channel: str, card: str | None) -> list[Request]:
        """Return the request whose copy is this message or, if `card` is None, the latest with a copy here."""
        # COALESCE makes the database use the index on `channel`.
        copies = "SELECT request FROM events WHERE channel = ? AND COALESCE(kind, '') = 'copied' AND body LIKE ?"
        latest = f"id IN ({copies} ORDER BY seq DESC LIMIT {_MAX_RECENTLY_CLOSED})"
        return await self._where(latest, (channel, f'%"message":"{card or "%"}"%'))

    async def with_codes(self, channel: str, thread: str, codes: Sequence[str]) -> list[Request]:
        clause = f"thread = ? AND COALESCE(channel, '') = ? AND code IN ({', '.join('?' * len(codes))})"
        return await self._where(clause, (thread, channel, *codes)) if codes else []

    async def in_meeting(self, meeting: str) -> list[Request]:
        return await self._where("meeting = ? ORDER BY id DESC LIMIT 200", (meeting,))

    async def named_thread(self, channel: str, name: str, client: str | None) -> str | None:
        """Return the thread of this client's latest card, or of its summary, with this thread name."""
        [threads] = await self._driver.fetch(
            "SELECT (SELECT thread FROM summaries WHERE id = ?), (SELECT thread FROM requests WHERE channel = ?"
            " AND thread_name = ? AND COALESCE(client, '') = ? AND card IS NOT NULL ORDER BY id DESC LIMIT 1)",
            (named_id(channel, name, client), channel, name, client or ""),
        )
        # They differ if a root was deleted. The newer thread is then the one that exists.
        return max((str(each) for each in threads if each), default=None)

    async def page(
        self,
        *,
        before: str | None = None,
        limit: int = 100,
        status: Status | None = None,
        client: str | None = None,
        requester: str | None = None,
        code: str | None = None,
    ) -> list[Request]:
        """Newest first, from the request before the id `before`."""
        filters = {
            "id < ?": before,
            "status = ?": status,
            "client = ?": client,
            "requester = ?": requester,
            f"code = ? AND {_RECENT}": code,
        }
        used = {clause: value for clause, value in filters.items() if value is not None}
        clauses = ["unfinished = 1" if status == "pending" else "1 = 1", *used]
        return await self._where(f"{' AND '.join(clauses)} ORDER BY id DESC LIMIT ?", (*used.values(), limit))

    async def decided_by(self, person: str, limit: int) -> list[Request]:
        """Return the latest requests that this person voted on or answered, newest first."""
        votes = (
            "SELECT request FROM events WHERE person = ? AND kind IN ('voted', 'approved', 'denied', 'answered')"
            " AND body NOT LIKE ? ORDER BY seq DESC LIMIT ?"
        )
        by_their_grant = '%"via":"grant"%'  # no text in the body can match this, because its quotes are escaped
        return await self._where(f"id IN ({votes}) ORDER BY id DESC", (person, by_their_grant, limit))
