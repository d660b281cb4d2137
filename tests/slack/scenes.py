"""A scripted agent, and the steps that many of these tests share."""

import asyncio
import re
import time

from sayso.gate.gate import Statistics
from tests.support import cards, next_card, quiet, reply

NOTHING_LEFT = Statistics(unfinished=0, waiters=0, routes=0, timers=0)


class Agent:
    """Asks when told to drop something, waits when told to work, and otherwise says that it has a fresh turn."""

    def __init__(self):
        self.heard, self.ran, self.turns, self.tasks = [], [], [], []
        self.go_on = asyncio.Event()

    async def __call__(self, turn):
        self.heard.append(turn.text)
        self.turns.append(turn)
        self.tasks.append(asyncio.current_task())
        if turn.text == "work":
            await self.go_on.wait()
            return f"Mailbox: {[each.text for each in turn.take_messages()]}"
        if not turn.text.startswith("drop "):
            return f"Fresh turn: {turn.text}"
        table = turn.text.removeprefix("drop ")
        if decision := await turn.ask("drop_table", {"name": table}):
            self.ran.append(table)
        return "Dropped." if decision else f"Left alone: {decision.reason}"


async def parked_turn(slack, text="drop orders", thread=None, channel="COPS"):
    """Bob starts a turn that asks. Gives its card."""
    before = len(cards(slack))
    await slack.say("UBOB", channel, f"<@UBOT> {text}", thread=thread)
    return await next_card(slack, before)


async def answer(slack, bot, user, card, text, **extra):
    """Reply in the card's thread, and wait until the bot has done all that it will do about it."""
    message = await reply(slack, user, card, text, **extra)
    await quiet(slack, bot)
    return message


async def row(bot, card):
    return await bot.service.store.request_with_card(card.channel, card.ts)


async def state(bot, card):
    return (await row(bot, card)).state


async def submit(slack, bot, **options):
    """A request that outlives a restart. Gives its card."""
    request = await bot.gate.submit("deploy", {"env": "prod"}, **{"channel": "COPS", **options})
    await slack.until(lambda: bot.gate.peek(request.id).card)
    return next(each for each in cards(slack) if each.ts == bot.gate.peek(request.id).card)


def links_of(shown):
    return [url.replace("&amp;", "&") for url in re.findall(r"<(http[^|>]+)", str(shown))]


def calls(slack, method):
    return [call for call in slack.calls if call.method == method]


def ts(seconds_from_now):
    return f"{time.time() + seconds_from_now:.6f}"


async def outcome(task):
    return await asyncio.wait_for(task, 10)


def record_writes(bot, monkeypatch):
    """Every row that reaches the database from now on."""
    driver, rows = bot.service.store.driver, []
    transact = driver.transact

    async def recording(batch):
        rows.extend(row for each in batch.values() for row in each)
        await transact(batch)

    monkeypatch.setattr(driver, "transact", recording)
    return rows
