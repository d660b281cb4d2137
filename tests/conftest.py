import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from itertools import count
from pathlib import Path

import pytest

from sayso import open_gate
from sayso.bot.slack.manifest import manifest
from sayso.sandbox import Sandbox
from sayso.storage import schema
from sayso.storage.engines import open_engine
from tests.postgres import Cluster
from tests.relay import Relay
from tests.support import Bots

pytest_plugins = ["tests.engines", "tests.overhead", "tests.properties"]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test reads the developer's settings, or writes to their folders."""
    for name in list(os.environ):
        if name.startswith(("SLACK_", "SAYSO_", "PG")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home" / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home" / "data"))
    # Loading the machine's bundle of certificates would add 60 ms to each process that imports aiohttp.
    monkeypatch.setenv("SSL_CERT_FILE", str(Path(__file__).with_name("no-certificates.pem")))


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
async def network(postgres):
    """The way to PostgreSQL, for a test to break. See `Relay.instead_of`."""
    async with Relay(postgres.port) as relay:
        yield relay


@pytest.fixture
def hasty(monkeypatch):
    """Shortens the times that govern a PostgreSQL database's lock."""
    from sayso.storage.postgres import lock

    for name, seconds in {"SILENCE_S": 2, "HEARTBEAT_S": 0.1, "LEASE_S": 0.3, "BLIP_S": 0.1}.items():
        monkeypatch.setattr(lock, name, seconds)


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def new_database(request, tmp_path):
    """Makes empty databases on a given engine."""
    with ExitStack() as stack:
        names = (f"sayso{number or ''}.db" for number in count())

        def make(engine, *, tables=False):
            if engine == "postgres":
                return stack.enter_context(request.getfixturevalue("postgres").database(tables=tables))
            path = str(tmp_path / next(names))
            return shutil.copy(request.getfixturevalue("migrated_file"), path) if tables else path

        yield make


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    async def migrate():
        driver = await open_engine(path)
        await schema.migrate(driver)
        await driver.close()

    path = str(tmp_path_factory.mktemp("migrated") / "sayso.db")
    with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
        thread.submit(asyncio.run, migrate()).result()
    return path


@pytest.fixture
def database(request, new_database, engine):
    """A value for SAYSO_DATABASE. To save time it has its tables already, except where a first start is tested."""
    return new_database(engine, tables=request.path.parent.name not in ("storage", "cluster", "cli"))


@pytest.fixture
async def gate(database):
    async with open_gate(database) as gate:
        yield gate


@pytest.fixture
async def slack():
    async with Sandbox(manifest=manifest()) as slack:
        yield slack


@pytest.fixture
def transport():
    """Override it, or use `both_transports`, to test over signed HTTP."""
    return "socket"


@pytest.fixture
async def bots(slack, database, transport):
    async with AsyncExitStack() as stack:
        yield Bots(slack, database, transport, stack)


@pytest.fixture
async def bot(bots):
    """A running bot with no agent."""
    return await bots.start()


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack
