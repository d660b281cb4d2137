import os
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

from sayso import open_gate
from sayso.bot.slack.manifest import manifest
from sayso.sandbox import Sandbox
from tests.support import Bots

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test reads the developer's settings, or writes to their folders."""
    for name in list(os.environ):
        if name.startswith(("SLACK_", "SAYSO_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home" / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home" / "data"))


@pytest.fixture
def database(tmp_path):
    """A value for SAYSO_DATABASE."""
    return str(tmp_path / "sayso.db")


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
