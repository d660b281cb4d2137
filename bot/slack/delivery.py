"""Shows the event log in Slack: each channel's posts in order, and its edits beside them."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from sayso.bot.slack import cards, lines
from sayso.bot.slack.places import Places
from sayso.bot.slack.posting import Posting
from sayso.bot.slack.web import SlackError, Web
from sayso.gate.deadlines import now
from sayso.gate.errors import Conflict, StoreError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.incoming import Mark, moment
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes, backoff
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_BURST = timedelta(seconds=1)
_MOST_REACTIONS = 200


class Delivery:
    def __init__(self, web: Web, store: SqlStore, gate: Gate, places: Places) -> None:
        self._web, self._store, self._gate, self._places = web, store, gate, places
        self._limits = web.limits
        self._posts: dict[str, deque[Event]] = {}
        self._edits: dict[str, dict[str, list[Event]]] = {}  # by channel, then request
        self._reactions: deque[tuple[str, str, str]] = deque(maxlen=_MOST_REACTIONS)
        self._current: dict[str, Posting] = {}
        self._awaited: dict[int, asyncio.Event] = {}
        self._inherited: set[int] = set()
        self._lanes: Lanes[tuple[str, str]] = Lanes(self._work)

    async def start(self) -> None:
        """Take up what the last process left. Call it before anything else writes to the log."""
        for event in await self._store.log.unsent():
            self.hear(event)
        # Posts go one at a time, so only a channel's first can have been in flight.
        self._inherited = {queue[0].seq for queue in self._posts.values()}

    async def close(self) -> None:
        await self._lanes.close(self._limits.drain_s)

    @property
    def backlog(self) -> int:
        return sum(map(len, self._posts.values())) + sum(map(len, self._edits.values()))

    def hear(self, event: Event) -> None:
        if not (event.unsent and event.channel):
            return
        if event.kind in ("asked", "notice"):
            self._posts.setdefault(event.channel, deque()).append(event)
            self._lanes.kick(("post", event.channel))
        elif event.request:
            self._edits.setdefault(event.channel, {}).setdefault(event.request, []).append(event)
            self._lanes.kick(("edit", event.channel))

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
        """A courtesy: not stored, and not tried for long."""
        self._reactions.append((channel, ts, emoji))
        self._lanes.kick(("react", ""))

    def unsettled(self, channel: str) -> bool:
        """Whether Slack may be showing a message in this channel that Sayso has yet to record."""
        posting = self._current.get(channel)
        if posting is None and (queue := self._posts.get(channel)):
            return queue[0].seq in self._inherited
        return posting is not None and not posting.settled.is_set()

    async def settled(self, channel: str, thread: str | None) -> None:
        """Hold a reply that may have overtaken the response to a post in its thread."""
        if self.unsettled(channel) and (posting := self._current.get(channel)):
            known = thread is not None and self._gate.has_pending(channel=channel, thread=thread)
            if posting.thread == thread or not known:
                await posting.settled.wait()

    async def _work(self, lane: tuple[str, str]) -> None:
        kind, channel = lane
        if kind == "post":
            while queue := self._posts.get(channel):
                await self._persist(lambda: self._post(channel, queue))
            self._posts.pop(channel, None)
        elif kind == "edit":
            while edits := self._edits.get(channel):
                await self._persist(lambda: self._edit(edits))
            self._edits.pop(channel, None)
        else:
            while self._reactions:
                channel, ts, emoji = self._reactions.popleft()
                with suppress(SlackError):
                    await self._web.read("reactions.add", channel=channel, timestamp=ts, name=emoji)

    async def _persist(self, step: Callable[[], Awaitable[None]]) -> None:
        """The work stays in the log whatever happens here, so a database fault only delays it."""
        try:
            await step()
        except StoreError as error:
            log.error("Delivery is waiting for the database: %s", error)
            await asyncio.sleep(self._limits.first_retry_s * 2)

    async def _post(self, channel: str, queue: deque[Event]) -> None:
        event = queue[0]
        posting = self._current[channel] = Posting(self._web, event, unsure=event.seq in self._inherited)
        self._inherited.add(event.seq)  # should this attempt be cut short
        covered, marks = [event], []
        try:
            if event.kind == "asked":
                await self._post_card(event, posting)
            else:
                marks = await self._post_notice(covered, queue, posting)
        except SlackError as error:
            log.warning("A notice for channel %s was dropped: %s", channel, error)
        except StoreError:
            posting.settled.set()
            raise
        except Exception:
            log.exception("Event %s could not be shown", event.seq)
        try:
            await self._store.log.sent(covered, marks)
        finally:
            posting.settled.set()
            del self._current[channel]
        self._inherited.discard(event.seq)
        for each in covered:
            queue.remove(each)
            if said := self._awaited.get(each.seq):
                said.set()

    async def _post_card(self, event: Event, posting: Posting) -> None:
        assert event.request
        assert event.channel
        id, channel = event.request, event.channel
        request = await self._gate.get(id)
        if request.card is not None:
            return
        if request.thread is None and request.thread_name:
            posting.thread = await self._store.named_thread(channel, request.thread_name, request.client)
        drawn = None

        async def draw() -> dict[str, object]:
            nonlocal drawn
            current = await self._gate.get(id)
            drawn = current.version
            return cards.card(current)

        try:
            file = (
                await asyncio.to_thread(cards.attachment, request)
                if len(request.args_json) > 20_000
                else cards.attachment(request)
            )
            landed = await posting.send(draw, self._limits.card_s, file)
            where = {"channel": landed.channel, "thread": landed.thread, "card": landed.ts}
            await self._gate.place(id, **where, drawn=None if landed.found else drawn)
        except SlackError as error:
            await self._gate.undeliverable(id, await self._places.cure(channel, error))
        except Conflict:
            await self._gate.undeliverable(id, "Its code was already in use where the card landed. Ask again.")

    async def _post_notice(self, covered: list[Event], queue: deque[Event], posting: Posting) -> list[Statement]:
        event, requests = covered[0], []
        if event.request and event.topic != "line":
            requests = [request := await self._gate.get(event.request)]
            if request.card is None or (event.topic in ("reminder", "escalation") and request.status != "pending"):
                return []
            posting.thread = request.thread
            if event.topic == "expiry":
                await self._let_burst_end(request)
                covered += [
                    each
                    for each in queue
                    if each is not event and each.topic == "expiry" and each.thread == event.thread
                ]
                requests += [await self._gate.get(each.request) for each in covered[1:] if each.request]

        async def draw() -> dict[str, object]:
            return lines.notice(event, requests)

        landed = await posting.send(draw, self._limits.notice_s)
        if event.topic == "agent":
            return [threads.mark(landed.channel, landed.thread, Mark("agent", moment(landed.ts)))]
        if event.topic == "line" and event.request and event.by:
            return [
                threads.mark(landed.channel, landed.thread, Mark("named", moment(landed.ts), event.by, event.request))
            ]
        return []

    async def _let_burst_end(self, expired: Request) -> None:
        """Wait a moment for others in the thread that are about to expire, so that one notice tells of all."""
        soon = now() + _BURST
        for pause in backoff(2 * _BURST.total_seconds(), first_s=0.02, longest_s=0.1):
            if not any(
                each.overdue(soon) for each in self._gate.pending(channel=expired.channel, thread=expired.thread)
            ):
                return
            await asyncio.sleep(pause)

    async def _edit(self, edits: dict[str, list[Event]]) -> None:
        id = next(iter(edits))
        pauses = backoff(self._limits.edit_s, first_s=self._limits.first_retry_s, longest_s=60)
        while True:
            shows = list(edits[id])  # however many changes there were, one edit shows them all
            request = await self._gate.get(id)
            try:
                if request.card is not None:  # otherwise posting it will draw it as it is by then
                    content = cards.card(request)
                    await self._web.call(
                        "chat.update", channel=request.channel, ts=request.card, parse="none", **content
                    )
            except SlackError as error:
                if not error.final and (pause := next(pauses, None)) is not None:
                    await asyncio.sleep(error.retry_after_s or pause)
                    continue
                log.warning("The card of request %s could not be redrawn: %s", id, error)
            break
        await self._store.log.sent(shows)
        if newer := edits.pop(id)[len(shows) :]:
            edits[id] = newer
