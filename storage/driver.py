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
    # For statements that undo each other: their table, and how many leading parameters name the row.
    in_order: tuple[str, int] | None = None


Statement = tuple[Sql, Row]


class Disconnected(StoreError):
    """The database is out of reach for now."""


class Unstorable(StoreError):
    """One value is at fault, and not the database."""


class DatabaseLock:
    """A process's ownership of its database. A file's lasts as long as the process, so there is nothing to check."""

    def __init__(self) -> None:
        self.trouble: StoreError | None = None  # why it is in doubt, or lost
        self.lost = asyncio.Event()  # for good: memory no longer matches the database

    async def confirm(self) -> None:
        """Return only while no other process can be acting as the owner."""


class Driver(Protocol):
    """Owns the database while open. Raises `StoreError`, or its kind `Conflict`."""

    async def fetch(self, query: str, parameters: Row = ()) -> Sequence[Row]:
        """Read committed rows."""

    async def transact(self, batch: Mapping[Sql, list[Row]]) -> None:
        """Run each statement for each of its rows, and commit durably: all or nothing."""

    async def migrate(self, script: str) -> None:
        """Run several statements in one transaction."""

    async def close(self) -> None: ...


@runtime_checkable
class Engine(Driver, Protocol):
    """A driver for a database that other processes can reach, and that people back up."""

    @property
    def lock(self) -> DatabaseLock: ...

    async def fingerprint(self) -> str:
        """Something that a backup and restore changes, and ordinary use does not."""

    async def new_fingerprint(self) -> str:
        """One that no later backup can come to by chance."""


# The hook is for subclasses of datetime, which tools that fake the clock hand out.
_encoder = msgspec.json.Encoder(enc_hook=datetime.isoformat)


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


def to_us(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_us(us: int) -> datetime:
    return _EPOCH + us * _MICROSECOND
