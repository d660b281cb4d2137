"""Keeps posted cards in step with their rows: one edit at a time in each channel, and channels side by side."""

import asyncio
import logging
from collections import OrderedDict
from datetime import timedelta
from functools import partial

from sayso.bot.slack.client import BAD_TOKEN, SlackClient, SlackError
from sayso.bot.slack.messages import cards, notices
from sayso.bot.slack.messages.posting import until_stored
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_LONGEST_PAUSE_S = 10
_GONE = ("message_not_found", "channel_not_found", "is_inactive", "is_archived", "not_in_channel")


class Redraws:
    def __init__(self, web: SlackClient, store: SqlStore, gate: Gate) -> None:
        self._web, self._store, self._gate, self._limits = web, store, gate, web.limits
        self._changes: dict[str, OrderedDict[str, list[Event]]] = {}  # by channel, then request
        self._lanes: Lanes[str] = Lanes(self._work)

    def __len__(self) -> int:
        return sum(map(len, self._changes.values()))

    def add(self, channel: str, request: str, change: Event) -> None:
        self._changes.setdefault(channel, OrderedDict()).setdefault(request, []).append(change)
        self._lanes.kick(channel)

    async def close(self) -> None:
        await self._lanes.close(self._limits.drain_s)

    async def draw(self, request: Request, card: str) -> None:
        await self._web.call("chat.update", channel=request.channel, ts=card, parse="none", **cards.card(request))

    async def _work(self, channel: str) -> None:
        pause_s = self._limits.first_retry_s
        while waiting := self._changes.get(channel):
            id = next(iter(waiting))
            shown = list(waiting[id])  # however many changes there were, one edit shows them all
            try:
                await until_stored(partial(self._show, id, shown), self._limits)
            except SlackError as error:
                waiting.move_to_end(id)  # so that one stubborn card holds up no other
                await asyncio.sleep(error.retry_after_s or pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                continue
            pause_s = self._limits.first_retry_s
            if newer := waiting.pop(id)[len(shown) :]:
                waiting[id] = newer
        self._changes.pop(channel, None)

    async def _show(self, id: str, changes: list[Event]) -> None:
        """Raises `SlackError` if it is worth trying again."""
        try:
            request = await self._gate.get(id)
            if request.card is not None:  # otherwise posting it will draw it as it is by then
                await self.draw(request, request.card)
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
