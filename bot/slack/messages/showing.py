"""Shows one event in Slack: draws its card or notice, has it posted, and records where a card landed."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from sayso.bot.priority import Priority
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.messages import action, cards, notices
from sayso.bot.slack.messages.posting import Landed, Posting, until_stored
from sayso.bot.slack.messages.redraws import Redraws
from sayso.bot.slack.messages.summaries import Summaries
from sayso.bot.slack.reach.forwarding import Forwarding
from sayso.gate import reach
from sayso.gate.clock import now
from sayso.gate.errors import Conflict, StoreError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Mark, moment
from sayso.gate.tasks import backoff
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_BURST = timedelta(seconds=1)
_BETWEEN_NOES_S = 0.5  # `no all` denies one request after another


class Shown(NamedTuple):
    events: Sequence[Event]  # those that are dealt with, posted or not. The first is the one that was asked for
    marks: Sequence[Statement] = ()  # to store with that


class Unshown(Exception):
    """The request ended, with nothing to run, before its card was posted. It gets no card."""

    def __init__(self, request: Request) -> None:
        self.request = request


class Showing:
    def __init__(
        self,
        web: SlackClient,
        store: SqlStore,
        gate: Gate,
        channels: Channels,
        redraws: Redraws,
        summaries: Summaries,
        forwarding: Forwarding,
    ) -> None:
        self._web, self._store, self._gate, self._channels, self._redraws = web, store, gate, channels, redraws
        self._summaries, self._forwarding, self._limits = summaries, forwarding, web.limits

    async def show(self, posting: Posting, sharing: Callable[[Event], list[Event]]) -> Shown:
        """Raises `Unshown`, and nothing else."""
        return await until_stored(partial(self._post, posting, sharing), self._limits)

    async def retire_if_stray(self, id: str, landed: Landed) -> None:
        """A send that was given up for lost may land after all, and must not keep its buttons."""
        request = reach.seen_in(await self._gate.get(id), landed.channel)
        if request.shown_copy and request.awaits_card:
            await self._place_copy(id, landed, None)
        elif request.card is None:
            await self._place(id, landed, None)
        elif landed.ts not in request.cards:
            twin = cards.twin(request)
            await self._web.read("chat.update", priority=Priority.CARD, channel=landed.channel, ts=landed.ts, **twin)

    async def _post(self, posting: Posting, sharing: Callable[[Event], list[Event]]) -> Shown:
        event, channel = posting.event, posting.channel
        card_of = event.request if event.is_card else None
        try:
            if event.topic == "copy" and event.request:
                await self._post_copy(event.request, posting)
                return Shown([event])
            if card_of is None:
                return await self._post_notice(posting, sharing)
            await self._post_card(card_of, channel, posting)
        except SlackError as error:
            log.warning("A message for channel %s could not be posted: %s", channel, error)
            if card_of:
                await self._gate.undeliverable(card_of, await self._channels.cure(channel, error))
        except (StoreError, Unshown):
            raise
        except Exception:
            log.exception("Event %s could not be shown", event.seq)
            if card_of:
                await self._gate.undeliverable(card_of, "The card could not be drawn. The server's log says why.")
        return Shown([event])

    async def _post_card(self, id: str, channel: str, posting: Posting) -> None:
        request = await self._gate.get(id)
        if not request.awaits_card:
            return
        posting.thread = await self._thread_of(request)
        request = await self._forwarding.with_stand_ins(request)

        async def draw() -> Json:
            nonlocal request
            request = await self._worth_a_card(id)
            return cards.card(request, self._web.link)

        if not posting.may_have_landed:
            await self._worth_a_card(id, request)
        if len(request.args_json) > 20_000:  # masking this much would hold up the event loop. The result is kept
            await asyncio.to_thread(action.overflows, request)
        landed = await posting.send(draw, self._limits.card_s)
        await self._place(id, landed, None if landed.found else request.version)

    async def _post_copy(self, id: str, posting: Posting) -> None:
        request, channel = await self._gate.get(id), posting.channel
        if not (
            reach.seen_in(request, channel).awaits_card and (request.status == "pending" or posting.may_have_landed)
        ):
            return

        async def draw() -> Json:
            nonlocal request
            request = await self._gate.get(id)
            return cards.card(reach.seen_in(request, channel), self._web.link)

        try:
            landed = await posting.send(draw, self._limits.card_s)
        except SlackError as error:
            await self._gate.change_reach(id, partial(reach.fail, channel=channel, why=error.code))
            raise
        await self._place_copy(id, landed, None if landed.found else request)

    async def _place_copy(self, id: str, landed: Landed, drawn: Request | None) -> None:
        step = partial(reach.place, channel=landed.channel, card=landed.ts, drawn=drawn)
        await until_stored(partial(self._gate.change_reach, id, step), self._limits)

    async def _thread_of(self, request: Request) -> str | None:
        if request.thread is None and request.thread_name and request.channel:
            return await self._summaries.named_thread(request.channel, request.thread_name, request.client)
        return request.thread

    async def _worth_a_card(self, id: str, request: Request | None = None) -> Request:
        """The request as it is now. An approval or an edit keeps its card, as the record."""
        request = request or await self._gate.get(id)
        if request.status == "pending" and request.overdue(now()):  # its timer is about to fire
            await self._gate.expire(id, thread_read=True)
            request = await self._gate.get(id)
        if request.state in ("denied", "unused") and not request.edits:
            raise Unshown(request)
        return request

    async def _place(self, id: str, landed: Landed, drawn: int | None) -> None:
        place = partial(
            self._gate.card_posted, id, channel=landed.channel, thread=landed.thread, card=landed.ts, drawn=drawn
        )
        try:
            await until_stored(place, self._limits)
        except Conflict:
            await self._gate.undeliverable(id, "Its code was already in use where the card landed. Ask again.")
            await self._redraws.draw(await self._gate.get(id), landed.ts)

    async def _post_notice(self, posting: Posting, sharing: Callable[[Event], list[Event]]) -> Shown:
        event = posting.event
        covered, requests = [event], []
        if event.request and event.topic != "line":
            request = await self._gate.get(event.request)
            was_never_shown = request.card is None and not request.cardless
            calls_on_people = event.topic in ("reminder", "escalation")
            if was_never_shown or (calls_on_people and request.status != "pending"):
                return Shown(covered)
            if calls_on_people:
                request = await self._forwarding.with_stand_ins(request)
            if calls_on_people and (copy := request.copy_in(event.channel)):
                if copy.deleted or not copy.card or await self._forwarding.is_spared(copy.person, request):
                    return Shown(covered)
            elif event.topic != "moved" and (event.channel, event.thread) != request.origin:  # those say where they go
                posting.thread = await self._thread_of(request)
            if event.topic == "expiry":
                await self._let_burst_end(request)
            elif event.topic == "ending" and not request.has_started:
                await self._let_noes_end(request)
            covered += sharing(event)
            requests = [reach.seen_in(await self._gate.get(e.request), e.channel) for e in covered if e.request]

        async def draw() -> Json:
            if event.topic == "moved":
                url = self._web.link(request.channel or "", request.thread or "", request.card or "")
                return notices.moved(request, url)
            return notices.notice(event, requests)

        async def draw_plain() -> Json:
            return notices.plain_speech(event)

        try:
            landed = await posting.send(draw, self._limits.notice_s)
        except SlackError as error:
            if not (event.topic == "agent" and error.final):
                raise
            landed = await posting.send(draw_plain, self._limits.notice_s)
        if landed.found and posting.is_inherited:  # the last process may have posted it for fewer expiries
            covered = [event]
        mark = mark_of(event, moment(landed.ts))
        return Shown(covered, [threads.mark(landed.channel, landed.thread, mark)] if mark else [])

    async def _let_burst_end(self, expired: Request) -> None:
        """Wait a moment for others in the thread that are about to expire, so that one notice tells of all."""
        soon = now() + _BURST
        for pause in backoff(2 * _BURST.total_seconds(), first_s=0.02, longest_s=0.1):
            others = self._gate.pending(channel=expired.channel, thread=expired.thread)
            if not any(each.overdue(soon) for each in others):
                return
            await asyncio.sleep(pause)

    async def _let_noes_end(self, denied: Request) -> None:
        """Wait while the thread's other requests keep closing, so that one notice tells of all."""
        clock, before, quiet_at = asyncio.get_running_loop().time, 0, 0.0
        for pause in backoff(10 * _BETWEEN_NOES_S, first_s=0.02, longest_s=0.05):
            left = len(self._gate.unstarted(channel=denied.channel or "", thread=denied.thread))
            if left != before:
                before, quiet_at = left, clock() + _BETWEEN_NOES_S
            if not left or clock() >= quiet_at:
                return
            await asyncio.sleep(pause)


def mark_of(notice: Event, at: datetime) -> Mark | None:
    """What a notice changes about the next bare yes in its thread."""
    if notice.topic == "agent":
        return Mark("agent", at)
    if notice.topic == "line" and notice.request and notice.by:
        return Mark("named", at, notice.by, notice.request)
    return None
