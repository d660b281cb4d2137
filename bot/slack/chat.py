"""`Chat`, for Slack."""

from collections.abc import Sequence

from sayso.bot.chat import Message
from sayso.bot.slack import history
from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.mentions import with_names
from sayso.bot.slack.directory.people import People
from sayso.bot.slack.messages import notices, wording
from sayso.bot.slack.messages.delivery import Delivery
from sayso.gate.events import Event
from sayso.gate.replies import plain
from sayso.gate.request import Request
from sayso.gate.routing.actions import Tell
from sayso.gate.routing.incoming import Incoming

_MOST_ENDINGS = 3


class SlackChat:
    def __init__(self, web: SlackClient, delivery: Delivery, people: People, channels: Channels) -> None:
        self._web, self._delivery, self._people, self._channels = web, delivery, people, channels

    def words(self, tells: Sequence[Tell]) -> str:
        return wording.words(tells, self._card_link)

    def notice(
        self, channel: str, thread: str, text: str, *, to: str | None = None, naming: Request | None = None
    ) -> Event:
        return notices.line(channel, thread, text, to=to, naming=naming)

    async def say(self, channel: str, thread: str, markdown: str) -> None:
        await self._delivery.say(notices.speech(channel, thread, markdown))

    def whisper(self, channel: str, user: str, text: str) -> None:
        self._delivery.best_effort.whisper(channel, user, text)

    def react(self, message: Incoming, emoji: str) -> None:
        if message.kind == "typed":
            self._delivery.best_effort.react(message.channel, message.ts, emoji)

    def result_in_words(self, request: Request) -> str:
        return plain(notices.result(request), self._web.bot_user)

    def endings_in_words(self, requests: Sequence[Request]) -> str | None:
        return "\n".join(map(notices.result, requests[-_MOST_ENDINGS:])) or None

    def link(self, message: Incoming) -> str:
        return self._web.link(message.channel, message.thread, message.ts)

    def _card_link(self, request: Request) -> str:
        return self._web.link(request.channel or "", request.thread or "", request.card or "")

    def arriving(self, channel: str) -> list[Request]:
        return self._delivery.arriving(channel)

    async def wait_for_posts(self, channel: str, thread: str | None) -> None:
        await self._delivery.settled(channel, thread)

    async def history(self, before: Incoming) -> list[Message]:
        return await history.history(self._web, before)

    async def nobody_else_spoke(self, message: Incoming) -> bool:
        return await history.nobody_else_spoke(self._web, message)

    async def is_in_huddle(self, message: Incoming) -> bool:
        if message.maybe_huddle:
            await self._channels.huddles.confirm(message.channel, message.thread)
        return self._channels.huddles.at(message.channel, message.thread) is not None

    async def with_names(self, text: str) -> str:
        return await with_names(text, self._people, self._channels)
