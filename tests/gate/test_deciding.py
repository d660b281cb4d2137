import asyncio
from datetime import datetime

import pytest

from sayso import Refused, open_gate
from sayso.gate import admission, codes
from sayso.gate.asking import make_ask
from sayso.gate.errors import KeyInUse, UnknownRequest
from tests.gate.support import HERE, NOTHING, kinds, park, rows, set_rules, submit, until


async def test_the_gate_alone(database):
    async with open_gate(database) as gate:
        request = await gate.submit("refund", {"order": 42}, thread="t1", meeting="m1", approvers=["U1"], timeout=900)
        waiting = asyncio.create_task(gate.wait(request.id))
        assert gate.pending(thread="t1") == gate.pending(meeting="m1") == [request]
        assert await gate.decide(request.id, "yes", by="U1") == "ok"
        assert await waiting
        assert (await gate.get(request.id)).status == "approved"
        assert gate.statistics() == NOTHING


@pytest.mark.parametrize("id", ["", "0" * 32, "' OR 1=1 --", "\0", "\ud800"])
async def test_an_unknown_id_decides_nothing(gate, id):
    request = await submit(gate)
    assert await gate.decide(id, "yes", by="U1") == await gate.extend(id, 60, by="U1") == "unknown"
    for call in (gate.get, gate.wait, gate.cancel):
        with pytest.raises(UnknownRequest):
            await call(id)
    assert gate.pending() == [request]


@pytest.mark.parametrize("verdicts", [("yes", "no", "yes"), ("no", "yes", "no")])
async def test_the_first_of_several_decisions_wins(gate, verdicts):
    task, request = await park(gate)
    results = await asyncio.gather(*(gate.decide(request.id, v, by=f"U{n}") for n, v in enumerate(verdicts, 1)))
    row = await gate.get(request.id)
    assert results == ["ok", "duplicate", "duplicate"]
    assert (bool(await task), (await task).by, row.by) == (verdicts[0] == "yes", "U1", "U1")
    assert await gate.decide(request.id, verdicts[1], by="U2") == "duplicate"
    assert await gate.cancel(request.id) == row


@pytest.mark.parametrize(("reason", "told"), [(None, "U1 said no."), (" ", "U1 said no."), ("Too much", "Too much")])
async def test_a_denial_always_has_a_reason(gate, reason, told):
    task, request = await park(gate)
    await gate.decide(request.id, "no", by="U1", reason=reason)
    assert ((await task).reason, (await task).cause) == (told, "person")


@pytest.mark.parametrize("approved_first", [False, True])
async def test_one_of_twenty_waiters_collects(gate, approved_first):
    request = await submit(gate)
    if approved_first:
        await gate.decide(request.id, "yes", by="U1")
    waits = [asyncio.create_task(gate.wait(request.id)) for _ in range(20)]
    await asyncio.sleep(0)
    await gate.decide(request.id, "yes", by="U1")
    decisions = [*await asyncio.gather(*waits), await gate.wait(request.id)]
    assert sum(map(bool, decisions)) == 1
    assert all("another caller" in each.reason for each in decisions if not each)
    assert await kinds(gate, request.id) == ["asked", "approved", "collected"]
    assert gate.statistics() == NOTHING


async def test_only_the_holder_that_collected_is_granted_again(gate):
    request = await submit(gate)
    await gate.decide(request.id, "yes", by="U1")
    granted = [(await gate.poll(request.id, holder, 0)).granted_to(holder) for holder in "aba"]
    assert granted == [True, False, True]
    assert (await gate.cancel(request.id, holder="b")).run == "started"
    assert (await gate.cancel(request.id, holder="a")).run == "unused"


async def test_arguments_are_frozen_when_asked(gate):
    args = {"orders": [1]}
    request = await submit(gate, args=args)
    args["orders"].append(2)
    request.args["orders"].append(3)
    assert (await gate.get(request.id)).args == {"orders": [1]}


async def test_a_key_stands_for_one_action(gate):
    same = await asyncio.gather(*(submit(gate, args={"a": 1, "b": 2}, key="k") for _ in range(10)))
    assert {each.id for each in same} == {(await submit(gate, args={"b": 2, "a": 1}, key="k")).id}
    with pytest.raises(KeyInUse):
        await gate.ask("refund", {"a": True, "b": 2}, key="k", **HERE)
    theirs, new = await gate.file(make_ask(HERE, tool="other", key="k"), client="ci")
    assert new
    assert gate.pending() == [same[0], theirs]


@pytest.mark.parametrize(("end", "freed"), [("no", False), ("ran", False), ("cancelled", True), ("unused", True)])
async def test_a_key_is_freed_only_when_nothing_was_decided_or_used(gate, end, freed):
    first = await submit(gate, key="k")
    if end != "cancelled":
        await gate.decide(first.id, "no" if end == "no" else "yes", by="U1")
    await (gate.cancel if freed else gate.wait)(first.id)
    assert ((await submit(gate, key="k")).id != first.id) == freed
    if not freed:
        assert not await gate.ask("refund", {"order": 42}, key="k", **HERE)


async def test_a_quorum_counts_each_person_once_and_a_withdrawn_vote_not_at_all(gate):
    id = (await submit(gate, quorum=2)).id
    assert await gate.decide(id, "yes", by="U1", message="m1") == "counted"
    assert await gate.decide(id, "yes", by="U1", message="m2") == "duplicate"
    assert not await gate.withdraw(id, by="U2", message="m1")
    assert await gate.withdraw(id, by="U1", message="m1")
    assert await gate.decide(id, "yes", by="U2", message="m3") == "counted"
    assert await gate.decide(id, "yes", by="U3") == "ok"
    assert not await gate.withdraw(id, by="U2", message="m3")
    assert [vote.by for vote in (await gate.get(id)).votes] == ["U2", "U3"]


async def test_one_no_denies_whatever_the_votes(gate):
    id = (await submit(gate, quorum=2)).id
    await gate.decide(id, "yes", by="U1")
    assert await gate.decide(id, "no", by="U1") == "ok"
    assert (await gate.get(id)).status == "denied"


@pytest.mark.parametrize(
    ("rule", "options", "by", "verdict", "result"),
    [
        (None, {}, "U9", "yes", "forbidden"),
        (None, {}, "U9", "no", "forbidden"),
        (None, {"requester": "U9"}, "U9", "yes", "forbidden"),
        (None, {"requester": "U9"}, "U9", "no", "ok"),
        (None, {"requester": "U1"}, "U1", "yes", "ok"),
        (None, {"exclude": "U1"}, "U1", "yes", "forbidden"),
        ("self-approval off", {"requester": "U1"}, "U1", "yes", "forbidden"),
        ("self-approval off", {"requester": "U1"}, "U1", "no", "ok"),
        ("self-approval off", {"requester": "U1"}, "U2", "yes", "ok"),
        ("approvers U2 U9", {}, "U1", "yes", "forbidden"),
        ("approvers U2 U9", {}, "U9", "yes", "forbidden"),
        ("approvers U2 U9", {}, "U2", "yes", "ok"),
    ],
)
async def test_who_may_answer(gate, rule, options, by, verdict, result):
    await set_rules(gate, *filter(None, [rule]))
    request = await submit(gate, **options)
    assert await gate.decide(request.id, verdict, by=by) == result
    refused = result == "forbidden"
    assert (bool(gate.pending()), "refused" in await kinds(gate, request.id)) == (refused, refused)


async def test_rules_apply_to_new_requests_only_and_survive_a_restart(database):
    async with open_gate(database) as gate:
        old = await submit(gate)
        await set_rules(gate, "quorum 2")
    async with open_gate(database) as gate:
        assert await gate.decide(old.id, "yes", by="U1") == "ok"
        assert await gate.decide((await submit(gate)).id, "yes", by="U1") == "counted"


@pytest.mark.parametrize(
    ("choices", "typed", "answer"), [(None, " the blue one ", "the blue one"), (["Staging", "Prod"], "*prod*.", "Prod")]
)
async def test_a_question_gets_its_answer(gate, choices, typed, answer):
    await set_rules(gate, "quorum 2", "auto-approve on")
    task = asyncio.create_task(gate.question("Which?", choices, auto_approvable=True, **HERE))
    [request] = await until(gate.pending)
    with pytest.raises(Refused, match="needs an answer"):
        await gate.decide(request.id, "yes", by="U1", answer="moon" if choices else " ")
    assert await gate.decide(request.id, "yes", by="U1", answer=typed) == "ok"
    assert (bool(await task), (await task).status, (await task).answer) == (True, "answered", answer)


@pytest.mark.parametrize(
    ("rules", "marked", "approved"),
    [
        (["auto-approve on tool:ref*"], True, True),
        (["auto-approve on tool:ref*"], False, False),
        (["auto-approve on tool:read_*"], True, False),
        (["auto-approve on", "auto-approve off tool:refund"], True, False),
        (["auto-approve on", "quorum 2"], True, False),
        ([], True, False),
    ],
)
async def test_auto_approval_needs_the_rule_and_the_mark(gate, rules, marked, approved):
    await set_rules(gate, *rules)
    request = await submit(gate, auto_approvable=marked)
    assert (request.status, request.cause, request.by) == (
        ("approved", "rule", None) if approved else ("pending", None, None)
    )


async def test_a_rule_never_approves_past_a_queued_action_that_waits_for_a_person(gate):
    await set_rules(gate, "auto-approve on")
    first, _ = await gate.file(make_ask(HERE, tool="drop"), queued=True)
    second, _ = await gate.file(make_ask(HERE, tool="read", auto_approvable=True), queued=True)
    await gate.apply_rule(second.id)
    assert [each.id for each in gate.pending()] == [first.id, second.id]
    await gate.decide(first.id, "no", by="U1")
    await gate.apply_rule(second.id)
    assert (await gate.get(second.id)).cause == "rule"


async def test_a_request_outlives_its_meeting(gate):
    request = await submit(gate, meeting="m1")
    await gate.end_meeting("m1")
    assert (gate.pending(meeting="m1"), len(gate.pending(thread="t1"))) == ([], 1)
    assert await gate.decide(request.id, "yes", by="U1") == "ok"


@pytest.mark.parametrize("place", [{"thread": "t1"}, {"thread": None, "meeting": "m1"}])
async def test_a_code_is_never_reused_even_once_the_short_ones_run_out(database, monkeypatch, place):
    monkeypatch.setattr(codes, "_PAIRS", codes._PAIRS[:8])
    used = []
    for count in (64, 6):
        async with open_gate(database) as gate:
            batch = await asyncio.gather(*(submit(gate, **place) for _ in range(count)))
            await asyncio.gather(*(gate.cancel(each.id) for each in batch))
            used += [each.code for each in batch]
    assert len(set(used)) == 70
    assert [len(code) for code in used] == [4] * 64 + [6] * 6


def test_every_short_code_comes_once_a_lap():
    mint = codes.Mint()
    assert len({mint.code() for _ in range(184**2)}) == 184**2


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


LOOP = {}
LOOP["self"] = LOOP


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tool": ""}, "tool"),
        ({"tool": "a\nb"}, "tool"),
        ({"args": [1]}, "args"),
        ({"args": {"a": object()}}, "type object"),
        ({"args": {"a": float("nan")}}, "not JSON"),
        ({"args": {"a": [{"b": (float("-inf"),)}]}}, "not JSON"),
        ({"args": {"a": 10**5000}}, "digits"),
        ({"args": {"a": "\ud800"}}, "surrogate"),
        ({"args": {"a": "é" * 131_072}}, "256 KiB"),
        ({"args": nested(33)}, "32 levels"),
        ({"args": LOOP}, "32 levels"),
        ({"summary": "x" * 4001}, "summary has 4,001 characters.*--attach"),
        *(({"timeout": bad}, "timeout") for bad in (0, -1, 0.5, 31 * 86400, float("nan"), True)),
        ({"timeout": "30"}, "Give a unit"),
        ({"timout": 5}, "timout"),
        ({"quorum": 0}, "quorum"),
        ({"quorum": 4}, "only 3"),
        ({"quorum": 2, "approvers": ["U1", "U1"]}, "only 1"),
        ({"approvers": []}, "Nobody could answer"),
        ({"approvers": None}, "Nobody could answer"),
        ({"exclude": ["U1", "U2", "U3"]}, "Nobody could answer"),
        ({"tool": "strict"}, "needs a `requester`"),
    ],
)
async def test_bad_input_is_refused_with_its_cause(gate, options, cause):
    await set_rules(gate, "self-approval off tool:strict")
    with pytest.raises(Refused, match=cause):
        await gate.ask(**{"tool": "refund", **HERE, **options})
    assert (gate.statistics(), await rows(gate)) == (NOTHING, [])


async def test_input_at_the_limits_is_taken(gate):
    for args in (nested(32), {"a": "x" * (256 * 1024 - 8)}):
        assert (await submit(gate, args=args, timeout="30 days", summary="x" * 4000)).args == args
    assert (await submit(gate, timeout_s=5)).terms.timeout_s == 5


@pytest.mark.parametrize(
    "bad",
    [
        *({"verdict": verdict} for verdict in (True, None, "YES")),
        *({"by": by} for by in ("", None, 1)),
        {"via": "email"},
        {"message": 7},
        {"reason": "\ud800"},
        {"reason": "x" * 40_001},
        {"answer": "blue"},
        {"at": datetime.fromisoformat("2020-01-01")},
    ],
)
async def test_a_malformed_decision_is_refused(gate, bad):
    request = await submit(gate)
    with pytest.raises(Refused):
        await gate.decide(request.id, **{"verdict": "yes", "by": "U1", **bad})
    assert gate.pending() == [request]


async def test_past_the_limit_of_waiting_requests_an_ask_is_denied(gate, monkeypatch):
    monkeypatch.setattr(admission, "MAX_UNFINISHED", 1)
    await submit(gate)
    decision = await gate.ask("refund", **HERE)
    assert (bool(decision), "limit" in decision.reason) == (False, True)


@pytest.mark.parametrize(
    "other", [{"approvers": ["U2", "U3"]}, {"exclude": ["U1"]}, {"quorum": 2}, {"requester": "U9"}]
)
async def test_a_key_does_not_lend_its_yes_to_an_ask_on_other_terms(gate, other):
    options = {"key": "release", "approvers": ["U1", "U2"]}
    await gate.submit("deploy", **options)
    with pytest.raises(KeyInUse, match="other terms"):
        await gate.ask("deploy", **options | other)
