"""What a card's heading says came of it, and who is told."""

import asyncio
from datetime import timedelta

import pytest

from sayso import Bot, Client
from sayso.gate.asking import Ask
from sayso.gate.errors import Refused
from tests.cli.terminal import serve_clients
from tests.slack.scenes import answer, outcome, parked_turn, row, state, submit
from tests.support import cards, closed, code, is_card, moving_clock, next_card, quiet, reply


def told(slack):
    return [each for each in slack.all_messages() if each.user == "UBOT" and not is_card(each)]


async def headed(slack, card, words):
    await slack.until(lambda: f"*{words}*" in card.blocks[0]["text"]["text"] and f"*{words}*" in card.text)


async def test_each_result_has_its_heading_and_only_a_bad_one_is_posted(slack, bot, bots):
    for ok, heading, requester, notified, says in [
        (True, "Succeeded", "UBOB", None, ""),
        (False, "Failed", "UBOB", "UBOB", "It ran and failed. Check what it changed"),
        (None, "Outcome unknown", "UBOB", "UBOB", "its result is unknown. Check before"),
        (False, "Failed", None, "UALICE", "It ran and failed."),
    ]:
        before = len(cards(slack))
        asking = bots.spawn(bot.ask_to_run("apply", {"env": "prod"}, channel="COPS", requester=requester))
        await answer(slack, bot, "UALICE", card := await next_card(slack, before), "yes")
        await headed(slack, card, "Running")
        for _ in range(2):
            await bot.report((await asking).id, ok, "exit status 3")
        await headed(slack, card, heading)
        await quiet(slack, bot)
        notices = [each for each in card.replies if each.user == "UBOT"]
        assert [each.notified for each in notices] == ([{notified}] if notified else [])
        assert all(says in each.text and "`apply env=prod`" in each.text for each in notices)


async def test_a_plain_ask_never_looks_as_if_it_runs(slack, bot, bots):
    _, card = await bots.park(bot)
    await answer(slack, bot, "UALICE", card, "yes")
    await closed(slack, card, "may not report how it ends")
    await headed(slack, card, "Approved")


async def test_the_requester_is_told_of_a_no_or_a_stop_unless_it_is_their_own(slack, bot):
    for user, text, requester, says in [
        ("UALICE", "no, wrong db", "UBOB", "was denied, so nothing ran"),
        ("UALICE", "stop", "UBOB", "Stopped by Alice."),
        ("UBOB", "no", "UBOB", None),
        ("UBOB", "stop", "UBOB", None),
        ("UALICE", "no", None, None),
    ]:
        await answer(slack, bot, user, card := await submit(slack, bot, requester=requester), text)
        notices = [each for each in card.replies if each.user == "UBOT" and not each.text.startswith(f"<@{user}>")]
        assert [(says in each.text, each.notified) for each in notices] == ([(True, {"UBOB"})] if says else [])
    assert "wrong db" in told(slack)[0].text_content


async def test_no_all_is_one_notice_and_the_next_bare_yes_counts(slack, bot):
    root = await slack.say("UBOB", "COPS", "three things")
    denied = [await submit(slack, bot, thread=root.ts, requester="UBOB") for _ in range(3)]
    with moving_clock() as clock:
        await answer(slack, bot, "UALICE", denied[0], "no all")
        [notice] = [each for each in told(slack) if "UBOB" in each.notified]
        assert all(code(each) in notice.text for each in denied)
        clock.tick(30)
        running = await submit(slack, bot, thread=root.ts, requester="UBOB")
        await answer(slack, bot, "UALICE", running, "yes")
        decision = await bot.gate.wait((await row(bot, running)).id)
        clock.tick(30)
        card = await submit(slack, bot, thread=root.ts)
        await bot.report(decision.id, False)
        await quiet(slack, bot)
        assert "failed" in root.replies[-1].text
        await answer(slack, bot, "UALICE", card, "yes")
        assert await state(bot, card) == "approved"


async def test_an_approval_that_lapses_is_told_of(slack, bot):
    await answer(slack, bot, "UALICE", card := await submit(slack, bot, requester="UBOB"), "yes")
    with moving_clock() as clock:
        clock.tick(timedelta(minutes=16))
        await headed(slack, card, "Approved but not run")
    await quiet(slack, bot)
    [notice] = told(slack)
    assert (notice.notified, "Ask again if you still want it." in notice.text) == ({"UBOB"}, True)


async def test_an_approval_that_is_handed_back_is_told_of(slack, bot, bots):
    asking, card = await bots.park(bot, requester="UBOB")
    await answer(slack, bot, "UALICE", card, "yes")
    await bot.hand_back((await asking).id, "plan.tf has changed.")
    await quiet(slack, bot)
    assert [(each.notified, "plan.tf has changed." in each.text) for each in told(slack)] == [({"UBOB"}, True)]


async def test_a_turns_own_reply_is_not_doubled(slack, agent_bot):
    await answer(slack, agent_bot, "UALICE", await parked_turn(slack), "no")
    await slack.until(lambda: told(slack))
    await quiet(slack, agent_bot)
    assert [each.text for each in told(slack)] == ["Left alone: Alice said no."]


async def test_a_turn_that_says_nothing_and_a_queued_action_are_told_of_once(slack, bots):
    async def agent(turn):
        await (turn.queue("fail") if "queue" in turn.text else turn.ask("drop_table"))

    @(bot := Bot(agent)).action
    def fail():
        raise ValueError

    await bots.start(bot)
    for number, (text, verdict, says) in enumerate([("drop", "no", "was denied"), ("queue", "yes", "ran and failed")]):
        await reply(slack, "UALICE", await parked_turn(slack, text), verdict)
        await slack.until(lambda: told(slack)[number:])  # noqa: B023
        await quiet(slack, bot)
        assert [(says in each.text, each.notified) for each in told(slack)[number:]] == [(True, {"UBOB"})]


async def test_another_process_is_running_only_while_it_renews_its_lease(slack, bots, monkeypatch):
    bot = await serve_clients(bots, monkeypatch)
    client = Client(lease=1)
    asking = bots.spawn(client.ask_to_run("apply", requester="UBOB"))
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    decision, renewals, poll = await outcome(asking), asyncio.Queue(), bot.gate.poll
    monkeypatch.setattr(bot.gate, "poll", lambda *args: renewals.put_nowait(1) or poll(*args))
    for _ in range(4):  # longer than the lease
        await outcome(renewals.get())
    await headed(slack, card, "Running")
    client._heartbeat.stop(decision.id)
    await headed(slack, card, "Outcome unknown")
    await slack.until(lambda: told(slack))  # a notice says how things stand when it is posted
    await client.report(decision.id, True)
    await headed(slack, card, "Succeeded")
    await quiet(slack, bot)
    assert [("went silent" in each.text, each.notified) for each in told(slack)] == [(True, {"UBOB"})]


async def test_a_restart_does_not_interrupt_what_runs_in_another_process(slack, bot, bots):
    request, _ = await bot.gate.file(Ask(tool="apply", channel="COPS", lease_s=60, will_report=True))
    await answer(slack, bot, "UALICE", card := await next_card(slack), "yes")
    await bot.gate.poll(request.id, "me", 0)
    await bots.stop(bot)
    await quiet(slack, bot := await bots.start())
    await headed(slack, card, "Running")
    assert bot.gate.peek(request.id).is_running
    with pytest.raises(Refused, match="lease_s"):
        Ask(tool="apply", will_report=True)
