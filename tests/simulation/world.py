"""One seed's run: ten minutes of work under faults, then calm until everything has had time to settle.

A world that is given a situation has only that, played once for each kind of asker, and no faults.
"""

import logging
import random
import traceback
from contextlib import ExitStack
from datetime import datetime
from types import SimpleNamespace
from unittest.mock import AsyncMock, patch

from sayso.gate.errors import Unavailable
from tests.simulation.admin import Admin
from tests.simulation.askers import OWNERS, Askers
from tests.simulation.checker import Checker
from tests.simulation.clock import Clock
from tests.simulation.database import Disk
from tests.simulation.people import CHANNELS, People
from tests.simulation.record import Broken, Record
from tests.simulation.server import Server
from tests.simulation.situations import SITUATIONS, play
from tests.simulation.slack import LIMITS, Slack

STORM_S, LONGEST_CALM_S = 600, 7200
QUIET_S = 400  # longer than Slack's last retry
MOST_SKEW_S = 120
MOST_IN_A_RUSH = 40
FAULTS = ("kill", "kill soon", "restart", "Slack outage", "socket cut", "database outage", "clock jump")


class World(logging.Handler):
    def __init__(self, seed, *, verbose=False, limits=None, situation=None):
        super().__init__(logging.WARNING)
        self._seed, self._situation, self.is_staged = seed, situation, situation is not None
        self.random = pick = random.Random(seed)
        chosen = {"limits": limits, "situation": situation}
        self._chosen = "".join(f" --{name} {value}" for name, value in chosen.items() if value)
        self._limits = limits or ("none" if situation else random.Random(f"limits {seed}").choice(("none", *LIMITS)))
        self.clock, self.disk = Clock(), Disk()
        self.record = Record(self.clock, verbose)
        self.checker = Checker(self.record, self.disk.connection)
        self.slack, self.server, self.askers = Slack(self, self._limits), Server(self), Askers(self)
        self.people, self.admin = People(self), Admin(self)
        self.healed, self.has_edits, self.has_questions = False, seed % 4 < 2, seed % 3 != 2
        # Each seed has only some of the faults: all of them at once would hide what one alone does.
        self._faults = [fault for fault in FAULTS if pick.random() < 0.5]
        self.slack.failing, self.slack.astray = pick.choice((0, 0.03, 0.2)), (0, 0.1, 0.4)[seed // 2 % 3]
        self.disk.failing, self.disk_s = pick.choice((0, 0, 0.01, 0.1)), pick.choice((0.002, 0.02, 0.1))
        if situation:
            self.slack.failing = self.slack.astray = self.disk.failing = 0
        self._secrets = random.Random(f"secrets {seed}")
        self._skew_s = 0.0
        self._fuse = None  # callbacks that the server has left to live
        self._error = None

    def run(self):
        """Raises `Broken`, which says how to replay the run."""
        try:
            return self._run()
        except Broken as broken:
            replay = f"Replay: .venv/bin/python -m tests.simulation --trace --seed {self._seed}{self._chosen}"
            broken.args = (f"Seed {self._seed}, step {self.record.steps}: {broken}\n  {replay}",)
            raise

    def _run(self):
        with ExitStack() as stack:
            self._take_over(stack)
            stack.callback(self._end)
            self.server.start()
            if self.is_staged:
                for owner in self.random.sample(OWNERS, len(OWNERS)):
                    self._pass(2)
                    self._run_until(self._play(self._situation, owner).done)
            else:
                self._storm()
            self._heal()
            for _ in range(LONGEST_CALM_S // QUIET_S):
                before = self.record.steps
                self._pass(QUIET_S)
                if self.record.steps == before:
                    break
                if self._stuck():
                    self.people.resume_all()
            self.checker.settled(self._leftovers())
        return self.record

    def _storm(self):
        has_rules, pick = self._seed % 2, self.random.choice
        self._every(20 if has_rules else 8, self.people.begin)  # each chore is many requests
        self._every(45, self._fault)
        self._every(150, lambda: self._play(pick([*SITUATIONS]), pick(OWNERS)))
        self.record.counts[f"worlds with rate limits: {self._limits}"] += 1
        if has_rules:
            self.askers.spawn(self.askers.outside, self.admin.work())
        if self._limits != "none":
            self._every(STORM_S * 2 if has_rules else STORM_S / 2, self._rush)
        self._pass(STORM_S)

    def _play(self, situation, owner):
        self.record.step("situation", f"{situation}, for {owner}")
        return self.askers.spawn(self.askers.outside, play(self, situation, owner))

    def downtime(self):
        return self.random.uniform(0.5, self.random.choice((2, 2, 20, 120)))

    def crashed(self, error):
        self._error = self._error or error

    def emit(self, entry):
        """The server's log. It gives a traceback only for what it did not expect."""
        if self.server.loop and not self.server.loop.dead:
            self.record.remark(f"    log: {entry.getMessage()}")
            if entry.exc_info and not isinstance(entry.exc_info[1], Unavailable):
                self.crashed(entry.exc_info[1])

    def _take_over(self, stack):
        def now(zone):
            return datetime.fromtimestamp(self.clock.now + self._skew_s, zone)

        secrets, log = self._secrets, logging.getLogger("sayso")
        stack.enter_context(patch("sayso.gate.clock.datetime", SimpleNamespace(now=now)))
        stack.enter_context(patch("secrets.token_hex", lambda length: secrets.randbytes(length).hex()))
        stack.enter_context(patch.multiple("secrets", randbelow=secrets.randrange, choice=secrets.choice))
        # The checker knows one card for a request. tests/slack/test_copies.py covers the copies of a DM's cards.
        stack.enter_context(patch("sayso.bot.slack.directory.sight.Sight.is_public", AsyncMock(return_value=True)))
        stack.enter_context(patch.multiple(log, handlers=[self], propagate=False))

    def _pass(self, seconds):
        over = []
        self.clock.after(seconds, over.append, True)
        self._run_until(lambda: over)

    def _run_until(self, is_over):
        checked = self.record.steps
        while not is_over():
            loop = self.clock.tick()
            if self._error:
                raise Broken("an unexpected error", "".join(traceback.format_exception(self._error)))
            if self._fuse is not None and loop and loop is self.server.loop:
                self._fuse -= 1
                if self._fuse < 0:
                    self._fuse = None
                    self.server.kill()
            if self.record.steps != checked:
                checked = self.record.steps
                self.checker.step()

    def _every(self, mean_s, happening):
        def happen():
            if not self.healed:
                happening()
                self._every(mean_s, happening)

        self.clock.after(self.random.expovariate(1 / mean_s), happen)

    def _rush(self):
        """More cards than a channel takes at once."""
        channel = self.random.choice(CHANNELS)
        self.record.step("rush", channel)
        for _ in range(self.random.randint(8, MOST_IN_A_RUSH)):
            self.clock.after(self.random.random(), self.askers.start, channel, None)

    def _fault(self):
        if not self._faults:
            return
        fault, pick = self.random.choice(self._faults), self.random
        seconds = pick.uniform(0, pick.choice((5, 30, 30, 200, 400)))
        self.record.step(f"fault: {fault}", f"{seconds:.1f}")
        match fault:
            case "kill":  # between any two callbacks
                self._fuse = pick.randrange(150)
            case "kill soon":  # and again, while it recovers
                if self.server.loop:
                    self.server.kill()
                self._fuse = pick.randrange(200)
            case "restart":
                self.server.stop()
            case "Slack outage":
                self.slack.down_until = self.clock.now + seconds
            case "socket cut":
                self.server.disconnect(seconds)
            case "database outage":
                self.disk.down_until = self.clock.now + seconds / 4
            case "clock jump":
                self._set_skew(pick.choice((0, pick.uniform(-MOST_SKEW_S, MOST_SKEW_S))))

    def _set_skew(self, seconds):
        self.record.remark(f"    the server's clock is {seconds:+.1f} s")
        self.record.jumps.append((self.clock.now, seconds - self._skew_s))
        self._skew_s = seconds

    def _heal(self):
        self.record.step("healed")
        self.healed, self._fuse = True, None
        self.slack.failing = self.slack.astray = self.disk.failing = self.slack.down_until = self.disk.down_until = 0
        self.slack.unreadable_until = 0
        self._set_skew(0)

    def _stuck(self):
        return self.disk.connection.execute(
            "SELECT 1 FROM turns UNION SELECT 1 FROM requests WHERE unfinished"
        ).fetchone()

    def _leftovers(self):
        service = self.server.service
        if service is None:
            return {"a server that has not come up": 1}
        held = service.gate.statistics()
        # The server's own tasks serve, prune, and watch the database, the inbox, its gaps and two lists' ages.
        tasks = len(self.server.loop.tasks) - 7
        return {"waiters": held.waiters, "routes": held.routes, "timers": held.timers, "tasks": tasks}

    def _end(self):
        for loop in list(self.clock.loops):
            loop.kill()
        self.disk.connection.close()
