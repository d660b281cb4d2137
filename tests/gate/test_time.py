"""Deadlines, leases, reminders, clock jumps and restarts."""

import asyncio
import sys
from datetime import timedelta

import pytest

from sayso import Refused, open_gate
from sayso.gate import deadlines
from sayso.gate.answers import DirectAnswers
from sayso.gate.asking import make_ask
from sayso.gate.gate import Gate
from sayso.gate.policy.people import Directory
from sayso.storage.store import open_store
from tests.gate.support import HERE, NOTHING, held_writes, kinds, park, rows, set_rules, spin, submit, until
from tests.support import moving_clock


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(deadlines, "_LONGEST_SLEEP_S", 0.005)
    with moving_clock() as clock:
        yield clock


async def timers_have_run(gate):
    timer = gate._timers._deadlines
    timer._ring()
    await until(lambda: not timer._workers)


async def lease(gate):
    return (await gate.file(make_ask(HERE, tool="deploy", lease_s=60)))[0]


async def test_expiry_is_neither_an_approval_nor_a_persons_no(gate, clock):
    task, request = await park(gate, quorum=2)
    await gate.decide(request.id, "yes", by="U1")
    clock.tick(880)
    await timers_have_run(gate)
    assert not task.done()
    clock.tick(25)
    decision = await task
    assert (bool(decision), decision.status, decision.cause, decision.by) == (False, "denied", "expired", None)
    assert decision.reason == "Expired: not decided within 15 minutes."
    assert gate.statistics() == NOTHING


@pytest.mark.parametrize("verdict", ["yes", "no"])
async def test_a_late_answer_loses_even_before_the_timer_rings(gate, clock, verdict):
    task, request = await park(gate)
    await gate.stop_timers()
    clock.tick(905)
    assert await gate.decide(request.id, verdict, by="U1") == "duplicate"
    assert (await task).cause == "expired"


@pytest.mark.parametrize("first", ["decision", "timer"])
async def test_a_decision_and_the_timer_have_one_winner(gate, clock, first):
    task, request = await park(gate)
    in_time = gate.decide(request.id, "yes", by="U1", at=request.created_at)
    async with held_writes(gate) as reached:
        if first == "timer":
            clock.tick(905)
            await reached.wait()
        deciding = asyncio.create_task(in_time)
        await reached.wait()
        clock.tick(905)
        gate._timers._deadlines._ring()
        await spin(5)
    result, decision, row = await deciding, await task, await gate.get(request.id)
    won = ("ok", True, "person") if first == "decision" else ("duplicate", False, "expired")
    assert (result, bool(decision), row.cause) == won
    assert (decision.status, decision.cause) == (row.status, row.cause)
    await until(lambda: gate.statistics() == NOTHING)


@pytest.mark.parametrize(("found", "cause"), [("yes", "person"), ("nothing", "expired"), ("unreadable", "expired")])
async def test_a_last_look_comes_before_expiry(gate, clock, monkeypatch, found, cause):
    async def look(request, noticed):
        if found == "yes":
            await gate.decide(request.id, "yes", by="U1", at=request.expires_at - timedelta(seconds=1))
        return found != "unreadable"

    monkeypatch.setattr(DirectAnswers, "read_before_expiry", staticmethod(look))
    monkeypatch.setattr(DirectAnswers, "may_lag", True)
    task, _ = await park(gate)
    clock.tick(905)
    assert (await task).cause == cause
    assert ("could not be read" in ((await task).reason or "")) == (found == "unreadable")


@pytest.mark.parametrize(
    ("rules", "options", "seconds"),
    [([], {"meeting": "m1"}, 120), ([], {"timeout": timedelta(days=1)}, 86400), (["timeout never"], {}, None)],
)
async def test_the_deadline_follows_the_terms(gate, rules, options, seconds):
    await set_rules(gate, *rules)
    request = await submit(gate, **options)
    assert request.expires_at == (seconds and request.created_at + timedelta(seconds=seconds))


@pytest.mark.parametrize("timer", [True, False])
async def test_an_approval_goes_unused_after_15_minutes(gate, clock, timer):
    request = await submit(gate)
    await gate.decide(request.id, "yes", by="U1")
    clock.tick(880)
    await timers_have_run(gate)
    assert gate.peek(request.id).state == "approved"
    if not timer:
        await gate.stop_timers()
    clock.tick(25)
    await until(lambda: not timer or gate.statistics() == NOTHING)
    assert not await gate.wait(request.id)
    assert (await gate.get(request.id)).run == "unused"


async def test_an_approver_extends_once_per_message(gate, clock):
    request = await submit(gate, requester="U9")
    assert await gate.extend(request.id, 600, by="U9") == "forbidden"
    assert [await gate.extend(request.id, 600, by="U1", message="m") for _ in range(2)] == ["ok", "ok"]
    for bad in (-60, 0, float("nan"), 1e20):
        with pytest.raises(Refused):
            await gate.extend(request.id, bad, by="U1")
    clock.tick(1480)
    await timers_have_run(gate)
    assert gate.peek(request.id).expires_at == request.expires_at + timedelta(seconds=600)
    clock.tick(25)
    assert await gate.extend(request.id, 600, by="U1") == "duplicate"
    assert (await gate.get(request.id)).cause == "expired"


async def test_reminder_and_escalation_fire_once_across_restarts(database, clock):
    async with open_gate(database) as gate:
        await set_rules(gate, "remind 2m", "escalate 5m ULEAD UOUT")
        id = (await submit(gate, exclude=["UOUT"])).id
    for answer in ("forbidden", "forbidden", "ok"):
        clock.tick(121)
        async with open_gate(database) as gate:
            await timers_have_run(gate)
        async with open_gate(database) as gate:
            await timers_have_run(gate)
            assert await gate.decide(id, "yes", by="UOUT") == "forbidden"
            assert await gate.decide(id, "yes", by="ULEAD") == answer
            logged = await kinds(gate, id)
    assert [kind for kind in logged if kind != "refused"] == ["asked", "reminded", "escalated", "approved"]


@pytest.mark.parametrize(("approved", "end"), [(False, "denied"), (True, "unused")])
async def test_a_lease_lasts_while_it_is_renewed(gate, clock, approved, end):
    request = await lease(gate)
    for _ in range(3):
        clock.tick(45)
        await timers_have_run(gate)
        dropped = asyncio.create_task(gate.poll(request.id, "me", 30))
        await spin(1)
        dropped.cancel()
        await asyncio.wait([dropped])
    assert gate.pending() == [request]
    if approved:
        await gate.decide(request.id, "yes", by="U1")
    clock.tick(65)
    await until(lambda: gate.statistics() == NOTHING)
    assert (await gate.get(request.id)).state == end


async def test_neither_downtime_nor_a_slow_start_counts_against_a_lease(database, clock):
    async with open_gate(database) as gate:
        request = await lease(gate)
    clock.tick(300)
    async with open_store(database) as store:
        gate = Gate(store, Directory(), DirectAnswers())
        await gate.load()
        clock.tick(300)
        gate.start_timers()
        await timers_have_run(gate)
        assert gate.pending() == [request]
        clock.tick(65)
        await until(lambda: gate.statistics() == NOTHING)
        assert (await gate.get(request.id)).cause == "cancelled"
        await gate.close()


async def test_a_request_that_came_due_while_down_cannot_be_approved(database, clock):
    async with open_gate(database) as gate:
        request = await submit(gate)
    clock.tick(905)
    async with open_gate(database) as gate:
        assert await gate.decide(request.id, "yes", by="U1") == "duplicate"
    clock.tick(-905)
    async with open_gate(database) as gate:
        assert await gate.decide(request.id, "yes", by="U1") == "duplicate"


async def test_a_clock_set_back_gives_no_more_time(gate, clock):
    task, request = await park(gate)
    clock.tick(-3600)
    await timers_have_run(gate)
    assert not task.done()
    clock.tick(905)
    assert await gate.decide(request.id, "yes", by="U1") == "duplicate"
    assert (await task).cause == "expired"


async def test_a_clock_set_back_takes_nothing_from_a_new_request(gate, clock):
    old = await submit(gate)
    await gate.stop_timers()  # so that the jump goes unnoticed until the request is in
    clock.tick(-3600)
    new = await submit(gate)
    assert await gate.decide(new.id, "yes", by="U1") == "ok"
    assert old.id < new.id


async def test_an_approval_after_the_clock_was_set_back_can_be_collected(gate, clock):
    request = await lease(gate)
    clock.tick(-3600)
    assert await gate.decide(request.id, "yes", by="U1") == "ok"
    await timers_have_run(gate)
    assert await gate.wait(request.id)


async def test_a_clock_set_forward_spares_a_lease_that_is_mid_poll(gate, clock):
    request = await lease(gate)
    polling = asyncio.create_task(gate.poll(request.id, "me", 30))
    await spin(1)
    clock.tick(300)
    await timers_have_run(gate)
    await gate.decide(request.id, "yes", by="U1")
    assert (await polling).granted_to("me")


CRASH = """
import asyncio, os, sys
from sayso import open_gate
from sayso.gate.asking import make_ask

async def main():
    here = {"approvers": ["U1"], "thread": "t1", "meeting": "m1"}
    async with open_gate(sys.argv[1]) as gate:
        waits = [asyncio.create_task(gate.ask("wait", **here))]
        waits.append(asyncio.create_task(gate.approved("running", **here).__aenter__()))
        await gate.submit("nobody", **here)
        await gate.file(make_ask(here, tool="lease", lease_s=60))
        for tool in ("queue", "queue-approved", "queue-running"):
            await gate.file(make_ask(here, tool=tool), queued=True)
        ids = {each.tool: each.id for each in gate.pending()}
        for tool in ("running", "queue-approved", "queue-running"):
            await gate.decide(ids[tool], "yes", by="U1")
        await gate.poll(ids["queue-running"], "runner", 0)
        os._exit(9)

asyncio.run(main())
"""


async def test_after_a_crash_each_owner_gets_its_due(database, clock):
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", CRASH, database)
    assert await process.wait() == 9
    async with open_gate(database) as gate:
        assert {row.tool: (row.state, row.cause) for row in await rows(gate)} == {
            "wait": ("denied", "cancelled"),
            "running": ("interrupted", "person"),
            "nobody": ("pending", None),
            "lease": ("pending", None),
            "queue": ("pending", None),
            "queue-approved": ("approved", "person"),
            "queue-running": ("interrupted", "person"),
        }
        for routed in (gate.pending(thread="t1"), gate.pending(meeting="m1")):
            assert [each.tool for each in routed] == ["nobody", "lease", "queue"]
