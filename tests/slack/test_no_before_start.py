"""Promise 7: a no or a `stop` that is typed before the action starts stops it."""

import asyncio
import os
import signal

import pytest

from sayso import Bot, Client, Denied
from tests.cli.terminal import SECRET, finish, serve_clients, started
from tests.slack.scenes import NOTHING_LEFT, answer, outcome, row, state, submit
from tests.support import both_transports, cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said

TWO = {"approvers": ["UALICE", "UCAROL"], "quorum": 2}
ROUTES = ["no", "no {code}", "no all", "no, wrong table", "stop", "button", "reaction", "relay", "edit"]


async def take_back(slack, bot, how, card, stale, yes):
    match how:
        case "button":
            await slack.click("UALICE", stale, "Deny")
        case "reaction":
            await slack.react("UALICE", card, "x")
        case "relay":
            await bot.gate.decide((await row(bot, card)).id, "no", by="UALICE")
        case "edit":
            await slack.edit(yes, "no")
        case _:
            await reply(slack, "UALICE", card, how.format(code=code(card)))
    await quiet(slack, bot)


@pytest.fixture
def story():
    return []


@pytest.fixture
def go_on():
    return asyncio.Event()


@pytest.fixture
def make_bot(story, go_on):
    async def agent(turn):
        if turn.text.startswith("queue"):
            await turn.queue("slow")
            await turn.queue("pay", channel="CDEPLOYS" if turn.text == "queue elsewhere" else None)
            return
        async with turn.approved("pay"):
            story.append("paid")
            await go_on.wait()

    def make_bot():
        bot = Bot(agent)
        bot.action(name="slow")(go_on.wait)
        bot.action(name="pay")(lambda: story.append("paid"))
        return bot

    return make_bot


@pytest.mark.parametrize("how", ROUTES)
@pytest.mark.parametrize(
    ("waiting", "says"), [("pause", "`resume`"), ("queue", "place in the queue"), ("asker", "asker to collect")]
)
async def test_an_approval_that_waits_is_stopped_by_every_route(
    slack, bots, make_bot, story, go_on, waiting, says, how
):
    bot = await bots.start(make_bot())
    if waiting == "asker":
        card = await submit(slack, bot)
    else:
        await slack.say("UBOB", "COPS", f"<@UBOT> {waiting}")
        card = await next_card(slack, int(waiting == "queue"))
        await answer(slack, bot, "UALICE", card, "pause" if waiting == "pause" else f"yes {code(cards(slack)[0])}")
    stale = card.snapshot()
    yes = await answer(slack, bot, "UALICE", card, f"yes {code(card)}")
    await closed(slack, card, says)

    await take_back(slack, bot, how, card, stale, yes)
    await closed(slack, card, "It did not run")
    await answer(slack, bot, "UALICE", card, "resume")
    go_on.set()
    await slack.until(lambda: bot.gate.statistics() == NOTHING_LEFT)

    request = await row(bot, card)
    assert (story, request.run, bool(await bot.gate.wait(request.id))) == ([], "unused", False)
    assert [each.by for each in await bot.service.store.log.page(request=request.id) if each.kind == "unused"] == [
        "UALICE"
    ]
    assert how == "relay" or any(f"*{code(card)}*" in text and "will not run" in text for text in remarks(slack))


async def test_the_asker_hears_who_said_no_and_why_and_its_key_stays_denied(slack, bot):
    card = await submit(slack, bot, requester="UBOB", key="k")
    await answer(slack, bot, "UALICE", card, "yes")
    await answer(slack, bot, "UDAVE", card, "no")
    assert await state(bot, card) == "approved"
    assert "not one of its approvers" in remarks(slack)[-1]
    await answer(slack, bot, "UBOB", card, "no, wrong table")
    with pytest.raises(Denied, match="wrong table") as denied:
        async with bot.approved("deploy", {"env": "prod"}, channel="COPS", requester="UBOB", key="k"):
            pytest.fail("It ran.")
    decision = denied.value.decision
    assert (decision.status, decision.cause, decision.by, len(cards(slack))) == ("denied", "person", "UBOB", 1)


async def test_a_long_pause_keeps_the_approval_until_resume(slack, bots, make_bot, story):
    bot = await bots.start(make_bot())
    await slack.say("UBOB", "COPS", "<@UBOT> pay")
    card = await next_card(slack)
    for text in ("pause", "yes"):
        await answer(slack, bot, "UALICE", card, text)
    with moving_clock() as clock:
        clock.tick(3600)
        await reply(slack, "UALICE", card, "resume")
        await closed(slack, card, "It has started.")
    assert story == ["paid"]


@pytest.mark.parametrize("how", ["no", "no {code}", "stop", "button", "reaction", "edit"])
async def test_once_it_has_started_a_no_is_told_so(slack, bots, make_bot, story, how):
    bot = await bots.start(make_bot())
    await slack.say("UBOB", "COPS", "<@UBOT> pay")
    stale = (card := await next_card(slack)).snapshot()
    yes = await answer(slack, bot, "UALICE", card, "yes")
    await closed(slack, card, "It has started.")
    await take_back(slack, bot, how, card, stale, yes)
    [remark] = remarks(slack)
    assert "had already started" in remark
    assert (story, await state(bot, card)) == (["paid"], "started")


async def test_deleting_the_yes_stops_an_approval_that_waits(slack, bot):
    card = await submit(slack, bot)
    await slack.delete(await answer(slack, bot, "UALICE", card, "yes"))
    await closed(slack, card, "changed or removed their yes")
    assert await state(bot, card) == "unused"


@pytest.mark.parametrize("word", ["no", "stop"])
async def test_a_suspended_client_has_collected_nothing(slack, bots, monkeypatch, tmp_path, word):
    bot = await serve_clients(bots, monkeypatch)
    async with started(f"exec sayso run -- touch {tmp_path}/ran") as process:
        card = await next_card(slack)
        await slack.until(lambda: bot.gate.statistics().waiters)
        os.kill(process.pid, signal.SIGSTOP)
        await answer(slack, bot, "UALICE", card, "yes")
        await closed(slack, card, "It has not started")
        await answer(slack, bot, "UALICE", card, word)
        os.kill(process.pid, signal.SIGCONT)
        assert (await finish(process)).status == {"no": 10, "stop": 12}[word]
    assert not (tmp_path / "ran").exists()


@both_transports
@pytest.mark.parametrize("word", ["no", "stop", "x"])
@pytest.mark.parametrize("yes_heard", [False, True])
async def test_a_yes_and_a_no_typed_during_downtime_start_nothing(slack, bots, word, yes_heard):
    slack.retry_delays = ()
    bot = await bots.start()
    card = await submit(slack, bot)
    id = (await row(bot, card)).id
    if yes_heard:
        await answer(slack, bot, "UALICE", card, "yes")
    await bots.stop(bot)
    if not yes_heard:
        await reply(slack, "UALICE", card, "yes")
    await (slack.react("UALICE", card, word) if word == "x" else reply(slack, "UALICE", card, word))
    read = slack.hold("conversations.replies")
    bot = await bots.start()
    waiting = bots.spawn(bot.gate.wait(id))
    await read.reached()
    read.release()
    assert not await outcome(waiting)


async def test_a_stop_typed_during_downtime_where_an_action_was_queued_reaches_it(slack, bots, make_bot, story):
    slack.retry_delays = ()
    bot = await bots.start(make_bot())
    root = await slack.say("UBOB", "COPS", "<@UBOT> queue elsewhere")
    await next_card(slack, 1)
    [elsewhere] = [each for each in cards(slack) if each.channel == "CDEPLOYS"]
    await answer(slack, bot, "UALICE", elsewhere, "yes")
    await bots.stop(bot)
    await reply(slack, "UBOB", root, "stop")
    await bots.start(make_bot())
    await closed(slack, elsewhere, "It did not run")
    assert story == []


async def test_a_yes_that_arrives_late_does_not_overtake_a_no_that_is_later_still(slack, bot, bots):
    task, card = await bots.park(bot)
    yes = await reply(slack, "UALICE", card, "yes", deliver=False)
    await reply(slack, "UALICE", card, "no", deliver=False)
    with moving_clock() as clock:
        clock.tick(60)
        await slack.deliver(yes)
        assert not await outcome(task)


# Edits


@pytest.mark.parametrize("heard", [True, False])
@pytest.mark.parametrize("before", ["yes {code}", "looking"])
async def test_an_edit_into_a_no_denies(slack, bot, bots, heard, before):
    task, card = await bots.park(bot, **TWO)
    message = await answer(slack, bot, "UALICE", card, before.format(code=code(card)))
    await slack.edit(message, "no, wrong table", deliver=heard)
    if not heard:
        bot.service.catch_up.everywhere()
    decision = await outcome(task)
    assert (decision.status, decision.by, decision.reason) == ("denied", "UALICE", "wrong table")


async def test_an_edited_yes_denies_the_request_that_it_was_counted_for(slack, bot, bots):
    _, first = await bots.park(bot, **TWO)
    yes = await answer(slack, bot, "UALICE", first, "yes")
    _, second = await bots.park(bot, thread=first.ts)
    await slack.edit(yes, "no")
    await closed(slack, first, "Denied")
    assert await state(bot, second) == "pending"


async def test_a_yes_that_is_edited_into_a_no_also_stops_another_approval_that_waits(slack, bot, bots):
    _, first = await bots.park(bot)
    yes = await answer(slack, bot, "UALICE", first, "yes")
    second = await submit(slack, bot, thread=first.ts)
    await answer(slack, bot, "UALICE", second, f"yes {code(second)}")
    await slack.edit(yes, "no, wrong host")
    await closed(slack, second, "did not run")


@pytest.mark.parametrize(("before", "after"), [("no, tpyo", "no, typo"), ("stop", "Stop!")])
async def test_mending_an_old_no_does_nothing_to_a_newer_card(slack, bot, bots, before, after):
    _, first = await bots.park(bot)
    _, other = await bots.park(bot, thread=first.ts, approvers=["UCAROL"])
    message = await answer(slack, bot, "UALICE", first, before)
    _, newer = await bots.park(bot, thread=first.ts)
    await slack.edit(message, after)
    await quiet(slack, bot)
    bot.service.catch_up.everywhere()
    await quiet(slack, bot)
    assert [await state(bot, each) for each in (other, newer)] == ["pending", "pending"]


async def test_an_answer_that_was_edited_during_downtime_is_asked_for_again(slack, bot, bots):
    bots.spawn(bot.question("Which region?", channel="COPS"))
    card = await next_card(slack)
    await slack.edit(await reply(slack, "UALICE", card, "eu", deliver=False), "us", deliver=False)
    await quiet(slack, bot)
    bot.service.catch_up.everywhere()
    assert f"Reply `{code(card)}: your answer`" in await said(slack, "edited")
    assert await state(bot, card) == "pending"


# `all`, and several codes


async def test_yes_all_leaves_out_a_card_that_nobody_has_had_time_to_read(slack, bot, bots):
    with moving_clock() as clock:
        _, old = await bots.park(bot, "deploy")
        clock.tick(6)
        _, new = await bots.park(bot, "drop_database", thread=old.ts)
        await answer(slack, bot, "UALICE", old, "yes all")
    assert [await state(bot, each) for each in (old, new)] == ["started", "pending"]
    [remark] = remarks(slack)
    assert f"*{code(old)}* `deploy name=orders` is approved" in remark
    assert remark.endswith(f"`yes {code(new)}` or `no {code(new)}`:\n• *{code(new)}* `drop_database name=orders`")


async def test_yes_all_after_a_colleagues_remark_is_asked_about_once(slack, bot, bots):
    _, first = await bots.park(bot)
    await bots.park(bot, thread=first.ts)
    await answer(slack, bot, "UBOB", first, "did you read the tickets?")
    await answer(slack, bot, "UALICE", first, "yes, all")
    assert len(bot.gate.pending()) == 2
    assert "reply `yes all` again" in remarks(slack)[0]
    await answer(slack, bot, "UALICE", first, "yes all")
    assert bot.gate.pending() == []


@pytest.mark.parametrize(
    "text",
    ["no {a}, {b} is fine", "no {a} and {b} looks ok", "no {a}. {b} can go", "no {a}, yes {b}", "no all, {b} is fine"],
)
async def test_a_code_in_the_reason_is_not_denied(slack, bot, bots, text):
    task, first = await bots.park(bot)
    _, second = await bots.park(bot, thread=first.ts)
    await answer(slack, bot, "UALICE", first, text.format(a=code(first), b=code(second)))
    assert code(second) in (await outcome(task)).reason
    assert [await state(bot, each) for each in (first, second)] == ["denied", "pending"]
    assert "Still waiting" in remarks(slack)[0]


# Messages that wait for a turn


@pytest.fixture
async def parked(slack, agent_bot):
    """A turn's card, and a message that waits under it."""
    await slack.say("UBOB", "COPS", "<@UBOT> drop orders")
    card = await next_card(slack)
    return card, await answer(slack, agent_bot, "UBOB", card, "drop customers")


async def turn_is_over(slack, bot):
    await slack.until(lambda: not bot.service.runner.turns("COPS", None))
    await quiet(slack, bot)


async def test_stop_drops_what_the_agent_has_not_read(slack, agent_bot, agent, parked):
    card, _ = parked
    late = await reply(slack, "UBOB", card, "drop users", deliver=False)
    await answer(slack, agent_bot, "UBOB", card, "stop")
    assert "I dropped 1 message" in await said(slack, "Stopped.")
    await slack.deliver(late)
    await said(slack, "typed before the `stop`")
    await turn_is_over(slack, agent_bot)
    assert (agent.heard, await agent_bot.service.store.threads.open_messages()) == (["drop orders"], [])


@pytest.mark.parametrize("how", ["delete", "edit"])
async def test_a_message_that_is_taken_back_never_reaches_the_agent(slack, agent_bot, agent, parked, how):
    card, message = parked
    await (slack.delete(message) if how == "delete" else slack.edit(message, "drop customers_tmp"))
    await answer(slack, agent_bot, "UALICE", card, f"no {code(card)}")
    await turn_is_over(slack, agent_bot)
    assert agent.heard == ["drop orders"]
    assert any("You edited that" in text for text in remarks(slack)) == (how == "edit")


async def test_a_message_that_was_deleted_during_downtime_starts_no_turn(slack, bots, agent_bot, agent, parked):
    await bots.stop(agent_bot)
    await slack.delete(parked[1], deliver=False)
    await turn_is_over(slack, await bots.start(agent))
    assert agent.heard == ["drop orders"]


# A no waits for nothing


@pytest.mark.parametrize("channel", ["COPS", "dm"])
async def test_stop_does_not_wait_for_a_post_in_another_thread(slack, agent_bot, agent, channel):
    channel = slack.dm("UBOB") if channel == "dm" else channel
    root = await slack.say("UBOB", channel, "<@UBOT> work")
    await slack.until(lambda: agent.turns)
    post = slack.hold("chat.postMessage")
    await agent_bot.gate.submit("deploy", channel=channel)
    await post.reached()
    await reply(slack, "UBOB", root, "stop")
    await slack.until(lambda: agent.turns[0].stopped, timeout=5)
    post.release()
    await quiet(slack, agent_bot)
    assert remarks(slack) == ["<@UBOB> Stopped."]


@pytest.mark.parametrize("how", ["no", "stop", "button"])
async def test_a_no_does_not_wait_behind_a_yes_whose_thread_cannot_be_read(slack, bot, bots, how):
    task, card = await bots.park(bot)
    slack.fail("conversations.replies", times=None)
    bot.service.catch_up.everywhere()
    await reply(slack, "UALICE", card, "yes")
    await (slack.click("UALICE", card, "Deny") if how == "button" else reply(slack, "UALICE", card, how))
    assert (await outcome(task)).status == "denied"


# Askers


async def test_a_server_that_was_suspended_cancels_no_waiting_client(slack, bots):
    server = await bots.serve(env={"SAYSO_TOKENS": f"local:ask:{SECRET}"})
    client = Client(f"http://127.0.0.1:{bots.port}", SECRET, lease=3)
    asking = [bots.spawn(client.ask("deploy", channel="COPS")) for _ in range(5)]
    await next_card(slack, 4)
    server.send_signal(signal.SIGSTOP)
    await asyncio.sleep(4.5)  # the fault is this silence, which outlasts the lease
    for card in cards(slack):
        await reply(slack, "UALICE", card, "yes", deliver=False)
    server.send_signal(signal.SIGCONT)
    assert [bool(await outcome(each)) for each in asking] == [True] * 5


@pytest.mark.parametrize("remote", [True, False])
async def test_one_of_two_askers_on_a_key_can_leave(slack, bots, monkeypatch, remote):
    bot = await serve_clients(bots, monkeypatch)
    first, second = (bots.spawn((Client() if remote else bot).ask("deploy", key="k")) for _ in range(2))
    card = await next_card(slack)
    await slack.until(lambda: len(bot.gate._waits._waiters.waiting(bot.gate.pending()[0].id)) == 2)
    first.cancel()
    await asyncio.wait([first])
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(second)


async def test_the_last_asker_to_leave_withdraws_the_request(slack, bots, monkeypatch):
    bot = await serve_clients(bots, monkeypatch)
    both = [bots.spawn(Client().ask("deploy", key="k")) for _ in range(2)]
    card = await next_card(slack)
    await slack.until(lambda: len(bot.gate._waits._waiters.waiting(bot.gate.pending()[0].id)) == 2)
    for each in both:
        each.cancel()
    await closed(slack, card, "Cancelled")


async def test_only_the_client_that_was_granted_can_report(slack, bots, monkeypatch):
    bot = await serve_clients(bots, monkeypatch)
    winner, loser = Client(), Client()
    asking = bots.spawn(winner.ask("deploy", key="k"))
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    id = (await outcome(asking)).id
    assert not await loser.ask("deploy", key="k")
    await loser.report(id, False)
    await winner.report(id, True)
    assert await state(bot, card) == "succeeded"


# Cards in another channel


@pytest.mark.parametrize(
    ("approved", "text"), [(True, "no"), (True, "no {code}"), (False, "no all"), (False, "stop {code}")]
)
async def test_a_no_in_a_turns_thread_reaches_its_card_elsewhere(slack, bots, make_bot, story, approved, text):
    bot = await bots.start(make_bot())
    root = await slack.say("UBOB", "COPS", "<@UBOT> queue elsewhere")
    await next_card(slack, 1)
    [elsewhere] = [each for each in cards(slack) if each.channel == "CDEPLOYS"]
    if approved:
        await answer(slack, bot, "UALICE", elsewhere, "yes")
    await answer(slack, bot, "UBOB", root, text.format(code=code(elsewhere)))
    assert await state(bot, elsewhere) == ("unused" if approved else "denied")


async def test_a_missed_stop_in_a_turns_thread_keeps_its_card_elsewhere_from_running(slack, bots, story):
    async def agent(turn):
        async with turn.approved("pay", channel="CDEPLOYS"):
            story.append("paid")

    bot = await bots.start(agent)
    root = await slack.say("UBOB", "COPS", "<@UBOT> go")
    card = await next_card(slack)
    await reply(slack, "UBOB", root, "stop", deliver=False)
    await reply(slack, "UALICE", card, "yes", deliver=False)
    await quiet(slack, bot)
    bot.service.catch_up.everywhere()
    await said(slack, "Stopped.")
    await slack.until(lambda: bot.gate.statistics() == NOTHING_LEFT)
    assert story == []


# What a no is not for


async def test_a_no_that_answers_a_later_question_leaves_an_approval_alone(slack, bot, bots):
    card = await submit(slack, bot)
    await answer(slack, bot, "UALICE", card, "yes")
    asking = bots.spawn(bot.question("Send a receipt too?", ["yes", "no"], channel="COPS", thread=card.ts))
    await reply(slack, "UALICE", await next_card(slack, 1), "no")
    assert ((await outcome(asking)).answer, await state(bot, card)) == ("no", "approved")


async def test_a_no_after_the_start_still_reaches_the_turn(slack, bots, go_on):
    async def agent(turn):
        await turn.ask("backup")
        await go_on.wait()
        return f"Mailbox: {turn.take_messages()[0]}"

    bot = await bots.start(agent)
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    for text in ("yes", "no, leave the old tables alone"):
        await answer(slack, bot, "UALICE", await next_card(slack), text)
    go_on.set()
    await said(slack, "Mailbox: no, leave the old tables alone")


async def test_mending_a_no_from_before_the_card_does_not_deny_it(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "Lunch today?")
    message = await answer(slack, bot, "UALICE", root, "no, tomorow")
    _, card = await bots.park(bot, thread=root.ts)
    await slack.edit(message, "no, tomorrow")
    await quiet(slack, bot)
    assert await state(bot, card) == "pending"


async def test_editing_a_code_out_of_a_yes_stops_that_approval_alone(slack, bot):
    first = await submit(slack, bot)
    second = await submit(slack, bot, thread=first.ts)
    await slack.edit(
        await answer(slack, bot, "UALICE", first, f"yes {code(first)} {code(second)}"), f"yes {code(first)}"
    )
    await quiet(slack, bot)
    assert [await state(bot, each) for each in (first, second)] == ["approved", "unused"]


async def test_yes_all_does_not_land_on_a_card_that_has_just_replaced_the_others(slack, bot, bots):
    _, old = await bots.park(bot, approvers=["UALICE", "UCAROL"])
    await answer(slack, bot, "UCAROL", old, "yes")
    _, new = await bots.park(bot, "drop_database", thread=old.ts)
    await answer(slack, bot, "UALICE", old, "yes all")
    assert await state(bot, new) == "pending"


@pytest.mark.parametrize("text", ["yes", "yes, all"])
async def test_an_old_hint_does_not_settle_what_a_yes_after_a_new_remark_means(slack, bot, bots, text):
    with moving_clock() as clock:
        _, card = await bots.park(bot)
        await answer(slack, bot, "UALICE", card, "ok")
        clock.tick(60)
        await answer(slack, bot, "UBOB", card, "did you read the tickets?")
        await answer(slack, bot, "UALICE", card, text)
    assert await state(bot, card) == "pending"


@both_transports
async def test_a_shutdown_does_not_start_an_action_over_an_objection_that_has_yet_to_act(slack, bots):
    bot = await bots.start(people_cache_s=30)
    request = await bot.gate.submit("deploy", channel="COPS", approvers=["UALICE", "UCAROL"])
    task, card = bots.spawn(bot.gate.wait(request.id)), await next_card(slack)
    await quiet(slack, bot)
    for person in ("UALICE", "UCAROL"):
        bot.gate.directory.forget(person)
    alice = slack.hold("users.info")
    await reply(slack, "UALICE", card, "yes")
    await alice.reached()
    await reply(slack, "UCAROL", card, "hold off")
    carol = slack.hold("users.info")
    alice.release()
    await carol.reached()
    assert await state(bot, card) == "approved"
    inbox, approved = bot.service.inbox, await row(bot, card)
    await bots.stop(bot)
    assert not await outcome(task)
    assert not inbox.is_caught_up(approved)  # or the outcome above was luck
