"""Posts one channel's messages: one at a time, unless a post hangs or fails, which then holds up only its thread."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sayso.bot.priority import Priority
from sayso.bot.slack.client import RateLimited, SlackClient
from sayso.bot.slack.messages import notices
from sayso.bot.slack.messages.fair_queue import too_late
from sayso.bot.slack.messages.outbox import Outbox
from sayso.bot.slack.messages.posting import POST, Posting, until_stored
from sayso.bot.slack.messages.showing import Showing, Unshown
from sayso.bot.slack.scheduler import Pace
from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.storage.log import EventLog

log = logging.getLogger("sayso")

_SLOW_POST_S = 1  # after this long, other threads go ahead
_MOST_POSTINGS = 8  # when this many hang or fail, Slack is down, and starting more would not help
_SUMMARY_WITHIN_S = 60
_REVIEW_S = 1  # between checks of the backlog
_REVIEWED_EACH_S = 5000  # a backlog of more posts than this is checked less often, in proportion
_PUBLISHED_INTERVAL_S = 1.0
_LATE_S, _WARN_EVERY_S = 10, 60
_NO_ROOM = (
    "Slack is limiting posts in this channel, usually to one a second, so this card could not be shown before its"
    " deadline. Ask for less at once, or give a longer timeout."
)


class Poster:
    def __init__(
        self,
        channel: str,
        web: SlackClient,
        log: EventLog,
        gate: Gate,
        showing: Showing,
        on_done: Callable[[Event], None],
    ) -> None:
        self.postings: dict[int, Posting] = {}  # those that have begun, by `seq`
        self._channel, self._web, self._log, self._gate = channel, web, log, gate
        self._showing, self._on_done = showing, on_done
        self._outbox = Outbox()
        self._unsent: OrderedDict[int, Event] = OrderedDict()  # as the database has them
        self._inherited: list[Event] = []
        self._unshown: list[tuple[Event, Request]] = []  # cards that wait for their summary
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._review_at = self._warn_at = self._summarise_by = 0.0

    def __len__(self) -> int:
        return len(self._unsent)

    @property
    def card_delay_s(self) -> float:
        oldest = self._outbox.oldest_card
        return max(0, (now() - oldest.at).total_seconds()) if oldest else 0

    @property
    def wants_a_turn(self) -> bool:
        """Whether something here waits only for Slack to allow another post."""
        return self._outbox.priority() is not None or any(each.is_throttled for each in self.postings.values())

    def add(self, event: Event, *, inherited: bool = False) -> None:
        """An `inherited` event was left by the last process, which may have posted it."""
        if inherited and (event.attempted or not self._unsent):
            self._inherited.append(event)
        self._unsent[event.seq] = event
        self._outbox.add(event, self._gate.peek(event.request) if event.is_card and event.request else None)
        self._changed.set()

    async def run(self) -> None:
        """Until everything is posted."""
        async with asyncio.TaskGroup() as tasks:
            while self._inherited:
                self._begin(tasks, self._inherited.pop(), None)
            while self._unsent:
                self._changed.clear()
                await self._review_backlog()
                if self._unshown and self._is_time_to_summarise():
                    await self._summarise()
                elif self._may_begin():
                    await self._post_next(tasks)
                else:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._changed.wait(), _REVIEW_S)

    def _is_time_to_summarise(self) -> bool:
        """Usually once no card is waiting, since more of them may turn out to have ended."""
        return self._priority() is Priority.HOUSEKEEPING or self._loop.time() >= self._summarise_by

    def _priority(self) -> Priority:
        return Priority.HOUSEKEEPING if (priority := self._outbox.priority()) is None else priority

    def _may_begin(self) -> bool:
        if (priority := self._outbox.priority()) is Priority.PERSON:
            return len(self.postings) < 2 * _MOST_POSTINGS
        # A post that got a 429 goes again first. Two at once would bring another 429.
        is_throttled = any(each.is_throttled for each in self.postings.values())
        return priority is not None and len(self.postings) < _MOST_POSTINGS and not is_throttled

    async def _post_next(self, tasks: asyncio.TaskGroup) -> None:
        """What to post is chosen only when Slack will take it, so that something more urgent can still go first."""
        try:
            async with self._web.permit(POST, self._channel, self._priority, _REVIEW_S) as permit:
                if event := self._outbox.next():
                    posting = self._begin(tasks, event, permit)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_SLOW_POST_S):
                            await posting.tried.wait()
        except RateLimited as error:
            await asyncio.sleep(min(max(error.retry_after_s - _REVIEW_S, 0), _REVIEW_S))

    def _begin(self, tasks: asyncio.TaskGroup, event: Event, permit: Pace | None) -> Posting:
        priority, asker = self._outbox.priority_of(event), self._outbox.take(event)
        before_send = partial(self._before_send, event, asker)
        posting = self.postings[event.seq] = Posting(self._web, event, priority, permit, before_send)
        tasks.create_task(self._post(posting))
        return posting

    async def _before_send(self, event: Event, asker: str | None) -> None:
        """After a crash, the next process looks in Slack for the oldest unsent event, and for those marked here."""
        if asker is not None:
            self._outbox.charge(asker)
        if not event.attempted and next(iter(self._unsent)) != event.seq:
            await until_stored(partial(self._log.attempted, event), self._web.limits)

    async def _post(self, posting: Posting) -> None:
        event = posting.event
        try:
            shown = await self._showing.show(posting, self._outbox.sharing)
            await until_stored(partial(self._log.sent, shown.events, shown.marks), self._web.limits)
            for other in shown.events[1:]:
                self._outbox.take(other)
                self._outbox.done(other)
            self._forget(shown.events)
        except Unshown as dead:
            if not self._unshown:
                self._summarise_by = self._loop.time() + _SUMMARY_WITHIN_S
            self._unshown.append((event, dead.request))
        except Exception:
            log.exception("Event %s is left for the next start", event.seq)
            self._forget([event])
        finally:
            self._outbox.done(event)
            del self.postings[event.seq]
            posting.end()
            self._changed.set()

    async def _summarise(self) -> None:
        """One notice for each thread takes the place of the cards whose requests ended before they were shown."""
        unshown, self._unshown = self._unshown, []
        by_thread: dict[str | None, list[Request]] = {}
        for _, request in unshown:
            by_thread.setdefault(request.thread, []).append(request)
        summaries = [notices.unshown(self._channel, thread, requests) for thread, requests in by_thread.items()]
        cards = [event for event, _ in unshown]
        await until_stored(partial(self._log.replace, cards, summaries), self._web.limits)
        self._forget(cards)

    def _forget(self, events: Sequence[Event]) -> None:
        for event in events:
            del self._unsent[event.seq]
            self._on_done(event)

    async def _review_backlog(self) -> None:
        """Report a backlog that delays cards, and refuse the requests that it would keep from being seen."""
        if self._loop.time() < self._review_at:
            return
        pace, began = self._web.pace(POST, self._channel), self._loop.time()
        if (delay_s := self.card_delay_s) > _LATE_S and began >= self._warn_at:
            self._warn_at = began + _WARN_EVERY_S
            log.warning("Cards for channel %s are %d s late, with %d posts waiting", self._channel, delay_s, len(self))
        if pace.is_limited:
            await until_stored(partial(self._refuse_what_is_too_late, pace), self._web.limits)
            self._review_at = self._loop.time() + max(_REVIEW_S, len(self) / _REVIEWED_EACH_S)

    async def _refuse_what_is_too_late(self, pace: Pace) -> None:
        ids, claims = {}, []
        for claim, event in self._outbox.cards():
            request = self._gate.peek(event.request or "")
            if request and request.status == "pending" and request.expires_at and not request.overdue(now()):
                ids[claim.seq] = request.id
                claims.append(claim._replace(deadline=request.expires_at.timestamp()))  # it may have been extended
        # The measured pace errs on the slow side, and nobody should be refused for that.
        late = too_late(claims, now().timestamp() + pace.blocked_s, min(pace.interval_s, _PUBLISHED_INTERVAL_S))
        await asyncio.gather(*(self._gate.undeliverable(ids[claim.seq], _NO_ROOM) for claim in late))
