"""`sayso doctor` finds each fault, names its cure, and changes nothing."""

import os
import re
import socket
import sqlite3
from contextlib import closing

import pytest

from sayso import open_gate
from sayso.bot.slack.manifest import manifest
from sayso.cli import local_checks
from sayso.gate.errors import SetupError
from sayso.sandbox import Sandbox
from sayso.settings import Settings, config_file
from tests.cli.terminal import SECRET, run
from tests.postgres import PASSWORD, sql
from tests.support import free_port, on_postgres


@pytest.fixture
def doctor(slack, tmp_path):
    async def doctor(**changes):
        sound = {"SAYSO_LISTEN": f"127.0.0.1:{free_port()}", "SAYSO_CHANNEL": "#ops"}
        sound |= {"SAYSO_TOKENS": f"local:ask:{SECRET}", "SAYSO_TOKEN": SECRET}
        result = await run("sayso doctor", env=slack.env() | sound | changes, cwd=tmp_path)
        faults = dict(re.findall(r"(?m)^FAULT +(.{11}) (.*)$", result.out))
        assert (result.status, result.err) == (1 if faults else 0, "")
        assert not any(secret in result.out for secret in (slack.bot_token, slack.app_token, SECRET))
        return {name.strip(): text for name, text in faults.items()}

    return doctor


async def test_a_sound_set_up_passes_and_nothing_is_made_or_posted(doctor, slack, tmp_path):
    assert await doctor() == {}
    assert (os.listdir(tmp_path), slack.writes, slack.handshakes) == ([], [], 0)


async def test_a_running_server_is_not_a_fault(doctor, bot, database):
    assert await doctor(SAYSO_DATABASE=database, SAYSO_LISTEN=bot.url.removeprefix("http://")) == {}


async def test_one_run_lists_every_fault_with_its_cure(doctor, slack, tmp_path):
    config_file().parent.mkdir(parents=True)
    config_file().touch()
    config_file().chmod(0o644)
    (tmp_path / "notes.txt").write_text("not a database" * 20)
    (tmp_path / ".env").write_text("SAYSO_DATABASE=notes.txt\n")
    faults = await doctor(
        SLACK_APP_TOKEN="xapp-wrong",
        SAYSO_ADMINS="UGONE",
        SAYSO_CHANNEL="CLOCKED",
        SAYSO_TOKEN=SECRET[::-1],
        SAYSO_LISTEN=slack.url.removeprefix("http://").rstrip("/"),
    )
    cures = {
        "config": "chmod 600",
        "app token": "connections:write",
        "admins": "deactivated. Set SAYSO_ADMINS",
        "channel": "/invite @",
        "API tokens": "SAYSO_TOKENS",
        "database": "Point SAYSO_DATABASE",
        "port": "change SAYSO_LISTEN",
    }
    assert {name: cures[name] for name, text in faults.items() if cures[name] in text} == cures


async def test_a_bad_bot_token_does_not_hide_faults_on_this_machine(doctor):
    faults = await doctor(SLACK_BOT_TOKEN="xoxb-wrong", SAYSO_LISTEN="8470", SAYSO_TOKENS="local")
    assert set(faults) == {"bot token", "API tokens", "port"}


async def test_a_missing_scope_is_named(doctor):
    older = manifest()
    older["oauth_config"]["scopes"]["bot"].remove("files:write")
    async with Sandbox(manifest=older) as other:
        assert await doctor(**other.env()) == {
            "scopes": "The app lacks files:write. Add them under OAuth & Permissions, and reinstall the app."
        }


async def test_an_archived_channel_is_a_fault(doctor, slack):
    slack.archive("COPS")
    assert "Unarchive" in (await doctor())["channel"]


async def test_a_port_held_by_a_silent_program_is_a_fault(monkeypatch):
    monkeypatch.setattr(local_checks, "_WAIT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(SetupError, match="Stop what is using it"):
        await local_checks.port(Settings(listen=f"127.0.0.1:{other.getsockname()[1]}"))


async def test_a_sqlite_file_is_neither_migrated_nor_touched(tmp_path):
    path = tmp_path / "odd ?#%20.db"
    path.touch()
    settings = Settings(database=str(path))
    assert "will be upgraded" in await local_checks.database(settings)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"")
    async with open_gate(path):
        pass
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("INSERT INTO migrations (version) VALUES (999)")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    with pytest.raises(SetupError, match="Upgrade Sayso"):
        await local_checks.database(settings)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["folder", "file/sayso.db", ":memory:"])
async def test_a_place_that_cannot_hold_a_sqlite_file_is_a_fault(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="Set SAYSO_DATABASE"):
        await local_checks.database(Settings(database=str(tmp_path / name)))


@on_postgres
async def test_a_postgres_database_is_neither_migrated_nor_locked(doctor, database):
    assert await doctor(SAYSO_DATABASE=database) == {}
    assert await sql(database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
    async with open_gate(database):
        assert await local_checks.database(Settings(database=database)) == "the PostgreSQL database"
    await sql(database, "INSERT INTO migrations VALUES (999)")
    with pytest.raises(SetupError, match="Upgrade Sayso"):
        await local_checks.database(Settings(database=database))


@on_postgres
async def test_a_wrong_postgres_password_is_a_fault_that_does_not_show_it(doctor, database):
    fault = (await doctor(SAYSO_DATABASE=database.replace(PASSWORD, "mistyped")))["database"]
    assert ("Check the user and password" in fault, "mistyped" in fault) == (True, False)
