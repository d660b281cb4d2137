"""Short scripts for the situations that chance seldom brings about, and in which a safeguard matters.

Every world plays a few among its other work. Each gets a thread of its own, and one kind of asker.
"""

import asyncio
from contextlib import suppress
from functools import partial

from tests.simulation.askers import Job
from tests.simulation.people import CHANNELS
from tests.simulation.record import ADMIN, GROUP, IN_GROUP
from tests.simulation.rules import EDIT_RULES, RULES

BOB, CAROL = IN_GROUP
OUTSIDER = "UDAVE"  # a full member, who may approve nothing
LONGEST_WAIT_S = 20
SITUATIONS = {}


class Over(Exception):
    """The script cannot go on: its card has not come, or the world has healed."""


class Stage:
    def __init__(self, world, owner):
        self.world, self.random, self.people, self.owner = world, world.random, world.people, owner
        self.channel = self.random.choice(CHANNELS)
        self.thread = self.new_thread()
        self._seen = set()

    def new_thread(self):
        return self.world.slack.post(ADMIN, self.channel, None, "Today's release.").ts

    def ask(self, job, owner=None, thread=None):
        owner = owner or self.owner
        owner = "turn" if owner == "queue" and job.choices is not None else owner  # a question cannot be queued
        self.world.askers.order(job, owner, self.channel, thread or self.thread, ADMIN)

    async def card_for(self, job, owner=None):
        self.ask(job, owner)
        return await self.next_card()

    async def next_card(self):
        for _ in range(LONGEST_WAIT_S):
            cards = [each for each in self.world.record.messages[self.channel] if each.buttons]
            await self.pause(1)
            if card := next((each for each in cards if each.thread == self.thread and each not in self._seen), None):
                self._seen.add(card)
                return card
        raise Over

    async def pause(self, seconds):
        await asyncio.sleep(seconds)
        if self.world.healed:
            raise Over

    def say(self, user, text, meaning, names=None, **more):
        self.people.type(user, self.channel, self.thread, text, meaning, names, **more)

    def vote(self, user, verdict, card, **more):
        self.say(user, f"{verdict} {card.code}", verdict, card.code, **more)

    def crash(self):
        server = self.world.server
        self.world.clock.after(0, lambda: server.loop and server.kill(down_s=1))

    async def grant(self, seconds):
        """Bob approves one refund, and others like it for a while."""
        await self.world.admin.put_in_force()
        card = await self.card_for(refund(300))
        self.say(BOB, f"yes {card.code} for {seconds}s", "yes", card.code, grant_s=seconds)
        await self.pause(3)


async def play(world, name, owner):
    with suppress(Over):
        await SITUATIONS[name](Stage(world, owner))


def situation(script):
    SITUATIONS[script.__name__] = script
    return script


def deploy(timeout=30, **more):
    return Job("deploy", {}, {"timeout": timeout, "approvers": [GROUP]}, set(IN_GROUP), **more)


def question(*choices):
    return deploy()._replace(tool="question", choices=choices)


def refund(amount):
    return Job("refund", {"amount": amount}, {"timeout": 10}, {ADMIN, *IN_GROUP})


def restock():
    return Job("restock", {"replicas": 0}, {"timeout": 30, "editable": ["replicas"]}, {ADMIN, *IN_GROUP})


def rules(*starts):
    return [each for each in RULES if f"{each.name} {each.scope}".startswith(starts)]


@situation
async def two_cards(stage):
    first = await stage.card_for(deploy(), "wait")
    await stage.card_for(deploy(), "wait")
    stage.vote(BOB, "no", first)
    await stage.pause(15)
    stage.say(CAROL, "no", "no")


@situation
async def asker_leaves_at_a_yes(stage):
    """It leaves while the yes is being written."""
    world, card = stage.world, await stage.card_for(deploy(), "wait")
    stage.vote(BOB, "yes", card)
    world.disk.before_update = partial(world.askers.leave, world.record.asks[card.job])
    await stage.pause(3)


@situation
async def retried_job(stage):
    stage.vote(BOB, "yes", await stage.card_for(deploy(holders=2), "lease"))
    await stage.pause(12)


@situation
async def yes_before_the_card(stage):
    stage.say(BOB, "yes", "yes", late_s=5)
    await stage.card_for(deploy(timeout=10), "wait")
    await stage.pause(5)


@situation
async def outsider(stage):
    stage.vote(OUTSIDER, "yes", await stage.card_for(deploy(timeout=10)))


@situation
async def second_thoughts(stage):
    card = await stage.card_for(deploy(asleep_s=10), "lease")
    stage.vote(BOB, "yes", card)
    await stage.pause(2)
    stage.vote(BOB, "no", card)


@situation
async def unheard_no(stage):
    """The client wakes after a restart, while the no's event is late and no thread can be read."""
    world = stage.world
    card = await stage.card_for(deploy(asleep_s=25), "lease")
    stage.vote(BOB, "yes", card)
    await stage.pause(2)
    world.slack.unreadable_until = world.clock.now + 30
    stage.vote(BOB, "no", card, late_s=40)
    stage.crash()
    await stage.pause(60)


@situation
async def crash_during_an_action(stage):
    """And while another request waits."""
    stage.vote(BOB, "yes", await stage.card_for(deploy(runs_s=10), "wait"))
    card = await stage.card_for(deploy())
    stage.crash()
    await stage.pause(5)
    stage.vote(BOB, "yes", card)
    await stage.pause(20)


@situation
async def objection(stage):
    card = await stage.card_for(deploy())
    stage.say(BOB, "hold off", "objection")
    for _ in range(2):
        await stage.pause(3)
        stage.vote(CAROL, "yes", card)


@situation
async def refunds_under_rules(stage):
    """One is allowed, one is also denied, and one has no number to compare."""
    await stage.world.admin.put_in_force(*rules("allow tool:refund", "deny tool:refund"))
    for amount in (20, 5000, "50"):
        stage.ask(refund(amount))
        await stage.pause(3)


@situation
async def grant_runs_out(stage):
    await stage.grant(30)
    for _ in range(2):
        stage.ask(refund(300))
        await stage.pause(35)


@situation
async def grant_is_revoked(stage):
    await stage.grant(1800)
    stage.say(BOB, "revoke", "revoke")
    await stage.pause(2)
    stage.ask(refund(300))


@situation
async def grant_in_another_thread(stage):
    await stage.grant(1800)
    stage.ask(refund(300), thread=stage.new_thread())


@situation
async def grant_beside_a_hold(stage):
    await stage.grant(1800)
    await stage.card_for(deploy(), "wait")
    stage.say(CAROL, "hold off", "objection")
    await stage.pause(3)
    stage.ask(refund(300))


@situation
async def yes_to_each_version(stage):
    await stage.world.admin.put_in_force()
    old = await stage.card_for(restock())
    stage.people.amend(BOB, old, old.code, band=0)
    new = await stage.next_card()
    stage.vote(CAROL, "yes", old)
    await stage.pause(2)
    stage.vote(BOB, "yes", new)


@situation
async def edits_under_rules(stage):
    """An edit that a rule sends to people, and then one that a rule allows or denies."""
    await stage.world.admin.put_in_force(*(each for each in EDIT_RULES if each.tool == "restock"))
    for band in (1, 3):
        stage.people.amend(BOB, await stage.card_for(restock()), None, band=2)
        stage.people.amend(CAROL, await stage.next_card(), None, band=band)
        await stage.pause(5)


@situation
async def questions_beside_an_action(stage):
    """Each is answered wrongly, and then rightly. Nobody approves the action."""
    await stage.card_for(deploy(), "wait")
    first, second = await stage.card_for(question(), "lease"), await stage.card_for(question("Staging", "Production"))
    for user, card, words in (
        (OUTSIDER, second, "Staging"),
        (BOB, second, "Ask Dana"),
        (BOB, second, "production."),
        (CAROL, first, "The one in Frankfurt"),
    ):
        stage.people.answer(user, card, words, coded=True)
        await stage.pause(2)
