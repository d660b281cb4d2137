"""After a start or a gap in events, has each conversation read back in which a request may have been answered."""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from sayso.bot.chat import Chat
from sayso.bot.inbox.conversations import Conversation, conversation, conversations
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.limits import Limits
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks, backoff

_NEVER = datetime.max.replace(tzinfo=UTC)


class CatchUp:
    def __init__(self, inbox: Inbox, gate: Gate, chat: Chat, limits: Limits) -> None:
        self._inbox, self._gate, self._chat, self._limits = inbox, gate, chat, limits
        self._sweep: asyncio.Task[None] | None = None
        self._tasks = Tasks()

    def start(self, just_ended: Iterable[Request]) -> None:
        """`just_ended` are the requests that died with the last process. An answer to one still needs a reply."""
        self.everywhere(just_ended)
        self._tasks.spawn(self._watch())

    async def close(self) -> None:
        await self._tasks.close()

    def everywhere(self, just_ended: Iterable[Request] = ()) -> None:
        nearest_first = sorted(self._gate.pending(), key=lambda each: each.expires_at or _NEVER)
        approved = [each for each in self._gate.unfinished() if each.state == "approved"]
        self._inbox.mark_gap(_places((*approved, *nearest_first, *just_ended)))
        # A card that is in flight is read once it is known where it landed.
        self._inbox.missed(each for each in nearest_first if each.channel and each in self._chat.arriving(each.channel))
        if self._sweep:
            self._sweep.cancel()
        self._sweep = self._tasks.spawn(self._read_all())

    def on_event(self, event: Event) -> None:
        id = event.request or ""
        if event.kind == "placed" and event.channel and (event.found or self._inbox.is_blocked(id)):
            # People could see the card before Sayso knew its thread, which may not be the one that was asked for.
            self._inbox.unblock(id)
            self._inbox.read(where := conversation(event.channel, event.thread))
            self._inbox.missed(where.unstarted(self._gate))
        elif event.kind in ("denied", "answered", "collected", "unused"):
            self._inbox.unblock(id)

    async def _watch(self) -> None:
        while True:
            await self._inbox.next_gap()
            self.everywhere()

    async def _read_all(self) -> None:
        """One conversation at a time, and again for those that could not be read."""
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s * 4):
            for where in self._inbox.unread_since_gap():
                await self._let_expiries_go_first()
                if self._inbox.is_unread_since_gap(where):
                    await self._inbox.read(where)
            if not self._inbox.unread_since_gap():
                break
            await asyncio.sleep(pause)
        self._inbox.forget_gap()

    async def _let_expiries_go_first(self) -> None:
        """Their reads are more urgent, and share Slack's rate limit with these."""
        for pause in backoff(self._limits.last_look_s, first_s=0.05, longest_s=0.5):
            if not self._inbox.expiries_are_waiting:
                return
            await asyncio.sleep(pause)


def _places(requests: Iterable[Request]) -> Iterator[tuple[Conversation, Request]]:
    for request in requests:
        places = conversations(request)
        yield from ((where, request) for where in (places if request.card else places[:-1]))
