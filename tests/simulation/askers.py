"""Everyone who asks: an agent's turns, its queued actions, waits inside the server, and clients with leases."""

import asyncio
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from sayso.bot.turns.agent import Resumable
from sayso.gate.asking import make_ask
from sayso.gate.errors import Unavailable
from sayso.gate.request import Decision, Denied
from tests.simulation.clock import Loop
from tests.simulation.record import ADMIN, GROUP, GUEST, IN_GROUP, MEMBERS, NEVER, Ask

# What a caller passes as `approvers`, and who may then approve.
APPROVERS = (
    (None, {ADMIN}),
    (["UBOB"], {"UBOB"}),
    ([GROUP], set(IN_GROUP)),
    ([ADMIN, "UCAROL", GUEST], {ADMIN, "UCAROL"}),
    ([ADMIN, GROUP], {ADMIN, *IN_GROUP}),
)
LEASE_S = 30


class Askers(Resumable):
    """Also the agent."""

    def __init__(self, world):
        self.outside = Loop(world.clock, world.crashed)
        self._world, self._record, self._random = world, world.record, world.random
        self._leaving = {}  # for each ask that waits, how to make its asker leave
        self._kept = {}  # by thread: what the agent has stored, to go on with after a restart

    def die(self):
        for ask in self._record.asks:
            if ask.owner not in ("lease", "kept") and ask.waiting:
                ask.gone = min(ask.gone, self._record.now)

    def leave(self, ask):
        if cancel := self._leaving.pop(ask, None):
            self._record.step(f"asker left: {ask.owner}", ask.number)
            ask.gone = min(ask.gone, self._record.now)
            cancel()

    def start(self, channel, thread):
        """A request that no message asked for."""
        server, requester = self._world.server, self._random.choice((None, *MEMBERS))
        owner = "wait" if server.service and self._random.random() < 0.4 else "lease"
        ask, options = self._new(owner, requester, self._record.now)
        options |= {"channel": channel, "thread": thread, "requester": requester}
        work = self._wait(server.service.gate, ask, options) if owner == "wait" else self._lease(ask, options)
        (server.loop if owner == "wait" else self.outside).create_task(work).add_done_callback(self._ended)

    def _ended(self, task):
        if not task.cancelled() and (error := task.exception()) and not task.get_loop().dead:
            self._world.crashed(error)

    def _new(self, owner, requester, since):
        random, number = self._random, len(self._record.asks)
        named, approvers = random.choice(APPROVERS)
        quorum, timeout = random.choice((1, 1, min(2, len(approvers)))), random.choice((10, 30, 90, 90, 300))
        args = {"job": number, "target": f"host-{random.randrange(10**6)}"}
        self._record.asks.append(ask := Ask(number, owner, args, requester, approvers, quorum, timeout, since))
        self._record.step(f"asked: {owner}", f"{args} {sorted(approvers)} quorum {quorum}, {timeout} s")
        if random.random() < 0.15:
            self._world.clock.after(random.choice((0.01, 0.3, 20)) * random.random(), self.leave, ask)
        return ask, {"approvers": named, "quorum": quorum, "timeout": timeout}

    def _witness(self, kind, *facts):
        if asyncio.get_running_loop().dead:
            raise asyncio.CancelledError
        self._record.step(kind, facts)
        self._record.news.append((kind, *facts))

    def _told(self, ask, decision):
        self._witness("told", ask.number, decision.id, decision.status, decision.cause, decision.by, decision.reason)

    async def _run(self, id, args):
        self._witness("ran", id, args)
        await asyncio.sleep(self._random.choice((0.01, 1, 15)) * self._random.random())

    # Inside the server

    async def deploy(self, **args):
        await self._run(None, args)

    async def can_resume(self, turn):
        ask, _ = self._kept.get((turn.channel, turn.thread), (None, None))
        return ask is not None and ask.gone == NEVER

    async def __call__(self, turn):
        def hear(typed_at):
            self._witness("heard", turn.channel, turn.thread, typed_at)

        if turn.resumed:
            self._record.step("turn resumed")
            return await self._wait(turn, *self._kept[turn.channel, turn.thread])
        hear(since := turn.since.timestamp())
        for _ in range(self._random.choice((1, 1, 2)) if turn.text.startswith("deploy") else 0):
            plan = self._random.choice(("ask", "ask two", "keep", "queue", "queue", "say"))
            if plan == "say":
                await turn.say("Looking into it.")
            elif plan == "keep":
                ask, options = self._kept[turn.channel, turn.thread] = self._new("kept", turn.user, since)
                options["key"] = f"job-{ask.number}"
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._wait(turn, ask, options))
            elif plan == "queue":
                await self._queue(turn, *self._new("queue", turn.user, since))
            else:
                async with asyncio.TaskGroup() as group:
                    for _ in plan.split():
                        group.create_task(self._wait(turn, *self._new("turn", turn.user, since)))
            await turn.checkpoint()
            for message in turn.take_messages() if self._random.random() < 0.6 else ():
                hear(float(message.ts))
        return self._random.choice((None, "Done."))

    @contextmanager
    def _waiting(self, ask):
        ask.waiting = True
        try:
            yield
        finally:
            self._leaving.pop(ask, None)
            ask.waiting = False

    async def _queue(self, turn, ask, options):
        with self._waiting(ask), suppress(Unavailable):
            await turn.queue("deploy", ask.args, **options)

    async def _wait(self, asker, ask, options):
        self._leaving[ask] = asyncio.current_task().cancel
        with self._waiting(ask):
            try:
                async with asker.approved("deploy", ask.args, **options) as decision:
                    self._leaving.pop(ask, None)
                    self._told(ask, decision)
                    await self._run(decision.id, ask.args)
            except Denied as denial:
                self._told(ask, denial.decision)

    # In another process, calling what the HTTP API calls

    async def _call(self, work):
        """Until it gets through. A reply can be lost after the server has acted."""
        while True:
            with suppress(ConnectionError, Unavailable):
                result = await self.outside.reach(partial(self._world.server.call, work))
                if self._random.random() >= self._world.slack.astray / 2:
                    return result
                self._record.step("reply to a client lost")
            await asyncio.sleep(self._random.uniform(0.2, 3))

    async def _lease(self, ask, options):
        body = make_ask({**options, "key": f"job-{ask.number}"}, tool="deploy", args=ask.args)
        body, ask.lease = replace(body, lease_s=LEASE_S), LEASE_S
        # Two holders are a retried CI job, with the same key, whose first run is still alive.
        holders = [f"holder-{number}" for number in range(self._random.choice((1, 1, 2)))]
        with self._waiting(ask):
            request, _ = await self._call(lambda service: service.gate.file(body, client="ci"))
            self._leaving[ask] = asyncio.current_task().cancel
            try:
                await asyncio.gather(*(self._hold(ask, request.id, holder) for holder in holders))
            except asyncio.CancelledError:
                if not self.outside.dead and self._random.random() < 0.5:  # or else it died, and its lease runs out
                    for holder in holders:
                        await self._call(lambda service, holder=holder: service.gate.cancel(request.id, holder=holder))

    async def _hold(self, ask, id, holder):
        fresh_s, slow = self._random.choice((0, 2)), self._random.random() < 0.3

        def poll(service):
            ask.renewals.append(self._record.now)
            self._record.step("lease renewed", ask.number)
            return service.gate.poll(id, holder, LEASE_S / 3, fresh_s)

        while (request := await self._call(poll)).unstarted:
            await asyncio.sleep(self._random.uniform(0, 10) if slow else 0.01)  # a client that is suspended for a while
        self._told(ask, Decision.of(request, granted=request.granted_to(holder)))
        if request.granted_to(holder):
            self._leaving.pop(ask, None)
            await self._run(id, ask.args)
            await self._call(lambda service: service.gate.finish(id, True))
