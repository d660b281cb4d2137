"""Sayso's own SQL on SQLite, through a driver that takes virtual time, fails, and stops dead with its process."""

import sqlite3

from sayso.gate.errors import Conflict, StoreError


class Disk:
    """What outlasts a process."""

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")
        self.failing = 0.0  # the share of operations
        self.down_until = 0.0
        self.before_update = None  # happens once, when a change to a request is next on its way here


class Driver:
    def __init__(self, world, loop):
        self._world, self._loop, self._connection = world, loop, world.disk.connection

    async def fetch(self, query, parameters=()):
        return await self._operate("read", "", lambda: self._connection.execute(query, parameters).fetchall())

    async def transact(self, batch):
        def commit():
            with self._connection:
                for sql, rows in batch.items():
                    if self._connection.executemany(sql.text, rows).rowcount != len(rows) and sql.guarded:
                        raise Conflict("Another write came first.")

        disk = self._world.disk
        if disk.before_update and any(sql.text.lstrip().startswith("UPDATE requests") for sql in batch):
            self._world.clock.after(0, disk.before_update)
            disk.before_update = None
        await self._operate("write", [sql.text[:20] for sql in batch], commit)

    async def migrate(self, script):
        await self._operate("migration", "", lambda: self._connection.executescript(f"BEGIN;{script};COMMIT;"))

    async def close(self):
        pass

    async def _operate(self, kind, detail, operation):
        """Time passes both before and after it, so a crash can come on either side of a commit."""
        clock, random, record, disk = self._world.clock, self._world.random, self._world.record, self._world.disk
        fault = random.choice(("failed", "slow")) if random.random() < disk.failing else ""
        fault = "failed" if clock.now < disk.down_until else fault
        longest_s = 2 if fault == "slow" else self._world.disk_s

        def perform(answer):
            if self._loop.dead:
                return
            record.step(f"database {kind} {fault}".strip(), detail)
            try:
                result = StoreError("The disk is full.") if fault == "failed" else operation()
            except Conflict as conflict:
                result = conflict
            except sqlite3.IntegrityError as error:
                if error.sqlite_errorname not in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
                    raise
                result = Conflict("Another write came first.")
            clock.after(random.uniform(0, longest_s), answer, result)

        def begin(answer):
            if fault:
                record.trouble(2 * longest_s)
            clock.after(random.uniform(0, longest_s), perform, answer)

        return await self._loop.reach(begin)
