"""One thread's mailbox, and the watchdog over its running turn."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso.bot.limits import Limits
from sayso.bot.slack.showing import lines
from sayso.bot.slack.showing.delivery import Delivery
from sayso.bot.turns.message import Message
from sayso.bot.turns.queue import Queue
from sayso.bot.turns.turn import Resumable, Stopped, Turn
from sayso.gate.deadlines import now
from sayso.gate.durations import describe_duration
from sayso.gate.errors import Refused, StoreError
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, Mark
from sayso.gate.request import Denied, Request
from sayso.gate.tasks import backoff
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

Agent = Callable[[Turn], Awaitable[str | None]]
History = Callable[[Incoming], Awaitable[list[Message]]]
WAITING, PICKED_UP = "inbox_tray", "eyes"
UNWIND_S = 5


@dataclass(frozen=True, slots=True)
class Workshop:
    """What every turn works with."""

    store: SqlStore
    gate: Gate
    queue: Queue
    delivery: Delivery
    history: History
    limits: Limits


class Seat:
    """A thread's place in the runner, from its first message until its mailbox is empty."""

    def __init__(self, channel: str, thread: str, shop: Workshop, on_stir: Callable[["Seat"], None]) -> None:
        self.channel, self.thread = channel, thread
        self.mailbox: deque[tuple[Incoming, Request | None]] = deque()
        self.turn: Turn | None = None
        self.called = asyncio.Event()
        self._shop, self._on_stir = shop, on_stir
        self._trigger: Incoming | None = None
        self._absorbed = 0
        self._explained = False
        self._alarm: asyncio.TimerHandle | None = None
        self._rung: asyncio.Future[None] | None = None
        self._grace_s: float | None = None
        self._epitaph: str | None = None

    def put(self, message: Incoming, late_for: Request | None) -> str | None:
        if len(self.mailbox) >= self._shop.limits.mailbox:
            return "Too many messages are waiting for this turn, so I did not keep that one. `stop` ends the turn."
        self.mailbox.append((message, late_for))
        self._react(message, WAITING)
        if self.turn and self.turn.state == "waiting for an answer" and not (self._explained or late_for):
            self._explained = True
            text = "I'll pass that on once the open request is answered. To drop the request instead, say `stop`."
            self._write_soon([], text, message.user)
        return None

    def next_turn(self) -> Turn | None:
        if self.mailbox:
            self._trigger, late_for = self.mailbox.popleft()
            self.turn = Turn(self._trigger, late_for, self._shop.gate, self._shop.queue, self)
            self._absorbed, self._explained, self._grace_s, self._epitaph = 0, False, None, None
        return self.turn

    async def revive(self, agent: Resumable, person: str, kept: list[Request]) -> bool:
        """Take up the turn that was parked on these requests before a restart, if its agent can."""
        first = kept[0]
        self._trigger = Incoming(
            key="",
            kind="typed",
            at=first.created_at,
            user=person,
            channel=self.channel,
            thread=self.thread,
            ts=self.thread,
            meeting=None if first.meeting_ended_at else first.meeting,
        )
        self.turn = Turn(self._trigger, None, self._shop.gate, self._shop.queue, self)
        self.turn.resumable = True
        self.turn.inherit(kept)
        return await agent.can_resume(self.turn)

    def take(self) -> list[Message]:
        count = min(len(self.mailbox), self._shop.limits.absorbed - self._absorbed)
        taken = [self.mailbox.popleft() for _ in range(count)]
        self._absorbed += count
        for message, _ in taken:
            self._react(message, PICKED_UP)
        if taken:
            self._write_soon([threads.close(message) for message, _ in taken])
        return [Message(message.text, message.user, message.ts, late_for=late_for) for message, late_for in taken]

    async def say(self, markdown: str) -> None:
        await self._shop.delivery.say(lines.speech(self.channel, self.thread, markdown))

    async def tell(self, text: str) -> None:
        with suppress(StoreError):
            await self._shop.store.log.append([lines.line(self.channel, self.thread, text)])

    async def remember(self, memory: object) -> None:
        await self._shop.store.writer.write([threads.remember(self.channel, self.thread, now(), memory)])

    def remember_soon(self, memory: object) -> None:
        self._write_soon([threads.remember(self.channel, self.thread, now(), memory)])

    async def recall(self) -> object:
        return await self._shop.store.threads.recall(self.channel, self.thread)

    def end(self, why: str, grace_s: float) -> None:
        """Stop the turn at shutdown. The thread is told why, unless the turn finishes or can be resumed."""
        if self.turn:
            self._epitaph, self._grace_s = None if self.turn.stopped else why, None
            self._set_alarm(grace_s, final=True)
            self.turn.suspend(why)

    def stirred(self) -> None:
        turn, limits = self.turn, self._shop.limits
        if turn and turn.stopped:
            self._set_alarm(limits.grace_s, final=True)
        elif turn:
            self._set_alarm(limits.silence_s if turn.watched else None)
        self._on_stir(self)

    def _set_alarm(self, seconds: float | None, *, final: bool = False) -> None:
        if self._grace_s is not None or self._rung is None:  # nothing moves the end of a grace period
            return
        if self._alarm:
            self._alarm.cancel()
        self._grace_s = seconds if final else None
        self._alarm = (
            None if seconds is None else asyncio.get_running_loop().call_later(seconds, self._ring, self._rung)
        )

    def _ring(self, rung: asyncio.Future[None]) -> None:
        if not rung.done():
            rung.set_result(None)

    async def run(self, agent: Agent) -> None:
        turn, trigger = self.turn, self._trigger
        assert turn
        assert trigger
        begun = [
            threads.close(trigger),
            threads.begin_turn(self.channel, self.thread, turn.user),
            threads.mark(self.channel, self.thread, Mark("turn", trigger.at)),
        ]
        turn.resumable = isinstance(agent, Resumable)
        if turn.resumed or await self._write(begun):
            last_word = self._epitaph if turn.stopped else await self._supervise(turn, agent, trigger)
            turn.stop("The turn ended without waiting for the answer.")
            await turn.drop_inherited()
            if not turn.suspended:
                await self._write([threads.end_turn(self.channel, self.thread)], last_word, turn.user)
        self.turn = None

    async def _supervise(self, turn: Turn, agent: Agent, trigger: Incoming) -> str | None:
        """Runs the agent, and returns what the thread should be told of how it ended."""

        async def work() -> str | None:
            try:
                turn.history[:0] = await self._shop.history(trigger)
                if reply := await _answer(agent, turn):
                    await turn.say(reply)
                    return None  # it finished, and "ask again" would invite a second run
            except (Exception, SystemExit, BaseExceptionGroup):
                log.exception("The agent failed in thread %s:%s", self.channel, self.thread)
                return "The agent hit an error and stopped. The server's log has the details."
            return self._epitaph

        self._rung = asyncio.get_running_loop().create_future()
        turn.started = True
        self.stirred()
        task = asyncio.create_task(work())
        try:
            ends: list[asyncio.Future[Any]] = [task, self._rung]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if self._alarm:
                self._alarm.cancel()
            self._rung = None
            cut_off = task.cancel()
        if not cut_off:
            return (self._epitaph or "The turn was cancelled.") if task.cancelled() else task.result()
        silent = f"The turn showed no sign of life for {describe_duration(self._shop.limits.silence_s)}, so I ended it."
        why = self._epitaph or ("The turn did not stop in time, so I cut it off." if turn.stopped else silent)
        turn.stop(why)
        await asyncio.wait([task], timeout=UNWIND_S)
        return f"{why} Whatever it was doing may be half done."

    async def _write(self, statements: list[Statement], text: str | None = None, to: str | None = None) -> bool:
        for pause in backoff(self._shop.limits.answer_s, first_s=self._shop.limits.first_retry_s):
            try:
                await self._shop.store.log.append(
                    [lines.line(self.channel, self.thread, text, to=to)] if text else [], statements
                )
            except StoreError as error:
                log.error("A turn is waiting for the database: %s", error)
                await asyncio.sleep(pause)
            else:
                return True
        return False

    def _write_soon(self, statements: list[Statement], text: str | None = None, to: str | None = None) -> None:
        """For callers that cannot wait. If it fails, the message stays in the inbox for the next start."""
        with suppress(StoreError):
            notices = [lines.line(self.channel, self.thread, text, to=to)] if text else []
            self._shop.store.log.append(notices, statements).cancel()

    def _react(self, message: Incoming, emoji: str) -> None:
        if message.kind == "typed":
            self._shop.delivery.react(self.channel, message.ts, emoji)


async def _answer(agent: Agent, turn: Turn) -> str | None:
    """A stop or a denial ends a turn politely, even from inside a task group."""
    reply: object = None
    try:
        await turn.checkpoint()
        reply = await agent(turn)
    except* Stopped:
        pass
    except* (Denied, Refused) as denials:
        first: BaseException = denials
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        reply = f"Not done: {first}"
    return str(reply) if reply else None
