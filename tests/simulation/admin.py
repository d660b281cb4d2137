"""The admin, who changes the rules while requests come and go."""

import asyncio
from functools import partial

from sayso.bot.admin import IDS
from sayso.gate.errors import Refused
from tests.simulation.record import ADMIN, GROUP, RuleSet
from tests.simulation.rules import EDIT_RULES, RULES

CHORES = ("refund", "restock", "shell")  # the tools whose askers leave it to the rules who may approve


class Admin:
    def __init__(self, world):
        self.ready = False  # for people to begin chores
        self._world, self._record, self._random = world, world.record, world.random
        self._without_approvers = list(CHORES)
        self._typing = asyncio.Lock()  # the record knows one change at a time

    async def work(self):
        await self.put_in_force()
        self.ready = True
        for_edits = EDIT_RULES if self._world.has_edits else ()
        first = self._random.sample(RULES, self._random.choice((0, 3, 7)))
        await self.put_in_force(*first, *(each for each in for_edits if self._random.random() < 0.7))
        while not self._world.healed:
            async with self._typing:
                await self._toggle(self._random.choice(RULES + for_edits))
            await asyncio.sleep(self._random.expovariate(1 / 40))

    async def put_in_force(self, *rules):
        """These, and the approvers of chores."""
        async with self._typing:
            while self._without_approvers:
                await self._type(f"set approvers <@{ADMIN}> <!subteam^{GROUP}> tool:{self._without_approvers.pop()}")
            for rule in rules:
                if rule not in self._record.rule_sets[-1].rules:
                    await self._toggle(rule)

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
