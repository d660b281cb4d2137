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
        self.port = free_port()
        self._options = ["-c", "fsync=on" if durable else "fsync=off"]
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # it refuses to run as root
        self._numbers = count()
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
    def database(self, options=""):
        name = f"test{next(self._numbers)}"
        self._run(f"CREATE DATABASE {name} {options}")
        try:
            yield self.url(name)
        finally:
            if self._server.poll() is not None:
                self.start()
            self._run(f"DROP DATABASE {name} WITH (FORCE)")

    def _run(self, statements):
        async def run():
            import asyncpg

            connection = await asyncpg.connect(self.url("postgres"))
            await connection.execute(statements)
            await connection.close()

        with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
            thread.submit(asyncio.run, run()).result()
