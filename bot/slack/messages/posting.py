"""Posts one message once. Slack has no idempotency key, so after an uncertain send it looks before it repeats.

The SDK's own retries are off, because they post twice when a connection drops. After a crash, it looks for each
channel's oldest unsent message, and for any that was recorded as sent out of order.
"""

import asyncio
import logging
import math
import re
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple, Self, TypeVar

from sayso.bot.limits import Limits
from sayso.bot.priority import Priority
from sayso.bot.slack.client import Json, RateLimited, SlackClient, SlackError
from sayso.bot.slack.scheduler import Pace
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.events import Event
from sayso.gate.routing.incoming import CLOCKS_DIFFER
from sayso.gate.tasks import retry

log = logging.getLogger("sayso")
T = TypeVar("T")

POST = "chat.postMessage"
OURS = "sayso:"  # starts the first `block_id` of every card and notice
_OUR_FILE = re.compile(rf"{CODE_PATTERN}(?:\.txt$| · )", re.IGNORECASE)


async def until_stored(step: Callable[[], Awaitable[T]], limits: Limits) -> T:
    """Wait out a database fault. Only a shutdown ends the wait, and the work then stays in the log."""
    on_failure = partial(log.error, "Delivery is waiting for the database: %s")
    return await retry(step, math.inf, first_s=2 * limits.first_retry_s, on_failure=on_failure)


def file_title(code: str, name: str) -> str:
    """It says which card the file is for, and marks the file as Sayso's."""
    return name if name == f"{code}.txt" else f"{code} · {name}"


def is_ours(message: Json) -> bool:
    """Whether a message of the bot's user came from Sayso, and not from an app that it is attached to."""
    marked = any(block.get("block_id", "").startswith(OURS) for block in message.get("blocks", ()))
    marked |= any(_OUR_FILE.match(file.get("title") or "") for file in message.get("files", ()))
    return marked or message.get("metadata", {}).get("event_type") == "sayso"


class Landed(NamedTuple):
    channel: str
    thread: str
    ts: str
    found: bool  # it was there already, from an earlier attempt

    @classmethod
    def seen(cls, channel: str, message: Json) -> Self:
        return cls(channel, message.get("thread_ts") or message["ts"], message["ts"], found=True)


class Posting:
    def __init__(
        self,
        web: SlackClient,
        event: Event,
        priority: Priority,
        permit: Pace | None,
        before_send: Callable[[], Awaitable[None]] | None = None,
        marker: str | None = None,
    ) -> None:
        """`permit` is for the first attempt. An event has none if the last process may have posted it."""
        assert event.channel
        self.event, self.channel, self.thread = event, event.channel, event.thread
        self.is_inherited = self.may_have_landed = permit is None
        self.is_throttled = False  # Slack answered the post with a 429, and it waits to go again
        self.tried = asyncio.Event()  # it is done with, or an attempt has failed
        # Clear from each send until the message is recorded, or is known not to be there.
        self.settled = asyncio.Event()
        if not self.may_have_landed:
            self.settled.set()
        self._web, self._priority, self._permit, self._before_send = web, priority, permit, before_send
        self._seen: Landed | None = None
        self._marker = marker or f"{event.seq}-{event.at:%y%m%d%H%M%S%f}"
        self._oldest = f"{(event.at - CLOCKS_DIFFER).timestamp():.6f}"

    def end(self) -> None:
        self.tried.set()
        self.settled.set()

    async def send(self, draw: Callable[[], Awaitable[Json]], patience_s: float) -> Landed:
        """Raises `SlackError` when Slack refuses, or patience runs out."""

        async def attempt() -> Landed:
            permit, self._permit = self._permit, None
            try:
                if self.may_have_landed and (found := await self.look()):
                    return found
                self.may_have_landed = False
                self.settled.set()
                return await self._post(draw, permit)
            except SlackError as error:
                failed_before = self.tried.is_set()
                self.tried.set()
                if not self.may_have_landed:
                    self.settled.set()
                elif error.uncertain and failed_before and (found := await self._look_soon()):
                    return found
                raise

        return await self._web.retry(attempt, patience_s)

    def recognise(self, message: Json) -> None:
        """Take note if this is the message, as an event or a read shows it."""
        marked = message.get("metadata", {}).get("event_payload", {}).get("marker") == self._marker
        marked |= any(block.get("block_id") == OURS + self._marker for block in message.get("blocks", ()))
        if marked and message.get("user") == self._web.bot_user:
            self._seen = self._seen or Landed.seen(self.channel, message)

    async def _post(self, draw: Callable[[], Awaitable[Json]], permit: Pace | None) -> Landed:
        turn = self._web.permit(POST, self.channel, self._priority, self._web.limits.lookup_s)
        async with nullcontext(permit) if permit else turn as permit:
            content = await draw()
            content["blocks"][0]["block_id"] = OURS + self._marker
            if self._before_send:
                await self._before_send()
            self.settled.clear()
            try:
                posted = await self._web.call(
                    POST,
                    permit=permit,
                    channel=self.channel,
                    thread_ts=self.thread,
                    unfurl_links=False,
                    unfurl_media=False,
                    metadata={"event_type": "sayso", "event_payload": {"marker": self._marker}},
                    **content,
                )
            except SlackError as error:
                self.may_have_landed, self.is_throttled = error.uncertain, isinstance(error, RateLimited)
                raise
        # Under a deleted root, Slack posts at the top of the channel and still says ok.
        return Landed(posted["channel"], posted["message"].get("thread_ts") or posted["ts"], posted["ts"], found=False)

    async def look(self) -> Landed | None:
        """Where an earlier attempt landed, if one did."""
        try:
            for message in () if self._seen else await self._recent():
                self.recognise(message)
        except SlackError as error:
            # If the look fails, a notice is posted again anyway. A card is not, since two cards would confuse.
            if not self._seen and (self.event.is_card or not error.final):
                raise
        return self._seen

    async def _look_soon(self) -> Landed | None:
        """Replies wait while a post may be visible. When it keeps failing, they must not wait out every pause."""
        await asyncio.sleep(self._web.limits.first_retry_s)
        with suppress(SlackError):
            if not await self.look():
                self.settled.set()
        return self._seen

    async def _recent(self) -> list[Json]:
        where: Json = {"channel": self.channel, "oldest": self._oldest, "include_all_metadata": True}
        where["throttled_s"] = self._web.limits.last_look_s  # giving up would mean starting again from the first page
        if self.thread:
            try:
                return await self._web.pages("conversations.replies", "messages", ts=self.thread, **where)
            except SlackError as error:
                if error.code != "thread_not_found":
                    raise
        return await self._web.pages("conversations.history", "messages", **where)
