"""Gives each thread one turn at a time, and bounds how many work at once."""

import asyncio
from collections import deque
from collections.abc import Callable

from sayso.bot.turns.session import Agent, ThreadSession, TurnServices
from sayso.bot.turns.turn import Resumable, Turn
from sayso.bot.turns.watchdog import UNWIND_S
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.tasks import Tasks
from sayso.storage import threads


class Runner:
    def __init__(self, agent: Agent | None, shop: TurnServices) -> None:
        self.has_agent = agent is not None
        self.closing = False
        self._agent, self._shop = agent, shop
        self._seats: dict[str, dict[str, ThreadSession]] = {}  # by channel, then thread
        self._seated = 0
        self._known: set[int] = set()  # hashes of the threads that have had a turn
        self._working: set[ThreadSession] = set()
        self._line: deque[ThreadSession] = deque()
        self._tasks = Tasks()

    async def recover(self) -> None:
        """Resume each turn that was parked on kept requests. Any other that died is never replayed."""
        gate = self._shop.gate
        self._known.update(map(hash, await self._shop.store.threads.with_turns()))
        kept: dict[tuple[str | None, str | None], list[Request]] = {}
        for request in gate.unfinished():
            if request.owner == "kept":
                kept.setdefault((request.channel, request.thread), []).append(request)
        revived = []
        text = "Sayso restarted during this turn, and has not repeated it. Check what was done, then ask again."
        for channel, thread, person in await self._shop.store.threads.running_turns():
            seat, requests = ThreadSession(channel, thread, self._shop, self._stirred), kept.get((channel, thread))
            if requests and isinstance(self._agent, Resumable) and await seat.revive(self._agent, person, requests):
                revived.append(seat)
                del kept[channel, thread]
            else:
                notice = self._shop.chat.notice(channel, thread, text, to=person)
                await self._shop.store.log.append([notice], [threads.end_turn(channel, thread)])
        why = "Sayso restarted, and the turn that asked cannot go on."
        await asyncio.gather(*(gate.cancel(each.id, why, announce=True) for left in kept.values() for each in left))
        for seat in revived:
            self._open(seat)

    async def close(self) -> None:
        self.closing = True
        for seats in self._seats.values():
            for seat in seats.values():
                seat.shut_down("Sayso is shutting down, so this turn has ended. Ask again when it is back.")
        await self._tasks.close(self._shop.limits.drain_s + UNWIND_S + 1)

    def turns(self, channel: str, thread: str | None) -> list[Turn]:
        """The thread's turn or, with no thread, every turn in the channel."""
        seats = self._seats.get(channel, {})
        here = seats.values() if thread is None else [seats[thread]] if thread in seats else []
        return [seat.turn for seat in here if seat.turn]

    def has_turn(self, channel: str, thread: str) -> bool:
        return thread in self._seats.get(channel, ())

    def may_have_had_turn(self, channel: str, thread: str) -> bool:
        """Never wrongly false. It spares a look-up for each reply in other people's threads."""
        return hash((channel, thread)) in self._known

    def deliver(self, message: Incoming, late_for: Request | None) -> str | None:
        """To the running turn's mailbox, or a fresh turn. Returns why not, if it cannot be taken."""
        seat = self._seats.get(message.channel, {}).get(message.thread)
        if seat is None:
            if self._seated >= self._shop.limits.turns:
                return "Too many turns are open, so I did not start one for that. Please try again later."
            seat = ThreadSession(message.channel, message.thread, self._shop, self._stirred)
            self._open(seat)
            seat.mailbox.append((message, late_for))
            seat.next_turn()
            return None
        return seat.put(message, late_for)

    def should_explain(self, channel: str, thread: str) -> bool:
        """See `ThreadSession.should_explain`."""
        seat = self._seats.get(channel, {}).get(thread)
        return seat is not None and seat.should_explain()

    def drop(self, channel: str, thread: str, unwanted: Callable[[Incoming], bool]) -> list[Incoming]:
        """See `ThreadSession.drop`."""
        seat = self._seats.get(channel, {}).get(thread)
        return seat.drop(unwanted) if seat else []

    def _open(self, seat: ThreadSession) -> None:
        self._known.add(hash((seat.channel, seat.thread)))
        self._seats.setdefault(seat.channel, {})[seat.thread] = seat
        self._seated += 1
        self._tasks.spawn(self._serve(seat))

    async def _serve(self, seat: ThreadSession) -> None:
        assert self._agent
        try:
            # Nothing is awaited between finding the mailbox empty and giving up the seat, so no message falls between.
            while not self.closing and (seat.turn or seat.next_turn()):
                await self._admit(seat)
                if not self.closing:  # otherwise its message stays in the inbox for the next start
                    await seat.run(self._agent)
                self._stirred(seat)
        finally:
            self._seated -= 1
            del self._seats[seat.channel][seat.thread]
            if not self._seats[seat.channel]:
                del self._seats[seat.channel]
            seat.turn = None
            self._stirred(seat)

    async def _admit(self, seat: ThreadSession) -> None:
        resumed = seat.turn and seat.turn.resumed  # it had a place, and is about to park again
        if resumed or (len(self._working) < self._shop.limits.working_turns and not self._line):
            self._working.add(seat)
            return
        seat.called.clear()
        self._line.append(seat)
        await seat.tell("I'm busy with other turns, and will start on this as soon as one is done.")
        await seat.called.wait()

    def _stirred(self, seat: ThreadSession) -> None:
        turn = seat.turn
        if turn is None or turn.resting:
            self._working.discard(seat)
        elif turn.started:
            self._working.add(seat)  # a turn that has its answer never waits for a place
        elif turn.stopped and seat in self._line:
            self._line.remove(seat)
            seat.called.set()
        while self._line and len(self._working) < self._shop.limits.working_turns:
            self._working.add(called := self._line.popleft())
            called.called.set()
