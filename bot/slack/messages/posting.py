"""Posts one message once. Slack has no idempotency key, so after an uncertain send it looks before it repeats."""

import asyncio
import logging
import math
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, Self, TypeVar

from sayso.bot.limits import Limits
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.events import Event
from sayso.gate.tasks import retry

log = logging.getLogger("sayso")
T = TypeVar("T")

OURS = "sayso:"  # starts the first `block_id` of every card and notice
_OUR_FILE = re.compile(rf"{CODE_PATTERN}\.txt", re.IGNORECASE)
_CLOCKS_DIFFER_S = 300


async def until_stored(step: Callable[[], Awaitable[T]], limits: Limits) -> T:
    """Wait out a database fault. Only a shutdown ends the wait, and the work then stays in the log."""
    on_failure = partial(log.error, "Delivery is waiting for the database: %s")
    return await retry(step, math.inf, first_s=2 * limits.first_retry_s, on_failure=on_failure)


def is_ours(message: Json) -> bool:
    """Whether a message of the bot's user came from Sayso, and not from an app that it is attached to."""
    marked = any(block.get("block_id", "").startswith(OURS) for block in message.get("blocks", ()))
    marked |= any(_OUR_FILE.fullmatch(file.get("name") or "") for file in message.get("files", ()))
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
    def __init__(self, web: SlackClient, event: Event, *, unsure: bool) -> None:
        assert event.channel
        self.event, self.thread = event, event.thread
        # Clear from the first send until the message is recorded, or is known not to be there.
        self.settled = asyncio.Event()
        if not unsure:
            self.settled.set()
        self._web, self._channel, self._unsure = web, event.channel, unsure
        self._seen: Landed | None = None
        self._marker = f"{event.seq}-{event.at:%y%m%d%H%M%S%f}"
        self._oldest = f"{event.at.timestamp() - _CLOCKS_DIFFER_S:.6f}"

    async def send(
        self, draw: Callable[[], Awaitable[Json]], patience_s: float, file: tuple[str, str] | None = None
    ) -> Landed:
        """Raises `SlackError` when Slack refuses, or patience runs out. The `file` goes first."""

        async def attempt() -> Landed:
            nonlocal file
            try:
                if self._unsure and (found := await self._look()):
                    return found
                if file:
                    await self._web.upload(self._channel, self.thread, *file)
                    file = None
                return await self._post(await draw())
            except SlackError:
                if not self._unsure:
                    self.settled.set()
                raise

        return await self._web.retry(attempt, patience_s)

    def recognise(self, message: Json) -> None:
        """Take note if this is the message, as an event or a read shows it."""
        marked = message.get("metadata", {}).get("event_payload", {}).get("marker") == self._marker
        marked |= any(block.get("block_id") == OURS + self._marker for block in message.get("blocks", ()))
        if marked and message.get("user") == self._web.bot_user:
            self._seen = self._seen or Landed.seen(self._channel, message)

    async def _post(self, content: Json) -> Landed:
        content["blocks"][0]["block_id"] = OURS + self._marker
        self.settled.clear()
        try:
            posted = await self._web.call(
                "chat.postMessage",
                channel=self._channel,
                thread_ts=self.thread,
                unfurl_links=False,
                unfurl_media=False,
                metadata={"event_type": "sayso", "event_payload": {"marker": self._marker}},
                **content,
            )
        except SlackError as error:
            self._unsure = error.uncertain
            raise
        # Under a deleted root, Slack posts at the top of the channel and still says ok.
        return Landed(posted["channel"], posted["message"].get("thread_ts") or posted["ts"], posted["ts"], found=False)

    async def _look(self) -> Landed | None:
        try:
            for message in () if self._seen else await self._recent():
                self.recognise(message)
        except SlackError as error:
            # If the look fails, a notice is posted again anyway. A card is not, since two cards would confuse.
            if not self._seen and (self.event.kind == "asked" or not error.final):
                raise
        self._unsure = False
        return self._seen

    async def _recent(self) -> list[Json]:
        where = {"channel": self._channel, "oldest": self._oldest, "include_all_metadata": True}
        if self.thread:
            try:
                return await self._web.pages("conversations.replies", "messages", ts=self.thread, **where)
            except SlackError as error:
                if error.code != "thread_not_found":
                    raise
        return await self._web.pages("conversations.history", "messages", **where)
