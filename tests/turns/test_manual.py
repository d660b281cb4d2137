"""The examples in docs/agents.md."""

from tests.docs import examples
from tests.support import closed, next_card, reply, said


async def start(slack, bots, number):
    names = {}
    exec(examples("docs/agents.md", "python")[number], names)
    await bots.start(names["bot"])
    await slack.say("UALICE", "COPS", "<@UBOT> go")


async def test_a_question_and_then_an_approval(slack, bots):
    await start(slack, bots, 0)
    await slack.click("UALICE", await next_card(slack), "staging")
    await slack.click("UALICE", card := await next_card(slack, 1), "Approve")
    await said(slack, "Deployed to staging.")
    await closed(slack, card, "succeeded")


async def test_a_denial_ends_the_turn_politely(slack, bots):
    await start(slack, bots, 0)
    await slack.click("UALICE", await next_card(slack), "staging")
    await reply(slack, "UALICE", await next_card(slack, 1), "not approved, we need it")
    await said(slack, "Not done: we need it")


async def test_the_queue(slack, bots, capsys):
    await start(slack, bots, 1)
    await reply(slack, "UALICE", await next_card(slack, 1), "yes all")
    await said(slack, "Refunded order 42.")
    await slack.until(lambda: "refund succeeded" in capsys.readouterr().out)
