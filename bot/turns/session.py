"""One thread's mailbox, and what its turn says and stores there."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sayso.bot.chat import Chat, Message
from sayso.bot.limits import Limits
from sayso.bot.turns.queue import Queue
from sayso.bot.turns.turn import Resumable, Turn
from sayso.bot.turns.watchdog import Watchdog
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming, Mark, began
from sayso.gate.tasks import backoff
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

Agent = Callable[[Turn], Awaitable[str | None]]
WAITING, PICKED_UP = "inbox_tray", "eyes"


@dataclass(frozen=True, slots=True)
class TurnServices:
    """What every turn works with."""

    store: SqlStore
    gate: Gate
    queue: Queue
    chat: Chat
    limits: Limits


class ThreadSession:
    """A thread's place in the runner, from its first message until its mailbox is empty."""

    def __init__(
        self, channel: str, thread: str, shop: TurnServices, on_stir: Callable[["ThreadSession"], None]
    ) -> None:
        self.channel, self.thread = channel, thread
        self.mailbox: deque[tuple[Incoming, Request | None]] = deque()
        self.turn: Turn | None = None
        self.called = asyncio.Event()
        self._shop, self._on_stir = shop, on_stir
        self._trigger: Incoming | None = None
        self._watchdog: Watchdog | None = None
        self._taken: list[Incoming] = []  # by this turn
        self._explained = False

    def put(self, message: Incoming, late_for: Request | None) -> str | None:
        if len(self.mailbox) >= self._shop.limits.mailbox:
            return "Too many messages are waiting for this turn, so I did not keep that one. Send it again later."
        self.mailbox.append((message, late_for))
        self._shop.chat.react(message, WAITING)
        return None

    def should_explain(self) -> bool:
        """True once in a turn, when it cannot read its mailbox until a request is answered."""
        explains = not self._explained and self.turn is not None and self.turn.state == "waiting for an answer"
        self._explained |= explains
        return explains

    def drop(self, unwanted: Callable[[Incoming], bool]) -> list[Incoming]:
        """Remove, and return, messages that the agent has not read. The caller closes their inbox rows."""
        dropped = [message for message, _ in self.mailbox if unwanted(message)]
        self.mailbox = deque(entry for entry in self.mailbox if not unwanted(entry[0]))
        turn, trigger = self.turn, self._trigger
        if turn and trigger and not (turn.started or turn.stopped or turn.resumed) and unwanted(trigger):
            turn.stop("The message that asked for this turn was taken back.")
            dropped.append(trigger)
        return dropped

    def next_turn(self) -> Turn | None:
        if self.mailbox:
            self._begin(*self.mailbox.popleft())
        return self.turn

    def _begin(self, trigger: Incoming, late_for: Request | None, inherited: Sequence[Request] = ()) -> Turn:
        self.turn = Turn(trigger, late_for, self._shop.gate, self._shop.queue, self, inherited)
        self._trigger, self._watchdog = trigger, Watchdog(self.turn, self._shop.limits)
        self._taken, self._explained = [], False
        return self.turn

    async def revive(self, agent: Resumable, person: str, kept: list[Request]) -> bool:
        """Take up the turn that was parked on these requests before a restart, if its agent can."""
        first = kept[0]
        trigger = Incoming(
            key="",
            kind="typed",
            at=began(first),
            user=person,
            channel=self.channel,
            thread=self.thread,
            ts=self.thread,
            meeting=None if first.meeting_ended_at else first.meeting,
        )
        return await agent.can_resume(self._begin(trigger, None, kept))

    def take(self) -> list[Message]:
        count = min(len(self.mailbox), self._shop.limits.absorbed - len(self._taken))
        taken = [self.mailbox.popleft() for _ in range(count)]
        for message, _ in taken:
            self._taken.append(message)
            self._shop.chat.react(message, PICKED_UP)
        if taken:
            self._write_soon([threads.close(message) for message, _ in taken])
        return [Message(message.text, message.user, message.ts, late_for=late_for) for message, late_for in taken]

    async def say(self, markdown: str) -> None:
        await self._shop.chat.say(self.channel, self.thread, markdown)

    async def tell(self, text: str) -> None:
        with suppress(StoreError):
            await self._append([], text, None)

    async def remember(self, memory: object) -> None:
        await self._shop.store.writer.write([threads.remember(self.channel, self.thread, now(), memory)])

    def remember_soon(self, memory: object) -> None:
        self._write_soon([threads.remember(self.channel, self.thread, now(), memory)])

    async def recall(self) -> object:
        return await self._shop.store.threads.recall(self.channel, self.thread)

    def shut_down(self, why: str) -> None:
        if self._watchdog:
            self._watchdog.shut_down(why)

    def note_activity(self) -> None:
        if self._watchdog:
            self._watchdog.note_activity()
        self._on_stir(self)

    async def run(self, agent: Agent) -> None:
        turn, trigger, watchdog = self.turn, self._trigger, self._watchdog
        assert turn
        assert trigger
        assert watchdog
        begun = [
            threads.close(trigger),
            threads.begin_turn(self.channel, self.thread, turn.user),
            threads.mark(self.channel, self.thread, Mark("turn", trigger.at)),
        ]
        turn.resumable = isinstance(agent, Resumable)
        if turn.resumed or await self._write(begun):
            last_word = await watchdog.run(partial(self._converse, agent, turn, trigger))
            turn.stop("The turn ended without waiting for the answer.")
            await turn.kept.drop_untaken()
            if not turn.kept.left_open:
                taken = map(threads.close, self._taken)  # again, in case the database failed at the time
                await self._write([*taken, threads.end_turn(self.channel, self.thread)], last_word, turn.user)
        self.turn = self._watchdog = None

    async def _converse(self, agent: Agent, turn: Turn, trigger: Incoming) -> str | None:
        turn.history[:0] = await self._shop.chat.history(trigger)
        await turn.checkpoint()
        return await agent(turn)

    async def _write(self, statements: list[Statement], text: str | None = None, to: str | None = None) -> bool:
        for pause in backoff(self._shop.limits.answer_s, first_s=self._shop.limits.first_retry_s):
            try:
                await self._append(statements, text, to)
            except StoreError as error:
                log.error("A turn is waiting for the database: %s", error)
                await asyncio.sleep(pause)
            else:
                return True
        return False

    def _write_soon(self, statements: list[Statement]) -> None:
        """For callers that cannot wait. It is not tried again."""
        with suppress(StoreError):
            self._append(statements, None, None).cancel()

    def _append(self, statements: list[Statement], text: str | None, to: str | None) -> asyncio.Future[None]:
        events = [self._shop.chat.notice(self.channel, self.thread, text, to=to)] if text else []
        return self._shop.store.log.append(events, statements)
