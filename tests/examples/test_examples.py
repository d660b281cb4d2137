"""Each example, with its real library, for a yes and a no."""

import importlib
import runpy
import sys

import pytest
import yaml

from tests.cli.terminal import SECRET, run, serve_clients, started
from tests.docs import ROOT
from tests.support import closed, need, next_card, reply, said

EXAMPLES = ROOT / "examples"


@pytest.fixture(params=[True, False], ids=["yes", "no"])
def approved(request):
    return request.param


@pytest.fixture
def answer(slack, approved):
    async def answer(*shown):
        card = await next_card(slack)
        assert [part for part in shown if part not in card.text_content] == []
        await reply(slack, "UALICE", card, "yes" if approved else "no, use staging")
        return card

    return answer


@pytest.fixture
async def server(bots, monkeypatch):
    return await serve_clients(bots, monkeypatch)


@pytest.fixture(params=["approve", "edit", "reject"])
def decision(request):
    return request.param


async def decide(slack, decision):
    card = await next_card(slack)
    assert "amount: 500" in card.text_content
    if decision == "edit":
        await reply(slack, "UALICE", card, "edit amount=50")
        card = await next_card(slack, 1)
    await reply(slack, "UALICE", card, "no, use staging" if decision == "reject" else "yes")


PRINTED = {"approve": "Refunding 500 on order 42\n", "edit": "Refunding 50 on order 42\n", "reject": ""}


async def test_langgraph_resumes_with_the_decision(slack, bots, server, decision, capsys, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.syspath_prepend(EXAMPLES)
    running = bots.spawn(importlib.import_module("langgraph_interrupt").main(42, 500))
    await decide(slack, decision)
    assert (await running)["outcome"] == ("Not approved: use staging" if decision == "reject" else "Refunded.")
    assert capsys.readouterr().out == PRINTED[decision]


async def test_langchain_runs_the_tool_or_tells_the_model_why_not(slack, bots, server, decision, capsys, monkeypatch):
    from langchain.messages import AIMessage
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    call = AIMessage("", tool_calls=[{"name": "refund", "args": {"order": 42, "amount": 500}, "id": "1"}])
    main = runpy.run_path(EXAMPLES / "langchain_agent.py")["main"]
    running = bots.spawn(main(Scripted(messages=iter([call, "Done."])), "Refund order 42"))
    await decide(slack, decision)
    edited = "An approver changed these arguments first: {'amount': 50}. Refunded."
    told = {"approve": "Refunded.", "edit": edited, "reject": "Not approved: use staging"}
    assert (await running)[-2].content == told[decision]
    assert capsys.readouterr().out == PRINTED[decision]


async def test_openai_agents_runs_the_tool_or_tells_the_model_why_not(bots, server, answer, approved, capsys):
    from agents import trace
    from agents.testing import ScriptedModel, assistant_message, function_call

    model = ScriptedModel([[function_call("refund", {"order": 42}, call_id="1")], [assistant_message("Done.")]])
    main = runpy.run_path(EXAMPLES / "openai_agent.py")["main"]
    assert trace("would be uploaded").export() is None
    running = bots.spawn(main(model, "Refund order 42"))
    await answer("refund", "42")
    assert (await running).final_output == "Done."
    assert model.calls[-1].input[-1]["output"] == ("Refunded." if approved else "Not approved: use staging")
    assert capsys.readouterr().out.count("Refunding order 42") == approved


async def test_a_bolt_app_keeps_its_listener_and_gets_its_answer(slack, database, answer, approved):
    async with started(f"{sys.executable} bolt_app.py", env=slack.env() | {"SAYSO_DATABASE": database}, cwd=EXAMPLES):
        await slack.until(lambda: slack.connections, timeout=60)
        message = await slack.say("UBOB", "COPS", "refund 42")
        assert (await answer("refund", "42", "UBOB")).thread_ts == message.ts
        await said(slack, "Refunded order 42." if approved else "Order 42 was not refunded.")


async def test_the_ci_step_deploys_only_after_a_yes(slack, bots, server, tmp_path, answer, approved):
    step = yaml.safe_load((EXAMPLES / "deploy.yml").read_text())["jobs"]["deploy"]["steps"][-1]
    assert set(step["env"]) == {"SAYSO_URL", "SAYSO_TOKEN"}
    (tmp_path / "deploy.sh").write_text('#!/bin/sh\necho "deployed $*"\n')
    (tmp_path / "deploy.sh").chmod(0o700)
    running = bots.spawn(run(step["run"], env={"GITHUB_SHA": "abc123"}, cwd=tmp_path))
    card = await answer("./deploy.sh", "production", "abc123")
    result = await running
    assert (result.status, result.out) == ((0, "deployed production abc123\n") if approved else (10, ""))
    assert card.channel == "CDEPLOYS"
    await closed(slack, card)


async def test_curl_exits_with_zero_only_on_a_yes(bots, server, answer, approved):
    need("curl"), need("jq")
    running = bots.spawn(run("""sh ask.sh 'old "orders"'""", cwd=EXAMPLES))
    await answer("drop_table", "orders")
    assert await running == ((0, "", "") if approved else (1, "", "Not approved: use staging\n"))


async def test_curl_fails_when_the_server_refuses_its_token(server):
    need("curl"), need("jq")
    result = await run("sh ask.sh orders", env={"SAYSO_TOKEN": SECRET[::-1]}, cwd=EXAMPLES)
    assert result.status == 1
    assert "401" in result.err
