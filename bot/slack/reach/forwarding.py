"""Decides who gets a copy of a card: those who may answer it, and cannot see its conversation."""

import logging
from collections import OrderedDict
from contextlib import suppress
from functools import partial

from sayso.bot.limits import Limits
from sayso.bot.slack.client import SlackError
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.sight import Sight
from sayso.bot.slack.messages.cards import answerers
from sayso.bot.slack.reach.absences import Absences
from sayso.gate import reach
from sayso.gate.clock import now
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.policy.people import ADMINS
from sayso.gate.request import Copy, Request
from sayso.gate.tasks import Lanes, retry

log = logging.getLogger("sayso")

MOST_SENT = 20  # to its approvers, and as many again when it is escalated
_MOST_LOOKED_UP = 200


class Forwarding:
    """It keeps nothing of its own: each start goes through the waiting requests, whose rows say who has a copy."""

    def __init__(self, gate: Gate, sight: Sight, channels: Channels, absences: Absences, limits: Limits) -> None:
        self._gate, self._sight, self._channels, self._absences, self._limits = gate, sight, channels, absences, limits
        self._due: dict[str, OrderedDict[str, None]] = {}  # request ids, by channel
        self._lanes: Lanes[str] = Lanes(self._work)

    def __len__(self) -> int:
        return len(self._lanes)

    def start(self) -> None:
        for request in self._gate.pending():
            self._add(request.channel, request.id)

    async def close(self) -> None:
        await self._lanes.close()

    def on_event(self, event: Event) -> None:
        landed = event.kind == "copied" and event.message  # it may show a version that has been edited since
        if (landed or event.kind in ("placed", "reminded", "escalated", "delegated", "withdrawn")) and event.request:
            self._add(event.channel, event.request)

    async def with_stand_ins(self, request: Request) -> Request:
        """Call it before people are notified. If Slack cannot say who stands in, the usual people are."""
        if request.status != "pending" or not (request.stand_ins or self._absences.lasting()):
            return request
        try:
            stand_ins = await self._absences.stand_ins(request, answerers(request))
        except Unavailable:
            stand_ins = ()
        await self._gate.change_reach(request.id, partial(reach.set_stand_ins, stand_ins=stand_ins))
        return await self._gate.get(request.id)

    async def is_spared(self, person: str, request: Request) -> bool:
        """Whether they need no reminder, because they have voted, or are away and others can do without them."""
        if all(each.away != person for each in request.stand_ins):
            return any(vote.by == person for vote in request.votes)
        with suppress(Unavailable):
            return not any(person in wave for wave in await self._waves(request))
        return False

    async def send_to(self, user: str, id: str) -> bool:
        """For someone who has no copy, and is looking for the card. Says whether one is on its way."""
        if (request := self._gate.peek(id)) and (copy := await self._copy_for(user, request)):
            await self._gate.change_reach(id, partial(reach.forward, wanted=[copy]))
            return any(each.channel == copy.channel and not each.failed for each in (await self._gate.get(id)).copies)
        return False

    def _add(self, channel: str | None, id: str) -> None:
        if channel:
            self._due.setdefault(channel, OrderedDict())[id] = None
            self._lanes.kick(channel)

    async def _work(self, channel: str) -> None:
        while due := self._due.get(channel):
            id, _ = due.popitem(last=False)
            try:
                step, first_s = partial(self._forward, id), self._limits.first_retry_s
                await retry(step, self._limits.notice_s, on=Unavailable, first_s=first_s, longest_s=30)
            except Unavailable as error:
                log.warning("Request %s could not be sent to the approvers who cannot see it: %s", id, error)
        self._due.pop(channel, None)

    async def _forward(self, id: str) -> None:
        request = self._gate.peek(id)
        if not (request and request.status == "pending" and request.channel) or request.awaits_card:
            return
        if await self._sight.is_public(request.channel):
            return
        request = await self.with_stand_ins(request)
        copies = [copy for wave in await self._waves(request) for copy in await self._copies_for(wave, request)]
        await self._gate.change_reach(id, partial(reach.forward, wanted=copies))

    async def _waves(self, request: Request) -> tuple[list[str], list[str]]:
        """The people to notify: its first approvers, and those to whom it has been escalated."""
        later = [each for each in request.terms.escalate_to if request.escalated]
        first = [each for each in answerers(request) if each not in later]
        escalated_to = await self._people_in(later)
        barred = await self._gate.directory.everyone((*request.terms.exclude, *request.authors))
        # Leave out those who may not approve, or an absent approver could seem not to be needed for the quorum.
        wanted = reach.notified(
            request, [id for id in (*await self._people_in(first), *escalated_to) if id not in barred]
        )
        return [each for each in wanted if each not in escalated_to], [each for each in wanted if each in escalated_to]

    async def _people_in(self, named: list[str]) -> dict[str, None]:
        """One from each group in turn, so that a large group does not crowd out another whose yes is needed."""
        directory = self._gate.directory
        groups = [(await directory.admins()).ids if id == ADMINS else await directory.members(id) for id in named]
        ranked = sorted((rank, id) for group in groups for rank, id in enumerate(sorted(group)))
        return dict.fromkeys(id for _, id in ranked)

    async def _copies_for(self, people: list[str], request: Request) -> list[Copy]:
        copies: list[Copy] = []
        for id in people[:_MOST_LOOKED_UP]:
            if len(copies) < MOST_SENT and (copy := await self._copy_for(id, request)):
                copies.append(copy)
        return copies

    async def _copy_for(self, user: str, request: Request) -> Copy | None:
        permissions = await self._gate.directory.permissions(user, request)
        if permissions.why_cannot_vote(request, "yes", now()):
            return None
        try:
            if await self._sight.can_see(permissions.person, request.channel or ""):
                return None
            return Copy(user, await self._channels.direct(user))
        except SlackError as error:
            if not error.final:
                raise
            log.warning("A direct message with %s could not be opened: %s", user, error)
            return None
