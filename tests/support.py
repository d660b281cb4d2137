"""Starts real bots against the sandbox, and finds things in it."""

import asyncio
import os
import re
import shutil
import socket
import sys
from dataclasses import replace

import aiohttp
import pytest
from freezegun import freeze_time

from sayso import Bot
from sayso.bot.limits import Limits
from sayso.settings import Settings

QUICK = Limits(first_retry_s=0.02, lookup_s=1, drain_s=0.5, between_surveys_s=0.02, summary_s=0.05)
ENGINES = ["sqlite", "postgres"]
both_engines = pytest.mark.parametrize("engine", ENGINES)
on_postgres = pytest.mark.parametrize("engine", ["postgres"])
both_transports = pytest.mark.parametrize("transport", ["socket", "http"])


def need(program):
    """Its path. A missing program skips the test on a user's machine, and fails it in CI."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def moving_clock():
    """`with moving_clock() as clock: clock.tick(900)`. Time runs on, and the event loop's clock is left alone."""
    return freeze_time(tick=True, real_asyncio=True, ignore=["threading", "queue", "selectors", "_pytest"])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Bots:
    """Bots and servers on one sandbox and one database. Whatever is still running stops with the test."""

    def __init__(self, slack, database, transport, stack):
        self.slack, self.database, self.transport, self._stack = slack, database, transport, stack
        self.port = free_port()  # of `sayso serve`, the same after each restart

    def env(self, **more):
        slack = self.slack.env(http=self.transport == "http")
        return {**slack, "SAYSO_DATABASE": self.database, "SAYSO_LISTEN": "127.0.0.1:0", **more}

    async def start(self, agent=None, *, env=None, **limits):
        """`agent` may be a `Bot`. Stop it early with `stop`."""
        bot = agent if isinstance(agent, Bot) else Bot(agent)
        bot.settings, bot.limits = Settings.of(self.env(**env or {})), replace(QUICK, **limits)
        await self._stack.enter_async_context(bot)
        self._deliver_to(bot.url)
        return bot

    async def stop(self, bot):
        await bot.__aexit__(None, None, None)

    async def serve(self, *arguments, env=None, **options):
        """`sayso serve` as a real process, once it is ready."""
        variables = {**os.environ, **self.env(SAYSO_LISTEN=f"127.0.0.1:{self.port}"), **(env or {})}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "sayso", "serve", *arguments, env=variables, **options
        )
        self._stack.push_async_callback(kill, process)
        url = f"http://{variables['SAYSO_LISTEN']}"
        self._deliver_to(url)
        async with aiohttp.ClientSession() as session, asyncio.timeout(60):
            while process.returncode is None:
                try:
                    async with session.get(f"{url}/readyz") as response:
                        if response.status == 200:
                            return process
                except aiohttp.ClientError:
                    pass
                await asyncio.sleep(0.02)
        raise AssertionError(f"sayso serve exited with {process.returncode}")

    def spawn(self, coroutine):
        task = asyncio.ensure_future(coroutine)
        self._stack.callback(task.cancel)
        return task

    async def park(self, asker, tool="drop_table", args=None, **options):
        """Ask in the background, in #ops unless told. Gives the task, and the card once its route is recorded."""
        before = len(cards(self.slack))
        task = self.spawn(asker.ask(tool, args or {"name": "orders"}, **{"channel": "COPS", **options}))
        card = await next_card(self.slack, before)
        await self.slack.until(lambda: any(each.card == card.ts for each in asker.gate.pending()))
        return task, card

    def _deliver_to(self, url):
        if self.transport == "http":
            self.slack.request_url = f"{url}/slack/events"


async def kill(process):
    if process.returncode is None:
        process.kill()
    await process.wait()


def code(card):
    return re.search(r"`((?:[A-Z]\d){2,3})`", card.blocks[0]["text"]["text"])[1]


def is_card(message):
    first = message.blocks[0] if message.user == "UBOT" and message.blocks else {}
    return first.get("type") == "section" and bool(re.match(r":\w+: \*[\w ]+\*  ·  `", first["text"]["text"]))


def cards(slack):
    return [message for message in slack.all_messages() if is_card(message)]


def thread_of(message):
    return message.thread_ts or message.ts


def remarks(slack):
    """Everything that the bot has posted other than cards, as text."""
    return [each.text_content for each in slack.all_messages() if each.user == "UBOT" and not is_card(each)]


async def next_card(slack, after=0):
    return (await slack.until(lambda: cards(slack)[after:]))[0]


async def reply(slack, user, to, text, **extra):
    return await slack.say(user, to.channel, text, thread=thread_of(to), **extra)


async def said(slack, fragment):
    """Wait until the bot posts this, other than on a card, and give the whole text."""
    return await slack.until(lambda: next((text for text in remarks(slack) if fragment in text), None))


async def closed(slack, card, fragment=""):
    await slack.until(lambda: not card.buttons and fragment in card.text_content)


async def quiet(slack, bot):
    """Wait until the bot has acted on every event, and has nothing left to post."""
    await slack.settled()
    await slack.until(lambda: bot.service.inbox.idle and not bot.service.delivery.backlog)
