"""The attachments table."""

from collections.abc import Iterator, Mapping

from sayso.gate.errors import StoreError
from sayso.gate.request import Request
from sayso.storage.driver import Driver, Sql, Statement, to_us

_PART = 256 * 1024  # as large as a request's row can be, so that code which copies rows in batches suits both
_INSERT = Sql("INSERT INTO attachments (request, digest, part, at, data) VALUES (?, ?, ?, ?, ?)")


def saving(request: Request, contents: Mapping[str, bytes]) -> Iterator[Statement]:
    id, at = request.id, to_us(request.created_at)
    for digest, packed in contents.items():
        for start in range(0, len(packed), _PART):
            yield _INSERT, (id, digest, start // _PART, at, packed[start : start + _PART])


async def stored(driver: Driver, request: str, digest: str) -> bytes:
    query = "SELECT data FROM attachments WHERE request = ? AND digest = ? ORDER BY part"
    if not (rows := await driver.fetch(query, (request, digest))):
        raise StoreError("A stored attachment is missing. Restore the database from a backup.")
    return b"".join(data for (data,) in rows)
