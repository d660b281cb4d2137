"""An approver edits a model's tool call."""

from datetime import date
from typing import Annotated

from pydantic import Field
from pydantic_ai import Agent, ModelRetry, Tool

from tests.agent.conftest import MODEL, refund
from tests.slack.test_editing import edit
from tests.support import closed, next_card, reply, said


async def test_the_edited_call_is_checked_and_runs_and_the_model_is_told(model, slack, bots, mention):
    paid = []

    async def pay(amount: Annotated[int, Field(le=900)], day: date) -> str:
        paid.append((amount, day))
        return "paid"

    def not_13(ctx, amount, day):
        if amount == 13:
            raise ModelRetry("Unlucky.")

    bot = await bots.start(Agent(MODEL, tools=[Tool(pay, args_validator=not_13)]))
    model.will(*[[("pay", {"amount": 500, "day": "2030-01-01"})]] * 2, "done")
    await mention()
    old = await next_card(slack)
    await reply(slack, "UALICE", old, "edit amount=901")
    await said(slack, "must be at most 900")
    await slack.click("UALICE", await edit(slack, bot, old, "edit amount=50 day=2030-02-03"), "Approve")
    second = await edit(slack, bot, await next_card(slack, 2), "edit amount=13")
    await slack.click("UALICE", second, "Approve")
    await said(slack, "done")
    await closed(slack, second, "refused the edited arguments")
    assert paid == [(50, date(2030, 2, 3))]
    assert '{"amount": 50, "day": "2030-02-03"}' in model.heard("tool")[0]
    assert model.heard("tool")[0].endswith("paid")


async def test_an_mcp_tool_gets_the_edited_arguments(slack, start, model, mention, runs):
    bot = await start()
    model.will(refund(41), "done")
    await mention()
    await slack.click("UALICE", await edit(slack, bot, await next_card(slack), "edit order=42"), "Approve")
    await said(slack, "done")
    assert runs() == ["refund-42"]
    assert '{"order": 42}' in model.heard("tool")[0]
