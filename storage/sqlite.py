"""The SQLite driver: one writing connection, one reading, and a lock that keeps out a second process."""

import secrets
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from sayso.gate.errors import Conflict, SetupError, StoreError
from sayso.storage.bulk import execute_many
from sayso.storage.driver import UNSTORABLE, DatabaseLock, Row, Sql, Unstorable
from sayso.storage.sqlite_thread import SqliteThread

BUSY_TIMEOUT_S = 2.0
# temp_store keeps the statement journal in memory. It only undoes a failed statement; crash recovery does not need it.
_SETTINGS = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA temp_store=MEMORY;"
_CURES = {
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_BUSY": "Another program holds a lock on it; close that program.",
    "SQLITE_CORRUPT": "Restore it from a backup.",
    "SQLITE_NOTADB": "Point SAYSO_DATABASE at a Sayso database, or restore it from a backup.",
    "SQLITE_READONLY": "Let this user write to it and to its folder.",
    "SQLITE_IOERR": "Check the disk and its free space.",
}


class Sqlite:
    def __init__(self, path: Path, writer: SqliteThread, reader: SqliteThread, stack: AsyncExitStack) -> None:
        self._path, self._writer, self._reader, self._stack = path, writer, reader, stack
        self.lock = DatabaseLock()

    @classmethod
    async def open(cls, path: Path) -> Self:
        async with AsyncExitStack() as stack:
            try:
                path = _lock_file(path, stack)
                writer, reader = _connect(path, stack), _connect(path, stack)
                await writer.run_script(_SETTINGS)
            except Timeout:
                raise SetupError(
                    f"Another Sayso process is using {path}. Stop it, or set SAYSO_DATABASE to another file."
                ) from None
            except OSError as error:
                raise SetupError(
                    f"Cannot open {path}: {error.strerror}. Set SAYSO_DATABASE to a file that this user may write."
                ) from None
            except sqlite3.Error as error:
                raise SetupError(str(_explain(path, error))) from None
            return cls(path, writer, reader, stack.pop_all())

    async def fetch(self, query: str, parameters: Row = ()) -> Sequence[Row]:
        try:
            return await self._reader.fetch(query, parameters)
        except (sqlite3.Error, OverflowError, ValueError) as error:
            raise _explain(self._path, error) from error

    async def transact(self, batch: Mapping[Sql, list[Row]]) -> None:
        try:
            await self._writer.run(partial(_transact, batch))
        except Conflict:
            raise
        except Exception as error:
            raise _explain(self._path, error) from error

    async def migrate(self, script: str) -> None:
        # In SQLite, INTEGER also has 64 bits, and as a primary key it needs no separate index.
        script = script.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY")
        try:
            await self._writer.run_script(f"BEGIN IMMEDIATE;\n{script}\nCOMMIT;")
        except sqlite3.Error as error:
            raise _explain(self._path, error) from error

    async def fingerprint(self) -> str:
        # `.backup`, `.restore` and VACUUM INTO each give the copy a different schema_version.
        return str(await self.fetch("PRAGMA schema_version"))

    async def new_fingerprint(self) -> str:
        # Create the statistics table now. If a later ANALYZE created it, schema_version would change.
        await self.migrate("ANALYZE sqlite_master;")
        # A backup's schema_version starts at 1 and grows with each backup to that file, so choose a large one.
        await self.migrate(f"PRAGMA schema_version = {2**29 + secrets.randbelow(2**29)};")
        return await self.fingerprint()

    async def close(self) -> None:
        await self._stack.aclose()


def stored_format(path: Path, query: str) -> int:
    cure = _CURES["SQLITE_NOTADB"]
    path = path.expanduser().resolve()
    if not path.exists():
        return 0
    # Even a read-only connection creates the -wal and -shm files, unless the database is opened as immutable.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=BUSY_TIMEOUT_S)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise SetupError(f"{path} is damaged. {cure}")
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return 0
            return int(connection.execute(query).fetchone()[0])
    except sqlite3.Error as error:
        raise SetupError(f"Cannot read {path} ({error}). {cure}") from None


def _connect(path: Path, stack: AsyncExitStack) -> SqliteThread:
    thread = SqliteThread(sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, check_same_thread=False))
    stack.push_async_callback(thread.close)
    return thread


def _transact(batch: Mapping[Sql, list[Row]], connection: sqlite3.Connection) -> None:
    """The whole transaction is one job, because each switch of thread costs about as much as the sync to disk."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for sql, rows in batch.items():
            if execute_many(connection, sql.text, rows) != len(rows) and sql.guarded:
                raise Conflict("Another write came first.")


def _lock_file(path: Path, stack: AsyncExitStack) -> Path:
    if path.name == ":memory:":
        raise SetupError("Decisions must survive a restart, so the database has to be a file, not :memory:.")
    path = path.expanduser().resolve()
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Set SAYSO_DATABASE to a file, such as {path / 'sayso.db'}.")
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    stack.enter_context(FileLock(f"{path}.lock", timeout=0, mode=0o600, thread_local=False))
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
    return path


def _explain(path: Path, error: Exception) -> StoreError:
    name = getattr(error, "sqlite_errorname", "")
    if name in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
        return Conflict("Another write came first.")
    if isinstance(error, OverflowError | UnicodeError):
        return Unstorable(UNSTORABLE)
    cure = next((cure for prefix, cure in _CURES.items() if name.startswith(prefix)), "")
    return StoreError(f"The database {path.name} failed: {error}. {cure}".strip())
