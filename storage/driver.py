"""What differs between database engines. Queries are written once, with `?` for parameters."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol

import msgspec

Row = Sequence[Any]
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class Sql(NamedTuple):
    text: str
    guarded: bool = False  # each run must change one row, or the transaction is a `Conflict`
    # For statements that undo each other: their table, and how many leading parameters name the row.
    in_order: tuple[str, int] | None = None


Statement = tuple[Sql, Row]


class Driver(Protocol):
    """Owns the database while open. Raises `StoreError`, or its kind `Conflict`."""

    async def fetch(self, query: str, parameters: Row = ()) -> Sequence[Row]:
        """Read committed rows."""

    async def transact(self, batch: Mapping[Sql, list[Row]]) -> None:
        """Run each statement for each of its rows, and commit durably: all or nothing."""

    async def migrate(self, script: str) -> None:
        """Run several statements in one transaction."""

    async def close(self) -> None: ...


# The hook is for subclasses of datetime, which tools that fake the clock hand out.
_encoder = msgspec.json.Encoder(enc_hook=datetime.isoformat)


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


def to_us(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_us(us: int) -> datetime:
    return _EPOCH + us * _MICROSECOND
