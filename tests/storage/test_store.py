"""What holds on every engine: group commit, the event log, the inbox and pruning."""

import asyncio
from datetime import timedelta
from random import Random

import pytest

from sayso.gate.clock import now
from sayso.gate.errors import Conflict
from sayso.gate.events import Event
from sayso.gate.policy.rules import Rule
from sayso.gate.routing.incoming import Incoming, Mark
from sayso.storage import directory, pruning, threads
from sayso.storage.driver import Unstorable
from sayso.storage.store import open_store
from tests.gate.support import kinds, set_rules, submit

DAY = timedelta(days=1)


@pytest.fixture
def store(gate):
    return gate._store


def message(key, age=timedelta()):
    return Incoming(key=key, kind="typed", at=now() - age, user="U1", channel="C", thread="1", text="yes")


async def test_writes_that_arrive_together_share_a_transaction(gate, store):
    transact, batches = store.driver.transact, []
    store.driver.transact = lambda batch: batches.append(batch) or transact(batch)
    requests = await asyncio.gather(*(submit(gate) for _ in range(100)))
    assert len(batches) == 1
    assert await store.unfinished() == requests


async def test_a_conflict_in_a_batch_fails_only_its_own_write_and_all_of_it(store):
    heard = []
    with store.log.listening(lambda event: heard.append(event.detail)):
        writes = [
            store.log.append([Event(at=now(), kind="rule", detail=str(n))], [threads.receive(message(key))])
            for n, key in enumerate("abcadb")
        ]
        results = await asyncio.gather(*writes, return_exceptions=True)
    assert [n for n, result in enumerate(results) if isinstance(result, Conflict)] == [3, 5]
    assert heard == [event.detail for event in await store.log.page()] == ["0", "1", "2", "4"]
    assert sorted(each.key for each in await store.threads.open_messages()) == list("abcd")


async def test_writes_that_undo_each_other_keep_their_order(gate, store):
    begin, end = threads.begin_turn, threads.end_turn
    steps = [begin("C", "1", "U1"), end("C", "1"), begin("C", "1", "U2"), begin("C", "2", "U1"), end("C", "2")]
    await asyncio.gather(*(store.writer.write([step]) for step in steps))
    assert await store.threads.running_turns() == [("C", "1", "U2")]
    rule = Rule("quorum", count=2)
    await asyncio.gather(*(gate.rules.change(rule, by="U1", via="x", remove=n == 1) for n in range(3)))
    assert await store.rules() == list(gate.rules) == [rule]


async def test_a_write_goes_ahead_though_its_caller_leaves_and_the_store_closes(database):
    settled = []
    async with open_store(database) as store:
        store.writer.write([threads.receive(message("a"))], settled.append).cancel()
    async with open_store(database) as store:
        assert (settled, await store.threads.seen(["a", "b"])) == ([True], {"a"})


async def test_a_closed_inbox_row_keeps_no_text_but_is_still_seen(store):
    await store.writer.write([threads.receive(message("a"))])
    await store.writer.write([threads.close(message("a"))])
    assert await store.threads.open_messages() == []
    with pytest.raises(Conflict):
        await store.writer.write([threads.receive(message("a"))])


async def test_the_audit_trail_is_paged_and_filtered_without_notices(store):
    start = now()
    events = [Event(at=start + n * DAY, kind="notice" if n == 2 else "rule", by=f"U{n % 2}") for n in range(6)]
    await store.log.append(events)

    async def page(**filters):
        return [event.seq for event in await store.log.page(**filters)]

    assert await page(after=1, limit=2) == [2, 4]
    assert await page(person="U1", since=start + 2 * DAY, until=start + 5 * DAY) == [4]
    assert await page(since=start + 9 * DAY) == []


async def test_pruning_forgets_only_what_is_old_and_closed(store, monkeypatch):
    monkeypatch.setattr(pruning, "_SLICE", 2)
    closed, still_open = [message(f"old{n}", 3 * DAY) for n in range(5)] + [message("new")], message("open", 3 * DAY)
    marks = [threads.mark("C", "1", Mark(kind, now() - 3 * DAY)) for kind in ("turn", "agent")]
    await store.writer.write([*map(threads.receive, [*closed, still_open]), *marks])
    await store.writer.write([*map(threads.close, closed)])
    await pruning.forget_seen(store.driver, store.writer, now() - DAY)
    assert await store.threads.seen([each.key for each in (*closed, still_open)]) == {"new", "open"}
    assert [mark.kind for mark in await store.threads.marks("C", "1", now() - 9 * DAY, now())] == ["turn"]


async def test_retention_spares_what_is_recent_unfinished_or_unsent(gate, store):
    done, waiting, unsent = [await submit(gate) for _ in range(3)]
    await gate.card_posted(unsent.id, channel="C", thread="1", card="1.0", drawn=0)
    for request in (done, unsent):
        await gate.cancel(request.id)
    await store.writer.write([threads.remember("C", "1", now(), ["hello"])])
    assert await pruning.apply_retention(store.driver, store.writer, now() - DAY) == 0
    assert await store.threads.recall("C", "1") == ["hello"]
    await pruning.apply_retention(store.driver, store.writer, now() + DAY)
    assert [each.id for each in await store.page()] == [unsent.id, waiting.id]
    assert (await kinds(gate, done.id), await kinds(gate, waiting.id)) == ([], ["asked"])
    assert await store.threads.recall("C", "1") is None


async def test_retention_keeps_changes_to_rules_and_every_event_of_a_request_that_it_keeps(gate, store):
    await set_rules(gate, "timeout never")
    request = await submit(gate)
    cutoff = now()
    await gate.cancel(request.id)
    await pruning.apply_retention(store.driver, store.writer, cutoff)
    assert [event.kind for event in await store.log.page()] == ["rule", "asked", "denied"]


async def test_no_audit_number_is_given_twice_after_retention(database):
    async with open_store(database) as store:
        audited, notice = Event(at=now(), kind="pruned"), Event(at=now(), kind="notice", unsent=True)
        await store.log.append([audited, notice])
        await pruning.apply_retention(store.driver, store.writer, now() + DAY)
        await store.log.sent([notice])
    async with open_store(database) as store:
        await store.log.append([later := Event(at=now(), kind="rule")])
        assert later.seq > audited.seq


async def test_any_text_is_stored_as_it_is_and_ordered_by_its_bytes(store):
    keys = ["a\0b", "a\1\1b", "a\1\2", "a\0\2", "a", "B", "a-1", "a:1", "é", "?", "$1"]
    await store.writer.write([threads.receive(message(key)) for key in keys])
    assert await store.threads.seen([*keys, "ab"]) == set(keys)
    assert [key for (key,) in await store.driver.fetch("SELECT key FROM inbox ORDER BY key")] == sorted(keys)


async def test_a_value_that_cannot_be_stored_fails_only_its_own_write(store):
    steps = [threads.begin_turn("C", thread, "U1") for thread in ("1", "\ud800", "3")]
    results = await asyncio.gather(*(store.writer.write([step]) for step in steps), return_exceptions=True)
    assert [type(each) for each in results] == [type(None), Unstorable, type(None)]
    assert (len(await store.threads.running_turns()), store.writer.failure) == (2, None)
    with pytest.raises(Unstorable):
        await store.log.page(after=2**70)


async def test_the_longest_names_fit_every_index(gate):
    def name():
        return "".join(chr(random.randrange(0x20000, 0x2A000)) for _ in range(200))

    random = Random(1)
    request = await submit(gate, name(), channel=name(), thread=name(), meeting=name(), requester=name(), key=name())
    assert await gate._store.with_ids([request.id, "other"]) == [request]


async def test_the_admins_are_read_again_only_after_the_directory_changes(store):
    fetch, reads = store.driver.fetch, []
    store.driver.fetch = lambda *query: reads.append(query) or fetch(*query)
    admin = directory.save(directory.Entry("U1", "person", "ann", admin=True), now())
    for change, admins in (
        (admin, {"U1"}),
        (directory.forget("U1"), set()),
        (admin, {"U1"}),
        (directory.forget_unseen("person", now() + DAY), set()),
    ):
        await store.writer.write([change])
        assert [await store.directory.admins(), await store.directory.admins()] == [admins, admins]
    assert len(reads) == 4
