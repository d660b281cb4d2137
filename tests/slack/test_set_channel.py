"""`set channel` sends cards elsewhere, with a link where each was asked."""

import pytest

from sayso import Client
from sayso.gate.policy.rules import Rule
from tests.api.support import ENV, secret
from tests.gate.support import put_rules
from tests.slack.scenes import outcome, parked_turn, state
from tests.support import cards, closed, code, next_card, quiet, reply, said, thread_of


@pytest.fixture
async def bot(bots, agent):
    bot = await bots.start(agent, env={"SAYSO_TOKENS": ENV["SAYSO_TOKENS"]})
    await put_rules(bot.gate, Rule("channel", to="CGENERAL"))
    return bot


@pytest.fixture
def ask(slack, bot, bots):
    async def ask(**options):
        before = len(cards(slack))
        task = bots.spawn(Client(bot.url, secret("ci")).ask("deploy", **options))
        card = await next_card(slack, before)
        await quiet(slack, bot)
        assert card.channel == "CGENERAL"
        return task, card

    return ask


def links(slack):
    return [each for each in slack.all_messages() if "|its card>" in each.text]


async def test_only_a_real_other_channel_gets_a_link(slack, ask):
    for channel, linked_in in ("#ops", ["COPS"]), ("#nowhere", []), ("CNOWHERE", []), (None, []), ("#general", []):
        before = len(links(slack))
        task, card = await ask(channel=channel)
        assert [each.channel for each in links(slack)[before:]] == linked_in
        await reply(slack, "UALICE", card, "yes")
        assert await outcome(task)
    [link], first = links(slack), cards(slack)[0]
    assert link.text.startswith(f"*{code(first)}* `deploy` was sent to <#CGENERAL> by an admin's rule. See <")
    assert f"/archives/CGENERAL/p{first.ts.replace('.', '')}|" in link.text
    assert (link.thread_ts, link.notified) == (None, frozenset())


async def test_cards_of_one_thread_stay_together_and_a_real_thread_gets_the_links(slack, ask):
    root = await slack.say("UBOB", "COPS", "Hello")
    for thread in "job", root.ts:
        (_, first), (_, second) = [await ask(channel="#ops", thread=thread) for _ in range(2)]
        assert (first.thread_ts, second.thread_ts) == (None, first.ts)
    assert [each.thread_ts for each in links(slack)] == [None, None, root.ts, root.ts]


@pytest.mark.parametrize(("fault", "posted"), [({"after": True}, 1), ({"error": "is_archived"}, 0)])
async def test_a_link_is_posted_at_most_once_and_its_failure_changes_nothing(slack, ask, fault, posted):
    slack.fail("chat.postMessage", channel="COPS", **fault)
    task, card = await ask(channel="#ops")
    await reply(slack, "UALICE", card, "yes")
    assert (bool(await outcome(task)), len(links(slack))) == (True, posted)


async def test_a_turn_gets_the_link_and_its_stop_still_works(slack, bot, agent):
    card = await parked_turn(slack)
    await quiet(slack, bot)
    [link] = links(slack)
    assert (card.channel, link.channel, link.thread_ts) == ("CGENERAL", "COPS", agent.turns[0].thread)
    await reply(slack, "UALICE", link, "yes")  # an answer counts only under the card, and they are told so
    await quiet(slack, bot)
    told = slack.all_messages()[-1]
    assert (await state(bot, card), told.user, thread_of(told)) == ("pending", "UBOT", link.thread_ts)
    await reply(slack, "UBOB", link, "stop")
    await closed(slack, card, "Cancelled")
    assert agent.ran == []

    await reply(slack, "UALICE", await parked_turn(slack, "drop carts"), "yes")
    await said(slack, "Dropped.")


async def test_a_turn_that_names_a_missing_channel_gets_the_link_too(slack, bot, bots, agent):
    await slack.say("UBOB", "COPS", "<@UBOT> work")
    [turn] = await slack.until(lambda: agent.turns)
    bots.spawn(turn.ask("deploy", channel="#nowhere"))
    [link] = await slack.until(lambda: links(slack))
    assert (link.channel, link.thread_ts) == ("COPS", turn.thread)
    agent.go_on.set()


async def test_a_tick_that_is_read_back_does_not_pass_its_givers_objection_where_it_was_asked(slack, bot):
    root = await slack.say("UBOB", "COPS", "deploying")
    request = await bot.gate.submit("deploy", channel="COPS", thread=root.ts)
    card = await next_card(slack)
    await quiet(slack, bot)
    await slack.react("UALICE", card, "white_check_mark", deliver=False)
    await reply(slack, "UALICE", root, "wait, I take that back", deliver=False)
    slow = slack.hold("conversations.replies", channel="COPS")
    bot.service.inbox.note_gap()
    await reply(slack, "UBOB", card, "status")  # so that the card's thread is read first
    await closed(slack, card)
    slow.release()
    await quiet(slack, bot)
    assert bot.gate.peek(request.id).objectors == ("UALICE",)
