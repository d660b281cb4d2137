"""The stored copy of the workspace's people and channels. It says whom to ask Slack about, and decides nothing."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from sayso.storage.driver import Driver, Sql, Statement, to_json, to_us
from sayso.storage.writer import Writer

Kind = Literal["person", "channel"]

_COLUMNS = "id, kind, name, shown, global_id, eligible, admin"
# A page can take a while to arrive, and must not undo an event that came meanwhile.
_SAVE = Sql(
    f"INSERT INTO directory ({_COLUMNS}, seen_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
    " name = excluded.name, shown = excluded.shown, global_id = excluded.global_id, eligible = excluded.eligible,"
    " admin = excluded.admin, seen_at = excluded.seen_at WHERE excluded.seen_at >= directory.seen_at"
)
_FORGET = Sql("DELETE FROM directory WHERE id = ?")
_FORGET_UNSEEN = Sql("DELETE FROM directory WHERE kind = ? AND seen_at < ?")
_SAVE_PROGRESS = Sql(
    "INSERT INTO listings (method, body) VALUES (?, ?) ON CONFLICT (method) DO UPDATE SET body = excluded.body"
)
_IDS_AT_ONCE = 400


class Entry(NamedTuple):
    id: str
    kind: Kind
    name: str
    shown: str | None = None
    global_id: str | None = None
    eligible: bool = False  # a full member, who could approve
    admin: bool = False


class Pass(msgspec.Struct, frozen=True):
    """One reading of a list, from its first page to its last."""

    began_at: datetime
    pages: int = 0
    cursor: str | None = None


class Progress(msgspec.Struct, frozen=True):
    team: str
    finished: Pass | None = None
    unfinished: Pass | None = None


def save(entry: Entry, seen_at: datetime) -> Statement:
    return _SAVE, (*entry[:-2], int(entry.eligible), int(entry.admin), to_us(seen_at))


def forget(id: str) -> Statement:
    return _FORGET, (id,)


def forget_unseen(kind: Kind, since: datetime) -> Statement:
    return _FORGET_UNSEEN, (kind, to_us(since))


def save_progress(method: str, progress: Progress) -> Statement:
    return _SAVE_PROGRESS, (method, to_json(progress))


class StoredDirectory:
    def __init__(self, driver: Driver, writer: Writer) -> None:
        self._driver, self._writer = driver, writer
        self._admins: tuple[int, frozenset[str]] = -1, frozenset()  # the count of writes at the last read, and its ids

    async def progress(self, method: str) -> Progress | None:
        rows = await self._driver.fetch("SELECT body FROM listings WHERE method = ?", (method,))
        return msgspec.json.decode(rows[0][0], type=Progress) if rows else None

    async def admins(self) -> frozenset[str]:
        """Most asks need these, so they are kept until the table is written."""
        writes = sum(self._writer.runs[sql] for sql in (_SAVE, _FORGET, _FORGET_UNSEEN))
        if self._admins[0] != writes:
            rows = await self._driver.fetch("SELECT id FROM directory WHERE admin = 1")
            self._admins = writes, frozenset(id for (id,) in rows)
        return self._admins[1]

    async def named(self, kind: Kind, name: str) -> list[Entry]:
        return await self._entries("name = ? AND kind = ? ORDER BY id", name, kind)

    async def shown_as(self, name: str, most: int) -> list[Entry]:
        """Eligible people come first."""
        return await self._entries("shown = ? ORDER BY eligible DESC, id LIMIT ?", name, most)

    async def with_ids(self, ids: Collection[str]) -> list[Entry]:
        """A person is found by either of their ids."""
        found, listed = [], sorted(ids)
        for start in range(0, len(listed), _IDS_AT_ONCE):
            some = listed[start : start + _IDS_AT_ONCE]
            marks = ", ".join("?" * len(some))
            found += await self._entries(f"id IN ({marks}) OR global_id IN ({marks})", *some, *some)
        return found

    async def _entries(self, where: str, *parameters: object) -> list[Entry]:
        rows = await self._driver.fetch(f"SELECT {_COLUMNS} FROM directory WHERE {where}", parameters)
        return [Entry._make((*row[:-2], bool(row[-2]), bool(row[-1]))) for row in rows]
