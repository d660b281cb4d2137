"""Questions from a turn."""

import pytest

from tests.slack.scenes import answer, row, submit
from tests.support import closed, code, moving_clock, next_card, reply, said


@pytest.fixture
def ask(slack, bots, puppet, mention):
    async def ask(*questions, **options):
        await bots.start(puppet)
        await mention()
        turn, asked = await puppet.next(), []
        for number, text in enumerate(questions):
            asked += [bots.spawn(turn.question(text, **options)), await next_card(slack, number)]
        return asked

    return ask


@pytest.mark.parametrize("text", ["the blue one", "no", "yes"])
async def test_any_text_from_the_requester_answers(slack, ask, text):
    waiting, card = await ask("Which one?")
    assert card.notified == {"UBOB"}
    await reply(slack, "UCAROL", card, "not my question")
    await reply(slack, "UBOB", card, text)
    decision = await waiting
    assert (bool(decision), decision.status, decision.answer, decision.by) == (True, "answered", text, "UBOB")
    await closed(slack, card, text)


async def test_a_choice_is_pressed(slack, ask):
    waiting, card = await ask("Where?", choices=["Staging", "Production"])
    await slack.click("UCAROL", card, "Production")
    await said(slack, "does not count")
    await slack.click("UBOB", card, "Staging")
    assert (await waiting).answer == "Staging"


async def test_a_choice_is_typed_in_any_case_and_other_text_gets_the_list(slack, ask):
    waiting, card = await ask("Where?", choices=["Staging", "Production"])
    await reply(slack, "UBOB", card, "the moon")
    assert "Production" in await said(slack, "one of these")
    await reply(slack, "UBOB", card, "staging.")
    assert (await waiting).answer == "Staging"


async def test_among_several_questions_the_code_picks_one(slack, ask):
    first, _, second, card = await ask("Colour?", "Size?")
    await reply(slack, "UBOB", card, f"{code(card).lower()}: large")
    assert (await second).answer == "large"
    assert not first.done()


async def test_an_expired_question_has_no_answer(slack, ask):
    waiting, card = await ask("Which one?")
    with moving_clock() as clock:
        clock.tick(901)
        decision = await waiting
    assert (bool(decision), decision.cause, decision.answer) == (False, "expired", None)
    await closed(slack, card, "Expired")


async def test_an_answer_with_a_closed_question_s_code_answers_no_other(slack, ask):
    first, colour, second, size = await ask("Colour?", "Size?")
    await reply(slack, "UALICE", colour, f"{code(colour)}: red")
    await first
    await reply(slack, "UBOB", colour, f"{code(colour)}: blue")
    await reply(slack, "UBOB", size, f"{code(size)}: large")
    assert (await second).answer == "large"
    await said(slack, "was answered by")


async def test_a_late_answer_with_the_code_is_told_how_the_question_ended(slack, bots):
    bot = await bots.start(None)
    waiting, card = bots.spawn(bot.question("Colour?", channel="COPS")), await next_card(slack, 0)
    await reply(slack, "UALICE", card, f"{code(card)}: red")
    await waiting
    await reply(slack, "UALICE", card, f"{code(card)}: blue")
    await said(slack, "was answered by")


async def test_a_correction_with_a_closed_question_s_code_reaches_the_turn(slack, ask, puppet):
    waiting, card = await ask("Where?")
    await reply(slack, "UBOB", card, f"{code(card)}: production")
    await waiting
    await reply(slack, "UBOB", card, correction := f"{code(card)}: sorry, I meant staging")
    await said(slack, "was answered by")
    assert [each.text for each in await slack.until(puppet.turns[0].take_messages)] == [correction]


async def test_an_objection_that_names_a_waiting_approval_holds_it_beside_a_question(slack, bots, bot):
    card = await submit(slack, bot, thread="job")
    await answer(slack, bot, "UALICE", card, "yes")
    bots.spawn(bot.question("Where?", channel="COPS", thread="job"))
    await next_card(slack, 1)
    await answer(slack, bot, "UALICE", card, f"hold off on {code(card)}")
    assert (await row(bot, card)).objectors == ("UALICE",)
    assert len(bot.gate.pending()) == 1
