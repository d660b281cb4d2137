"""A database from each released format opens whole. These files are never remade."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sayso import open_gate
from sayso.storage import schema
from sayso.storage.copying import copy_database
from sayso.storage.driver import to_json
from tests.support import both_engines

FORMATS = Path(__file__).with_name("formats")


def bodies(path, table, order):
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute(f"SELECT body FROM {table} WHERE body IS NOT NULL ORDER BY {order}")
        return [json.loads(body) for (body,) in rows]


def has_all_of(now, then):
    return all(json.loads(to_json(new)).items() >= old.items() for new, old in zip(now, then, strict=True))


@both_engines
@pytest.mark.parametrize("version", range(1, len(schema.scripts()) + 1))
async def test_a_released_database_opens_whole_and_its_requests_go_on(version, database, tmp_path):
    old = shutil.copyfile(FORMATS / f"{version}.sqlite", tmp_path / "old.db")
    requests, events = bodies(old, "requests", "id"), bodies(old, "events", "seq")
    rules, unread = bodies(old, "rules", "name"), bodies(old, "inbox", "at")
    async with open_gate(old):
        pass
    await copy_database(old, database, lambda done, total: None)
    async with open_gate(database) as gate:
        store = gate._store
        assert has_all_of([await gate.get(each["id"]) for each in requests], requests)
        assert has_all_of((await store.log.page())[: len(events)], events)
        assert has_all_of(sorted(gate.rules, key=lambda rule: rule.name), rules)
        assert has_all_of(await store.threads.open_messages(), unread)
        assert (len(requests), len(rules), len(unread)) == (6, 4, 1)
        queued, voted = gate.pending()
        assert await store.threads.recall(*queued.origin) == {"greeted": True}
        assert await store.threads.running_turns() == [("COPS", "1.0", "UBOB")]
        assert (await store.request_with_key("ci", "release-1")).run == "succeeded"
        assert await gate.decide(voted.id, "yes", by="SSRE") == "ok"  # the gate alone takes a group for a person
        assert [vote.by for vote in (await gate.get(voted.id)).votes] == ["UBOB", "SSRE"]
