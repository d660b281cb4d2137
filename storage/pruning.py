"""Deletes old rows, in small batches so that no decision waits long behind them."""

from collections.abc import Callable, Collection
from datetime import datetime

from sayso.storage.driver import Driver, Row, Sql, to_us
from sayso.storage.writer import Writer

_SLICE = 2000
_SLICE_OF_FILES = 16  # each row can hold a quarter of a megabyte
_FORGET_MARKS = Sql("DELETE FROM marks WHERE channel = ? AND thread = ? AND at < ?")


async def forget_seen(driver: Driver, writer: Writer, before: datetime) -> None:
    """Delete old closed inbox rows and old marks. Marks of kind `turn` are left for `forget_threads`."""
    await _delete(driver, writer, "inbox", "key", "body IS NULL AND at < ?", before)
    await _delete(
        driver,
        writer,
        "marks",
        "channel, thread, kind, at, person, about",
        "kind <> 'turn' AND at < ?",
        before,
    )


async def forget_attachments(driver: Driver, writer: Writer, before: datetime) -> None:
    """Delete old attachments that have no request. They are stored first, so a repeated or failed ask leaves some."""
    left = "NOT EXISTS (SELECT 1 FROM requests WHERE requests.id = attachments.request) AND at < ?"
    await _delete(driver, writer, "attachments", "request, digest, part", left, before, _SLICE_OF_FILES)


async def apply_retention(driver: Driver, writer: Writer, before: datetime, subscribers: Collection[str] = ()) -> int:
    """Delete finished requests, their files and events, summaries and memories. Returns the number of events.

    A request is kept while its webhook is owed to one of the `subscribers`.
    """
    clients = ("", *subscribers)  # PostgreSQL refuses an empty list
    unwanted = f"at < ? AND client NOT IN ({', '.join('?' * len(clients))})"
    await _delete(driver, writer, "webhooks", "request, version", unwanted, before, more=clients)
    owed = "EXISTS (SELECT 1 FROM webhooks WHERE webhooks.request = requests.id)"
    unsent = "SELECT request FROM events WHERE unsent = 1 AND request IS NOT NULL"
    await _delete(driver, writer, "memories", "channel, thread", "at < ?", before)
    await _delete(driver, writer, "summaries", "id", "shown = counted AND at < ?", before)
    done = f"unfinished = 0 AND id NOT IN ({unsent}) AND NOT {owed} AND COALESCE(grant_until, closed_at) < ?"
    await _delete(driver, writer, "requests", "id", done, before)
    await forget_attachments(driver, writer, before)
    # Events are deleted only after their request. Rule changes are kept, because they explain the current rules.
    orphan = "NOT EXISTS (SELECT 1 FROM requests WHERE requests.id = events.request)"
    old = f"unsent = 0 AND kind <> 'rule' AND {orphan} AND at < ?"
    # The newest event is kept, so that its number is never used again.
    newest = "SELECT seq FROM events WHERE kind <> 'notice' ORDER BY seq DESC LIMIT 1"
    return await _delete(driver, writer, "events", "seq", f"seq < ({newest}) AND {old}", before)


async def forget_threads(driver: Driver, writer: Writer, before: datetime, in_use: Callable[[str, str], bool]) -> None:
    """Delete old marks of every kind, except in a thread that is `in_use`, or has a running turn or a memory."""
    here = "channel = marks.channel AND thread = marks.thread"
    rows = await driver.fetch(
        "SELECT DISTINCT channel, thread FROM marks WHERE at < ?"
        f" AND NOT EXISTS (SELECT 1 FROM turns WHERE {here}) AND NOT EXISTS (SELECT 1 FROM memories WHERE {here})",
        (to_us(before),),
    )
    idle = [(channel, thread, to_us(before)) for channel, thread in rows if not in_use(channel, thread)]
    for start in range(0, len(idle), _SLICE):
        await writer.write([(_FORGET_MARKS, row) for row in idle[start : start + _SLICE]])


async def _delete(
    driver: Driver, writer: Writer, table: str, key: str, old: str, before: datetime, size: int = _SLICE, more: Row = ()
) -> int:
    delete = Sql(f"DELETE FROM {table} WHERE {key.replace(',', ' = ? AND')} = ?")
    deleted = 0
    while rows := await driver.fetch(f"SELECT {key} FROM {table} WHERE {old} LIMIT {size}", (to_us(before), *more)):
        await writer.write([(delete, tuple(row)) for row in rows])
        deleted += len(rows)
    return deleted
