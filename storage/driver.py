"""What differs between database engines. Queries are written once, with `?` for parameters."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol, runtime_checkable

import msgspec

from sayso.gate.errors import StoreError

Row = Sequence[Any]
UNSTORABLE = "The database cannot hold that value: it is too long, too large or not valid text."
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class Sql(NamedTuple):
    text: str
    guarded: bool = False  # each run must change one row, or the transaction is a `Conflict`
    # Set for statements whose order matters, such as an insert and a delete of one row. It gives their table, and how
    # many leading parameters identify the row. The writer never puts two writes to that row in one transaction.
    in_order: tuple[str, int] | None = None


Statement = tuple[Sql, Row]


class Disconnected(StoreError):
    """The database cannot be reached now, but may come back."""


class Unstorable(StoreError):
    """One value cannot be stored. The database itself is working."""


class DatabaseLock:
    """This process's exclusive right to use the database.

    SQLite uses this class as it is, because a file lock lasts as long as the process. PostgreSQL uses `LeaderLock`.
    """

    def __init__(self) -> None:
        self.trouble: StoreError | None = None  # why the lock is uncertain or lost
        self.lost = asyncio.Event()  # never cleared: the state in memory may no longer match the database

    async def confirm(self) -> None:
        """Wait until it is certain that no other process acts as the owner. Raise `StoreError` if that fails."""


class Driver(Protocol):
    """Runs SQL on a database that it owns while open. Methods raise `StoreError`, or a subclass such as `Conflict`."""

    async def fetch(self, query: str, parameters: Row = ()) -> Sequence[Row]:
        """Read committed rows."""

    async def transact(self, batch: Mapping[Sql, list[Row]]) -> None:
        """Run each statement for each of its rows, and commit durably: all or nothing."""

    async def migrate(self, script: str) -> None:
        """Run several statements in one transaction."""

    async def close(self) -> None: ...


@runtime_checkable
class Engine(Driver, Protocol):
    """A driver for a real database, which also needs a lock and a way to detect a restored backup."""

    @property
    def lock(self) -> DatabaseLock: ...

    async def fingerprint(self) -> str:
        """Return a value that changes when the database is backed up and restored, but not in ordinary use."""

    async def new_fingerprint(self) -> str:
        """Give the database a fingerprint that no later backup can have by chance, and return it."""


# The hook encodes subclasses of datetime, which come from tools that fake the clock.
_encoder = msgspec.json.Encoder(enc_hook=datetime.isoformat)


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


def to_us(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_us(us: int) -> datetime:
    return _EPOCH + us * _MICROSECOND
