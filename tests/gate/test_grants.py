"""What a grant covers, and what ends it."""

import asyncio

import pytest

from sayso import Refused, open_gate
from sayso.gate.asking import make_ask
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.policy.rules import Rule
from sayso.gate.request import Hold
from tests.gate.support import NOTHING, failing_writes, held_writes, put_rules, spin
from tests.support import both_engines, moving_clock

TEAM = Rule("approvers", people=("U1", "U2"))
HERE = {"thread": "t1", "requester": "U9"}


async def give(gate, tool="refund", args=None, seconds=1800, **options):
    await put_rules(gate, TEAM)
    request = await gate.submit(tool, args, **HERE | options)
    await gate.decide(request.id, "yes", by="U1", grant_s=seconds)
    await gate.poll(request.id, "holder", 0)
    return await gate.get(request.id)


async def covered(gate, tool="refund", args=None, **options):
    request = await gate.submit(tool, args, **HERE | options)
    await gate.cancel(request.id)
    return request.status == "approved"


async def test_a_grant_approves_the_like_and_names_its_giver(gate):
    granting = await give(gate)
    decision = await gate.ask("refund", {"order": 7}, **HERE)
    assert (bool(decision), decision.cause, decision.by) == (True, "rule", "U1")
    assert decision.reason == f"Approved under U1's grant on {granting.code}."
    assert (await gate.get(decision.id)).under_grants == (granting.id,)
    assert gate.statistics() == NOTHING


async def test_a_grant_covers_nothing_else(gate):
    await give(gate)
    others = [{"tool": "Refund"}, {"thread": "t2"}, {"thread": None}, {"requester": "U8"}, {"requester": None}]
    others += [{"exclude": ["U1"]}, {"quorum": 2}, {"approvers": ["U1"]}, {"args": {"c": "ls"}, "shell": "c"}]
    assert [options for options in others if await covered(gate, **options)] == []
    assert await covered(gate, exclude=["U2"])


@pytest.mark.parametrize(
    "rule",
    [
        Rule("ask", tool="refund"),
        Rule("deny", tool="refund"),
        Rule("deny", when="args.missing"),
        Rule("quorum", count=2),
        Rule("approvers", people=("U2",)),
        Rule("grants"),
    ],
)
async def test_a_later_rule_overrules_a_grant(gate, rule):
    await give(gate)
    await put_rules(gate, rule)
    assert not await covered(gate)


@pytest.mark.parametrize("rule", [Rule("ask", tool="refund"), Rule("deny", when="args.x"), Rule("quorum", count=2)])
async def test_a_rule_that_is_set_while_an_action_is_queued_overrules_its_grant(gate, rule):
    await put_rules(gate, TEAM)
    ask = make_ask(HERE, tool="refund", args={})
    granting, _ = await gate.file(ask, queued=True)
    await gate.decide(granting.id, "yes", by="U1", grant_s=60)
    request, _ = await gate.file(ask, queued=True)
    assert request.cardless
    await put_rules(gate, rule)
    await gate.apply_rule(request.id)
    request = await gate.get(request.id)
    assert (request.status, request.cardless) == ("pending", False)


async def test_a_grant_does_not_cover_a_line_that_may_hide_what_a_rule_denies(gate):
    await put_rules(gate, Rule("deny", command="rm *"))
    await give(gate, "Bash", {"command": "ls"})  # its caller left out `shell`
    assert await covered(gate, "Bash", {"command": "ls src"})
    assert not await covered(gate, "Bash", {"command": "$TOOL -rf x"})


async def test_a_grant_for_a_line_covers_its_programs_and_what_rules_allow(gate):
    await give(gate, "Bash", {"c": "pytest -q && git commit -m x && find . -name x"}, shell="c")
    await put_rules(gate, Rule("allow", command="tail *"))
    lines = {
        "pytest tests/a.py | tail -5": True,
        "git commit -am y": True,
        "find src -type f": True,
        "find . -delete": False,
        "git push": False,
        "pytest; rm x": False,
        "pytest $(cat x)": False,
        "./pytest": False,
    }
    assert {line: await covered(gate, "Bash", {"c": line}, shell="c") for line in lines} == lines


@pytest.mark.parametrize("name", ["command", "cmd", "commandLine", "script"])
async def test_a_tool_that_does_not_declare_its_line_is_covered_only_for_the_same_programs(gate, name):
    await give(gate, "run", {name: "ls -l"})
    others = [{name: "terraform destroy"}, {name: "ls; rm x"}, {name: "ls $(rm x)"}, {name: 7}, {"code": "rm x"}]
    assert [args for args in others if await covered(gate, "run", args)] == []
    assert await covered(gate, "run", {name: "ls src", "cwd": "/"})
    assert (await give(gate, "other", {name: "ls $(rm x)"})).grant is None
    secret = await give(gate, "other", {name: "vault read x"}, secret=[name])
    assert (secret.grant, secret.programs) == (None, ())


async def test_a_grant_for_a_call_with_no_line_covers_no_line(gate):
    await give(gate, "run", {"action": "status"})
    assert not await covered(gate, "run", {"action": "start", "command": "rm x"})


async def test_some_approvals_give_no_grant(gate):
    assert (await give(gate, "Bash", {"c": "sudo ls"}, shell="c")).grant is None
    assert (await give(gate, approvers=["U1"])).grant is None
    assert (await give(gate, thread=None)).grant is None
    await put_rules(gate, Rule("grants"))
    request = await give(gate)
    assert (request.status, request.grant) == ("approved", None)
    with pytest.raises(Refused, match="A grant comes with a yes"):
        await gate.decide(request.id, "no", by="U1", grant_s=60)


async def test_a_grant_ends_on_time_and_is_capped(gate):
    with moving_clock() as clock:
        granting = await give(gate, seconds=86400)
        assert (granting.grant.until - granting.grant.at).total_seconds() == 3600
        clock.tick(3590)
        assert await covered(gate)
        await put_rules(gate, Rule("grants", tool="refund", seconds=600))
        assert not await covered(gate)
        clock.tick(20)
        assert gate.granting() == []


@both_engines
async def test_a_grant_and_its_end_survive_a_restart(database):
    async with open_gate(database) as gate:
        granting = await give(gate)
    async with open_gate(database) as gate:
        assert (await covered(gate), gate.granting(thread="t1")) == (True, [granting])
        assert [await gate.revoke(granting.id) for _ in range(2)] == [True, False]
    async with open_gate(database) as gate:
        assert (await covered(gate), gate.granting()) == (False, [])


async def test_a_revocation_holds_before_it_is_stored(gate):
    granting = await give(gate)
    async with held_writes(gate) as reached:
        revoking = asyncio.create_task(gate.revoke(granting.id))
        await reached.wait()
        asking = asyncio.create_task(covered(gate))
        await spin(20)
    assert (await revoking, await asking) == (True, False)


async def test_a_revocation_holds_although_it_could_not_be_stored(gate):
    granting = await give(gate)
    async with failing_writes(gate):
        with pytest.raises(StoreError):
            await gate.revoke(granting.id)
    assert not await covered(gate)
    assert await gate.revoke(granting.id)


async def test_what_a_grant_approved_does_not_start_after_it_is_revoked(gate):
    granting = await give(gate)
    waiting = await gate.submit("refund", **HERE)
    await gate.revoke(granting.id)
    decision = await gate.wait(waiting.id)
    assert (waiting.status, bool(decision)) == ("approved", False)
    assert "grant" in decision.reason


async def test_a_no_that_stops_its_action_ends_the_grant(gate):
    await put_rules(gate, TEAM)
    request = await gate.submit("refund", **HERE)
    await gate.decide(request.id, "yes", by="U1", grant_s=60)
    await gate.decide(request.id, "no", by="U2")
    assert not await covered(gate)


async def test_a_grant_does_not_pass_a_hold_in_its_thread(gate):
    await give(gate)
    other = await gate.submit("drop", **HERE)
    await gate.hold(other.id, Hold("U2", now(), "typed", "m1"), await gate.directory.permissions("U2", other))
    asked = await gate.submit("refund", **HERE)
    assert (asked.status, "objected" in asked.why_asked[0]) == ("pending", True)
    await gate.decide(other.id, "no", by="U2")
    assert await covered(gate)


async def test_a_grant_says_when_it_really_ends_after_an_admin_limits_grants(gate):
    granting, early = await give(gate), await gate.submit("deploy", **HERE)
    await put_rules(gate, Rule("grants", seconds=600))
    [grant] = [each.grant for each in gate.granting()]
    assert (grant.until - grant.at).total_seconds() == 600
    await put_rules(gate, Rule("grants"))
    assert (gate.granting(), (await gate.get(granting.id)).grant.revoked) == ([], True)
    assert await gate.decide(early.id, "yes", by="U1", grant_s=60) == "ok"
    assert gate.granting() == []


@pytest.mark.parametrize("has_started", [False, True])
async def test_a_relayed_no_ends_the_grant_behind_the_action(gate, has_started):
    await give(gate)
    request = await gate.submit("refund", **HERE)
    if has_started:
        assert await gate.wait(request.id)
    await gate.decide(request.id, "no", by="U7")
    assert await covered(gate)
    assert await gate.decide(request.id, "no", by="U2") == ("duplicate" if has_started else "ok")
    assert not await covered(gate)
