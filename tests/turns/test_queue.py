"""Queued actions: asked without waiting, and run once, in order."""

import asyncio
import threading
from datetime import timedelta

import pytest

from sayso import Bot, Refused
from sayso.gate import admission
from sayso.gate.clock import now
from sayso.gate.policy.rules import Rule
from tests.docs import ROOT
from tests.gate.support import put_rules
from tests.support import cards, closed, code, kill, moving_clock, next_card, quiet, remarks, reply, said


@pytest.fixture
def story():
    return []


@pytest.fixture
async def bot(bots, puppet, story):
    bot = Bot(puppet)

    @bot.action
    async def pay(who, amount=1):
        story.append(f"ran {who}")
        return f"Paid {who}"

    @bot.action(auto_approvable=True)
    def read(who):
        story.append(f"ran {who}")

    @bot.action(name="explode")
    def _():
        raise ValueError("the private cause")

    @bot.on("submitted", "approved", "denied", "finished")
    async def listen(request):
        await asyncio.sleep(0.01)  # long enough for a rule that did not wait to get ahead
        story.append(f"heard {request.args.get('who')} {(await bot.gate.get(request.id)).state}")

    return await bots.start(bot)


@pytest.fixture
async def turn(bot, puppet, mention):
    await mention()
    return await puppet.next()


async def queue(slack, turn, *calls):
    for action, who in calls:
        await turn.queue(action, {"who": who})
    await next_card(slack, len(calls) - 1)
    return cards(slack)


def runs(story):
    return [line.removeprefix("ran ") for line in story if line.startswith("ran ")]


async def test_approved_actions_run_in_submission_order_after_their_turn(slack, bot, puppet, turn, story):
    a, b, c = await queue(slack, turn, ("pay", "a"), ("pay", "b"), ("pay", "c"))
    puppet.end(turn)
    await reply(slack, "UALICE", a, f"yes {code(c)}, {code(b)}")
    await closed(slack, b, "Approved")
    await quiet(slack, bot)
    assert runs(story) == []
    await reply(slack, "UALICE", a, f"no {code(a)}")
    await said(slack, "Paid c")
    assert runs(story) == ["b", "c"]
    await closed(slack, b, "succeeded")


@pytest.mark.parametrize(("answer", "ran"), [("yes all", ["a", "b"]), ("no all", []), ("stop", [])])
async def test_one_reply_can_settle_all(slack, bot, puppet, turn, story, answer, ran):
    a, _ = await queue(slack, turn, ("pay", "a"), ("pay", "b"))
    puppet.end(turn)
    await reply(slack, "UALICE", a, answer)
    await slack.until(lambda: not bot.gate.unfinished())
    assert runs(story) == ran


async def test_stop_also_ends_an_approved_action_that_waits_its_turn(slack, bot, turn, story):
    a, b = await queue(slack, turn, ("pay", "a"), ("pay", "b"))
    await reply(slack, "UALICE", a, f"yes {code(b)}")
    await reply(slack, "UBOB", a, "stop")
    await closed(slack, b, "unused")
    assert runs(story) == []


async def test_an_approved_action_waits_its_turn_for_longer_than_fifteen_minutes(slack, turn, story):
    await turn.queue("pay", {"who": "a"}, timeout="1h")
    await turn.queue("pay", {"who": "b"})
    b = await next_card(slack, 1)
    await reply(slack, "UALICE", b, f"yes {code(b)}")
    await closed(slack, b, "Approved")
    with moving_clock() as clock:
        clock.tick(3601)
        await said(slack, "Paid b")
    assert runs(story) == ["b"]


async def test_a_result_reaches_the_running_turn_and_a_later_one(slack, puppet, turn):
    [card] = await queue(slack, turn, ("pay", "a"))
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Paid a")
    await slack.until(lambda: "Paid a" in str(turn.history))
    puppet.end(turn)
    await reply(slack, "UBOB", card, "what happened?")
    assert "Paid a" in str((await puppet.next()).history)


async def test_a_failure_is_reported_without_its_text(slack, turn, caplog):
    await turn.queue("explode")
    await reply(slack, "UALICE", await next_card(slack), "yes")
    assert "ValueError" in await said(slack, "It ran and failed")
    assert "private cause" in caplog.text
    assert "private cause" not in slack.transcript()


@pytest.mark.parametrize(("rule", "action"), [(None, "read"), ("tool:*", "pay"), ("tool:pay", "read")])
async def test_one_signal_is_not_enough_to_auto_approve(slack, bot, turn, story, rule, action):
    if rule:
        await slack.command("UALICE", "COPS", f"set auto-approve on {rule}")
    await queue(slack, turn, (action, "a"))
    await slack.until(lambda: story)
    await quiet(slack, bot)
    assert (story, len(bot.gate.pending())) == (["heard a pending"], 1)


async def test_listeners_hear_of_a_submission_before_a_rule_approves_it(slack, turn, story):
    await slack.command("UALICE", "COPS", "set auto-approve on tool:rea*")
    await turn.queue("read", {"who": "a"})
    await slack.until(lambda: "heard a succeeded" in story)
    assert (story[0], cards(slack)) == ("heard a pending", [])


async def test_a_rule_denies_a_queued_action_at_once_and_listeners_hear_of_it(slack, bot, turn, story):
    await put_rules(bot.gate, Rule("deny", tool="read"))
    await queue(slack, turn, ("pay", "a"))
    request = await turn.queue("read", {"who": "b"})
    assert (request.status, request.cause) == ("denied", "rule")
    await slack.until(lambda: "heard b denied" in story)
    assert (runs(story), len(cards(slack))) == ([], 1)


async def test_a_rule_never_approves_past_a_request_that_waits_for_a_person(slack, bot, turn, story):
    await slack.command("UALICE", "COPS", "set auto-approve on tool:read")
    [a] = await queue(slack, turn, ("pay", "a"))
    await turn.queue("read", {"who": "b"})
    await slack.until(lambda: len(story) == 2)
    await quiet(slack, bot)
    assert len(bot.gate.pending()) == 2
    await reply(slack, "UALICE", a, f"yes {code(a)}")
    await slack.until(lambda: runs(story) == ["a", "b"])


async def test_what_runs_is_what_the_card_showed(slack, turn, story):
    args = {"who": ["a"]}
    await turn.queue("pay", args)
    args["who"].append("everyone")
    await reply(slack, "UALICE", await next_card(slack), "yes")
    await slack.until(lambda: runs(story) == ["['a']"])


async def test_mistakes_are_refused_when_they_are_made(bot, turn):
    with pytest.raises(Refused, match="not an action"):
        await turn.queue(print)
    with pytest.raises(Refused, match="missing a required argument: 'who'"):
        await turn.queue("pay")
    with pytest.raises(Refused, match="already an action"):
        bot.action(name="pay")(print)
    with pytest.raises(Refused, match="submitted, approved"):
        bot.on("aproved")


async def test_an_action_that_is_no_longer_registered_does_not_run(slack, bots, bot, puppet, turn):
    [card] = await queue(slack, turn, ("pay", "a"))
    puppet.end(turn)
    await bots.stop(bot)
    await bots.start()
    await reply(slack, "UALICE", card, "yes")
    await closed(slack, card, "No action called pay")


@pytest.mark.parametrize("moment", ["before", "during", "after"])
async def test_kill_9_never_runs_an_action_twice_and_the_thread_says_what_is_known(
    slack, bots, mention, tmp_path, moment
):
    log = tmp_path / "runs"
    log.touch()

    def serve():
        return bots.serve("--agent", "tests.turns.queue_app:bot", env={"RUNS": str(log)}, cwd=ROOT)

    server = await serve()
    await mention("hang" if moment == "during" else "go")
    second = await next_card(slack, 1)
    if moment != "before":
        await reply(slack, "UALICE", second, "yes all")
        await (slack.until(log.read_text) if moment == "during" else said(slack, "paid second"))
    await kill(server)
    if moment == "before":
        await reply(slack, "UALICE", second, "yes all", deliver=False)
    await serve()
    await closed(slack, second, "succeeded")
    await said(slack, "its result is unknown" if moment == "during" else "paid first")
    await said(slack, "paid second")
    assert log.read_text().split() == ["first", "second"]
    assert sum("paid second" in text for text in remarks(slack)) == 1


async def test_no_all_does_not_start_what_was_approved_behind_it(slack, turn, story):
    a, b = await queue(slack, turn, ("pay", "a"), ("pay", "b"))
    await reply(slack, "UALICE", a, f"yes {code(b)}")
    await reply(slack, "UALICE", a, "no all")
    await closed(slack, b, "said no to all")
    await closed(slack, a, "Denied")
    assert runs(story) == []


async def test_a_stop_typed_after_a_yes_in_an_outage_comes_before_the_run(slack, bots, bot, puppet, turn, story):
    [card] = await queue(slack, turn, ("pay", "a"))
    puppet.end(turn)
    await bots.stop(bot)
    for text in ("yes", "stop"):
        await reply(slack, "UALICE", card, text, deliver=False)
    await bots.start(bot)
    await closed(slack, card, "unused")
    assert runs(story) == []


@pytest.mark.parametrize("under_card", [True, False])
async def test_an_action_asked_in_another_channel_belongs_to_the_thread_that_queued_it(
    slack, bot, puppet, mention, turn, story, under_card
):
    await turn.queue("pay", {"who": "a"}, channel="#deploys")
    root = await mention(user="UCAROL")
    other = await puppet.next()
    for who in "bc":
        await other.queue("pay", {"who": who}, channel="#deploys")
    await next_card(slack, 2)
    a, b, c = cards(slack)
    await reply(slack, "UALICE", c, "yes")
    await closed(slack, c, "Approved")
    await quiet(slack, bot)  # so that the `stop` is not kept merely for coming hard behind the yes
    await reply(slack, "UCAROL", c if under_card else root, "stop")
    await closed(slack, c, "unused")
    await reply(slack, "UALICE", b, "yes")
    await closed(slack, b, "succeeded" if under_card else "Cancelled")
    assert (runs(story), bool(a.buttons)) == (["b"] if under_card else [], True)


@pytest.mark.parametrize("word", ["stop", "no all"])
async def test_an_approved_action_can_be_taken_back_though_the_servers_clock_is_ahead(
    slack, bot, turn, story, monkeypatch, word
):
    monkeypatch.setattr(admission, "now", lambda: now() + timedelta(minutes=2))
    for who in "ab":
        await turn.queue("pay", {"who": who})
    second = await next_card(slack, 1)
    await reply(slack, "UALICE", second, f"yes {code(second)}")
    await closed(slack, second, "Approved")
    await reply(slack, "UALICE", second, word)
    await slack.until(lambda: not bot.gate.unfinished())
    assert runs(story) == []


async def test_the_next_action_waits_for_a_plain_function_that_ran_past_its_limit(slack, bots, story):
    async def agent(turn):
        for action in ("stuck", "next"):
            await turn.queue(action)

    bot, release = Bot(agent), threading.Event()
    bot.action(name="stuck")(lambda: release.wait(30) and story.append("stuck ended"))
    bot.action(name="next")(lambda: story.append("next ran"))
    await bots.start(bot, action_s=0.1)
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    await reply(slack, "UALICE", await next_card(slack, 1), "yes all")
    await said(slack, "It is still running")
    await quiet(slack, bot)
    release.set()
    await slack.until(lambda: len(story) == 2)
    assert story == ["stuck ended", "next ran"]


async def test_bytes_are_refused_since_the_action_would_get_text(turn):
    with pytest.raises(Refused, match="no bytes"):
        await turn.queue("pay", {"who": b"a"})


async def test_an_action_that_was_denied_is_not_queued_again_in_that_turn(slack, turn):
    asking = asyncio.create_task(turn.ask("pay", {"who": "ann"}))
    await reply(slack, "UALICE", await next_card(slack), "no")
    denial = await asking
    again = await turn.queue("pay", {"who": "ann"})
    assert (again.id, again.status) == (denial.id, "denied")
    assert (await turn.queue("pay", {"who": "ben"})).status == "pending"
