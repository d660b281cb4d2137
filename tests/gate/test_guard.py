"""Every way out of a wait, at every moment of it."""

import asyncio
import itertools
import types
from contextlib import suppress

import pytest

from sayso import Denied, open_gate
from sayso.gate.asking import make_ask
from sayso.gate.errors import StoreError
from sayso.gate.owner import Owner
from sayso.gate.policy.people import Directory
from tests.gate.support import HERE, NOTHING, failing_writes, held_writes, park, rows, spin, submit, until

BOTH_ROUTES = HERE | {"meeting": "m1"}


class SlowDirectory(Directory):
    """Suspends on a look-up, as Slack's does."""

    async def person(self, id):
        await asyncio.sleep(0)
        return await super().person(id)


@types.coroutine
def cancelling(coroutine, points, hit):
    """Run the coroutine, and cancel its task as it suspends for the nth time, for each n in `points`."""
    resume, value = coroutine.send, None
    for point in itertools.count():
        try:
            awaited = resume(value)
        except StopIteration as stop:
            return stop.value
        if point in points:
            hit.append(point)
            asyncio.current_task().cancel()
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error


async def by_ask(gate, ran, **options):
    if decision := await gate.ask("refund", **BOTH_ROUTES, **options):
        ran.append(decision.id)


async def by_key(gate, ran):
    await by_ask(gate, ran, key=f"key-{len(await rows(gate))}")


async def by_approved(gate, ran):
    async with gate.approved("refund", **BOTH_ROUTES) as decision:
        ran.append(decision.id)
        await asyncio.sleep(0)


async def by_wait(gate, ran):
    if decision := await gate.wait(gate.unfinished()[0].id):
        ran.append(decision.id)


async def by_late_wait(gate, ran):
    await by_wait(gate, ran)


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("way", [by_ask, by_key, by_approved, by_wait, by_late_wait])
async def test_cancellation_at_every_await_leaves_nothing(gate, way, times):
    gate.directory = gate._admission._directory = SlowDirectory()
    outcomes = set()

    async def approve():
        await gate.decide((await until(gate.pending))[0].id, "yes", by="U1")

    async def run(points, hit, ran):
        await cancelling(way(gate, ran), points, hit)

    for point in itertools.count():
        before, hit, ran = len(await rows(gate)), [], []
        if way in (by_wait, by_late_wait):
            await submit(gate, meeting="m1")
        if way is by_late_wait:
            await approve()
        asker = asyncio.create_task(run(range(point, point + times), hit, ran))
        approver = asyncio.create_task(approve())
        await asyncio.wait([asker])
        assert asker.cancelled() == bool(hit)
        assert (gate.statistics().waiters, gate.statistics().routes) == (0, 0)
        approver.cancel()
        await until(lambda: not gate._waits._withdrawals and gate.statistics() == NOTHING)
        stored = await rows(gate)
        row = stored[0] if len(stored) > before else None
        outcomes.add(row and row.state)
        if ran:
            assert row.run in (("succeeded", "interrupted") if way is by_approved else ("started",))
        elif row:
            assert (row.state, row.cause) in (("denied", "cancelled"), ("unused", "person"))
        if not hit:
            break
    assert ran
    assert ("unused" if way is by_late_wait else "denied") in outcomes


async def test_an_outer_timeout_denies_the_request(gate):
    limit, parked = asyncio.timeout(None), asyncio.create_task(until(gate.pending))
    parked.add_done_callback(lambda _: limit.reschedule(0))
    with pytest.raises(TimeoutError):
        async with limit:
            await gate.ask("refund", **BOTH_ROUTES)
    request = await submit(gate, meeting="m1")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(gate.wait(request.id), 0.01)
    assert gate.statistics() == NOTHING
    assert [(row.status, row.cause, row.by) for row in await rows(gate)] == [("denied", "cancelled", None)] * 2
    assert await gate.decide(request.id, "yes", by="U1") == "duplicate"


async def test_routes_go_at_once_even_while_the_database_is_slow(gate):
    task, request = await park(gate, meeting="m1")
    async with held_writes(gate) as reached:
        task.cancel()
        await reached.wait()
        assert gate.pending(thread="t1") == gate.pending(meeting="m1") == gate.pending() == []
        late = asyncio.create_task(gate.decide(request.id, "yes", by="U1"))
    assert await late == "duplicate"


async def test_a_dying_asker_spares_its_replacements_routes(gate):
    dying, _ = await park(gate, meeting="m1")
    living, replacement = await park(gate, meeting="m1")
    dying.cancel()
    await asyncio.wait([dying])
    assert gate.pending(thread="t1") == gate.pending(meeting="m1") == [replacement]
    await gate.decide(replacement.id, "yes", by="U1")
    assert await living


async def test_a_replacement_with_the_dying_askers_key_gets_its_own_request(gate):
    dying, old = await park(gate, key="k")
    async with held_writes(gate) as reached:
        dying.cancel()
        await reached.wait()
        living = asyncio.create_task(submit(gate, key="k"))
        await spin(5)
        await rows(gate)  # reads go in order, so its look-up of the key is done
    new = await living
    assert new.id != old.id
    assert gate.pending(thread="t1") == [new]


async def test_a_failed_insert_is_a_denial_and_leaves_nothing(gate):
    async with failing_writes(gate):
        decision = await gate.ask("refund", **BOTH_ROUTES)
        with pytest.raises(Denied, match="disk is full"):
            async with gate.approved("refund", **BOTH_ROUTES):
                pytest.fail("ran")
        with pytest.raises(StoreError):
            await submit(gate)
    assert (bool(decision), decision.status, decision.cause) == (False, "denied", "undeliverable")
    assert (gate.statistics(), await rows(gate)) == (NOTHING, [])


async def test_a_yes_that_cannot_be_stored_wakes_nobody(gate):
    task, request = await park(gate)
    async with failing_writes(gate):
        with pytest.raises(StoreError):
            await gate.decide(request.id, "yes", by="U1")
    assert not task.done()
    assert await gate.decide(request.id, "no", by="U2") == "ok"
    assert not await task


@pytest.mark.parametrize("answered", [False, True])
async def test_a_teardown_that_cannot_be_stored_is_retried_and_never_approves(gate, answered):
    task, request = await park(gate)
    async with failing_writes(gate):
        task.cancel()
        await asyncio.wait([task])
        assert gate.pending() == []
    if answered:
        assert await gate.decide(request.id, "yes", by="U1") == "duplicate"
    await until(lambda: gate.statistics() == NOTHING)
    assert (await gate.get(request.id)).cause == "cancelled"


async def test_a_teardown_that_an_answer_records_keeps_its_notice(gate):
    request = await submit(gate)
    await gate.card_posted(request.id, channel="C1", thread="t1", card="1.0", drawn=0)
    await gate.stop_timers()
    async with failing_writes(gate):
        with pytest.raises(StoreError):
            await gate.cancel(request.id, announce=True)
    assert await gate.decide(request.id, "yes", by="U1") == "duplicate"
    assert [event.topic for event in await gate._store.log.unsent() if event.kind == "notice"] == ["cancellation"]


async def test_an_approval_handed_back_during_an_outage_ends_unused(gate):
    request = await submit(gate)
    await gate.decide(request.id, "yes", by="U1")
    await gate.poll(request.id, "me", 0)
    async with failing_writes(gate):
        await gate.hand_back(request.id, "Stopped.")
    await until(lambda: gate.statistics() == NOTHING)
    assert (await gate.get(request.id)).run == "unused"


async def test_a_decision_and_the_guard_have_one_winner(gate):
    outcomes = set()
    for lead in range(-3, 8):
        task, request = await park(gate, meeting="m1")
        if lead < 0:
            task.cancel()
            await spin(-lead)
        deciding = asyncio.create_task(gate.decide(request.id, "yes", by="U1"))
        await (asyncio.wait([deciding, task]) if lead == 7 else spin(max(lead, 0)))
        task.cancel()
        await asyncio.wait([task, deciding])
        await until(lambda: gate.statistics() == NOTHING)
        row = await gate.get(request.id)
        outcomes.add((await deciding, row.state, row.cause, not task.cancelled() and bool(task.result())))
    assert outcomes == {
        ("duplicate", "denied", "cancelled", False),
        ("ok", "unused", "person", False),
        ("ok", "started", "person", True),
    }


async def test_a_result_is_stored_though_its_reporter_is_cancelled_behind_another_write(gate):
    finish = asyncio.Event()

    async def act():
        async with gate.approved("refund", **HERE):
            await finish.wait()

    task = asyncio.create_task(act())
    [request] = await until(gate.pending)
    await gate.decide(request.id, "yes", by="U1")
    async with held_writes(gate) as reached:
        placing = asyncio.create_task(gate.card_posted(request.id, channel="C1", thread="t1", card="1.0", drawn=0))
        await reached.wait()
        finish.set()
        await spin(5)
        task.cancel()
        await asyncio.wait([task])
    await placing
    await until(lambda: gate.statistics() == NOTHING)
    assert (await gate.get(request.id)).run == "succeeded"


@pytest.mark.parametrize("steps", [0, 1, 2, 5])
@pytest.mark.parametrize("key", [None, "k"])
async def test_an_owner_that_leaves_mid_ask_is_told_cancelled(gate, steps, key):
    owner = Owner()
    task = asyncio.create_task(gate.park(make_ask(BOTH_ROUTES, tool="refund", key=key), turn=owner))
    await spin(steps)
    gate.leave(owner, "Stopped.")
    assert (bool(await task), (await task).cause) == (False, "cancelled")
    await until(lambda: gate.statistics() == NOTHING)
    assert all(row.cause == "cancelled" for row in await rows(gate))


async def test_closing_the_gate_denies_waits_and_keeps_the_rest(database):
    async with open_gate(database) as gate:
        task, _ = await park(gate)
        kept = await submit(gate)
    assert (bool(await task), (await task).cause) == (False, "cancelled")
    assert not await gate.ask("refund", **HERE)
    async with open_gate(database) as gate:
        assert gate.pending(thread="t1") == [kept]


@pytest.mark.parametrize(("error", "run"), [(None, "succeeded"), (KeyError("hunter2"), "failed")])
async def test_approved_reports_the_result_without_the_errors_text(gate, error, run):
    async def act():
        with suppress(KeyError):
            async with gate.approved("refund", **HERE):
                if error:
                    raise error

    task = asyncio.create_task(act())
    [request] = await until(gate.pending)
    await gate.decide(request.id, "yes", by="U1")
    await task
    await gate.report(request.id, None)  # only the first report counts
    row = await gate.get(request.id)
    assert (row.run, row.detail) == (run, error and "KeyError")


async def park_kept(gate, owner, kept=True):
    before = len(gate.pending())
    task = asyncio.create_task(gate.park(make_ask(HERE, tool="refund"), turn=owner, kept=kept))
    return task, (await until(lambda: gate.pending()[before:]))[0]


@pytest.mark.parametrize("then_cancelled", [False, True])
async def test_a_kept_request_outlives_suspension_and_is_rejoined(database, then_cancelled):
    async with open_gate(database) as gate:
        owner = Owner()
        (task, kept), (other, _) = await park_kept(gate, owner), await park_kept(gate, owner, kept=False)
        gate.suspend(owner, "Shutting down.")
        if then_cancelled:
            task.cancel()
        await asyncio.wait([task, other])
        assert then_cancelled or (await task).cause == "cancelled"
        assert (await other).cause == "cancelled"
    async with open_gate(database) as gate:
        assert gate.pending(thread="t1") == [kept]
        await gate.decide(kept.id, "yes", by="U1")
        assert [bool(await gate.wait(kept.id, Owner())) for _ in range(2)] == [True, False]


async def test_a_kept_request_is_torn_down_like_any_other(gate):
    owner = Owner()
    task, _ = await park_kept(gate, owner)
    gate.leave(owner, "Stopped.")
    assert ((await task).cause, gate.statistics()) == ("cancelled", NOTHING)


async def test_an_approval_that_lands_on_a_suspended_wait_is_not_left_started(gate):
    owner = Owner()
    task, request = await park_kept(gate, owner)
    async with held_writes(gate) as reached:
        deciding = asyncio.create_task(gate.decide(request.id, "yes", by="U1"))
        await reached.wait()
        gate.suspend(owner, "Shutting down.")
    assert (await deciding, bool(await task)) == ("ok", False)
    await gate.close()
    assert (await gate.get(request.id)).run == "unused"
