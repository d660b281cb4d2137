"""One agent turn: what its agent may call, and what `stop` and `pause` do to it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Protocol, Unpack

from msgspec.structs import replace

from sayso.bot.chat import Message
from sayso.bot.turns.kept import ResumableRequests
from sayso.bot.turns.queue import Queue
from sayso.gate.asking import Ask, Asker, Options, fingerprint
from sayso.gate.errors import Refused, Unavailable
from sayso.gate.gate import Gate
from sayso.gate.owner import Owner
from sayso.gate.request import Act, Decision, Request
from sayso.gate.routing.incoming import Incoming


class Stopped(BaseException):
    """The turn has been stopped. Not an `Exception`, so that an agent's catch-all lets it through."""


class Resumable(ABC):
    """An agent that can go on after a restart. What it asks with a `key` is kept, and found again by that key."""

    @abstractmethod
    async def __call__(self, turn: "Turn") -> str | None: ...

    @abstractmethod
    async def can_resume(self, turn: "Turn") -> bool:
        """Whether it stored enough to go on with this turn."""


class ThreadSession(Protocol):
    """What a turn needs from the thread that it runs in."""

    def take(self) -> list[Message]: ...
    def note_activity(self) -> None: ...
    async def say(self, markdown: str) -> None: ...
    async def remember(self, memory: object) -> None: ...
    def remember_soon(self, memory: object) -> None: ...
    async def recall(self) -> object: ...


class Turn(Asker):
    def __init__(
        self,
        trigger: Incoming,
        late_for: Request | None,
        gate: Gate,
        queue: Queue,
        seat: ThreadSession,
        inherited: Sequence[Request],
    ) -> None:
        self.text, self.user = trigger.text, trigger.user
        self.channel, self.thread = trigger.channel, trigger.thread
        self.late_for = late_for  # `text` is a yes or no that came after this request had ended
        self.history: list[Message] = []
        self.since = trigger.at
        self.started = False
        self.resumable = bool(inherited)
        self.resumed = bool(inherited)  # it began before a restart
        self.on_pause: Callable[[bool], None] = lambda paused: None
        self.expired_here: set[str] = set()  # the thread has had a notice for each of these requests
        self._meeting = trigger.meeting
        self._gate, self._queue, self._seat = gate, queue, seat
        self._owner = Owner()
        self.kept = ResumableRequests(gate, self._owner, inherited)
        self._parked = 0
        self._shutting_down = False
        self._busy: dict[asyncio.Timeout, bool] = {}  # and whether `stop` may cut it short
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._denied: dict[str, Decision] = {}
        self._heard_from = {person for each in inherited for person in each.steered_by}

    # For the agent

    async def say(self, markdown: str) -> None:
        """Post in the thread. Long text is split, and cannot ping a channel."""
        self._seat.note_activity()
        await self._seat.say(markdown)

    def take_messages(self) -> list[Message]:
        """What people have typed since the last call, in order. Never blocks or raises."""
        self._seat.note_activity()
        taken = [] if self.stopped else self._seat.take()
        self._heard_from.update(each.user for each in taken)
        return taken

    async def checkpoint(self) -> None:
        """Show that the turn is alive; wait while it is paused; raise `Stopped` once it is stopped."""
        await asyncio.sleep(0)  # or a loop with no other await would never hear `stop`
        while not self._unpaused.is_set():
            with self._parking():
                await self._unpaused.wait()
        self._seat.note_activity()
        if self._owner.gone:
            raise Stopped(self._owner.gone)

    async def queue(
        self,
        action: Callable[..., Any] | str,
        args: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Request:
        """Ask without waiting. The bot runs the `@bot.action` once it is approved, even after a restart."""
        await self.checkpoint()
        ask = self._here(self._queue.prepare(action, args, options))
        if earlier := self._denied.get(fingerprint(ask)):
            return await self._gate.get(earlier.id)
        request, _ = await self._gate.file(
            ask, queued=True, origin=(self.channel, self.thread), steered_by=self._steered_by
        )
        if self._owner.gone:  # stopped while it was being stored
            if not self._shutting_down:  # which the queue outlives
                await self._gate.cancel(request.id, self._owner.gone, act=self._owner.stopped_by)
            raise Stopped(self._owner.gone)
        return request

    async def remember(self, memory: object) -> None:
        """Keep a JSON value for this thread's later turns, in place of the last one."""
        await self._seat.remember(memory)

    def remember_soon(self, memory: object) -> None:
        """`remember`, for a caller that cannot wait."""
        self._seat.remember_soon(memory)

    async def recall(self) -> Any:
        return await self._seat.recall()

    async def name_of(self, user: str) -> str:
        """Their name or, if Slack will not say, their id."""
        try:
            return (await self._gate.directory.person(user)).name
        except Unavailable:
            return user

    @asynccontextmanager
    async def busy(self, seconds: float, *, harmless: bool = False) -> AsyncIterator[None]:
        """Slow work that is not silence. Raises `TimeoutError` after `seconds` or, if it is harmless, at `stop`."""
        async with asyncio.timeout(0 if harmless and self.stopped else seconds) as limit:
            self._busy[limit] = harmless
            self._seat.note_activity()
            try:
                yield
            finally:
                del self._busy[limit]
                self._seat.note_activity()

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        await self._gate.report(id, ok, detail)

    async def _ask(self, ask: Ask, *, reports: bool = False) -> Decision:
        await self.checkpoint()
        ask = self._here(ask)
        action = fingerprint(ask)
        if action in self._denied:
            return self._denied[action]
        with self._parking():
            decision = await self._park(ask, reports)
        if decision.cause == "person" and decision.status == "denied":
            self._denied[action] = decision
        if decision.cause == "expired" and (ask.channel, ask.thread) == (self.channel, self.thread):
            self.expired_here.add(decision.id)
        if decision.status == "answered" and decision.by:
            self._heard_from.add(decision.by)
        if not decision.granted:  # a pause holds an approval before it is granted, where a no can still reach it
            await self.checkpoint()
        elif self._owner.gone:
            await self._gate.hand_back(decision.id, self._owner.gone, self._owner.stopped_by)
            raise Stopped(self._owner.gone)
        return decision

    async def _park(self, ask: Ask, reports: bool) -> Decision:
        if earlier := self.kept.take(ask.key):
            if fingerprint(earlier) == fingerprint(ask):
                return await self._gate.wait(earlier.id, self._owner)
            await self.kept.drop(earlier, "Its arguments came out differently after a restart, so it is asked again.")
        kept = self.resumable and ask.key is not None
        origin = None if (ask.channel, ask.thread) == (self.channel, self.thread) else (self.channel, self.thread)
        return await self._gate.park(
            ask, turn=self._owner, reports=reports, kept=kept, origin=origin, steered_by=self._steered_by
        )

    @property
    def _steered_by(self) -> tuple[str, ...]:
        return tuple(sorted(self._heard_from - {self.user}))

    def _here(self, ask: Ask) -> Ask:
        if ask.requester not in (None, self.user):
            raise Refused("A turn's requester is the person who started it.")
        if ask.channel not in (None, self.channel):
            return replace(ask, requester=self.user)
        thread, meeting = ask.thread or self.thread, ask.meeting or self._meeting
        return replace(ask, requester=self.user, channel=self.channel, thread=thread, meeting=meeting)

    # For the bot

    @property
    def stopped(self) -> bool:
        return self._owner.gone is not None

    @property
    def resting(self) -> bool:
        return self._parked > 0 and not self._busy

    @property
    def watched(self) -> bool:
        """Whether silence now would mean that it is stuck."""
        return not (self._parked or self._busy)

    @property
    def state(self) -> str:
        if self.stopped:
            return "stopping"
        if not self._unpaused.is_set():
            return "paused"
        if not self.started:
            return "waiting for a free place"
        return "waiting for an answer" if self.resting else "working"

    def start(self) -> None:
        self.started = True
        self._seat.note_activity()

    @contextmanager
    def _parking(self) -> Iterator[None]:
        """Time spent in here is not silence."""
        self._parked += 1
        self._seat.note_activity()
        try:
            yield
        finally:
            self._parked -= 1
            self._seat.note_activity()

    def owns(self, request: Request) -> bool:
        return request.id in self._owner.requests

    def heard(self, request: Request, line: str | None) -> None:
        """A queued action in this thread has ended."""
        if line:
            self.history.append(Message(line, user="", from_bot=True))
        decision = Decision.of(request, granted=False)
        if decision.cause == "person" and decision.status == "denied":
            self._denied[fingerprint(request)] = decision

    def set_paused(self, paused: bool) -> bool:
        """Whether that changed anything."""
        changed = paused == self._unpaused.is_set() and not self.stopped
        if changed:
            self._unpaused.clear() if paused else self._unpaused.set()
            self._gate.set_paused(self._owner, paused)
            self.on_pause(paused)
        return changed

    def stop(self, reason: str, act: Act | None = None) -> None:
        """Deny its requests now. It ends at its next boundary."""
        self._gate.leave(self._owner, reason, act)
        self._halt()

    def suspend(self, reason: str) -> None:
        """`stop`, except that its kept requests stay open."""
        self._shutting_down = not self.stopped
        if self.resumable and not self.stopped:
            self.kept.leave(reason)
            self._halt()
        else:
            self.stop(reason)

    def _halt(self) -> None:
        for limit, harmless in self._busy.items():
            if harmless and not limit.expired():
                limit.reschedule(0)
        self._unpaused.set()
        self._seat.note_activity()
