"""After a start or a gap in events, has each conversation read back in which a request may have been answered.

A grant's thread, and a running turn's, is read too. With no card there, nothing else would find a lost `revoke` or
`stop`. Only a read that works lets a grant be used again.
"""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from sayso.bot.chat import Chat
from sayso.bot.inbox.conversations import Conversation, conversation, conversations, is_placed
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.inbox.roots import Survey
from sayso.bot.limits import Limits
from sayso.bot.priority import Priority
from sayso.bot.turns.runner import Runner
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks, backoff

_NEVER = datetime.max.replace(tzinfo=UTC)


class CatchUp:
    def __init__(self, inbox: Inbox, gate: Gate, runner: Runner, chat: Chat, survey: Survey, limits: Limits) -> None:
        self._inbox, self._gate, self._chat, self._survey, self._limits = inbox, gate, chat, survey, limits
        self._runner = runner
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
        turns = [conversation(*each) for each in self._runner.threads()]
        self._inbox.mark_gap(_places((*approved, *nearest_first, *just_ended)), self._gate.granting(), turns)
        # A card that is in flight is read once it is known where it landed.
        self._inbox.unread.missed(
            each for each in nearest_first if each.channel and each in self._chat.arriving(each.channel)
        )
        if self._sweep:
            self._sweep.cancel()
        self._sweep = self._tasks.spawn(self._read_all())

    def on_event(self, event: Event) -> None:
        id = event.request or ""
        if event.kind == "placed" and event.channel and (event.found or self._inbox.unread.blocks(id)):
            # People could see the card before Sayso knew its thread, which may not be the one that was asked for.
            self._inbox.unread.unblock(id)
            self._inbox.read(where := conversation(event.channel, event.thread), Priority.CARD)
            self._inbox.unread.missed(where.at_stake(self._gate))
        elif event.kind in ("denied", "answered", "collected", "unused"):
            self._inbox.unread.unblock(id)

    async def _watch(self) -> None:
        while True:
            await self._inbox.next_gap()
            self.everywhere()

    async def _read_all(self) -> None:
        """Skip what can be skipped, read the rest, and try again with those that could not be read."""
        likely = await self._survey_all()
        await self._read_each(dict.fromkeys([*likely, *self._inbox.unread.sweep.left()]))
        await asyncio.gather(self._read_for_grants(), self._read_again())

    async def _read_for_grants(self) -> None:
        """These come last, and hold nothing up: a grant that is needed sooner has its thread read then."""
        for where in dict.fromkeys(where for each in self._gate.granting() for where in conversations(each)):
            if self._inbox.unread.for_grants(where) and where.granting(self._gate):
                await self._inbox.read(where, Priority.HOUSEKEEPING)
        self._inbox.unread.sweep.end()

    async def _read_again(self) -> None:
        for pause in backoff(self._limits.answer_s, first_s=self._limits.first_retry_s * 4):
            if not self._inbox.unread.sweep.left():
                break
            await asyncio.sleep(pause)
            await self._read_each(self._inbox.unread.sweep.left())
        self._inbox.unread.sweep.give_up()

    async def _read_each(self, places: Iterable[Conversation]) -> None:
        for where in places:
            if where in self._inbox.unread.sweep:
                await self._inbox.read(where, Priority.HOUSEKEEPING)

    async def _survey_all(self) -> list[Conversation]:
        """Gives the threads that seem to hold an answer. A reply made in the gap is a recent one, so those lead."""
        threads: dict[str, list[str]] = {}
        for channel, thread in self._inbox.unread.sweep.left():
            if thread:
                threads.setdefault(channel, []).append(thread)
        found = await asyncio.gather(*(self._survey_channel(*each) for each in threads.items()))
        likely = {where: at for each in found for where, at in each.items()}
        return sorted(likely, key=likely.__getitem__, reverse=True)

    async def _survey_channel(self, channel: str, threads: list[str]) -> dict[Conversation, datetime]:
        """Skips the untouched threads. Gives those that seem to hold an answer, with the latest that it can be."""
        roots, likely = await self._survey(channel, threads, Priority.HOUSEKEEPING), {}
        for root in filter(None, map(roots.get, threads)):
            where = Conversation(channel, root.ts)
            requests = [*self._inbox.unread.sweep.closed_at(where), *where.at_stake(self._gate)]
            if all(map(root.proves_untouched, requests)):
                self._inbox.unread.skip_read(where, requests)
            elif any(map(root.suggests_answer, requests)):
                # Slack keeps no time for a reaction.
                likely[where] = _NEVER if root.has_answering_reaction else root.latest_reply or _NEVER
        return likely


def _places(requests: Iterable[Request]) -> Iterator[tuple[Conversation, Request]]:
    for request in requests:
        places = conversations(request)
        yield from ((where, request) for where in (places if is_placed(request) else places[:-1]))
