"""The running summary of what rules and grants decide, and the notices of requests that have no card."""

import asyncio
from datetime import timedelta

import pytest

from sayso import Bot
from sayso.bot.housekeeping import tidy
from sayso.bot.slack.messages import counting
from sayso.gate.asking import make_ask
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.policy.rules import Rule
from tests.api.support import ENV, Http
from tests.gate.support import put_rules
from tests.slack.scenes import calls, outcome
from tests.support import cards, closed, moving_clock, next_card, quiet, remarks, reply, said, thread_of

POST, EDIT = "chat.postMessage", "chat.update"
RULES = Rule("allow", tool="read*"), Rule("deny", tool="wipe"), Rule("allow", command="curl *")


@pytest.fixture
def start(bots):
    async def start(agent=None, **limits):
        await put_rules((bot := await bots.start(agent, **limits)).gate, *RULES)
        return bot

    return start


@pytest.fixture
async def bot(start):
    return await start()


def summaries(slack):
    return [each for each in slack.all_messages() if "Decided without asking" in each.text_content]


async def allowed(bot, times=1, **options):
    assert all(await asyncio.gather(*(bot.ask("read", **{"channel": "COPS", **options}) for _ in range(times))))


async def test_a_thread_has_one_summary_that_counts_everything_and_notifies_nobody(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "Hello")
    here = {"channel": "COPS", "thread": root.ts, "requester": "UBOB"}
    await allowed(bot, 3, **here)
    await quiet(slack, bot)
    task, card = await bots.park(bot, "refund", **here)
    await bot.gate.decide(bot.gate.pending()[0].id, "yes", by="UALICE", grant_s=600)
    assert await outcome(task)
    assert await bot.ask("refund", {"order": 7}, **here)
    assert not await bot.ask("wipe", {"note": "<!channel> <@UCAROL> *x*", "password": "hunter2hunter2"}, **here)
    command = "curl -u bob:hunter2hunter2 example.com\ncurl b"
    failed = await bot.ask("Bash", {"command": command}, shell="command", **here)
    await bot.gate.finish(failed.id, False)
    await bot.gate.cancel((await bot.gate.submit("read_later", **here)).id)
    await quiet(slack, bot)

    [summary] = summaries(slack)
    assert (root.replies, summary.notified) == ([summary, card], frozenset())
    heading, counts, *latest, footer = summary.text_content.split("\n")
    assert heading == ":scroll: *Decided without asking*"
    assert counts == (
        "5 allowed by rules, 1 approved under a grant from `Alice`, 1 denied by rules."
        " Of those let through, 1 failed, 1 did not run."
    )
    assert latest == [
        "Allowed: read  Rule: allow tool:read*",
        f"Approved: refund order=7  Approved under Alice's grant on {bot.gate.granting()[0].code}.",
        'Denied: wipe note="<!channel> <@UCAROL> *x*" password="[masked]"  Rule: deny tool:wipe',
        'Allowed, but failed: curl -u bob:[masked] example.com ↵ curl b  Rule: allow command:"curl *"',
        "Allowed, but did not run: read_later  Rule: allow tool:read*",
    ]
    assert "`sayso audit --channel COPS --since 20" in footer
    assert "<" not in summary.text
    assert await bot.service.store.log.unsent() == []


async def test_outside_a_thread_each_asker_has_one_for_each_channel_and_hour(slack, bot):
    async def ask(client, channel):
        await bot.gate.file(make_ask({"channel": channel}, tool="read", args={}), client=client)

    with moving_clock() as clock:
        clock.move_to(now().replace(minute=1) + timedelta(hours=1))
        for asker in ("ci", "COPS"), ("ci", "COPS"), ("cron", "COPS"), ("ci", "CGENERAL"):
            await ask(*asker)
        clock.tick(3600)
        await ask("ci", "COPS")
        await quiet(slack, bot)
    found = sorted((each.channel, each.text_content.split("`")[1], each.text[24]) for each in summaries(slack))
    assert found == [("CGENERAL", "ci", "1"), ("COPS", "ci", "1"), ("COPS", "ci", "2"), ("COPS", "cron", "1")]


async def test_it_is_not_edited_within_ten_seconds_even_after_a_restart(slack, start, bots):
    bot = await start(summary_s=10)
    await allowed(bot, thread="job")
    await bots.stop(bot)  # which shows what is due
    [summary] = summaries(slack)
    bot = await bots.start(summary_s=10)
    await allowed(bot, 2, thread="job")
    await bots.stop(bot)
    assert (calls(slack, EDIT), "1 allowed" in summary.text) == ([], True)
    with moving_clock() as clock:
        clock.tick(10)
        await bots.start(summary_s=10)
        await said(slack, "3 allowed")
    assert (len(calls(slack, POST)), len(calls(slack, EDIT))) == (1, 1)


async def test_many_calls_share_a_commit_and_none_waits_in_memory_for_slack(slack, start, monkeypatch):
    bot = await start()
    monkeypatch.setattr(counting, "_BATCH", 250)
    slack.fail(POST, "service_unavailable", times=None)
    store, counted = bot.service.store, []
    sent = store.log.sent
    monkeypatch.setattr(store.log, "sent", lambda events, beside: counted.append(len(events)) or sent(events, beside))
    await allowed(bot, 500, thread="job")
    await slack.until(lambda: sum(counted) == 500 and bot.service.delivery.backlog == 1)
    assert (len(counted) < 25, await store.log.unsent()) == (True, [])
    slack.heal()
    await said(slack, "500 allowed")


@pytest.mark.parametrize("thread", [None, "job"])
@pytest.mark.parametrize("fault", [{"after": True}, {"after": True, "drop": True}, {}, {"retry_after": 0}])
async def test_a_failed_or_uncertain_send_leaves_one_summary(slack, bot, thread, fault, monkeypatch):
    monkeypatch.setattr(bot.service.delivery, "sighted", lambda *_: None)  # so that it has to look
    slack.fail(POST, **fault)
    slack.fail(EDIT, **fault)
    for _ in range(2):
        await allowed(bot, thread=thread)
        await quiet(slack, bot)
    assert [each.text for each in summaries(slack)] == ["Decided without asking: 2 allowed by rules."]


async def test_a_crash_during_its_post_leaves_one_summary_and_one_thread(slack, start, bots):
    slack.retry_delays = ()
    bot = await start(drain_s=0)
    hold = slack.hold(POST, after=False)
    await allowed(bot, thread="job")
    await hold.reached()
    await allowed(bot, thread="job")
    await bot.gate.submit("deploy", channel="COPS", thread="job")
    await bots.stop(bot)
    hold.release()
    [summary] = await slack.until(lambda: summaries(slack))
    await quiet(slack, await bots.start())
    assert (summaries(slack), summary.replies, "2 allowed" in summary.text) == ([summary], cards(slack), True)
    assert len(summary.replies) == 1


async def test_a_post_that_lands_after_it_was_given_up_says_that_it_is_a_copy(slack, start):
    bot = await start(call_s=0.3)
    hold = slack.hold(POST, after=False)
    await allowed(bot)
    await said(slack, "1 allowed")
    hold.release()
    await said(slack, "posted a summary twice")
    assert len(summaries(slack)) == 1


async def test_a_commit_that_only_seemed_to_fail_counts_nothing_twice(slack, bot, monkeypatch):
    log = bot.service.store.log
    sent = log.sent

    async def lost_reply(*arguments):
        monkeypatch.setattr(log, "sent", sent)
        await sent(*arguments)
        raise StoreError("The connection was lost.")

    monkeypatch.setattr(log, "sent", lost_reply)
    await allowed(bot, 3)
    await quiet(slack, bot)
    assert [each.text for each in summaries(slack)] == ["Decided without asking: 3 allowed by rules."]


@pytest.mark.parametrize("has_card", [False, True])
async def test_a_deleted_summary_returns_with_the_next_decision(slack, bot, bots, has_card):
    await allowed(bot, thread="job")
    await quiet(slack, bot)
    if has_card:
        await bots.park(bot, thread="job")
    await slack.delete(summaries(slack)[0])
    await allowed(bot, thread="job")
    await quiet(slack, bot)
    [summary] = summaries(slack)
    await bots.park(bot, thread="job")
    assert "2 allowed" in summary.text
    assert {each.thread_ts for each in cards(slack)} == {thread_of(summary)}


async def test_a_summary_that_slack_will_not_edit_is_posted_anew(slack, bot):
    slack.fail(EDIT, "edit_window_closed")
    for _ in range(3):
        await allowed(bot)
        await quiet(slack, bot)
    assert [each.text.split()[3] for each in summaries(slack)] == ["1", "3"]


@pytest.mark.parametrize("first", ["summary", "card"])
async def test_a_named_thread_is_one_thread_whichever_starts_it_and_its_grants_work(slack, bot, bots, first):
    def ask():
        return bots.spawn(bot.ask("deploy", channel="COPS", thread="job"))

    hold = slack.hold(POST, after=False)
    if first == "summary":
        await allowed(bot, thread="job")
        await hold.reached()
        task = ask()
        await slack.until(lambda: bot.service.delivery._postings("COPS"))
    else:
        task = ask()
        await hold.reached()
        await allowed(bot, thread="job")
        deferred = "SELECT 1 FROM summaries WHERE due_at > at"
        await slack.until(lambda: bot.service.store.driver.fetch(deferred))
    hold.release()
    await quiet(slack, bot)
    [summary], [card] = summaries(slack), cards(slack)
    root, second = (summary, card) if first == "summary" else (card, summary)
    assert (root.replies, "UALICE" in card.notified) == ([second], True)
    assert ("asked in this thread" in summary.text_content) == (first == "summary")

    await bot.gate.decide(bot.gate.pending()[0].id, "yes", by="UALICE", grant_s=600)
    assert (bool(await outcome(task)), (await outcome(ask())).cause) == (True, "rule")
    await allowed(bot, thread=root.ts)  # the same thread, by its `ts`
    await quiet(slack, bot)
    assert (summaries(slack), cards(slack)) == ([summary], [card])
    assert "2 allowed by rules, 1 approved under" in summary.text


@pytest.mark.parametrize("words", ["yes", "sounds good"])
@pytest.mark.parametrize("is_root", [False, True])
async def test_a_summary_casts_no_doubt_on_an_answer(slack, bot, bots, words, is_root):
    if is_root:
        await allowed(bot, thread="job")
        await quiet(slack, bot)
    task, card = await bots.park(bot, thread="job")
    for _ in range(2):
        await allowed(bot, thread="job")
        await quiet(slack, bot)
    await reply(slack, "UALICE", card, words)
    assert await outcome(task)


async def test_a_summary_that_hangs_holds_up_no_card_and_one_that_is_refused_is_dropped(slack, bot, bots):
    root = await slack.say("UBOB", "COPS", "Hello")
    hold = slack.hold(POST, after=False)
    await allowed(bot, thread=root.ts)
    await hold.reached()
    await bots.park(bot, thread=root.ts)
    assert summaries(slack) == []
    hold.release()
    await allowed(bot, channel="CNOWHERE")
    await quiet(slack, bot)
    assert await bot.service.store.summaries.channels_behind() == []


async def test_cards_that_wait_for_slack_go_before_a_summary(slack, bot):
    slack.fail(POST, retry_after=1)
    await asyncio.gather(*(bot.gate.submit("deploy", channel="COPS") for _ in range(3)))
    await allowed(bot)
    await quiet(slack, bot)
    assert slack.all_messages()[-4:] == [*cards(slack), *summaries(slack)]


async def test_retention_deletes_an_old_summary(slack, bot):
    await allowed(bot, thread="job")
    await quiet(slack, bot)
    await put_rules(bot.gate, Rule("retention", seconds=86400))
    store = bot.service.store
    with moving_clock() as clock:
        for left in 1, 0:
            clock.tick(50_000)
            await tidy(store, bot.gate)
            assert len(await store.driver.fetch("SELECT id FROM summaries")) == left


@pytest.fixture
async def queueing(slack, start):
    """A bot, a turn of it, and the event that lets `read_slowly` end."""
    turns, go_on = asyncio.Queue(), asyncio.Event()

    async def agent(turn):
        turns.put_nowait(turn)
        await asyncio.Event().wait()

    bot = Bot(agent)
    bot.action(name="read")(lambda: "Fine")
    bot.action(name="pay")(lambda: "Paid")
    bot.action(name="read_badly")(lambda: 1 / 0)

    @bot.action
    async def read_slowly():
        await go_on.wait()

    await start(bot, drain_s=0.05)
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    return bot, await outcome(turns.get()), go_on


def notices(slack, turn):
    posted = (each for each in slack.all_messages() if each.thread_ts == turn.thread)
    return [each.text_content for each in posted if each not in (*summaries(slack), *cards(slack))]


async def test_a_queued_action_with_no_card_is_told_of_only_if_it_ends_badly(slack, bots, queueing):
    bot, turn, _ = queueing
    fine, failed, slow = [await turn.queue(name) for name in ("read", "read_badly", "read_slowly")]
    cancelled, expired = await turn.queue("read"), await turn.queue("read", timeout=60)
    await slack.until(lambda: bot.gate.peek(slow.id).run == "started")
    await bot.gate.cancel(cancelled.id, "Not needed.", announce=True)
    await bot.gate.expire(expired.id, thread_read=True, at=now() + timedelta(seconds=61))
    await quiet(slack, bot)
    await bots.stop(bot)
    await quiet(slack, await bots.start())
    told = "\n".join(notices(slack, turn))
    assert f"*{failed.code}* `read_badly`: It ran and failed." in told
    assert f"*{cancelled.code}* `read` was cancelled, and nothing ran. Not needed." in told
    assert f"*{expired.code}* `read` expired, so nothing ran." in told
    assert f"*{slow.code}* `read_slowly`: It was interrupted" in told
    assert (fine.code in told, cards(slack)) == (False, [])
    assert "3 allowed by rules. Of those let through, 1 failed, 1 ended with no known" in summaries(slack)[0].text


async def test_a_queued_action_that_needs_a_person_after_all_gets_one_card(slack, bots, queueing):
    bot, turn, go_on = queueing
    slow, referred = await turn.queue("read_slowly"), await turn.queue("read")
    await slack.until(lambda: bot.gate.peek(slow.id).run == "started")
    await put_rules(bot.gate, Rule("ask", tool="read"))
    go_on.set()
    card = await next_card(slack)
    await bots.stop(bot)
    again = Bot()
    again.action(name="read")(lambda: "Fine")
    await quiet(slack, await bots.start(again))
    await reply(slack, "UALICE", card, "yes")
    await closed(slack, card, "succeeded")
    assert (cards(slack), referred.code in card.text, card.thread_ts) == ([card], True, turn.thread)
    assert "UALICE" in card.notified


async def test_an_approval_whose_grant_ended_before_it_started_is_told_in_its_thread(slack, bot, bots):
    task, card = await bots.park(bot, "pay", thread="job")
    await bot.gate.decide(id := bot.gate.pending()[0].id, "yes", by="UALICE", grant_s=600)
    await outcome(task)
    later = await bot.gate.submit("pay", channel="COPS", thread="job")
    await bot.gate.revoke(id)
    assert not await bot.gate.wait(later.id)
    await quiet(slack, bot)
    [told] = [text for text in remarks(slack) if "ended before it started" in text]
    assert told in [each.text_content for each in card.replies]
    assert "1 did not run" in summaries(slack)[0].text


async def test_a_rules_channel_is_shown_by_name_wherever_it_is_cited(slack, start):
    bot = await start(env=ENV)
    await put_rules(bot.gate, Rule("deny", tool="pay", channel="COPS"), Rule("ask", tool="ship", channel="COPS"))
    assert not await bot.ask("pay", channel="COPS")
    asked = await bot.gate.submit("ship", channel="COPS")
    await quiet(slack, bot)
    assert "Rule: deny tool:pay <#COPS>" in summaries(slack)[0].text_content
    http, why = Http(bot.url), "A rule says to ask: ask tool:ship #ops"
    assert (await http.get(f"/v1/requests/{asked.id}", who="auditor")).json["why_asked"] == [why]
    assert (await http.get(f"/v1/audit?request={asked.id}", who="auditor")).json["events"][0]["why_asked"] == [why]
    trial = await http.post("/v1/rules/test", {"ask": {"tool": "ship", "channel": "COPS"}}, who="auditor")
    assert trial.json["reason"] == why
