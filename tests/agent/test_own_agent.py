"""A user's own pydantic-ai agent, and what any model's turn does."""

import asyncio
import json

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent, FunctionToolset, RunContext
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import WebSearchTool

from sayso import Turn
from sayso.gate.errors import SetupError
from tests.agent.conftest import MODEL
from tests.docs import examples
from tests.support import cards, closed, next_card, quiet, remarks, reply, said


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    async def pay(amount: int, currency: str = "EUR") -> str:
        paid.append((amount, currency))
        return "paid"

    return pay


async def test_rules_decide_a_models_calls_and_it_hears_why(model, slack, bots, mention, pay, paid):
    await bots.start(Agent(MODEL, tools=[pay]))
    for rule in ("allow tool:pay when args.amount < 100", 'deny tool:pay because "Too much." when args.amount > 999'):
        await slack.command("UALICE", "COPS", rule)
    model.will([("pay", {"amount": 7}), ("pay", {"amount": 7000})], "one of two")
    await mention()
    await said(slack, "one of two")
    assert (paid, cards(slack)) == ([(7, "EUR")], [])
    assert "rule forbids it" in model.heard("tool")[1]
    assert "Too much." in model.heard("tool")[1]


class Doubling(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        return {**args, "amount": args["amount"] * 2}


@pytest.mark.parametrize("kind", ["function", "toolset", "marked", "marked toolset", "hooked", "output"])
async def test_every_kind_of_tool_asks_once_and_shows_what_will_run(model, slack, bots, mention, pay, paid, kind):
    options = {
        "function": {"tools": [pay]},
        "toolset": {"toolsets": [FunctionToolset([pay])]},
        "marked": {"toolsets": [FunctionToolset([pay], requires_approval=True)]},
        "marked toolset": {"toolsets": [FunctionToolset([pay]).approval_required()]},
        "hooked": {"tools": [pay], "capabilities": [Doubling()]},
        "output": {"output_type": pay},
    }
    bot = await bots.start(Agent(MODEL, **options[kind]))
    model.will([("final_result" if kind == "output" else "pay", {"amount": "7"})], "paid")
    await mention()
    card = await next_card(slack)
    amount = 14 if kind == "hooked" else 7
    assert [each.args for each in bot.gate.pending()] == [{"amount": amount, "currency": "EUR"}]
    assert paid == []
    await slack.click("UALICE", card, "Approve")
    await said(slack, "paid")
    assert (paid, len(cards(slack))) == ([(amount, "EUR")], 1)


async def test_a_tool_that_the_provider_would_run_unasked_is_refused(model, slack, bots, mention):
    await bots.start(Agent(MODEL, capabilities=[NativeTool(WebSearchTool())]))
    await mention()
    await said(slack, "would run unasked (web_search)")
    assert model.requests == []


async def test_deps_are_the_turn_or_nothing(model, slack, bots, mention):
    with pytest.raises(SetupError, match=r"deps_type=sayso\.Turn"):
        await bots.start(Agent(MODEL, deps_type=dict))

    async def who(ctx: RunContext[Turn]) -> str:
        return ctx.deps.user

    await bots.start(Agent(MODEL, deps_type=Turn, tools=[who]))
    model.will([("who", {})], "Done.")
    await mention()
    await slack.click("UALICE", await next_card(slack), "Approve")
    await said(slack, "Done.")
    assert model.heard("tool") == ["UBOB"]


@pytest.mark.parametrize("sibling", ["is stopped", "raises"])
async def test_an_approved_call_finishes_whatever_becomes_of_its_sibling(model, slack, bots, mention, sibling):
    begun, release = asyncio.Event(), asyncio.Event()

    async def slow() -> str:
        begun.set()
        await release.wait()
        return "finished"

    async def broken() -> str:
        raise ValueError("private detail")

    await bots.start(Agent(MODEL, tools=[slow, broken]))
    model.will([("slow", {}), ("broken", {})], "Done.")
    root = await mention()
    await next_card(slack, 1)
    first, second = sorted(cards(slack), key=lambda card: "broken" in card.text_content)
    await slack.click("UALICE", first, "Approve")
    await begun.wait()
    await (slack.click("UALICE", second, "Approve") if sibling == "raises" else reply(slack, "UBOB", root, "stop"))
    await closed(slack, second, "failed" if sibling == "raises" else "Stopped")
    release.set()
    await closed(slack, first, "succeeded")
    assert "private detail" not in slack.transcript()


async def test_stop_does_not_wait_for_a_model(model, slack, bots, mention):
    bot = await bots.start(Agent(MODEL))
    root = await mention()
    await slack.until(lambda: model.requests)
    await reply(slack, "UBOB", root, "stop")
    await slack.until(lambda: not bot.service.runner.has_turn("COPS", root.ts))
    await quiet(slack, bot)
    assert remarks(slack) == ["<@UBOB> Stopped."]


async def test_a_slow_tool_or_model_outlasts_the_watchdog_but_not_its_own_limit(model, slack, bots, mention):
    async def hang() -> str:
        await asyncio.Event().wait()

    bot = await bots.start(Agent(MODEL, tools=[hang]), silence_s=1, tool_s=1.3, model_s=3)
    model.will([("hang", {})])
    await mention()
    await slack.click("UALICE", card := await next_card(slack), "Approve")
    await closed(slack, card, "did not answer in time")
    await said(slack, "The model did not answer within")
    assert "result is unknown" in model.heard("tool")[0]
    assert bot.gate.statistics().unfinished == 0


async def test_history_survives_a_providers_error_and_a_restart(model, slack, bots, mention, pay, paid):
    bot = await bots.start(Agent(MODEL, tools=[pay]))
    model.will([("pay", {"amount": 7})], 401)
    root = await mention("pay up")
    await slack.click("UALICE", await next_card(slack), "Approve")
    assert "private detail" not in await said(slack, "HTTP 401. Check its key.")
    await bots.stop(bot)
    await bots.start(Agent(MODEL, tools=[pay]))
    model.will("Yes, it is paid.")
    await reply(slack, "UBOB", root, "is it paid?")
    await said(slack, "Yes, it is paid.")
    assert [json.loads(each)["text"] for each in model.heard("user")] == ["pay up", "is it paid?"]
    assert (model.heard("tool"), len(paid)) == (["paid"], 1)


async def test_a_first_turn_reads_the_thread_so_far(model, slack, bots):
    await bots.start(Agent(MODEL))
    model.will("I see.")
    root = await slack.say("UCAROL", "COPS", "order 41 arrived broken")
    await reply(slack, "UBOB", root, "<@UBOT> deal with this")
    await said(slack, "I see.")
    lines = map(json.loads, model.heard("user")[0].splitlines())
    assert [(each["from"], each["text"]) for each in lines] == [("Carol", root.text), ("Bob", "deal with this")]


async def test_history_and_results_are_bounded_and_no_call_loses_its_result(model, slack, bots, mention):
    async def dump(page: int) -> str:
        return f"page {page} " * 1000

    agent = Agent(MODEL, tools=[dump], system_prompt="Permissions.", instructions="Long. " * 2000)
    bot = await bots.start(agent, history_bytes=8000, result_chars=1000)
    model.will(*([("dump", {"page": page})] for page in range(6)), "Read.")
    root = await mention("read it all")
    for number in range(6):
        await slack.click("UALICE", await next_card(slack, number), "Approve")
    await said(slack, "Read.")
    results = model.heard("tool")
    assert 1 < len(results) < 6
    assert results[-1].startswith("page 5")
    assert results[-1].endswith("1,000 of 7,000 characters.)")
    assert "read it all" in model.heard("user")[-1]
    assert "Permissions." in " ".join(model.heard("system"))
    assert len(json.dumps(await bot.service.store.threads.recall("COPS", root.ts))) < 12_000


async def test_a_result_that_is_not_json_is_still_a_success(model, slack, bots, mention):
    class Receipt:
        def __str__(self):
            return "receipt 7"

    async def pay():
        return Receipt()

    await bots.start(Agent(MODEL, tools=[pay]))
    model.will([("pay", {})], "Done.")
    await mention()
    await slack.click("UALICE", card := await next_card(slack), "Approve")
    await said(slack, "Done.")
    await closed(slack, card, "succeeded")
    assert model.heard("tool") == ["receipt 7"]


async def test_calls_that_no_card_could_show_are_refused_to_the_model(model, slack, bots, mention, pay, paid):
    await bots.start(Agent(MODEL, tools=[pay]), calls_at_once=1)
    model.will([("pay", {"amount": 1, "currency": "x" * 300_000}), ("pay", {"amount": 2})], "Sorry.")
    await mention()
    await said(slack, "Sorry.")
    huge, surplus = model.heard("tool")
    assert "over 256 KiB" in huge
    assert "at most 1 calls" in surplus
    assert (paid, cards(slack)) == ([], [])


async def test_a_long_answer_is_markdown_in_parts_and_pings_nobody(model, slack, bots, mention):
    await bots.start(Agent(MODEL))
    rows = "".join(f"- **row {number}** of the answer\n" for number in range(600))
    model.will(f"<!channel> <!here> @everyone <!subteam^SSRE>\n{rows}The end.")
    root = await mention()
    await said(slack, "The end.")
    assert len(root.replies) > 1
    assert {block["type"] for part in root.replies for block in part.blocks} == {"markdown"}
    assert rows in "".join(f"{part.blocks[0]['text']}\n" for part in root.replies)
    assert not any(part.notified for part in root.replies)


async def test_the_manuals_agent(model, slack, bots, mention):
    names = {}
    exec(examples("docs/agents.md", "python")[2].replace("openai:gpt-6.1-sol", MODEL), names)
    await bots.start(names["agent"])
    await slack.command("UALICE", "COPS", "set auto-approve on tool:*")
    model.will([("look_up", {"order": 41})], [("refund", {"order": 41})], "Done.")
    await mention()
    await slack.click("UALICE", await next_card(slack), "Approve")
    await said(slack, "Done.")
    assert model.heard("tool") == ["Order 41 was delivered.", "Refunded order 41 for UBOB."]


async def test_the_card_shows_fields_that_an_argument_hides_when_serialised(slack, bots):
    class Options(BaseModel):
        cascade: bool = Field(False, exclude=True)
        script: bytes

    def model(messages, info):
        return ModelResponse([ToolCallPart("drop", {"options": {"cascade": True, "script": "DROP TABLE x"}, "n": 1})])

    def drop(options: Options, n: int): ...

    await bots.start(Agent(FunctionModel(model), tools=[drop]))
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    assert """{"cascade": true, "script": "b'DROP TABLE x'"}""" in (await next_card(slack)).text_content


async def test_the_outer_calls_card_is_the_only_gate_on_a_delegated_agent(model, slack, bots, mention):
    ran = []

    async def shell(command: str) -> str:
        ran.append(command)
        return "ok"

    async def delegate(task: str) -> str:
        return (await Agent(MODEL, tools=[shell]).run(task)).output

    await bots.start(Agent(MODEL, tools=[delegate]))
    model.will([("delegate", {"task": "tidy"})], "Left alone.")
    await mention()
    await slack.click("UALICE", await next_card(slack), "Deny")
    await said(slack, "Left alone.")
    assert (ran, len(model.requests)) == ([], 2)
