"""Chooses the engine from the value of SAYSO_DATABASE."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from sayso.gate.errors import SetupError, StoreError
from sayso.storage import sqlite
from sayso.storage.driver import Engine
from sayso.storage.schema import VERSION

Database = str | os.PathLike[str]


def postgres_url(database: Database) -> str | None:
    """Return the URL, or None for a file's path.

    A mistyped URL is refused, so that it does not become a file's name. The error does not quote it.
    """
    if not isinstance(database, str):
        return None
    if not re.match(r"postgres(ql)?://", database, re.IGNORECASE):
        if re.search(r"://|^postgres(ql)?:|(^|\s)(host|dbname|password)=", database, re.IGNORECASE):
            raise SetupError("The database must be a file's path, or a URL that starts with postgresql://.")
        return None
    if not find_spec("asyncpg"):
        raise SetupError("PostgreSQL needs asyncpg. In Sayso's folder, run: pip install '.[postgres]'")
    return database


async def open_engine(database: Database) -> Engine:
    """Lock and open the database, without migrating it. Raise `SetupError` if that fails."""
    if not (url := postgres_url(database)):
        return await sqlite.Sqlite.open(Path(database))
    from sayso.storage.postgres.driver import Postgres

    try:
        return await Postgres.open(url)
    except StoreError as error:
        raise SetupError(str(error)) from None


async def stored_format(database: Database) -> int:
    """Return the schema version, or 0 if there are no tables yet. Takes no lock and changes nothing."""
    if not (url := postgres_url(database)):
        return sqlite.stored_format(Path(database), VERSION)
    from sayso.storage.postgres.driver import read_without_lock

    try:
        return max((int(version) for (version,) in await read_without_lock(url, VERSION)), default=0)
    except StoreError as error:
        raise SetupError(str(error)) from None
