"""Keeps posted cards in step with their rows. The card that someone has just answered goes first."""

import asyncio
import logging
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import pairwise

from sayso.bot.priority import Priority
from sayso.bot.slack.client import BAD_TOKEN, RateLimited, SlackClient, SlackError
from sayso.bot.slack.messages import cards, editing, notices
from sayso.bot.slack.messages.best_effort import BestEffort
from sayso.bot.slack.messages.posting import until_stored
from sayso.bot.slack.scheduler import Pace
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.reach import seen_in
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes, backoff
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_EDIT = "chat.update"
_LONGEST_PAUSE_S = 10
_NOTICEABLE_S = 2
_COLLECTS_WITHIN_S = 0.25
_GONE = ("message_not_found", "channel_not_found", "is_inactive", "is_archived", "not_in_channel")
_Retired = tuple[str | None, str | int]  # a replaced card, and its successor or else the version that it reports


@dataclass(slots=True)
class _Channel:
    changes: OrderedDict[str, list[Event]] = field(default_factory=OrderedDict)  # by request, the next to draw first
    answered: set[str] = field(default_factory=set)  # a person waits for these cards
    untold: dict[str, str] = field(default_factory=dict)  # who pressed or reacted on each, and has had no other sign
    retired: dict[str, set[_Retired]] = field(default_factory=dict)  # by request, while it has changes to show
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def priority(self) -> Priority:
        return Priority.PERSON if self.answered else Priority.HOUSEKEEPING

    def put_last(self, id: str) -> None:
        self.changes.move_to_end(id)
        self.answered.discard(id)
        self.untold.pop(id, None)


class Redraws:
    """One edit at a time in each channel, and channels side by side."""

    def __init__(self, web: SlackClient, store: SqlStore, gate: Gate, best_effort: BestEffort) -> None:
        self._web, self._store, self._gate, self._limits = web, store, gate, web.limits
        self._best_effort = best_effort
        self._channels: dict[str, _Channel] = {}
        self._lanes: Lanes[str] = Lanes(self._work)

    def __len__(self) -> int:
        return sum(len(each.changes) for each in self._channels.values())

    def add(self, channel: str, request: str, change: Event) -> None:
        here = self._channels.get(channel) or self._channels.setdefault(channel, _Channel())
        here.changes.setdefault(request, []).append(change)
        if change.by:
            here.changes.move_to_end(request, last=False)
            here.answered.add(request)
            here.woken.set()
            if change.via in ("button", "reaction"):
                here.untold[request] = change.by
        self._lanes.kick(channel)

    async def close(self) -> None:
        await self._lanes.close(self._limits.drain_s)

    async def draw(self, request: Request, card: str, permit: Pace | None = None) -> None:
        content = cards.card(request, self._web.link)
        await self._web.call(_EDIT, permit=permit, channel=request.channel, ts=card, parse="none", **content)

    async def _retire_a_card(self, request: Request, changes: list[Event], permit: Pace, done: set[_Retired]) -> bool:
        """Take the buttons off one card that an edit has replaced, if any needs it. A permit is for one call."""
        placed = {each.message for each in changes if each.kind == "placed"}
        successors = dict(pairwise(request.cards))
        for number, card in enumerate(edit.card for edit in request.edits):
            successor = successors.get(card or "")
            step = card, successor or request.version
            if card and step not in done and (successor is None or successor in placed or request.shown_copy):
                url = successor and self._web.link(request.channel or "", request.thread or "", successor)
                content = editing.replaced_card(request, number, url, notices.standing(request))
                try:
                    await self._web.call(
                        _EDIT, permit=permit, channel=request.channel, ts=card, parse="none", **content
                    )
                except SlackError as error:
                    if not error.final or error.code in BAD_TOKEN:
                        raise
                    log.warning("An earlier card of request %s could not be redrawn: %s", request.id, error)
                done.add(step)
                return True
        return False

    async def _work(self, channel: str) -> None:
        pause_s = self._limits.first_retry_s
        while (here := self._channels.get(channel)) and here.changes:
            try:
                async with self._web.permit(_EDIT, channel, here.priority, _NOTICEABLE_S) as permit:
                    await self._draw_first(here, permit)
                pause_s = self._limits.first_retry_s
            except RateLimited as error:
                if error.retry_after_s > _NOTICEABLE_S:
                    await self._say_that_cards_lag(channel, here)
                    await _rest(here, error.retry_after_s - _NOTICEABLE_S)
            except SlackError:
                await _rest(here, pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        self._channels.pop(channel, None)

    async def _draw_first(self, here: _Channel, permit: Pace) -> None:
        here.woken.clear()
        id = next(iter(here.changes))
        await self._let_asker_collect(id, here.changes[id][-1])
        shown = list(here.changes[id])  # however many changes there were, one edit shows them all
        try:
            if not await until_stored(partial(self._show, here, id, shown, permit), self._limits):
                return
        except SlackError as error:
            if not isinstance(error, RateLimited):
                here.put_last(id)  # so that one stubborn card holds up no other
            raise
        newer = here.changes[id] = here.changes[id][len(shown) :]
        if not any(each.by for each in newer):
            here.put_last(id)
        if not newer:
            del here.changes[id]
            here.retired.pop(id, None)

    async def _let_asker_collect(self, id: str, change: Event) -> None:
        """Another process collects an approval with its next poll. Waiting a moment for that saves an edit."""
        left_s = _COLLECTS_WITHIN_S - max(0, (now() - change.at).total_seconds())
        for pause in backoff(left_s if change.kind in ("approved", "placed") else 0, first_s=0.002, longest_s=0.02):
            request = self._gate.peek(id)
            if not (request and request.state == "approved" and request.owner == "lease"):
                return
            await asyncio.sleep(pause)

    async def _say_that_cards_lag(self, channel: str, here: _Channel) -> None:
        here.woken.clear()
        while here.untold:
            id, person = here.untold.popitem()
            request = seen_in(await until_stored(partial(self._gate.get, id), self._limits), channel)
            text = f"{notices.standing(request)} Slack is limiting my edits, so its card will show that a little later."
            self._best_effort.whisper(channel, person, text, None if request.thread == request.card else request.thread)

    async def _show(self, here: _Channel, id: str, changes: list[Event], permit: Pace) -> bool:
        """False if it needs another call. Raises `SlackError` if it is worth trying again."""
        try:
            request = seen_in(await self._gate.get(id), changes[0].channel)
            if request.edits and await self._retire_a_card(
                request, changes, permit, here.retired.setdefault(id, set())
            ):
                return False
            if request.card and not request.awaits_card:  # otherwise posting it will draw it as it is by then
                await self.draw(request, request.card, permit)
        except SlackError as error:
            # Keep trying after a bad token: once it is replaced, the card must still lose its buttons.
            passing = not error.final or error.code in BAD_TOKEN
            if passing and now() < changes[-1].at + timedelta(seconds=self._limits.edit_s):
                raise
            log.warning("The card of request %s could not be redrawn: %s", id, error)
            if request.status != "pending" and error.code not in _GONE:
                await self._store.log.append([notices.frozen(request)])
        except StoreError:
            raise
        except Exception:
            log.exception("The card of request %s could not be drawn", id)
        await self._store.log.sent(changes)
        return True


async def _rest(here: _Channel, seconds: float) -> None:
    """Someone's answer ends it early."""
    with suppress(TimeoutError):
        await asyncio.wait_for(here.woken.wait(), seconds)
