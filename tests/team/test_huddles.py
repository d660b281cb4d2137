"""Huddles, from start to end."""

import pytest

from tests.slack.scenes import NOTHING_LEFT, Agent, answer, parked_turn, row, state, submit
from tests.support import closed, quiet, reply, said
from tests.team.support import events, speak


def routed(bot, huddle):
    return [each.card for each in bot.gate.pending(meeting=huddle.room["id"])]


@pytest.mark.parametrize("how", ["room", "#ops", "COPS", "thread"])
async def test_a_request_for_a_live_huddle_is_in_its_chat_with_both_routes(slack, bot, http, how):
    huddle = await slack.start_huddle("UBOB", "COPS")
    where = {"room": {"meeting": huddle.room["id"]}, "thread": {"thread": huddle.ts}}.get(how, {"meeting": how})
    card = await submit(slack, bot, **where)
    assert (card.thread_ts, routed(bot, huddle)) == (huddle.ts, [card.ts])
    assert [each.terms.timeout_s for each in bot.gate.pending(channel="COPS", thread=huddle.ts)] == [120]
    await speak(http, "UALICE", "Sayso, yes", huddle.room["id"])
    await closed(slack, card, "approved")


async def test_a_channel_with_no_live_huddle_gets_an_ordinary_request(slack, bot):
    await slack.end_huddle(await slack.start_huddle("UBOB", "COPS"))
    card = await submit(slack, bot, meeting="#ops")
    request = await row(bot, card)
    assert (card.thread_ts, request.meeting, request.terms.timeout_s) == (None, None, 900)


@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_a_torn_down_turn_clears_its_meeting_route_and_spares_its_replacements(slack, bots, how):
    bot = await bots.start(agent := Agent())
    huddle = await slack.start_huddle("UBOB", "COPS")
    first = await parked_turn(slack, thread=huddle.ts)
    await slack.until(lambda: routed(bot, huddle) == [first.ts])
    await reply(slack, "UBOB", first, "stop") if how == "stop" else agent.tasks[0].cancel()
    await closed(slack, first, "cancelled")
    assert routed(bot, huddle) == []

    second = await parked_turn(slack, "drop logs", thread=huddle.ts)
    await slack.until(lambda: routed(bot, huddle) == [second.ts])
    await bot.gate.cancel((await row(bot, first)).id)  # the old teardown, late
    assert routed(bot, huddle) == [second.ts]
    await slack.click("UALICE", second, "Approve")
    await said(slack, "Dropped.")
    assert (agent.ran, bot.gate.statistics()) == (["logs"], NOTHING_LEFT)


async def test_a_wait_that_dies_after_its_replacement_has_asked_spares_that_route(slack, bot, bots):
    huddle = await slack.start_huddle("UBOB", "COPS")
    dying, old = await bots.park(bot, meeting="#ops")
    _, new = await bots.park(bot, meeting="#ops")
    dying.cancel()
    await closed(slack, old, "cancelled")
    assert routed(bot, huddle) == [new.ts]


@pytest.mark.parametrize("delete", [False, True])
@pytest.mark.parametrize("down", [False, True])
async def test_a_request_outlives_the_end_of_its_huddle(slack, bot, bots, down, delete):
    huddle = await slack.start_huddle("UBOB", "COPS")
    room, card = huddle.room["id"], await submit(slack, bot, meeting="#ops")
    if down:
        await bots.stop(bot)
    await slack.end_huddle(huddle, delete=delete, deliver=not down)
    bot = await bots.start() if down else bot
    await quiet(slack, bot)
    assert (bot.gate.pending(meeting=room), len(await events(bot, "meeting-ended"))) == ([], 1)
    await answer(slack, bot, "UALICE", card, "yes")
    assert await state(bot, card) == "approved"


@pytest.mark.parametrize("how", ["#ops", "room", "mention"])
async def test_a_huddle_that_began_while_the_server_was_down_is_found(slack, bots, how):
    huddle = await slack.start_huddle("UBOB", "COPS", deliver=False)
    bot = await bots.start(Agent())
    if how == "mention":
        card = await parked_turn(slack, thread=huddle.ts)
    else:
        card = await submit(slack, bot, meeting=huddle.room["id"] if how == "room" else how)
    await slack.until(lambda: routed(bot, huddle) == [card.ts])
    assert card.thread_ts == huddle.ts


@pytest.mark.parametrize("delete", [False, True])
@pytest.mark.parametrize("how", ["#ops", "room"])
async def test_a_huddle_whose_end_was_missed_takes_no_new_request(slack, bot, how, delete):
    huddle = await slack.start_huddle("UBOB", "COPS")
    meeting = huddle.room["id"] if how == "room" else how
    await slack.end_huddle(huddle, delete=delete, deliver=False)
    card = await submit(slack, bot, meeting=meeting)
    assert (card.thread_ts, (await row(bot, card)).meeting) == (None, None)


@pytest.mark.parametrize("how", ["#ops", "room"])
async def test_a_huddle_elsewhere_cannot_take_a_request_out_of_its_channels_rules(slack, bot, http, how):
    huddle = await slack.start_huddle("UBOB", "COPS")
    ask = {"tool": "deploy", "meeting": huddle.room["id"] if how == "room" else how}
    assert (await http.post("/v1/requests", ask | {"channel": "#deploys"})).is_problem(422, "huddle is in #ops")
    assert bot.gate.pending() == []
    assert (await http.post("/v1/requests", ask | {"channel": "#Ops"})).json["thread"] == huddle.ts
