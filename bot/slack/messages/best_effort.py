"""Reactions, and messages that only one person sees. They are not stored, and not retried for long."""

from collections import deque
from contextlib import suppress

from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.gate.tasks import Lanes

_MOST_WAITING = 200


class BestEffort:
    def __init__(self, web: SlackClient) -> None:
        self._web = web
        self._waiting: dict[str, deque[Json]] = {}  # by method, since Slack limits each on its own
        self._lanes: Lanes[str] = Lanes(self._send_all)

    async def close(self) -> None:
        await self._lanes.close()

    def react(self, channel: str, ts: str, emoji: str) -> None:
        self._add("reactions.add", {"channel": channel, "timestamp": ts, "name": emoji})

    def whisper(self, channel: str, user: str, text: str, thread: str | None = None) -> None:
        self._add("chat.postEphemeral", {"channel": channel, "user": user, "text": text, "thread_ts": thread})

    def _add(self, method: str, arguments: Json) -> None:
        self._waiting.setdefault(method, deque(maxlen=_MOST_WAITING)).append(arguments)
        self._lanes.kick(method)

    async def _send_all(self, method: str) -> None:
        while waiting := self._waiting[method]:
            # Under a limit the newest goes first: that person is still looking.
            arguments = waiting.pop() if self._web.pace(method).is_limited else waiting.popleft()
            with suppress(SlackError):
                await self._web.read(method, **arguments)
