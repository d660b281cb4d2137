"""Keeps a session for each thread that has a turn, and passes messages to it."""

import asyncio
from collections.abc import Callable

from sayso.bot.turns.agent import Agent
from sayso.bot.turns.control import TurnControl
from sayso.bot.turns.services import TurnServices
from sayso.bot.turns.session import ThreadSession
from sayso.bot.turns.slots import Slots
from sayso.bot.turns.watchdog import CLEAN_UP_S
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.tasks import Tasks
from sayso.storage import threads


class Runner:
    def __init__(self, agent: Agent | None, services: TurnServices) -> None:
        self.has_agent = agent is not None
        self._agent, self._services = agent, services
        self._sessions: dict[str, dict[str, ThreadSession]] = {}  # by channel, then thread
        self._session_count = 0
        self._had_turn: set[int] = set()  # hashes of the threads that have had a turn
        self._slots = Slots(services.limits)
        self._tasks = Tasks()
        self._closing = False

    async def recover(self) -> None:
        """Resume the turns that have resumable requests. Other interrupted turns get a notice, and do not run again."""
        gate, store = self._services.gate, self._services.store
        self._had_turn.update(map(hash, await store.threads.with_turns()))
        kept: dict[tuple[str | None, str | None], list[Request]] = {}
        for request in gate.unfinished():
            if request.owner == "kept":
                kept.setdefault((request.channel, request.thread), []).append(request)
        resumed = []
        text = "Sayso restarted during this turn, and has not repeated it. Check what was done, then ask again."
        for channel, thread, person in await store.threads.running_turns():
            requests = kept.get((channel, thread)) if self.has_agent else None
            if requests and await (session := self._new_session(channel, thread)).resume(person, requests):
                resumed.append(session)
                del kept[channel, thread]
            else:
                notice = self._services.chat.notice(channel, thread, text, to=person)
                await store.log.append([notice], [threads.end_turn(channel, thread)])
        why = "Sayso restarted, and the turn that asked cannot go on."
        await asyncio.gather(*(gate.cancel(each.id, why, announce=True) for left in kept.values() for each in left))
        for session in resumed:
            self._start(session)

    async def close(self) -> None:
        self._closing = True
        for sessions in self._sessions.values():
            for session in sessions.values():
                session.shut_down("Sayso is shutting down, so this turn has ended. Ask again when it is back.")
        await self._tasks.close(self._services.limits.drain_s + CLEAN_UP_S + 1)

    def turns(self, channel: str, thread: str | None) -> list[TurnControl]:
        """The thread's turn. If `thread` is None, every turn in the channel."""
        sessions = self._sessions.get(channel, {})
        here = sessions.values() if thread is None else [sessions[thread]] if thread in sessions else []
        return [session.control for session in here if session.control]

    def threads(self) -> list[tuple[str, str]]:
        """The channel and thread of every turn."""
        return [(channel, thread) for channel, sessions in self._sessions.items() for thread in sessions]

    def has_turn(self, channel: str, thread: str) -> bool:
        return thread in self._sessions.get(channel, ())

    def may_have_had_turn(self, channel: str, thread: str) -> bool:
        """False is certain, and True may be wrong. This saves a database read for most replies in other threads."""
        return hash((channel, thread)) in self._had_turn

    def deliver(self, message: Incoming, late_for: Request | None) -> str | None:
        """Put the message in its thread's mailbox, or start a turn for it. If it is refused, returns the reason."""
        if session := self._find(message.channel, message.thread):
            if session.put(message, late_for):
                return None
            return "Too many messages are waiting for this turn, so I did not keep that one. Send it again later."
        if self._session_count >= self._services.limits.turns:
            return "Too many turns are open, so I did not start one for that. Please try again later."
        session = self._new_session(message.channel, message.thread)
        session.begin(message, late_for)
        self._start(session)
        return None

    def should_explain(self, channel: str, thread: str) -> bool:
        """See `ThreadSession.should_explain`."""
        session = self._find(channel, thread)
        return session is not None and session.should_explain()

    def drop(self, channel: str, thread: str, unwanted: Callable[[Incoming], bool]) -> list[Incoming]:
        """Remove and return the unwanted messages that the agent has not read. The caller closes their inbox rows."""
        session = self._find(channel, thread)
        return session.drop(unwanted) if session else []

    def note_action_ended(self, request: Request) -> None:
        """A queued action has ended. Tell the turn that now runs in the thread that queued it."""
        if request.origin and (session := self._find(*request.origin)):
            session.note_action_ended(request)

    def _find(self, channel: str, thread: str) -> ThreadSession | None:
        return self._sessions.get(channel, {}).get(thread)

    def _new_session(self, channel: str, thread: str) -> ThreadSession:
        assert self._agent is not None
        return ThreadSession(channel, thread, self._agent, self._services, self._slots)

    def _start(self, session: ThreadSession) -> None:
        self._had_turn.add(hash((session.channel, session.thread)))
        self._sessions.setdefault(session.channel, {})[session.thread] = session
        self._session_count += 1
        self._tasks.spawn(self._run(session))

    async def _run(self, session: ThreadSession) -> None:
        try:
            await session.run(is_closing=lambda: self._closing)
        finally:
            # Nothing is awaited between finding the mailbox empty and this removal, so no message can be lost.
            self._session_count -= 1
            del self._sessions[session.channel][session.thread]
            if not self._sessions[session.channel]:
                del self._sessions[session.channel]
