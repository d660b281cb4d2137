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
    """None for a file. A mistyped URL is refused, not taken for a file's name, and not repeated."""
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
    """Own the database as it is, or refuse."""
    if not (url := postgres_url(database)):
        return await sqlite.Sqlite.open(Path(database))
    from sayso.storage.postgres.driver import Postgres

    try:
        return await Postgres.open(url)
    except StoreError as error:
        raise SetupError(str(error)) from None


async def stored_format(database: Database) -> int:
    """0 for a database with no tables yet. It takes no lock and changes nothing."""
    if not (url := postgres_url(database)):
        return sqlite.stored_format(Path(database), VERSION)
    from sayso.storage.postgres.driver import read_without_lock

    try:
        return max((int(version) for (version,) in await read_without_lock(url, VERSION)), default=0)
    except StoreError as error:
        raise SetupError(str(error)) from None
