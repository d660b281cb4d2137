"""A `stop` that Sayso did not hear still comes before an action that a rule allows, and that has no card."""

import asyncio
from datetime import timedelta

import pytest

from sayso import Bot
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.policy.rules import Rule
from tests.gate.support import put_rules
from tests.slack.scenes import answer, calls
from tests.slack.test_queue_catch_up import stop_between_actions
from tests.support import cards, quiet, reply, said, thread_of

ALLOW = Rule("allow", tool="pay*")


@pytest.mark.parametrize("channel", ["COPS", "UALICE"])
async def test_an_approval_that_waits_across_a_restart(slack, bots, channel):
    bot, asked = await bots.start(), {}
    await put_rules(bot.gate, ALLOW)
    channel = (await bot.gate.submit("pay", channel=channel)).channel  # one with no thread is not held up
    for typed in "stop", "no", "hello":
        root = await slack.say("UALICE", channel, "paying")
        await quiet(slack, bot)
        asked[typed] = root, await bot.gate.submit("pay", channel=channel, thread=root.ts, requester="UALICE")
    await bots.stop(bot)
    for typed in ("stop", "no", "hello") if channel == "COPS" else ("stop", "hello"):  # a DM's no reaches them all
        await reply(slack, "UALICE", asked[typed][0], typed, deliver=False)
    slack.latency = 0.02
    bot = await bots.start()
    ran = {typed: bool(await bot.gate.wait(request.id)) for typed, (_, request) in asked.items()}
    assert ran == {"stop": False, "no": channel != "COPS", "hello": True}
    assert all([await bot.gate.wait(each.id) for each in bot.gate.unfinished()])


async def test_a_stop_reaches_an_approval_that_was_asked_by_a_clock_that_is_ahead(slack, bot):
    await put_rules(bot.gate, ALLOW)
    root = await slack.say("UALICE", "COPS", "paying")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sayso.gate.admission.now", lambda: now() + timedelta(minutes=1))
        request = await bot.gate.submit("pay", channel="COPS", thread=root.ts)
    await answer(slack, bot, "UALICE", root, "stop")
    assert not await bot.gate.wait(request.id)


@pytest.mark.parametrize(("typed", "ran"), [("stop", []), ("nice", ["paid"])])
async def test_a_queued_action_that_a_rule_is_yet_to_decide(slack, bots, typed, ran):
    story, started, go_on = [], asyncio.Event(), asyncio.Event()

    async def agent(turn):
        if turn.text == "go":
            await turn.queue("pay_slowly")
            await turn.queue("pay")
            await started.wait()
            await turn.say("Queued.")

    bot = Bot(agent)

    @bot.action
    async def pay():
        story.append("paid")

    @bot.action
    async def pay_slowly():
        started.set()
        await go_on.wait()

    await bots.start(bot)
    await put_rules(bot.gate, ALLOW)
    root = await slack.say("UBOB", "COPS", "<@UBOT> go")
    await said(slack, "Queued.")
    await stop_between_actions(slack, bots, bot, go_on)
    await reply(slack, "UBOB", root, typed, deliver=False)
    await bots.start(bot)
    await slack.until(lambda: not bot.gate.unfinished())
    assert (story, cards(slack)) == (ran, [])


@pytest.mark.parametrize("how", ["paused", "reconnected", "offline", "unacknowledged"])
@pytest.mark.parametrize("typed", ["stop", "nice"])
async def test_a_turn_that_goes_on_with_no_card(slack, bots, monkeypatch, how, typed):
    slack.retry_delays = ()
    story, go_on = [], asyncio.Event()

    async def agent(turn):
        if turn.text == "go":
            try:
                story.append(bool(await turn.ask("pay")))
                await go_on.wait()
                story.append(bool(await turn.ask("pay")))
            finally:
                story.append("ended")

    async def fail(*_):
        raise StoreError("The disk is full.")

    bot = await bots.start(agent)
    await put_rules(bot.gate, ALLOW)
    root = await slack.say("UBOB", "COPS", "<@UBOT> go")
    await slack.until(lambda: story)
    assert not calls(slack, "conversations.replies")  # with nothing missed, a rule costs no read
    if how == "paused":
        await answer(slack, bot, "UBOB", root, "pause")
        go_on.set()
    with monkeypatch.context() as patch:
        patch.setattr(bot.service.intake, "keep", fail)
        await reply(slack, "UBOB", root, typed, deliver=how == "unacknowledged")
        await slack.settled()
    if how != "unacknowledged":
        slack.refuse_handshakes(1000)
        await slack.drop_sockets()
        await slack.until(lambda: not bot.service.socket.connected)
    if how in ("paused", "reconnected"):
        slack.refuse_handshakes(0)
        await slack.until(lambda: bot.service.socket.connected)
    if how == "paused":
        await reply(slack, "UBOB", root, "resume")
    go_on.set()
    await slack.until(lambda: "ended" in story)
    assert story.count(True) == (1 if typed == "stop" else 2)


async def test_a_stop_under_the_summary_that_starts_a_named_thread(slack, bot):
    await put_rules(bot.gate, ALLOW)
    first, other = [await bot.gate.submit("pay", channel="COPS", thread=name) for name in ("job", "other")]
    await quiet(slack, bot)
    root = next(each for each in slack.all_messages() if each.ts == bot.gate.peek(first.id).thread)
    await answer(slack, bot, "UALICE", root, "stop")
    assert [bool(await bot.gate.wait(each.id)) for each in (first, other)] == [False, True]


@pytest.mark.parametrize("named", [True, False])
async def test_a_stop_or_a_no_that_comes_too_late_is_told_so(slack, bot, named):
    await put_rules(bot.gate, ALLOW)
    root, elsewhere = [await slack.say("UBOB", "COPS", text) for text in ("paying", "lunch?")]
    assert await bot.ask("pay", channel="COPS", thread="job" if named else root.ts)
    await quiet(slack, bot)
    summary = next(each for each in slack.all_messages() if "Decided without asking" in each.text_content)
    for text in "stop", "no", "nice":
        for to in summary, elsewhere:
            await answer(slack, bot, "UALICE", to, text)
    told = [each for each in slack.all_messages() if "no request is waiting here" in each.text_content]
    assert [each.thread_ts for each in told] == [thread_of(summary)] * 2


async def test_only_the_objector_lifts_a_hold_on_what_has_no_card_and_others_are_told_so(slack, bot):
    await put_rules(bot.gate, ALLOW)
    root = await slack.say("UBOB", "COPS", "paying")
    request = await bot.gate.submit("pay", channel="COPS", thread=root.ts, requester="UBOB")
    await answer(slack, bot, "UBOB", root, "hold off")
    for text in "yes", f"yes {request.code}", f"yes {request.code}":
        await answer(slack, bot, "UALICE", root, text)
    assert sum("Only their own yes lifts that" in each.text_content for each in slack.all_messages()) == 3
    assert bot.gate.peek(request.id).holds
    await answer(slack, bot, "UBOB", root, "yes")
    assert await bot.gate.wait(request.id)
