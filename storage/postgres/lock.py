"""Leader election: the process that holds PostgreSQL's advisory lock owns the database.

Only the connection that holds the lock writes, so a process that has lost the lock cannot commit. A term is one
process's time as leader. The `leader` row holds the term's id, the leader's address and the term's number of commits.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import asyncpg

from sayso.gate.errors import SetupError, StoreError
from sayso.gate.tasks import Tasks
from sayso.storage.driver import DatabaseLock, Disconnected
from sayso.storage.postgres.connect import FAILURES, Connection, connect, explain
from sayso.storage.restores import MARK_RESTORED

log = logging.getLogger("sayso")

POLL_S = 0.2  # between tries for the lock
HEARTBEAT_S = 1.0
SILENCE_S = 10.0  # PostgreSQL ends a session that is silent for this long, which frees its lock
LEASE_S = 1.0  # how long a successful query proves the lock is ours; a new leader waits this long before it acts
HEAD_START_S = 2.0  # after an outage, standbys let the last leader come back first
BLIP_S = 5.0  # during an outage, reads and writes wait until it is this old; after that they fail at once
CONFIRM_S = 300.0  # how long to wait to learn whether we still hold the lock, and whether a commit succeeded

_LOCK = int.from_bytes(b"SAYS")
_PREPARE = """
SELECT set_config('application_name', 'sayso', false),
    set_config('idle_session_timeout', $1, false), set_config('idle_in_transaction_session_timeout', $1, false),
    CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
        THEN set_config('synchronous_commit', 'on', false) END
"""
_HOLDER = f"""
SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (0, {_LOCK}, 1)
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# The idle timeouts do not end a client that hangs while it sends a statement or reads the result. This query does.
_EVICT = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({_HOLDER}) AND usename = current_user
    AND wait_event_type = 'Client' AND state_change < clock_timestamp() - make_interval(secs => $1)
"""
_TABLE = "CREATE TABLE IF NOT EXISTS leader (term TEXT NOT NULL, address TEXT NOT NULL, commits BIGINT NOT NULL)"
_REPLACED = "Another Sayso server has taken over the database."


class Leader(NamedTuple):
    term: str
    address: str  # empty if the leader is not a server, as with `open_gate`


class Session:
    """The connection that takes the lock. PostgreSQL ends it if it is idle for `SILENCE_S`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._connection: Connection | None = None
        self._in_use = asyncio.Lock()
        self._evict_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._connection is not None and not self._connection.is_closed()

    async def open(self) -> None:
        self._connection = await connect(self.url)
        try:
            async with self.using() as connection:
                await connection.execute(_PREPARE, str(int(SILENCE_S * 1000)))
        except StoreError:
            self.terminate()
            raise

    def terminate(self) -> None:
        if self._connection:
            self._connection.terminate()

    @asynccontextmanager
    async def using(self, *, bounded: bool = True) -> AsyncIterator[Connection]:
        """Lend the connection to one task at a time. If an error leaves its state unknown, it is terminated."""
        async with self._in_use:
            if not (self._connection and self.is_open):
                raise Disconnected("The connection to PostgreSQL is lost.")
            connection = self._connection
            try:
                async with asyncio.timeout(SILENCE_S if bounded else None):
                    yield connection
            except BaseException as error:
                failure = explain(error) if isinstance(error, FAILURES) else error
                if isinstance(failure, Disconnected) or not isinstance(failure, StoreError):
                    connection.terminate()
                elif not connection.is_closed() and connection.is_in_transaction():
                    await _roll_back(connection)
                if failure is error:
                    raise
                raise (explain(OSError()) if _closed_with_error(connection, failure) else failure) from None

    async def try_lock(self) -> bool:
        """Try once to take the lock. If its holder has hung, end that session, so that a later try succeeds."""
        now = asyncio.get_running_loop().time()
        async with self.using() as connection:
            if await connection.fetchval(f"SELECT pg_try_advisory_lock({_LOCK})"):
                return True
            if now >= self._evict_at:
                self._evict_at = now + HEARTBEAT_S
                await connection.execute(_EVICT, 1.5 * SILENCE_S)
        return False

    async def leader(self) -> Leader | None:
        """Return the latest leader, or None if it has resigned."""
        async with self.using() as connection:
            row = await _leader_row(connection)
        return Leader(row["term"], row["address"]) if row else None


def _closed_with_error(connection: Connection, failure: BaseException) -> bool:
    """Whether the error also closed the connection. A commit's outcome is then unknown, whatever the error says."""
    return connection.is_closed() and not isinstance(failure, Disconnected)


async def _roll_back(connection: Connection) -> None:
    try:
        await connection.execute("ROLLBACK", timeout=SILENCE_S)
    except FAILURES:
        connection.terminate()


async def _leader_row(connection: Connection) -> asyncpg.Record | None:
    if await connection.fetchval("SELECT to_regclass('leader') IS NULL"):
        return None
    return await connection.fetchrow("SELECT term, address, commits FROM leader")


class LeaderLock(DatabaseLock):
    """The lock, for one term as leader. It survives a lost connection if no other process has led in the meantime."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._clock = asyncio.get_running_loop().time
        self._term = secrets.token_hex(16)
        self._commits = 0
        self._in_doubt = False
        self._trusted_until = self._down_since = 0.0
        self._check_now, self._state_changed = asyncio.Event(), asyncio.Event()
        self._tasks = Tasks()

    async def begin(self, address: str) -> None:
        """Start the term. The session must have just taken the lock."""
        async with self._session.using() as connection:
            await connection.execute(f"BEGIN; {_TABLE}")
            previous_leader = await connection.fetch("DELETE FROM leader RETURNING term")
            await connection.execute("INSERT INTO leader VALUES ($1, $2, 0)", self._term, address)
            await connection.execute("COMMIT")
        if previous_leader:  # it did not resign, so it may not know yet that it has lost the lock
            await asyncio.sleep(LEASE_S)
        connection.add_termination_listener(self._on_termination)
        self._tasks.spawn(self._keep_alive())

    async def end(self) -> None:
        """Resign, and release the lock."""
        leading = self.trouble is None
        self._mark_lost("The database is closed.", resigning=True)
        try:
            await self._tasks.close(grace_s=1 if leading else 0)
            with suppress(StoreError):
                async with self._session.using() as connection:
                    await connection.execute("DELETE FROM leader WHERE term = $1", self._term)
                    # so that the lock is free when this returns
                    await connection.execute("SELECT pg_advisory_unlock_all()")
        finally:
            self._session.terminate()

    async def confirm(self) -> None:
        await self._wait_until(lambda: self._clock() < self._trusted_until, self._clock() + CONFIRM_S)

    async def wait_until_connected(self) -> None:
        """Wait through a short outage. Raise `StoreError` once the outage has lasted `BLIP_S`."""
        if not self._session.is_open:
            self._note_disconnect()
        await self._wait_until(lambda: True, self._down_since + BLIP_S)

    async def commit(self, work: Callable[[Connection], Awaitable[None]]) -> None:
        """Run `work` in a transaction. `Disconnected` means that it certainly did not commit."""
        await self.wait_until_connected()
        number, started, sent = self._commits + 1, self._clock(), False
        try:
            async with self._session.using() as connection:
                # The session reconnected while this task waited for it, and may not hold the lock now.
                if self.trouble:
                    raise Disconnected(str(self.trouble))
                count = f"UPDATE leader SET commits = {number} WHERE term = '{self._term}' AND commits = {number - 1}"
                if await connection.execute(f"BEGIN; {count}") != "UPDATE 1":
                    raise Disconnected("The database has changed under this server.")
                await work(connection)
                sent = self._in_doubt = True
                await connection.execute("COMMIT")
                self._commits, self._in_doubt = number, False
            self._trusted_until = started + LEASE_S
        except Disconnected:
            self._note_disconnect()
            if not (sent and await self._was_committed(number)):
                raise
        try:
            await self.confirm()  # this process may have been suspended since the commit, and replaced
        except Disconnected as error:
            # The write is stored but must not be acted on. Give up the lock, so that recovery reloads the state.
            raise self._mark_lost(str(error)) from None

    async def run_script(self, script: str) -> None:
        """Run several statements in one transaction, with no time limit."""
        await self.wait_until_connected()
        async with self._session.using(bounded=False) as connection:
            if self.trouble:
                raise StoreError(str(self.trouble))
            await connection.execute(f"BEGIN;\n{script}\nCOMMIT;")

    async def _was_committed(self, number: int) -> bool:
        try:
            await self.confirm()
        except Disconnected:
            raise self._mark_lost("PostgreSQL stayed away too long to say whether a write went through.") from None
        return self._commits == number

    async def _wait_until(self, condition: Callable[[], bool], deadline: float) -> None:
        while self.trouble or not condition():
            if self.lost.is_set() or self._clock() >= deadline:
                trouble = self.trouble or Disconnected("PostgreSQL answers too slowly.")
                raise type(trouble)(*trouble.args)
            if not self.trouble:
                self._check_now.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_S):
                    await self._state_changed.wait()

    async def _keep_alive(self) -> None:
        while not self.lost.is_set():
            self._check_now.clear()
            try:
                await (self._reconnect() if self.trouble else self._heartbeat())
            except (StoreError, SetupError) as error:
                self._session.terminate()
                self._note_disconnect(str(error))
            self._wake_waiters()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_S if self.trouble else HEARTBEAT_S):
                    await self._check_now.wait()

    async def _heartbeat(self) -> None:
        async with self._session.using() as connection:
            started = self._clock()
            if await connection.fetchval("SELECT term FROM leader") != self._term:
                raise Disconnected("The database has changed under this server.")
        self._trusted_until = started + LEASE_S

    async def _reconnect(self) -> None:
        if not self._session.is_open:
            await self._session.open()
        # If this gets the lock, the old session has ended, so its last commit has either happened or failed.
        locked = await self._session.try_lock()
        async with self._session.using() as connection:
            connection.add_termination_listener(self._on_termination)
            row = await _leader_row(connection)
            if not row or row["term"] != self._term:
                self._mark_lost(_REPLACED)
            elif locked and not 0 <= row["commits"] - self._commits <= self._in_doubt:
                await connection.execute(MARK_RESTORED)
                self._mark_lost("The database has lost writes that it had confirmed.")
            elif locked and not self.lost.is_set():
                self._commits, self._in_doubt, self.trouble = row["commits"], False, None
                self._check_now.set()
                log.info("PostgreSQL is back, and nobody else has led meanwhile")

    def _on_termination(self, connection: object) -> None:
        self._note_disconnect()

    def _note_disconnect(self, why: str | None = None) -> None:
        if self.lost.is_set() or (self._session.is_open and not why):
            return
        if self.trouble is None:
            self._down_since = self._clock()
            self._check_now.set()
            log.warning("The connection to PostgreSQL is lost; nothing is approved until it is back")
        self._trusted_until = 0
        self.trouble = Disconnected(why) if why else self.trouble or Disconnected("PostgreSQL has hung up.")

    def _mark_lost(self, why: str, *, resigning: bool = False) -> StoreError:
        if not self.lost.is_set():
            self.trouble = StoreError(why)
            self.lost.set()
            self._check_now.set()
            self._wake_waiters()
            if not resigning:
                self._session.terminate()
        return StoreError(why)

    def _wake_waiters(self) -> None:
        self._state_changed.set()
        self._state_changed = asyncio.Event()
