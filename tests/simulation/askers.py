"""Everyone who asks: an agent's turns, its queued actions, waits inside the server, and clients with leases."""

import asyncio
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from sayso.bot.turns.agent import Resumable
from sayso.gate.asking import make_ask
from sayso.gate.errors import Unavailable
from sayso.gate.request import Decision, Denied
from tests.simulation.admin import CHORES
from tests.simulation.clock import Loop
from tests.simulation.record import ADMIN, GROUP, GUEST, IN_GROUP, MEMBERS, NEVER, Ask
from tests.simulation.rules import AMOUNTS, LINES

# What a caller passes as `approvers`, and who may then approve.
APPROVERS = (
    (None, {ADMIN}),
    (["UBOB"], {"UBOB"}),
    ([GROUP], set(IN_GROUP)),
    ([ADMIN, "UCAROL", GUEST], {ADMIN, "UCAROL"}),
    ([ADMIN, GROUP], {ADMIN, *IN_GROUP}),
)
OWNERS = ("turn", "kept", "queue", "lease", "wait")
CHOICES = ((), (), ("Staging", "Production", "Both of them"), ("Yes", "No"))
LEASE_S = 30


class Job(NamedTuple):
    """What is to be asked."""

    tool: str
    args: dict
    options: dict
    approvers: set  # who may then approve
    choices: tuple | None = None  # of a question. It takes any text if there are none
    asleep_s: float = 0  # how long a client is suspended before its first poll
    holders: int | None = None  # how many runs of a client wait for it, if that is not left to chance
    runs_s: float = 0
    leaves: float = 0  # the chance that its asker does not wait


class Chore(NamedTuple):
    """What a series of like requests shares."""

    tool: str
    line: str  # if the tool is the shell
    requester: str | None
    client: str | None


class Askers(Resumable):
    """Also the agent."""

    def __init__(self, world):
        self.outside = Loop(world.clock, world.crashed)
        self._world, self._record, self._random = world, world.record, world.random
        self._leaving = {}  # for each ask that waits, how to make its asker leave
        self._kept = {}  # by thread: what the agent has stored, to go on with after a restart
        self._orders = {}  # by the text of a message: the one thing that the agent will do for it

    def die(self):
        for ask in self._record.asks:
            if ask.owner not in ("lease", "kept") and ask.waiting:
                ask.gone = min(ask.gone, self._record.now)

    def leave(self, ask):
        if cancel := self._leaving.pop(ask, None):
            self._record.step(f"asker left: {ask.owner}", ask.number)
            ask.gone = min(ask.gone, self._record.now)
            cancel()

    def start(self, channel, thread, chore=None):
        """A request that no message asked for."""
        random = self._random
        requester, client = random.choice((None, *MEMBERS)), random.choice((None, None, "ci", "ci", "cron"))
        if chore:
            requester, client = chore.requester, chore.client
        return self._start(self._job(chore), channel, thread, requester, client)

    def order(self, job, owner, channel, thread, requester):
        """Have this very job asked, by this kind of owner."""
        if owner in ("lease", "wait"):
            self._start(job, channel, thread, requester, "ci" if owner == "lease" else None)
        else:
            self._orders[text := f"order {len(self._orders)}"] = owner, job
            self._world.people.type(requester, channel, thread, text, "remark", mention=True)

    def _start(self, job, channel, thread, requester, client):
        server = self._world.server
        client = client if server.service else client or "ci"
        owner = "lease" if client else "wait"
        ask, options = self._new(requester, self._record.now, channel, thread, client, owner, job)
        options |= {"channel": channel, "thread": thread, "requester": requester}
        if client:
            return self.spawn(self.outside, self._lease(ask, options, job))
        return self.spawn(server.loop, self._wait(server.service.gate, ask, options))

    def start_chores(self, channel, thread):
        """A script that asks for much the same thing again and again. Now and then one part differs."""
        random = self._random
        chore = self._chore(random.choice((None, *MEMBERS)), random.choice((None, "ci", "cron")))

        def ask(left):
            if not left or self._world.healed:
                return
            where, this = thread, chore
            match random.choice(("thread", "requester", "client", *[""] * 9)):
                case "thread":
                    where = self._world.people.another_thread(channel)
                case "requester":
                    this = chore._replace(requester=random.choice(MEMBERS))
                case "client":
                    this = chore._replace(client=random.choice((None, "ci", "cron")))
            go_on = partial(self._world.clock.after, random.choice((1, 10, 30)) * random.random(), ask, left - 1)
            task = self.start(channel, where, this)
            if random.random() < 0.3:  # without waiting for this one
                go_on()
            else:
                task.add_done_callback(lambda _: go_on())

        ask(random.randint(4, 10))

    def _chore(self, requester, client=None):
        return Chore(self._random.choice(CHORES), self._random.choice([*LINES]), requester, client)

    def spawn(self, loop, work):
        (task := loop.create_task(work)).add_done_callback(self._ended)
        return task

    def _ended(self, task):
        if not task.cancelled() and (error := task.exception()) and not task.get_loop().dead:
            self._world.crashed(error)

    def _job(self, chore, *, queued=False):
        random, args = self._random, {}
        options = {"timeout": random.choice((10, 30, 90, 90, 300))}
        if self._world.has_questions and not queued and random.random() < (0.1 if chore else 0.35):
            options["approvers"], approvers = random.choice(APPROVERS)
            return Job("question", args, options, approvers, random.choice(CHOICES), leaves=0.15)
        if chore:
            tool, approvers = self._vary(chore, args, options)
        else:
            tool, (options["approvers"], approvers) = "deploy", random.choice(APPROVERS)
            options["quorum"] = random.choice((None, 1, min(2, len(approvers))))
        if self._world.has_edits and tool in ("deploy", "restock"):
            args["replicas"], options["editable"] = 0, ["replicas"]
        return Job(tool, args, options, approvers, leaves=0.05 if chore else 0.15)

    def _new(self, requester, since, channel, thread, client, owner, job):
        random, number = self._random, len(self._record.asks)
        tool, options, approvers = job.tool, dict(job.options), job.approvers
        args = {"job": number, "target": f"host-{random.randrange(10**6)}", **job.args}
        quorum, timeout = options.get("quorum") or 1, options["timeout"]
        names_people = bool(options.get("approvers") or options.get("quorum"))
        terms, place = (requester, approvers, quorum, timeout), (channel, thread, client)
        ask = Ask(number, owner, args, *terms, since, self._record.now, tool, *place, names_people)
        ask.runs_s = job.runs_s
        if job.choices is not None:
            ask.args, ask.question, ask.choices = {}, f"About job: {number}. Where to?", job.choices
            if owner in ("turn", "kept"):
                ask.approvers = approvers | {requester}
        self._record.asks.append(ask)
        self._record.step(
            f"asked: {owner}", f"{tool} {number} {ask.args or ask.choices} {options} for {requester}, {place}"
        )
        if random.random() < job.leaves:
            self._world.clock.after(random.choice((0.01, 0.3, 20)) * random.random(), self.leave, ask)
        return ask, options

    def _vary(self, chore, args, options):
        """Fill in one call of a chore. Gives its tool, and who may approve it."""
        random, approvers = self._random, {ADMIN, *IN_GROUP}
        tool = chore.tool if random.random() < 0.9 else random.choice(CHORES)
        if tool == "shell":
            args["command"] = chore.line if random.random() < 0.5 else random.choice([*LINES])
            options["shell"] = "command"
        elif amount := random.choice(AMOUNTS):
            args["amount"] = amount
        if random.random() < 0.15:
            options["exclude"] = [random.choice(sorted(approvers))]
        elif random.random() < 0.08:
            options["quorum"] = 2
        return tool, approvers.difference(options.get("exclude", ()))

    def _witness(self, kind, *facts):
        if asyncio.get_running_loop().dead:
            raise asyncio.CancelledError
        self._record.step(kind, facts)
        self._record.news.append((kind, *facts))

    def _told(self, ask, decision):
        outcome = decision.status, decision.cause, decision.by, decision.reason, decision.answer
        self._witness("told", ask.number, decision.id, *outcome)

    async def _run(self, id, args):
        self._witness("ran", id, args)
        least_s = self._record.asks[args["job"]].runs_s
        await asyncio.sleep(least_s + self._random.choice((0.01, 1, 15)) * self._random.random())

    # Inside the server

    async def perform(self, **args):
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
        chore = self._chore(turn.user) if turn.text.startswith("chores") else None
        new = partial(self._new, turn.user, since, turn.channel, turn.thread, None)
        if turn.text in self._orders:
            await self._ask_in(turn, *new(*self._orders[turn.text]))
            return None
        steps = (3, 5, 8) if chore else (1, 1, 2) if turn.text.startswith("deploy") else (0,)
        for _ in range(self._random.choice(steps)):
            plan = self._random.choice(("turn", "turn turn", "kept", "queue", "queue", "say"))
            if plan == "say":
                await turn.say("Looking into it.")
            elif plan == "queue":
                await self._ask_in(turn, *new(plan, self._job(chore, queued=True)))
            else:
                async with asyncio.TaskGroup() as group:
                    for owner in plan.split():
                        group.create_task(self._ask_in(turn, *new(owner, self._job(chore))))
            await asyncio.sleep(self._random.uniform(0, 8) if chore else 0)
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

    async def _ask_in(self, turn, ask, options):
        if ask.owner == "kept":
            options["key"] = f"job-{ask.number}"
            self._kept[turn.channel, turn.thread] = ask, options
        if ask.owner != "queue":
            return await self._wait(turn, ask, options)
        with self._waiting(ask), suppress(Unavailable):
            await turn.queue(ask.tool, ask.args, **options)
        return None

    async def _wait(self, asker, ask, options):
        self._leaving[ask] = asyncio.current_task().cancel
        with self._waiting(ask):
            if ask.question:
                self._told(ask, await asker.question(ask.question, ask.choices or None, **options))
                return
            try:
                async with asker.approved(ask.tool, ask.args, **options) as decision:
                    self._leaving.pop(ask, None)
                    self._told(ask, decision)
                    await self._run(decision.id, ask.args | decision.changes)
            except Denied as denial:
                self._told(ask, denial.decision)

    # In another process, calling what the HTTP API calls

    async def call(self, work):
        """Until it gets through. A reply can be lost after the server has acted."""
        while True:
            with suppress(ConnectionError, Unavailable):
                result = await self.outside.reach(partial(self._world.server.call, work))
                if self._random.random() >= self._world.slack.astray / 2:
                    return result
                self._record.step("reply to a client lost")
            await asyncio.sleep(self._random.uniform(0.2, 3))

    async def _lease(self, ask, options, job):
        what = {"question": ask.question, "choices": ask.choices} if ask.question else {"tool": ask.tool}
        body = make_ask({**options, "key": f"job-{ask.number}"}, args=ask.args, **what)
        # Two holders are a retried CI job, with the same key, whose first run is still alive.
        ask.holders = job.holders or self._random.choice((1, 1, 2))
        holders = [f"holder-{number}" for number in range(ask.holders)]
        body, ask.lease = replace(body, lease_s=LEASE_S, holder=self._random.choice((None, holders[0]))), LEASE_S
        with self._waiting(ask):
            request, _ = await self.call(lambda service: service.gate.file(body, client=ask.client))
            self._leaving[ask] = asyncio.current_task().cancel
            try:
                await asyncio.sleep(job.asleep_s)
                await asyncio.gather(*(self._hold(ask, request.id, holder) for holder in holders))
            except asyncio.CancelledError:
                if not self.outside.dead and self._random.random() < 0.5:  # or else it died, and its lease runs out
                    for holder in holders:
                        await self.call(lambda service, holder=holder: service.gate.cancel(request.id, holder=holder))

    async def _hold(self, ask, id, holder):
        fresh_s, slow = self._random.choice((0, 2)), self._random.random() < 0.3

        def poll(service):
            ask.renewals.append(self._record.now)
            self._record.step("lease renewed", ask.number)
            return service.gate.poll(id, holder, LEASE_S / 3, fresh_s)

        while (request := await self.call(poll)).unstarted:
            await asyncio.sleep(self._random.uniform(0, 10) if slow else 0.01)  # a client that is suspended for a while
        self._told(ask, decision := Decision.of(request, granted=request.granted_to(holder)))
        if request.granted_to(holder):
            self._leaving.pop(ask, None)
            await self._run(id, ask.args | decision.changes)
            await self.call(lambda service: service.gate.finish(id, True))
