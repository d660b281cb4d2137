"""An objection holds a request, on every route, until its writer goes on or someone else has been shown it."""

import asyncio

import pytest

from sayso import Bot
from sayso.gate.clock import now
from tests.api.support import ENV, Http
from tests.slack.scenes import answer, outcome, row, state, submit
from tests.support import cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said

PAIR = {"approvers": ["UALICE", "UCAROL"]}
ROUTES = ["typed", "code", "all", "button", "reaction", "home", "relay", "speech"]


@pytest.fixture
async def bot(bots):
    return await bots.start(env=ENV)


async def trail(bot, card):
    events = await bot.service.store.log.page(request=(await row(bot, card)).id)
    return [(each.kind, each.by, each.detail) for each in events if each.by]


async def say_yes(slack, bot, route, card):
    http, id = Http(bot.url), (await row(bot, card)).id
    match route:
        case "button":
            await slack.click("UALICE", card, "Approve")
        case "reaction":
            await slack.unreact("UALICE", card, "white_check_mark")
            await slack.react("UALICE", card, "white_check_mark")
        case "home":
            await slack.click("UALICE", slack.home("UALICE"), "Approve")
        case "relay":
            return (
                await http.post(f"/v1/requests/{id}/decision", {"by": "UALICE", "verdict": "yes"}, who="bridge")
            ).json
        case "speech":
            spoken = {"speaker": "UALICE", "text": "Sayso, yes", "spoken_at": now().isoformat(), "final": True}
            assert (await http.post("/v1/meetings/m/utterances", spoken, who="bridge")).json["taken"]
        case _:
            await reply(slack, "UALICE", card, {"typed": "yes", "code": f"yes {code(card)}", "all": "yes all"}[route])
    return await quiet(slack, bot)


@pytest.mark.parametrize("route", ROUTES)
async def test_another_persons_first_yes_is_shown_the_objection_and_the_next_counts(slack, bot, bots, route):
    task, card = await bots.park(bot, meeting="m", **PAIR)
    words = await answer(slack, bot, "UCAROL", card, "hold off, prod is on fire")
    link = f"p{words.ts.replace('.', '')}"
    assert remarks(slack) == [
        f"<@UCAROL> I put *{code(card)}* `drop_table name=orders` on hold."
        f" Reply `no {code(card)}` to deny it, or `yes {code(card)}` to go on."
    ]
    assert all(part in card.text_content for part in ("*On hold*", "<@UCAROL> <http", link))
    await slack.open_home("UALICE")
    await slack.until(lambda: slack.home("UALICE") and link in slack.home("UALICE").text_content)

    relayed = await say_yes(slack, bot, route, card)
    assert await state(bot, card) == "pending"
    if route == "relay":
        assert (relayed["result"], link in relayed["holds"][0]["link"]) == ("held", True)
    else:
        assert link in await said(slack, "<@UALICE> Your yes did not count")
    await slack.until(lambda: "Your yes did not count" in slack.home("UALICE").text_content)

    await say_yes(slack, bot, route, card)
    assert await outcome(task)
    await closed(slack, card, "over the objection of <@UCAROL>")
    assert [(kind, by) for kind, by, _ in await trail(bot, card)] == [
        ("held", "UCAROL"),
        ("refused", "UALICE"),
        ("approved", "UALICE"),
    ]
    assert (await trail(bot, card))[-1][2] == "Given over the objection of UCAROL."


async def test_a_double_click_does_not_pass_a_hold(slack, bot, bots):
    _, card = await bots.park(bot, **PAIR)
    before_the_hold = card.snapshot()
    await answer(slack, bot, "UCAROL", card, "not now")
    for _ in range(2):
        await slack.click("UALICE", before_the_hold, "Approve")
        await quiet(slack, bot)
    assert await state(bot, card) == "pending"
    [approve, _] = next(block["elements"] for block in card.blocks if block["type"] == "actions")
    assert "on hold" in approve["confirm"]["title"]["text"]


@pytest.mark.parametrize(("between", "text"), [(None, "agreed"), ("<@UALICE> I will ping you, ok?", "yes")])
async def test_agreeing_with_the_objector_does_not_pass_their_hold(slack, bot, bots, between, text):
    _, card = await bots.park(bot, **PAIR)
    for user, words in ("UCAROL", "hold off"), ("UALICE", "yes"), ("UCAROL", between), ("UALICE", text):
        if words:
            await answer(slack, bot, user, card, words)
    assert (await state(bot, card), "is on hold" in remarks(slack)[-1]) == ("pending", True)


async def test_correcting_the_code_in_an_objection_moves_the_hold(slack, bot, bots):
    _, first = await bots.park(bot)
    _, second = await bots.park(bot, thread=first.ts)
    await slack.edit(
        await answer(slack, bot, "UALICE", first, f"{code(first)} looks wrong"), f"{code(second)} looks wrong"
    )
    await quiet(slack, bot)
    assert [(await row(bot, each)).objectors for each in (first, second)] == [(), ("UALICE",)]


async def test_an_objection_that_is_edited_into_a_yes_still_holds(slack, bot):
    card = await submit(slack, bot)
    await answer(slack, bot, "UALICE", card, "yes")
    await slack.edit(await answer(slack, bot, "UALICE", card, "hold off"), "yes")
    await said(slack, "never approves")
    assert (await row(bot, card)).objectors == ("UALICE",)


@pytest.mark.parametrize("how", ["that's the wrong db", "<@UALICE> no, that's prod", "raised_hand"])
async def test_an_objection_just_after_the_start_is_told_so(slack, bot, bots, how):
    _, card = await bots.park(bot, **PAIR)
    await answer(slack, bot, "UALICE", card, "yes")
    await (reply(slack, "UCAROL", card, how) if " " in how else slack.react("UCAROL", card, how))
    await said(slack, "had already started")


async def test_an_objection_in_a_dm_reaches_the_agent_too(slack, agent_bot, bots):
    await bots.park(agent_bot, channel="UALICE")
    await slack.say("UALICE", slack.dm("UALICE"), "why is the build not passing?")
    await said(slack, "Fresh turn: why is the build")


async def test_a_new_objection_has_to_be_shown_too(slack, bot, bots):
    _, card = await bots.park(bot, **PAIR)
    for user, text in (
        ("UCAROL", "not now"),
        ("UALICE", "yes"),
        ("UCAROL", "wait, it is the wrong db"),
        ("UALICE", "yes"),
    ):
        await answer(slack, bot, user, card, text)
    assert await state(bot, card) == "pending"
    assert sum("I put" in text for text in remarks(slack)) == 1


@pytest.mark.parametrize("how", ["typed", "edit", "reaction"])
async def test_an_objection_withdraws_its_writers_vote(slack, bot, bots, how):
    _, card = await bots.park(bot, quorum=2, **PAIR)
    yes = await answer(slack, bot, "UCAROL", card, "yes")
    await {
        "typed": lambda: reply(slack, "UCAROL", card, "wait, I take that back"),
        "edit": lambda: slack.edit(yes, "wait, I take that back"),
        "reaction": lambda: slack.react("UCAROL", card, "raised_hand"),
    }[how]()
    await quiet(slack, bot)
    request = await row(bot, card)
    assert (request.votes, request.objectors) == ((), ("UCAROL",))


@pytest.mark.parametrize("heard", [True, False])
@pytest.mark.parametrize("how", ["delete", "edit", "unreact"])
async def test_taking_the_objection_back_lifts_the_hold(slack, bot, bots, how, heard):
    task, card = await bots.park(bot, **PAIR)
    await (slack.react("UCAROL", card, "octagonal_sign") if how == "unreact" else asyncio.sleep(0))
    words = None if how == "unreact" else await reply(slack, "UCAROL", card, "not now")
    await slack.until(lambda: "On hold" in card.text_content)
    await {
        "delete": lambda: slack.delete(words, deliver=heard),
        "edit": lambda: slack.edit(words, "I am back", deliver=heard),
        "unreact": lambda: slack.unreact("UCAROL", card, "octagonal_sign", deliver=heard),
    }[how]()
    if not heard:
        bot.service.catch_up.everywhere()
    await slack.until(lambda: "On hold" not in card.text_content)
    await slack.click("UALICE", card, "Approve")
    assert await outcome(task)


async def test_an_approvers_own_yes_lifts_the_hold_and_counts(slack, bot, bots):
    task, card = await bots.park(bot, **PAIR)
    for text in ("hold on", "yes"):
        await answer(slack, bot, "UCAROL", card, text)
    assert await outcome(task)
    assert "objection" not in card.text_content


async def test_a_requesters_yes_lifts_their_hold_and_approves_nothing(slack, bot, bots):
    _, card = await bots.park(bot, requester="UBOB")
    for text in ("actually make it 50", "yes"):
        await answer(slack, bot, "UBOB", card, text)
    assert ((await row(bot, card)).holds, await state(bot, card)) == ((), "pending")
    assert "Your hold is lifted" in remarks(slack)[-1]


@pytest.mark.parametrize("user", ["UDAVE", "UGUEST"])
async def test_a_bystander_holds_nothing(slack, bot, bots, user):
    _, card = await bots.park(bot)
    await answer(slack, bot, user, card, "hold off, prod is on fire")
    assert ((await row(bot, card)).holds, remarks(slack)) == ((), [])


async def test_among_several_an_objection_holds_all_that_its_writer_could_deny_unless_it_names_one(slack, bot, bots):
    _, first = await bots.park(bot, **PAIR)
    _, second = await bots.park(bot, thread=first.ts, **PAIR)
    _, third = await bots.park(bot, thread=first.ts)
    await answer(slack, bot, "UALICE", first, f"not sure about {code(second)}")
    await answer(slack, bot, "UCAROL", first, "<@UDAVE> no, that's the prod db")
    objectors = [(await row(bot, each)).objectors for each in (first, second, third)]
    assert objectors == [("UCAROL",), ("UALICE", "UCAROL"), ()]


async def test_a_bare_no_among_several_holds_them_until_its_writer_says_which(slack, bot, bots):
    _, first = await bots.park(bot, **PAIR)
    await bots.park(bot, thread=first.ts, **PAIR)
    await answer(slack, bot, "UCAROL", first, "no")
    await answer(slack, bot, "UALICE", first, f"yes {code(first)}")
    assert await state(bot, first) == "pending"


@pytest.mark.parametrize(("user", "after"), [("UBOB", "pending"), ("UCAROL", "denied")])
async def test_a_requesters_no_to_a_question_only_holds(slack, bot, bots, user, after):
    _, card = await bots.park(bot, requester="UBOB", **PAIR)
    await answer(slack, bot, "UALICE", card, "is this the live table?")
    await answer(slack, bot, user, card, "no, it is the copy")
    assert (await state(bot, card), (await row(bot, card)).objectors) == (after, (user,) * (after == "pending"))


@pytest.mark.parametrize("how", ["typed", "reaction"])
async def test_an_objection_made_during_downtime_is_found_and_outlives_the_next_restart(slack, bots, how):
    slack.retry_delays = ()
    bot = await bots.start()
    card = await submit(slack, bot, **PAIR)
    await bots.stop(bot)
    await (reply(slack, "UCAROL", card, "not now") if how == "typed" else slack.react("UCAROL", card, "raised_hand"))
    for _ in range(2):
        await reply(slack, "UALICE", card, "yes")
    await quiet(slack, bot := await bots.start())
    await bots.stop(bot)
    await quiet(slack, bot := await bots.start())
    assert (await state(bot, card), (await row(bot, card)).objectors) == ("pending", ("UCAROL",))


async def test_the_deadline_keeps_running(slack, bot, bots):
    with moving_clock() as clock:
        task, card = await bots.park(bot, timeout=60)
        await answer(slack, bot, "UALICE", card, "not now")
        clock.tick(61)
        assert (await outcome(task)).cause == "expired"


async def test_the_words_reach_a_running_turn(slack, bots):
    async def agent(turn):
        await turn.ask("refund", {"amount": 500})
        return f"Mailbox: {turn.take_messages()[0]}"

    bot = await bots.start(agent)
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    await answer(slack, bot, "UALICE", card := await next_card(slack), "actually make it 50")
    assert len(remarks(slack)) == 1
    await reply(slack, "UALICE", card, "no")
    await said(slack, "Mailbox: actually make it 50")


@pytest.mark.parametrize("goes_on", [["UCAROL"], ["UALICE", "UALICE"]])
async def test_an_objection_holds_back_an_approval_that_has_yet_to_start(slack, bots, goes_on):
    async def agent(turn):
        for action in ("slow", "pay"):
            await turn.queue(action, **PAIR)

    bot, release, paid = Bot(agent), asyncio.Event(), []
    bot.action(name="slow")(release.wait)
    bot.action(name="pay")(lambda: paid.append(True))
    await bots.start(bot)
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    card = await next_card(slack, 1)
    await answer(slack, bot, "UALICE", card, "yes all")
    await answer(slack, bot, "UCAROL", card, "hold off on the payment")
    release.set()
    await closed(slack, cards(slack)[0], "succeeded")
    for user in goes_on:
        assert (paid, "waits for a new `yes" in card.text_content) == ([], True)
        await answer(slack, bot, user, card, f"yes {code(card)}")
    await closed(slack, card, "succeeded")
