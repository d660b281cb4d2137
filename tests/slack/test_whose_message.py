"""A message that could be for two things goes to the one that its writer meant, or to neither."""

import pytest

from tests.slack.scenes import Agent, answer, outcome, state, submit
from tests.support import next_card, quiet, reply


@pytest.fixture
async def bot(bots):
    return await bots.start(Agent())


@pytest.mark.parametrize("text", ["yes", "yes all", "stop"])
@pytest.mark.parametrize("opening", ["hello", "work"])
async def test_in_a_dm_one_conversation_does_not_act_on_another(slack, bot, opening, text):
    other = await slack.say("UALICE", slack.dm("UALICE"), opening)
    await quiet(slack, bot)
    card = await submit(slack, bot, channel="UALICE")
    await answer(slack, bot, "UALICE", other, text)
    assert await state(bot, card) == "pending"


async def question(slack, bots, bot, **options):
    waiting = bots.spawn(bot.question("Which?", channel="COPS", **options))
    return waiting, await next_card(slack)


@pytest.mark.parametrize("choice", ["Allow all", "Deny all", "Stop"])
async def test_a_choice_that_looks_like_a_command_is_a_choice(slack, bots, bot, choice):
    waiting, card = await question(slack, bots, bot, choices=["Allow all", "Deny all", "Stop"])
    await reply(slack, "UALICE", card, choice.lower())
    assert (await outcome(waiting)).answer == choice


@pytest.mark.parametrize(
    ("delivered", "typed"),
    [
        ("<http://db1.example.com|db1.example.com>", "db1.example.com"),
        ("<mailto:bob@example.com|bob@example.com>", "bob@example.com"),
        ("<https://example.com/?a=1&amp;b=2>", "https://example.com/?a=1&b=2"),
        ("<https://example.com|the docs>", "the docs (https://example.com)"),
    ],
)
async def test_an_answer_arrives_as_typed_and_an_aside_is_not_one(slack, bots, bot, delivered, typed):
    waiting, card = await question(slack, bots, bot)
    await answer(slack, bot, "UALICE", card, "<@UCAROL> do you know?")
    await reply(slack, "UALICE", card, delivered)
    assert (await outcome(waiting)).answer == typed


async def test_a_second_yes_to_an_approval_does_not_answer_the_next_question(slack, bots, bot):
    both = {"channel": "COPS", "approvers": ["UALICE", "UCAROL"]}
    card = await submit(slack, bot, **both)
    await answer(slack, bot, "UALICE", card, "yes")
    waiting = bots.spawn(bot.question("Delete the backups too?", thread=card.ts, **both))
    await next_card(slack, 1)
    await answer(slack, bot, "UCAROL", card, "yes")
    assert not waiting.done()
    await reply(slack, "UCAROL", card, "yes")
    assert (await outcome(waiting)).answer == "yes"


@pytest.mark.parametrize("text", ["stop it", "stop, wrong table"])
async def test_stop_stops_with_a_word_or_a_reason_after_it(slack, bot, text):
    card = await submit(slack, bot)
    await answer(slack, bot, "UALICE", card, text)
    assert await state(bot, card) == "denied"
