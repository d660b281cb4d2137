"""Messages that are typed while a turn runs."""

import asyncio

import pytest

from tests.support import next_card, quiet, remarks, reply, said


def emoji_on(slack, message):
    calls = (call for call in slack.calls if call.method == "reactions.add")
    return [call.params["name"] for call in calls if call.params["timestamp"] == message.ts]


async def test_a_turn_takes_messages_in_order_and_people_see_it(slack, bots, puppet, mention):
    bot = await bots.start(puppet)
    root = await mention()
    turn = await puppet.next()
    assert turn.take_messages() == []
    first = await reply(slack, "UBOB", root, "use staging &amp; be quick")
    await reply(slack, "UCAROL", root, "and tell me")
    await reply(slack, "UCAROL", root, "<@UDAVE> look at this")
    await quiet(slack, bot)
    taken = [(each.user, each.text) for each in turn.take_messages()]
    assert taken == [("UBOB", "use staging & be quick"), ("UCAROL", "and tell me")]
    assert turn.take_messages() == []
    await slack.until(lambda: emoji_on(slack, first) == ["inbox_tray", "eyes"])
    puppet.end(turn)
    await slack.until(lambda: not bot.service.runner.has_turn("COPS", root.ts))
    assert len(puppet.turns) == 1


async def test_what_is_past_the_cap_or_unread_starts_the_next_turn(slack, bots, puppet, mention):
    bot = await bots.start(puppet)
    root = await mention()
    turn = await puppet.next()
    for number in range(23):
        await reply(slack, "UBOB", root, f"m{number}")
    await quiet(slack, bot)
    assert [each.text for each in turn.take_messages()] == [f"m{number}" for number in range(20)]
    assert turn.take_messages() == []
    puppet.end(turn)
    second = await puppet.next()
    assert (second.text, [each.text for each in second.take_messages()]) == ("m20", ["m21", "m22"])


@pytest.mark.parametrize("reads", [True, False])
async def test_a_message_at_any_moment_of_a_turn_is_heard_exactly_once(slack, bots, mention, reads):
    heard = []

    async def agent(turn):
        heard.append(turn.text)
        for _ in range(len(heard) % 7):  # turns of many lengths, down to none at all
            await asyncio.sleep(0.0005)
            heard.extend(each.text for each in (turn.take_messages() if reads else ()))

    bot = await bots.start(agent)
    root = await mention("m0")
    for number in range(1, 120):
        await reply(slack, "UBOB", root, f"m{number}")
        await asyncio.sleep(number % 13 / 1000)  # spreads the arrivals over a turn's life
    await slack.until(lambda: len(heard) >= 120 and not bot.service.runner.has_turn("COPS", root.ts), timeout=60)
    assert heard == [f"m{number}" for number in range(120)]
    await slack.until(lambda: none_open(bot))


async def none_open(bot):
    return not await bot.service.store.threads.open_messages()


async def test_a_message_in_a_turns_last_instant_starts_the_next(slack, bots, puppet, mention, monkeypatch):
    bot = await bots.start(puppet)
    root = await mention()
    turn = await puppet.next()
    runner, deliver = bot.service.runner, bot.service.runner.deliver

    def as_the_agent_returns(message, late_for):
        puppet.end(turn)
        return deliver(message, late_for)

    monkeypatch.setattr(runner, "deliver", as_the_agent_returns)
    await reply(slack, "UBOB", root, "one more thing")
    assert (await puppet.next()).text == "one more thing"


async def test_a_sentence_typed_at_a_parked_turn_is_explained_once_and_kept(slack, bots, mention):
    async def agent(turn):
        await turn.ask("deploy")
        return f"Heard: {[each.text for each in turn.take_messages()]}"

    await bots.start(agent)
    await mention(user="UALICE")
    card = await next_card(slack)
    await reply(slack, "UALICE", card, "what does this do?")
    await reply(slack, "UALICE", card, "hello?")
    await said(slack, "once the open request is answered")
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "Heard: ['what does this do?', 'hello?']")
    assert len(remarks(slack)) == 2


async def test_a_full_mailbox_says_so(slack, bots, puppet, mention):
    await bots.start(puppet, mailbox=1)
    root = await mention()
    await puppet.next()
    await reply(slack, "UBOB", root, "first")
    await reply(slack, "UBOB", root, "second")
    assert "<@UBOB>" in await said(slack, "Too many messages")


async def test_unread_messages_outlast_a_restart(slack, bots, puppet, mention):
    bot = await bots.start(puppet, drain_s=0.1)
    root = await mention()
    await puppet.next()
    await reply(slack, "UBOB", root, "afterwards")
    await quiet(slack, bot)
    await bots.stop(bot)
    await bots.start(puppet)
    assert (await puppet.next()).text == "afterwards"


async def test_a_fresh_turn_has_the_threads_history_and_the_last_turns_memory(slack, bots, puppet, mention):
    await bots.start(puppet)
    root = await mention("first")
    turn = await puppet.next()
    assert (turn.history, await turn.recall()) == ([], None)
    await turn.remember({"step": 1})
    puppet.end(turn, "Done.")
    await said(slack, "Done.")
    await reply(slack, "UCAROL", root, "again")
    turn = await puppet.next()
    assert [(each.text, each.from_bot) for each in turn.history] == [("first", False), ("Done.", True)]
    assert (turn.user, await turn.recall()) == ("UCAROL", {"step": 1})
