"""The model gets names that providers accept. Cards, rules and servers get the real ones."""

import json

import pytest
from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import PrepareTools

from sayso.gate.errors import SetupError
from tests.agent.conftest import MODEL
from tests.support import next_card, said

NAMES = ["orders.cancel", "orders/cancel", "orders cancel", "orders_cancel", "отмена", "x" * 70 + "1", "x" * 70 + "2"]


def with_tools(servers, tools_by_server):
    shop = json.loads(servers.read_text())["mcpServers"]["shop"]
    entries = {name: {**shop, "env": {"MORE_TOOLS": json.dumps(tools)}} for name, tools in tools_by_server.items()}
    servers.write_text(json.dumps({"mcpServers": entries}))


async def test_each_awkward_name_reaches_its_own_tool(slack, start, servers, model, mention):
    with_tools(servers, {"shop": NAMES})
    bot = await start()
    await slack.command("UALICE", "COPS", "set timeout 7m tool:shop_orders.*")
    await mention()
    await slack.until(lambda: model.requests)
    for_model = {description: name for name, description in model.offered().items()}
    model.will(*([(for_model[name], {})] for name in NAMES), "Done.")
    for number, name in enumerate(NAMES):
        card = await next_card(slack, number)
        [request] = bot.gate.pending()
        assert request.tool == f"shop_{name}"
        assert (round((request.expires_at - request.created_at).total_seconds()) == 420) == (name == "orders.cancel")
        await slack.click("UALICE", card, "Approve")
    await said(slack, "Done.")
    assert model.heard("tool") == [f"ran {name}" for name in NAMES]


async def test_a_card_for_a_renamed_tool_outlives_a_restart(slack, bots, start, servers, model, mention):
    with_tools(servers, {"shop": ["a.b"]})
    bot = await start()
    await mention()
    await slack.until(lambda: model.requests)
    [name] = [name for name, description in model.offered().items() if description == "a.b"]
    model.will([(name, {})], "Done.")
    card = await next_card(slack)
    await bots.stop(bot)
    with_tools(servers, {"shop": ["a/b", "a.b"]})
    await start()
    await slack.click("UALICE", card, "Approve")
    await said(slack, "Done.")
    assert model.heard("tool") == ["ran a.b"]


async def test_your_own_agent_filters_its_tools_by_their_real_names(slack, bots, model, mention):
    async def without_drop(ctx, tools):
        return [tool for tool in tools if tool.name != "db.drop"]

    tools = [Tool(lambda: "ran", name=name, description=name) for name in ("db.read", "db.drop")]
    await bots.start(Agent(MODEL, tools=tools, capabilities=[PrepareTools(without_drop)]))
    model.will("Hello.")
    await mention()
    await said(slack, "Hello.")
    assert list(model.offered().values()) == ["db.read"]


async def test_two_tools_that_a_card_could_not_tell_apart_stop_the_bot(start, servers):
    with_tools(servers, {"shop": ["eu_refund"], "shop.eu": []})
    with pytest.raises(SetupError, match=r"'shop' and 'shop.eu' both give a tool the name shop_eu_refund. Rename"):
        await start()
