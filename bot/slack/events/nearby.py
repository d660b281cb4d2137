"""Tells whether a message with no live card in its thread may be about a card all the same."""

from datetime import datetime

from cachetools import LRUCache

from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.replies import Reading
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.late import JUST_CLOSED
from sayso.gate.routing.reply import shown_before

_SHORT = 6  # words. A longer objection in the channel is as likely to be about something else


class Nearby:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._lowest_card: dict[str, str] = {}  # by channel: the last thread that has had a card
        self._lowest_post: dict[str, str] = {}  # by channel: the last top-level message seen while a card waited
        self._closed_at: LRUCache[tuple[str | None, str | None], datetime] = LRUCache(10_000)  # by thread

    def start(self) -> None:
        for request in self._gate.unfinished():
            self._note_card(request.channel, request.thread)

    def on_event(self, event: Event) -> None:
        if event.kind == "placed":
            self._note_card(event.channel, event.thread)
        elif event.kind in ("collected", "denied") and event.channel:
            self._closed_at[event.channel, event.thread] = event.at

    def _note_card(self, channel: str | None, thread: str | None) -> None:
        if channel and thread and thread > self._lowest_card.get(channel, ""):
            self._lowest_card[channel] = thread

    def just_closed(self, message: Incoming) -> bool:
        closed_at = self._closed_at.get((message.channel, message.thread))
        return closed_at is not None and message.at < closed_at + JUST_CLOSED

    def card_above(self, message: Incoming) -> Request | None:
        """The card just above it in the channel. Call it for every message."""
        channel = message.channel
        if message.direct or not message.top_level:
            return None
        before, thread = self._lowest_post.get(channel, ""), self._lowest_card.get(channel)
        self._lowest_post[channel] = max(before, message.ts)
        if thread is None or thread < before:
            return None
        return next(reversed(shown_before(message.at, self._gate.unstarted(channel=channel, thread=thread))), None)


def is_meant_for(card: Request, message: Incoming, reading: Reading) -> bool:
    """Whether a message that is outside the card's thread reads like an answer to it."""
    if reading.kind == "objection":
        return reading.halts or card.code in reading.codes or len(message.text.split()) <= _SHORT
    bare = not (reading.codes and message.top_level)  # one with a code is told of its thread in any case
    return bare and (reading.stops or reading.kind in ("yes", "agreement"))
