"""Acts on the inbox's messages: each conversation in the order of typing, and conversations side by side."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from sayso.bot.chat import Chat
from sayso.bot.inbox.conversations import Conversation
from sayso.bot.inbox.dispatch import Dispatch
from sayso.bot.inbox.inbox import Entry, Inbox, ReadResult
from sayso.bot.limits import Limits
from sayso.bot.priority import Urgency
from sayso.gate.errors import StoreError, Unavailable
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming, Mark
from sayso.gate.tasks import Tasks, backoff
from sayso.storage import threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

# Reads what was said since these requests' cards, and puts what is new into the inbox.
ReadBack = Callable[[Conversation, list[Request], Urgency], Awaitable[ReadResult]]


class Worker:
    def __init__(
        self,
        inbox: Inbox,
        store: SqlStore,
        gate: Gate,
        chat: Chat,
        dispatch: Dispatch,
        read_back: ReadBack,
        limits: Limits,
        *,
        reads_first: bool,
    ) -> None:
        """`reads_first` is for a host's app. It hides its own messages, which can make a yes doubtful."""
        self._inbox, self._store, self._gate, self._chat = inbox, store, gate, chat
        self._dispatch, self._read_back, self._limits, self._reads_first = dispatch, read_back, limits, reads_first
        self._tasks = Tasks()

    def start(self) -> None:
        self._tasks.spawn(self._run())

    async def close(self) -> None:
        await self._tasks.close()

    async def _run(self) -> None:
        while True:
            work = await self._inbox.next_work()
            if not isinstance(work, Entry):
                self._tasks.spawn(self._work_through(work))
            elif work.alarm:  # otherwise its turn has come meanwhile
                work.early = self._tasks.spawn(self._act_early(work))

    async def _work_through(self, where: Conversation) -> None:
        """If this is cancelled, the conversation is not released. Its messages must keep actions from starting."""
        await self._chat.wait_for_posts(*where)
        while self._inbox.has_work(where):
            if self._inbox.must_read(where, for_next=partial(self._needs_a_read, where)):
                await self._inbox.run_read(where, where.at_stake(self._gate), partial(self._read, where))
            else:
                pause = await self._attempt(where, self._inbox.take(where))
                self._inbox.finish(where, try_again=pause is not None)
                if pause:
                    await asyncio.sleep(pause)  # something older may turn up, and then goes first
            if self._inbox.has_work(where):
                await self._chat.wait_for_posts(*where)
        self._inbox.release(where)

    async def _read(self, where: Conversation, requests: list[Request], urgency: Urgency) -> ReadResult:
        try:
            return await self._read_back(where, requests, urgency)
        except Exception:
            log.exception("A thread in channel %s could not be read", where.channel)
            return "failed"

    def _needs_a_read(self, where: Conversation, entry: Entry) -> bool:
        """A message from after a deadline brings on the expiry, and a thread is always read before that."""
        if self._reads_first and entry.message.kind == "typed":
            return True
        if self._inbox.unread.for_grants(where) and where.granting(self._gate):
            return True
        blocked = (each for each in where.unstarted(self._gate) if self._inbox.unread.blocks(each.id, where))
        return bool(self._overdue(where, entry.message)) or any(blocked)

    def _overdue(self, where: Conversation, message: Incoming) -> list[Request]:
        return [each for each in where.pending(self._gate) if each.overdue(message.at)]

    async def _act_early(self, entry: Entry) -> bool:
        with suppress(Unavailable):  # it is tried again in its turn
            return await self._dispatch.act_early(entry.message, entry.reading)
        return False

    async def _attempt(self, where: Conversation, entry: Entry) -> float | None:
        """Gives the pause before the next attempt, or None when the message is done with."""
        message, could_read = entry.message, self._inbox.could_read(where)
        entry.pauses = entry.pauses or backoff(self._limits.answer_s, first_s=self._limits.first_retry_s)
        try:
            acted_early = entry.early is not None and await entry.early
            for request in self._overdue(where, message):
                await self._gate.expire(request.id, thread_read=could_read, at=message.at)
            if self._reads_first and not could_read:
                unread = Mark("unread", message.at - timedelta(microseconds=1))
                await self._store.writer.write([threads.mark(message.channel, message.thread, unread)])
            await self._dispatch.act(message, entry.reading, again=acted_early)
            return None
        except Unavailable as error:
            if pause := next(entry.pauses, None):
                log.warning("Message %s is waiting: %s", message.key, error)
                return pause
            excuse = "I could not check that with Slack or my database, so it changed nothing. Send it again."
        except Exception:
            log.exception("Message %s could not be handled", message.key)
            excuse = "Something went wrong with that, and the server's log says what. Please check the card."
        try:
            notice = self._chat.notice(message.channel, message.thread, excuse, to=message.user)
            await self._store.log.append([notice], [threads.close(message)])
        except StoreError as error:
            log.error("Message %s stays open until the next start: %s", message.key, error)
        return None
