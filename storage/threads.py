"""The inbox, and what is kept for each thread: marks, its running turn and its agent's memory.

Plain functions give statements, so that a caller can commit several together.
"""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from sayso.gate.routing.incoming import Incoming, Mark
from sayso.storage.driver import Driver, Sql, Statement, from_us, to_json, to_us

_RECEIVE = Sql("INSERT INTO inbox (key, at, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING", guarded=True)
_SEEN = Sql("INSERT INTO inbox (key, at) VALUES (?, ?) ON CONFLICT DO NOTHING")
_CLOSE = Sql("UPDATE inbox SET body = NULL WHERE key = ?")
_MARK = Sql(
    "INSERT INTO marks (channel, thread, kind, at, person, about) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
)
_BEGIN_TURN = Sql(
    "INSERT INTO turns (channel, thread, person) VALUES (?, ?, ?)"
    " ON CONFLICT (channel, thread) DO UPDATE SET person = excluded.person",
    in_order=("turns", 2),
)
_END_TURN = Sql("DELETE FROM turns WHERE channel = ? AND thread = ?", in_order=("turns", 2))
_REMEMBER = Sql(
    "INSERT INTO memories (channel, thread, at, body) VALUES (?, ?, ?, ?)"
    " ON CONFLICT (channel, thread) DO UPDATE SET at = excluded.at, body = excluded.body"
)


def receive(message: Incoming) -> Statement:
    """Store a new message. The write raises `Conflict` if the message has been seen before."""
    return _RECEIVE, (message.key, to_us(message.at), to_json(message))


def skip(message: Incoming) -> Statement:
    """Remember the message as seen, without acting on it."""
    return _SEEN, (message.key, to_us(message.at))


def probe(at: datetime) -> Statement:
    """A write that only tests the database. It adds a closed inbox row, which is pruned like any other."""
    return _SEEN, (f"probe:{to_us(at)}", to_us(at))


def close(message: Incoming) -> Statement:
    return _CLOSE, (message.key,)


def mark(channel: str, thread: str, mark: Mark) -> Statement:
    return _MARK, (channel, thread, mark.kind, to_us(mark.at), mark.person, mark.about)


def begin_turn(channel: str, thread: str, person: str) -> Statement:
    return _BEGIN_TURN, (channel, thread, person)


def end_turn(channel: str, thread: str) -> Statement:
    return _END_TURN, (channel, thread)


def remember(channel: str, thread: str, at: datetime, memory: object) -> Statement:
    return _REMEMBER, (channel, thread, to_us(at), to_json(memory))


class Threads:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    async def open_messages(self) -> list[Incoming]:
        rows = await self._driver.fetch("SELECT body FROM inbox WHERE body IS NOT NULL ORDER BY at")
        return [msgspec.json.decode(body, type=Incoming) for (body,) in rows]

    async def seen(self, keys: Sequence[str]) -> set[str]:
        query = f"SELECT key FROM inbox WHERE key IN ({', '.join('?' * len(keys))})"
        return {key for (key,) in await self._driver.fetch(query, keys)} if keys else set()

    async def seen_any(self, prefix: str) -> bool:
        """Whether any inbox key is this prefix followed by a timestamp."""
        query = "SELECT 1 FROM inbox WHERE key > ? AND key < ? LIMIT 1"
        return bool(await self._driver.fetch(query, (prefix, prefix + "9" * 20)))

    async def marks(self, channel: str, thread: str | None, since: datetime, before: datetime) -> list[Mark]:
        """Return the marks that matter to a message typed at `before`: the latest for each kind, person and subject.

        If `thread` is None, search the whole channel.
        """
        here, place = ("channel = ? AND thread = ?", (channel, thread)) if thread else ("channel = ?", (channel,))
        rows = await self._driver.fetch(
            f"SELECT kind, MAX(at), person, about FROM marks WHERE {here}"
            " AND (at >= ? OR kind = 'turn') AND (at < ? OR kind IN ('retracted', 'deleted', 'stopped'))"
            " GROUP BY kind, person, about",
            (*place, to_us(since), to_us(before)),
        )
        return [Mark(kind, from_us(at), person, about) for kind, at, person, about in rows]

    async def past(self, channel: str, thread: str) -> tuple[bool, bool]:
        """Whether the thread has had a turn, and whether it has had a card."""
        [(turn, card)] = await self._driver.fetch(
            "SELECT EXISTS (SELECT 1 FROM marks WHERE channel = ? AND thread = ? AND kind = 'turn'),"
            " EXISTS (SELECT 1 FROM requests WHERE channel = ? AND thread = ? AND card IS NOT NULL)",
            (channel, thread, channel, thread),
        )
        return bool(turn), bool(card)

    async def with_turns(self) -> list[tuple[str, str]]:
        """Every channel and thread that has had a turn."""
        rows = await self._driver.fetch("SELECT DISTINCT channel, thread FROM marks WHERE kind = 'turn'")
        return [(channel, thread) for channel, thread in rows]

    async def running_turns(self) -> list[tuple[str, str, str]]:
        """Return the channel, thread and person of each running turn."""
        rows = await self._driver.fetch("SELECT channel, thread, person FROM turns")
        return [(channel, thread, person) for channel, thread, person in rows]

    async def recall(self, channel: str, thread: str) -> object:
        rows = await self._driver.fetch("SELECT body FROM memories WHERE channel = ? AND thread = ?", (channel, thread))
        return msgspec.json.decode(rows[0][0]) if rows else None
