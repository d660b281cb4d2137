"""Runs one thread's turns, one after another, until its mailbox is empty."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from sayso.bot.turns.agent import Agent, Resumable
from sayso.bot.turns.context import TurnContext
from sayso.bot.turns.control import State, Stopped, TurnControl
from sayso.bot.turns.mailbox import Mailbox
from sayso.bot.turns.resumable_requests import ResumableRequests
from sayso.bot.turns.services import TurnServices
from sayso.bot.turns.slots import Slots
from sayso.bot.turns.thread_store import ThreadStore
from sayso.bot.turns.turn import Turn
from sayso.bot.turns.watchdog import Watchdog
from sayso.gate.errors import Refused
from sayso.gate.owner import Owner
from sayso.gate.request import Denied, Request
from sayso.gate.routing.incoming import Incoming, began

log = logging.getLogger("sayso")

_BUSY = "I'm busy with other turns, and will start on this as soon as one is done."


@dataclass(slots=True)
class _CurrentTurn:
    trigger: Incoming  # the message that started it
    turn: Turn
    control: TurnControl
    context: TurnContext
    watchdog: Watchdog
    resumable: ResumableRequests | None
    explained: bool = False  # see `should_explain`


class ThreadSession:
    """Give it its first turn with `begin` or `resume`, and then call `run`."""

    def __init__(self, channel: str, thread: str, agent: Agent, services: TurnServices, slots: Slots) -> None:
        self.channel, self.thread = channel, thread
        self._agent, self._services, self._slots = agent, services, slots
        self._store = ThreadStore(channel, thread, services)
        self._mailbox = Mailbox(services.chat, self._store, services.limits)
        self._current: _CurrentTurn | None = None

    @property
    def control(self) -> TurnControl | None:
        """The current turn's state."""
        return self._current.control if self._current else None

    def begin(self, trigger: Incoming, late_for: Request | None) -> None:
        self._current = self._new_turn(trigger, late_for, ())

    async def resume(self, person: str, inherited: Sequence[Request]) -> bool:
        """Rebuild the turn that waited for these requests before a restart. Returns False if the agent cannot."""
        first = inherited[0]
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
        self._current = current = self._new_turn(trigger, None, inherited)
        if not (isinstance(self._agent, Resumable) and await self._agent.can_resume(current.turn)):
            return False
        current.control.set_paused(self._agent.was_paused(current.turn))
        return True

    def _new_turn(self, trigger: Incoming, late_for: Request | None, inherited: Sequence[Request]) -> _CurrentTurn:
        gate, owner = self._services.gate, Owner()
        resumable = ResumableRequests(gate, owner, inherited) if isinstance(self._agent, Resumable) else None
        control = TurnControl(
            trigger,
            gate,
            owner,
            resumable,
            resumed=bool(inherited),
            on_activity=self._on_activity,
            on_pause=self._on_pause,
        )
        context = TurnContext(trigger.user, inherited)
        turn = Turn(
            trigger,
            late_for,
            services=self._services,
            owner=owner,
            control=control,
            context=context,
            mailbox=self._mailbox,
            store=self._store,
            resumable=resumable,
        )
        return _CurrentTurn(trigger, turn, control, context, Watchdog(control, self._services.limits), resumable)

    def _on_activity(self) -> None:
        if self._current:
            self._current.watchdog.note_activity()
        self._slots.update(self, self.control)

    def _on_pause(self, paused: bool) -> None:
        if self._current and isinstance(self._agent, Resumable):
            self._agent.on_pause(self._current.turn, paused)

    # What happens in the thread

    def put(self, message: Incoming, late_for: Request | None) -> bool:
        """Add a message to the mailbox. Returns False if it is full."""
        return self._mailbox.put(message, late_for)

    def drop(self, unwanted: Callable[[Incoming], bool]) -> list[Incoming]:
        """Remove and return the unwanted messages that the agent has not read, including one that starts a turn."""
        dropped = self._mailbox.drop(unwanted)
        if current := self._current:
            control = current.control
            if not (control.started or control.stopped or control.resumed) and unwanted(current.trigger):
                control.stop("The message that asked for this turn was taken back.")
                dropped.append(current.trigger)
        return dropped

    def should_explain(self) -> bool:
        """Whether to tell people that the agent reads nothing until its request is answered. True once in a turn."""
        current = self._current
        if current is None or current.explained or current.control.state is not State.WAITING_FOR_ANSWER:
            return False
        current.explained = True
        return True

    def note_action_ended(self, request: Request) -> None:
        if self._current:
            result = self._services.chat.result_in_words(request) if request.run else None
            self._current.context.note_action_ended(request, result)

    def shut_down(self, why: str) -> None:
        if self._current:
            self._current.watchdog.shut_down(why)

    # Running

    async def run(self, is_closing: Callable[[], bool]) -> None:
        """Run turns until the mailbox is empty, or the server is closing."""
        try:
            while not is_closing() and (current := self._current or self._next_turn()):
                await self._slots.acquire(self, current.control, on_wait=partial(self._store.post_notice, _BUSY))
                if not is_closing():  # otherwise its message stays in the inbox for the next start
                    await self._run_turn(current)
                self._end_turn()
        finally:
            self._end_turn()

    def _next_turn(self) -> _CurrentTurn | None:
        if unread := self._mailbox.take_for_next_turn():
            self.begin(*unread)
        return self._current

    def _end_turn(self) -> None:
        self._current = None
        self._slots.update(self, None)

    async def _run_turn(self, current: _CurrentTurn) -> None:
        if not (current.control.resumed or await self._store.begin_turn(current.trigger)):
            return
        notice = await current.watchdog.run(partial(self._reply, current))
        current.control.stop("The turn ended without waiting for the answer.")
        if current.resumable:
            await current.resumable.cancel_inherited()
            if current.resumable.left_open:
                return  # the turn stays stored as running, so that the next start resumes it
        await self._store.end_turn(self._mailbox.taken, notice, to=current.trigger.user)

    async def _reply(self, current: _CurrentTurn) -> str | None:
        """Call the agent and post its reply. Returns a notice for the thread, if one is needed."""
        try:
            if reply := await self._call_agent(current):
                await current.turn.say(reply)
                return None  # the turn finished, so a shutdown's "ask again" could make its action run twice
            if (untold := current.context.untold) and not current.watchdog.shutdown_notice:
                requests = [await self._services.gate.get(id) for id in dict.fromkeys(untold)]
                return self._services.chat.endings_in_words([each for each in requests if each.run != "succeeded"])
        except (Exception, SystemExit, BaseExceptionGroup):
            log.exception("The agent failed in thread %s:%s", self.channel, self.thread)
            return "The agent hit an error and stopped. The server's log has the details."
        return current.watchdog.shutdown_notice

    async def _call_agent(self, current: _CurrentTurn) -> str | None:
        """A stop or a denial is a normal end, not an error, even when it is raised inside a task group."""
        reply: object = None
        try:
            current.context.add_earlier_messages(await self._services.chat.history(current.trigger))
            await current.control.checkpoint()
            reply = await self._agent(current.turn)
        except* Stopped:
            pass
        except* (Denied, Refused) as denials:
            first: BaseException = denials
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            if not (isinstance(first, Denied) and current.context.expired_here(first.decision.id)):
                reply = f"Not done: {first}"
        return str(reply) if reply else None
