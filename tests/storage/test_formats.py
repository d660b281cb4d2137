"""A database from each format opens whole. Once a format is released, its file is never remade."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from sayso import open_gate
from sayso.gate.clock import now
from sayso.gate.request import Request, Terms
from sayso.gate.withdrawal import RESTORED
from sayso.storage import schema
from sayso.storage.copying import copy_database
from sayso.storage.driver import Sql, to_json
from sayso.storage.engines import open_engine
from tests.support import both_engines, moving_clock

FORMATS = Path(__file__).with_name("formats")
STORED = {1: (6, 4, 1), 3: (9, 6, 1)}  # requests, rules and unread messages in each file


def bodies(path, table, order):
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute(f"SELECT body FROM {table} WHERE body IS NOT NULL ORDER BY {order}")
        return [json.loads(body) for (body,) in rows]


def has_all_of(now, then):
    return all(json.loads(to_json(new)).items() >= old.items() for new, old in zip(now, then, strict=True))


@both_engines
@pytest.mark.parametrize("version", sorted(int(path.stem) for path in FORMATS.glob("*.sqlite")))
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
        assert (len(requests), len(rules), len(unread)) == STORED[version]
        queued, voted = gate.pending()
        assert await store.threads.recall(*queued.origin) == {"greeted": True}
        assert await store.threads.running_turns() == [("COPS", "1.0", "UBOB")]
        assert (await store.request_with_key("ci", "release-1")).run == "succeeded"
        assert await gate.decide(voted.id, "yes", by="SSRE") == "ok"  # the gate alone takes a group for a person
        assert [vote.by for vote in (await gate.get(voted.id)).votes] == ["UBOB", "SSRE"]


@both_engines
async def test_format_3_keeps_its_grant_rules_attachment_and_webhooks(database, tmp_path):
    old = shutil.copyfile(FORMATS / "3.sqlite", tmp_path / "old.db")
    stored = {each["summary"]: each for each in bodies(old, "requests", "id") if "summary" in each}
    async with open_gate(old):
        pass
    await copy_database(old, database, lambda done, total: None)
    with moving_clock() as clock:
        clock.move_to(stored["edited"]["closed_at"])
        async with open_gate(database) as gate:
            assert [each.programs for each in gate.granting()] == [("pytest",)]
            assert await gate.attachment(stored["edited"]["id"], "plan.txt") == "naïve plan"
            assert (await gate.get(stored["edited"]["id"])).args == {"note": "plain"}
            assert (await gate.submit("refund", {"amount": 99})).status == "approved"
            fetch = gate._store.driver.fetch
            assert list(await fetch("SELECT person, stand_in FROM absences")) == [("UBOB", "UCAROL")]
            assert (stored["granted"]["id"],) in await fetch("SELECT request FROM webhooks")
            assert await fetch("SELECT 1 FROM summaries")


@both_engines
async def test_facts_that_format_1_told_only_in_sentences_become_fields(database):
    def closed(id, cause, reason, **fields):
        made = Request(id=id, code="A2A2", tool="t", args_json="{}", terms=Terms(approvers=("U1",)), created_at=now())
        return replace(made, **{"status": "denied", "cause": cause, "reason": reason, "closed_at": now(), **fields})

    unread = "Expired: not decided within 1 minute. Slack could not be read for a last check, so an answer may have…"
    requests = [
        closed("a", "cancelled", RESTORED),
        closed("b", "person", None, status="approved", run="interrupted", detail=RESTORED),
        closed("c", "expired", unread),
        closed("d", "person", RESTORED, args_json=json.dumps({"cause": "expired", "reason": unread})),
    ]
    driver = await open_engine(database)
    await schema.applied(driver)
    await driver.migrate(f"{schema.scripts()[0]}\nINSERT INTO migrations (version) VALUES (1);")
    insert = Sql(
        "INSERT INTO requests (id, status, run, body, version, unfinished, code, created_at, closed_at)"
        " VALUES (?, ?, ?, ?, 0, 0, 'A2A2', 1, 1)"
    )
    await driver.transact({insert: [(each.id, each.status, each.run, to_json(each)) for each in requests]})
    await driver.close()
    async with open_gate(database) as gate:
        assert [await gate.get(id) for id in "abcd"] == [
            *(replace(each, restored=True) for each in requests[:2]),
            replace(requests[2], expired_unread=True),
            requests[3],
        ]
