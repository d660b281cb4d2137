"""A throw-away PostgreSQL on loopback."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.support import free_port, need

PASSWORD = "correct-horse-battery"
_LESS_WORK = [
    "fsync=off",
    "full_page_writes=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "autovacuum=off",
    "jit=off",
]
_DISCONNECT = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid();
"""
_DELETE_ROWS = """
DO $$ DECLARE name TEXT; BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'migrations' LOOP
        EXECUTE CASE name WHEN 'origin' THEN 'UPDATE origin SET fingerprint = ''''' ELSE 'DELETE FROM ' || name END;
    END LOOP;
END $$
"""
_DROP_TABLES = """
DROP SCHEMA public CASCADE;
CREATE SCHEMA public AUTHORIZATION pg_database_owner;
GRANT USAGE ON SCHEMA public TO PUBLIC
"""


def program(name):
    """Debian keeps the server's programs off the path."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return str(installed[-1]) if installed else need(name)


async def sql(url, query):
    import asyncpg

    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(query)]
    finally:
        await connection.close()


class Cluster:
    """It sorts text by a language's rules, as most real ones do. Unless `durable`, it never syncs."""

    def __init__(self, *, durable=False):
        self.port, self._durable = free_port(), durable
        self._options = [word for setting in (["fsync=on"] if durable else _LESS_WORK) for word in ("-c", setting)]
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # it refuses to run as root
        self._numbers = count()
        self._emptied = {True: [], False: []}  # by whether they may have tables
        self._server = None

    def __enter__(self):
        initdb = program("initdb")
        self._folder = Path(tempfile.mkdtemp(prefix="sayso-postgres-"))
        try:
            (self._folder / "password").write_text(PASSWORD)
            if self._user:
                shutil.chown(self._folder, "nobody")
                shutil.chown(self._folder / "password", "nobody")
            options = "-D data -U sayso -A md5 --pwfile password -E UTF8 --no-sync --locale C"
            options += " --locale-provider icu --icu-locale en-US"
            subprocess.run([initdb, *options.split()], cwd=self._folder, check=True, capture_output=True, **self._user)
            self.start()
            # SCRAM takes asyncpg thousands of hashes in Python for each connection.
            self._run(f"SET password_encryption = md5; ALTER ROLE sayso PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self._folder)

    def start(self):
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self._options]
        with (self._folder / "log").open("a") as log:
            self._server = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._user)
        ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "sayso", "-d", "postgres"]
        while subprocess.run(ready).returncode:
            assert self._server.poll() is None, (self._folder / "log").read_text()
            time.sleep(0.02)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown. SIGQUIT is as good as a crash."""
        if self._server:
            self._server.send_signal(how)
            self._server.wait(60)

    def url(self, name):
        return f"postgresql://sayso:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def database(self, options="", *, tables=False):
        """An empty database. Without `options` it may be a used one, since emptying is quicker than making.

        With `tables`, it may already have Sayso's tables, with no rows.
        """
        name, emptied = f"test{next(self._numbers)}", self._emptied[tables]
        if emptied and not options:  # under a new name, so that nothing from an earlier test can reach it
            self._run(
                f"ALTER DATABASE {emptied.pop()} RENAME TO {name};"
                f"ALTER DATABASE {name} OWNER TO sayso; ALTER DATABASE {name} RESET ALL"
            )
        else:
            self._run(f"CREATE DATABASE {name} {options}")
        try:
            yield self.url(name)
        finally:
            if self._server.poll() is not None:
                self.start()
            if options or self._durable:
                self._run(f"DROP DATABASE {name} WITH (FORCE)")
            else:
                self._run(_DISCONNECT + (_DELETE_ROWS if tables else _DROP_TABLES), name)
                emptied.append(name)

    def _run(self, statements, database="postgres"):
        async def run():
            import asyncpg

            connection = await asyncpg.connect(self.url(database), ssl=False)
            await connection.execute(statements)
            await connection.close()

        with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
            thread.submit(asyncio.run, run()).result()
