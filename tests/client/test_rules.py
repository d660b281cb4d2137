"""What a client in another process is told when a rule decides."""

import pytest

from sayso import Client, Denied
from sayso.client.transport import Transport
from sayso.gate.policy.rules import Rule
from tests.api.support import secret
from tests.cli.terminal import run
from tests.gate.support import kinds, put_rules
from tests.support import cards, quiet


@pytest.fixture
async def client(bot):
    deny = Rule("deny", command="touch *", because="Not today.")
    await put_rules(bot.gate, Rule("allow", tool="look"), Rule("allow", command="read-only"), deny)
    async with Client(bot.url, secret("ci")) as client:
        yield client


async def test_an_allowed_call_is_one_round_trip_and_one_transaction(client, bot, slack, monkeypatch):
    paths, call = [], Transport.call
    monkeypatch.setattr(Transport, "call", lambda self, path, *a, **k: paths.append(path) or call(self, path, *a, **k))
    decision = await client.ask("look")
    assert (decision.granted, decision.cause, paths) == (True, "rule", ["v1/requests"])
    assert await kinds(bot.gate, decision.id) == ["asked", "approved", "collected"]
    assert len({event.at for event in await bot.service.store.log.page(request=decision.id)}) == 1
    assert cards(slack) == []


async def test_an_allowed_actions_first_result_is_stored_with_no_read(client, bot, monkeypatch):
    reads, read = [], bot.service.store.request
    monkeypatch.setattr(bot.service.store, "request", lambda id: reads.append(id) or read(id))
    decision = await client.ask_to_run("look")
    await client.report(decision.id, True)
    assert reads == []
    await client.report(decision.id, False)
    assert await kinds(bot.gate, decision.id) == ["asked", "approved", "collected", "succeeded"]


async def test_a_rules_approval_is_granted_to_one_holder(client, http):
    async def post(holder):
        return (await http.post("/v1/requests", {"tool": "look", "key": "k", "holder": holder})).json["granted"]

    assert [await post(holder) for holder in "aab"] == [True, True, False]


async def test_a_caller_that_names_no_holder_collects_by_waiting(client, http):
    for body, granted in ({"tool": "look"}, True), ({"args": {"command": "touch x"}}, False):
        path = await http.ask(**body, lease_s=30)
        waited = (await http.post(f"{path}/wait", {"holder": "h"})).json
        assert (waited["granted"], waited["cause"]) == (granted, "rule")


async def test_a_guard_names_its_command_line(client):
    @client.guard(shell="line")
    async def shell(line):
        return line

    assert await shell("ls | wc -l") == "ls | wc -l"
    with pytest.raises(Denied, match="Not today"):
        await shell("ls; touch x")


async def test_run_obeys_rules_about_its_command(client, bot, slack, tmp_path):
    env = {"SAYSO_URL": bot.url, "SAYSO_TOKEN": secret("ci")}
    result = await run("sayso run -- echo hi && sayso run -- sh -c 'touch x'", env=env, cwd=tmp_path)
    assert (result.status, result.out, (tmp_path / "x").exists()) == (10, "hi\n", False)
    assert "Allowed by the rule: allow command:read-only" in result.err
    assert "Not today." in result.err
    await quiet(slack, bot)
    assert cards(slack) == []
