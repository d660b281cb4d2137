"""Shows the event log in Slack: each channel's posts in order, and its edits beside them."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.messages import cards, notices
from sayso.bot.slack.messages.outbox import Outbox
from sayso.bot.slack.messages.posting import Landed, Posting, until_stored
from sayso.bot.slack.messages.redraws import Redraws
from sayso.gate.clock import now
from sayso.gate.errors import Conflict, StoreError, Unavailable, UnknownRequest
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Mark, moment
from sayso.gate.tasks import Lanes, backoff
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_BURST = timedelta(seconds=1)
_MOST_BEST_EFFORT = 200
_MOST_SIGHTED = 10_000


class Delivery:
    def __init__(self, web: SlackClient, store: SqlStore, gate: Gate, channels: Channels) -> None:
        self._web, self._store, self._gate, self._channels = web, store, gate, channels
        self._limits = web.limits
        self._outbox = Outbox()
        self._current: dict[str, Posting] = {}
        self._inherited: set[int] = set()
        self._awaited: dict[int, asyncio.Event] = {}
        self._sighted: dict[str, deque[tuple[str, Landed]]] = {}
        self._posters: Lanes[str] = Lanes(self._post_all)
        self._redraws = Redraws(web, store, gate)
        self._best_effort: deque[tuple[str, Json]] = deque(maxlen=_MOST_BEST_EFFORT)
        self._best_effort_sender: Lanes[None] = Lanes(self._send_best_effort)

    async def start(self) -> None:
        """Take up what the last process left. Call it before anything else writes to the log."""
        for event in await self._store.log.unsent():
            self.on_event(event)
        # Posts go one at a time, so only a channel's first can have been in flight.
        self._inherited = {event.seq for event in self._outbox.firsts()}

    async def close(self) -> None:
        await self._best_effort_sender.close()
        await self._posters.close(self._limits.drain_s)
        await self._redraws.close()  # last: a card that was in flight may need an edit

    @property
    def backlog(self) -> int:
        return len(self._outbox) + len(self._redraws)

    def on_event(self, event: Event) -> None:
        if not (event.unsent and event.channel):
            return
        if event.kind in ("asked", "notice"):
            self._outbox.add(event)
            self._posters.kick(event.channel)
        elif event.request:
            self._redraws.add(event.channel, event.request, event)

    async def say(self, notices: list[Event]) -> None:
        """Store the notices, and wait a while for them to go out, so that a talkative agent cannot run ahead."""
        if not notices:
            return
        stored = self._store.log.append(notices)
        said = self._awaited[notices[-1].seq] = asyncio.Event()
        try:
            await stored
            with suppress(TimeoutError):
                await asyncio.wait_for(said.wait(), self._limits.lookup_s)
        finally:
            del self._awaited[notices[-1].seq]

    def react(self, channel: str, ts: str, emoji: str) -> None:
        """Best effort: it is not stored, and not retried for long."""
        self._best_effort.append(("reactions.add", {"channel": channel, "timestamp": ts, "name": emoji}))
        self._best_effort_sender.kick(None)

    def whisper(self, channel: str, user: str, text: str) -> None:
        """A message that only this person sees. It is best effort, like a reaction."""
        self._best_effort.append(("chat.postEphemeral", {"channel": channel, "user": user, "text": text}))
        self._best_effort_sender.kick(None)

    def link(self, channel: str | None, thread: str | None, ts: str | None) -> str:
        return self._web.link(channel or "", thread or "", ts or "")

    def sighted(self, channel: str, message: Json) -> None:
        """Slack has shown one of Sayso's own messages. That proves where an unconfirmed post landed."""
        if posting := self._current.get(channel):
            posting.recognise(message)
        if id := cards.request_of(message):
            self._sighted.setdefault(channel, deque(maxlen=_MOST_SIGHTED)).append((id, Landed.seen(channel, message)))
            self._posters.kick(channel)

    def unsettled(self, channel: str) -> bool:
        """Whether a post that can change the meaning of a reply may be visible here, and is not yet recorded."""
        posting = self._current.get(channel)
        if posting is None or posting.settled.is_set():
            return False
        return posting.event.kind == "asked" or _mark(posting.event, now()) is not None

    def arriving(self, channel: str) -> Request | None:
        """The request whose card people may see here before Sayso knows where it landed."""
        event = self._current[channel].event if self.unsettled(channel) else None
        request = self._gate.peek(event.request) if event and event.kind == "asked" and event.request else None
        return request if request and request.status == "pending" and request.card is None else None

    async def settled(self, channel: str, thread: str | None) -> None:
        """Wait until such a post in this thread is recorded. A reply to it can arrive before Slack confirms it."""
        if self.unsettled(channel):
            posting = self._current[channel]
            # A thread with an earlier card cannot be the one that the arriving card starts.
            known = thread is not None and any(each.card for each in self._gate.pending(channel=channel, thread=thread))
            if thread in (None, posting.thread) or (posting.event.kind == "asked" and not known):
                await posting.settled.wait()

    async def _send_best_effort(self, _: None) -> None:
        while self._best_effort:
            method, arguments = self._best_effort.popleft()
            with suppress(SlackError):
                await self._web.read(method, **arguments)

    async def _post_all(self, channel: str) -> None:
        while first := self._outbox.first(channel):
            posting = self._current[channel] = Posting(self._web, first, unsure=first.seq in self._inherited)
            try:
                covered, marks = await until_stored(partial(self._post, channel, posting), self._limits)
                await until_stored(partial(self._store.log.sent, covered, marks), self._limits)
            finally:
                posting.settled.set()
                del self._current[channel]
            for event in covered:
                self._outbox.remove(event)
                if said := self._awaited.get(event.seq):
                    said.set()
        for id, landed in self._sighted.pop(channel, ()):  # only now is every card that was sent here recorded
            with suppress(Unavailable, UnknownRequest):
                await self._retire_if_stray(id, landed)

    async def _retire_if_stray(self, id: str, landed: Landed) -> None:
        """A send that was given up for lost may land after all, and must not keep its buttons."""
        request = await self._gate.get(id)
        if request.card is None:
            await self._place(id, landed, None)
        elif request.card != landed.ts:
            await self._web.read("chat.update", channel=landed.channel, ts=landed.ts, **cards.twin(request))

    async def _post(self, channel: str, posting: Posting) -> tuple[list[Event], list[Statement]]:
        """Returns the events that are dealt with, posted or not, and what to record beside that."""
        event = posting.event
        card_of = event.request if event.kind == "asked" else None
        try:
            if card_of is None:
                return await self._post_notice(posting)
            await self._post_card(card_of, channel, posting)
        except SlackError as error:
            log.warning("A message for channel %s could not be posted: %s", channel, error)
            if card_of:
                await self._gate.undeliverable(card_of, await self._channels.cure(channel, error))
        except StoreError:
            raise
        except Exception:
            log.exception("Event %s could not be shown", event.seq)
            if card_of:
                await self._gate.undeliverable(card_of, "The card could not be drawn. The server's log says why.")
        return [event], []

    async def _post_card(self, id: str, channel: str, posting: Posting) -> None:
        request = await self._gate.get(id)
        if request.card is not None:
            return
        if request.thread is None and request.thread_name:
            posting.thread = await self._store.named_thread(channel, request.thread_name, request.client)

        async def draw() -> Json:
            nonlocal request
            request = await self._gate.get(id)
            return cards.card(request)

        # Masking a quarter of a megabyte would hold up the event loop.
        large = len(request.args_json) > 20_000
        file = await asyncio.to_thread(cards.attachment, request) if large else cards.attachment(request)
        landed = await posting.send(draw, self._limits.card_s, file)
        await self._place(id, landed, None if landed.found else request.version)

    async def _place(self, id: str, landed: Landed, drawn: int | None) -> None:
        place = partial(
            self._gate.card_posted, id, channel=landed.channel, thread=landed.thread, card=landed.ts, drawn=drawn
        )
        try:
            await until_stored(place, self._limits)
        except Conflict:
            await self._gate.undeliverable(id, "Its code was already in use where the card landed. Ask again.")
            await self._redraws.draw(await self._gate.get(id), landed.ts)

    async def _post_notice(self, posting: Posting) -> tuple[list[Event], list[Statement]]:
        event = posting.event
        covered, requests = [event], []
        if event.request and event.topic != "line":
            request = await self._gate.get(event.request)
            if request.card is None or (event.topic in ("reminder", "escalation") and request.status != "pending"):
                return covered, []
            posting.thread = request.thread
            if event.topic == "expiry":
                await self._let_burst_end(request)
                covered = self._outbox.expiries_with(event)
            requests = [await self._gate.get(each.request) for each in covered if each.request]

        async def draw() -> Json:
            return notices.notice(event, requests)

        async def draw_plain() -> Json:
            return notices.plain_speech(event)

        try:
            landed = await posting.send(draw, self._limits.notice_s)
        except SlackError as error:
            if not (event.topic == "agent" and error.final):
                raise
            landed = await posting.send(draw_plain, self._limits.notice_s)
        if landed.found and event.seq in self._inherited:  # the last process may have posted it for fewer expiries
            covered = [event]
        mark = _mark(event, moment(landed.ts))
        return covered, [threads.mark(landed.channel, landed.thread, mark)] if mark else []

    async def _let_burst_end(self, expired: Request) -> None:
        """Wait a moment for others in the thread that are about to expire, so that one notice tells of all."""
        soon = now() + _BURST
        for pause in backoff(2 * _BURST.total_seconds(), first_s=0.02, longest_s=0.1):
            others = self._gate.pending(channel=expired.channel, thread=expired.thread)
            if not any(each.overdue(soon) for each in others):
                return
            await asyncio.sleep(pause)


def _mark(notice: Event, at: datetime) -> Mark | None:
    """What a notice changes about the next bare yes in its thread."""
    if notice.topic == "agent":
        return Mark("agent", at)
    if notice.topic == "line" and notice.request and notice.by:
        return Mark("named", at, notice.by, notice.request)
    return None
