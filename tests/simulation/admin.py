"""The admin, who changes the rules while requests come and go."""

import asyncio
from functools import partial

from sayso.bot.admin import IDS
from sayso.gate.errors import Refused
from tests.simulation.record import ADMIN, GROUP, RuleSet
from tests.simulation.rules import RULES

CHORES = ("refund", "restock", "shell")  # the tools whose askers leave it to the rules who may approve


class Admin:
    def __init__(self, world):
        self.ready = False  # the approvers of chores are set
        self._world, self._record, self._random = world, world.record, world.random

    async def work(self):
        for tool in CHORES:
            await self._type(f"set approvers <@{ADMIN}> <!subteam^{GROUP}> tool:{tool}")
        self.ready = True
        for rule in self._random.sample(RULES, self._random.choice((0, 3, 7))):
            await self._toggle(rule)
        while not self._world.healed:
            await self._toggle(self._random.choice(RULES))
            await asyncio.sleep(self._random.expovariate(1 / 40))

    async def _toggle(self, rule):
        before = self._record.rule_sets[-1]
        self._record.rule_sets.append(RuleSet(before.rules ^ {rule}))
        if rule in before.rules:
            await self._type(f"unset {rule.name} {rule.scope}")
        elif rule.name == "grants":
            await self._type(f"set grants {f'{rule.seconds}s' if rule.seconds else 'off'} {rule.scope}")
        else:
            await self._type(f"{rule.name} {rule.scope}")
        before.until = self._record.now

    async def _type(self, text):
        self._record.step("rule changed", text)
        await self._world.askers.call(partial(_carry_out, text))


async def _carry_out(text, service):
    try:
        command = await service.admin.check(text, from_slack=True)
    except Refused:
        if text.startswith("unset"):  # this is a second try, and only the first one's reply was lost
            return
        raise
    await service.admin.carry_out(command, IDS, by=ADMIN, via="api")
