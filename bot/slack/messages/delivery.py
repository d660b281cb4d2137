"""Shows the event log in Slack: hands each event to its channel's poster, the redraws or the summaries."""

import asyncio
from collections import deque
from contextlib import suppress

from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.messages import cards
from sayso.bot.slack.messages.best_effort import BestEffort
from sayso.bot.slack.messages.poster import Poster
from sayso.bot.slack.messages.posting import Landed, Posting
from sayso.bot.slack.messages.redraws import Redraws
from sayso.bot.slack.messages.showing import Showing, mark_of
from sayso.bot.slack.messages.summaries import Summaries
from sayso.bot.slack.messages.uploads import Uploads
from sayso.bot.slack.reach.forwarding import Forwarding
from sayso.gate.clock import now
from sayso.gate.errors import Unavailable, UnknownRequest
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes
from sayso.storage.store import SqlStore
from sayso.storage.summaries import Tally

_MOST_SIGHTED = 10_000


class Delivery:
    def __init__(
        self, web: SlackClient, store: SqlStore, gate: Gate, channels: Channels, forwarding: Forwarding
    ) -> None:
        self._web, self._store, self._gate, self._limits = web, store, gate, web.limits
        self._forwarding = forwarding
        self.best_effort = BestEffort(web)
        self._redraws = Redraws(web, store, gate, self.best_effort)
        self._summaries = Summaries(web, store, gate, self._summary_must_wait)
        self._showing = Showing(web, store, gate, channels, self._redraws, self._summaries, forwarding)
        self.uploads = Uploads(web, gate, channels)
        self._posters: dict[str, Poster] = {}  # for the channels that have something to post
        self._posting: Lanes[str] = Lanes(self._post_all)
        self._awaited: dict[int, asyncio.Event] = {}
        self._sighted: dict[str, deque[tuple[str, Landed]]] = {}

    async def start(self) -> None:
        """Take up what the last process left. Call it before anything else writes to the log."""
        unsent = await self._store.log.unsent()
        await self._summaries.start()
        for event in unsent:
            self.on_event(event, inherited=True)
        self.uploads.start()

    async def close(self) -> None:
        await self._posting.close(self._limits.drain_s)
        await self.uploads.close()
        await self._redraws.close()  # after the posts: a card that was in flight may need an edit
        await self._summaries.close()
        await self.best_effort.close()

    @property
    def backlog(self) -> int:
        return self.urgent_backlog + len(self._summaries) + len(self._forwarding) + len(self.uploads)

    @property
    def urgent_backlog(self) -> int:
        """Without the summaries, which are always a little behind on a busy server."""
        return sum(map(len, self._posters.values())) + len(self._redraws)

    @property
    def card_delay_s(self) -> float:
        """How long the oldest card that has yet to be posted has waited."""
        return max((poster.card_delay_s for poster in self._posters.values()), default=0)

    def on_event(self, event: Event, *, inherited: bool = False) -> None:
        self.uploads.on_event(event)
        if not (event.unsent and (channel := event.channel)):
            return
        if event.is_card or (event.kind == "notice" and event.topic != "redraw"):
            if channel not in self._posters:
                parts = self._web, self._store.log, self._gate, self._showing, self._on_done
                self._posters[channel] = Poster(channel, *parts)
            self._posters[channel].add(event, inherited=inherited)
            self._posting.kick(channel)
        elif event.topic == "summary":
            self._summaries.add(event)
        elif event.request:
            self._redraws.add(channel, event.request, event)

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

    def sighted(self, channel: str, message: Json) -> None:
        """Slack has shown one of Sayso's own messages. That proves where an unconfirmed post landed."""
        for posting in self._postings(channel):
            posting.recognise(message)
        self._summaries.sighted(channel, message)
        if id := cards.request_of(message):
            self._sighted.setdefault(channel, deque(maxlen=_MOST_SIGHTED)).append((id, Landed.seen(channel, message)))
            self._posting.kick(channel)

    def unsettled(self, channel: str) -> list[Posting]:
        """The posts that can change the meaning of a reply, may be visible here, and are not yet recorded."""
        visible = (each for each in self._postings(channel) if not each.settled.is_set())
        return [
            each for each in visible if each.event.is_card or each.event.topic == "copy" or mark_of(each.event, now())
        ]

    def arriving(self, channel: str) -> list[Request]:
        """The requests whose cards people may see here before Sayso knows where they landed."""
        asked = (each.event.request for each in self.unsettled(channel) if each.event.is_card)
        requests = (self._gate.peek(id) for id in asked if id)
        return [each for each in requests if each and each.status == "pending" and each.awaits_card]

    async def settled(self, channel: str, thread: str | None) -> None:
        """Wait until such posts in this thread are recorded. A reply to one can arrive before Slack confirms it."""
        for posting in self.unsettled(channel):
            # A thread with an earlier card cannot be the one that the arriving card starts.
            known = thread is not None and any(each.card for each in self._gate.pending(channel=channel, thread=thread))
            if thread in (None, posting.thread) or (posting.event.is_card and not known):
                await posting.settled.wait()

    def _postings(self, channel: str) -> list[Posting]:
        return list(self._posters[channel].postings.values()) if channel in self._posters else []

    def _summary_must_wait(self, channel: str, tally: Tally) -> bool:
        """Cards and replies go first. So does a card on its way that may start the summary's named thread."""
        if (poster := self._posters.get(channel)) is None:
            return False
        rootless = (each.event for each in self._postings(channel) if each.event.is_card and each.thread is None)
        requests = (self._gate.peek(each.request or "") for each in rootless) if tally.thread_name else ()
        return poster.wants_a_turn or any(each is None or each.thread_name == tally.thread_name for each in requests)

    def _on_done(self, event: Event) -> None:
        if said := self._awaited.get(event.seq):
            said.set()

    async def _post_all(self, channel: str) -> None:
        while poster := self._posters.get(channel):
            await poster.run()
        self._posters.pop(channel, None)
        for id, landed in self._sighted.pop(channel, ()):  # only now is every card that was sent here recorded
            with suppress(Unavailable, UnknownRequest):
                await self._showing.retire_if_stray(id, landed)
