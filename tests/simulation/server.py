"""The real service as a process that can be killed, stopped and started again."""

import asyncio
from functools import partial

from sayso.bot.limits import Limits
from sayso.bot.service import Service
from sayso.bot.slack.client import SlackClient
from sayso.bot.turns.registry import Action, Registry
from sayso.gate.errors import SaysoError, SetupError, Unavailable
from sayso.settings import Settings
from sayso.storage.store import open_store
from tests.simulation.admin import CHORES
from tests.simulation.clock import Loop
from tests.simulation.database import Driver
from tests.simulation.record import ADMIN, BOT
from tests.simulation.slack import TEAM

SETTINGS = Settings(admins=ADMIN, slack_signing_secret="unused")


class Server:
    def __init__(self, world):
        self.loop = self.service = None
        self._world, self._record = world, world.record
        self._connected = True
        self._socket_mode = world.random.random() < 0.7
        self._calls = {}

    def start(self):
        self._record.step("server started")
        self._record.starts.append(self._record.now)
        self.loop = Loop(self._world.clock, self._world.crashed)
        self._stopping = asyncio.Event()
        self.loop.create_task(self._serve(self.loop)).add_done_callback(partial(self._exited, self.loop))

    def stop(self):
        """SIGTERM."""
        if self.service:
            self._record.step("server stopped gracefully")
            self._leave()
            self._stopping.set()

    def kill(self, why="server killed", *, down_s=None):
        self._record.step(why)
        self._leave()
        loop, self.loop = self.loop, None
        loop.kill()
        self._world.clock.after(down_s or self._world.downtime(), self.start)

    def disconnect(self, seconds):
        self._connected = False
        self._world.clock.after(seconds, self._connect)

    def receive(self, body, answer):
        """A payload from Slack. `answer` hears whether it was acknowledged."""

        def answered(response):
            status = getattr(response, "status", None)
            if status == 503 and "event" in body:
                self._record.withheld.setdefault(float(body["event"]["event_ts"]), self._record.now)
            answer(status == 200)

        if self._connected:
            self.call(lambda service: service.listener(body, None), answered)

    def call(self, work, answer):
        """Run `work(service)` as a handler would. `answer` gets its result, or an error."""
        if self.service is None:
            return answer(ConnectionError())

        def done(task):
            if self._calls.pop(task, None):
                if isinstance(error := task.exception(), Exception) and not isinstance(error, SaysoError):
                    self._world.crashed(error)
                answer(error or task.result())

        task = self.loop.create_task(work(self.service))
        self._calls[task] = answer
        return task.add_done_callback(done)

    def _connect(self):
        self._connected = True
        if self.service and self._socket_mode:
            self._record.reconnects.append(self._record.now)
            self.loop.call_soon(self.service.catch_up.everywhere)

    def _leave(self):
        self.service = None
        self._record.stops.append(self._record.now)
        self._world.askers.die()
        calls, self._calls = self._calls, {}
        for task, answer in calls.items():
            task.cancel()
            answer(ConnectionError())

    async def _serve(self, loop):
        async def api_call(method, json=None, params=None):
            return await loop.reach(partial(self._world.slack.call, method, json or params or {}))

        askers = self._world.askers
        web = SlackClient(None, "xoxb-simulated", "http://slack.invalid/", Limits())
        web.client.api_call, web.bot_user, web.team = api_call, BOT, TEAM
        registry = Registry(dict.fromkeys(("deploy", *CHORES), Action(askers.perform)))
        async with (
            open_store(Driver(self._world, loop)) as store,
            Service(SETTINGS, store, web, askers, registry, attached=False).running() as self.service,
        ):
            if self._connected and self._socket_mode:  # the start has caught up, as a reconnect would
                self._record.reconnects.append(self._record.now)
            await self._stopping.wait()

    def _exited(self, loop, task):
        error = None if task.cancelled() else task.exception()
        if loop.dead:
            return
        if error and not isinstance(error, SetupError | Unavailable):
            self._world.crashed(error)
        why = "server could not start" if error else "server exited"
        self._world.clock.after(0, lambda: loop.dead or self.kill(why))
