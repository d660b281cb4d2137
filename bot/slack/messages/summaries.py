"""Posts each running summary once, and then edits it in place. What is yet to be shown waits in the database."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from sayso.bot.priority import Priority
from sayso.bot.slack.client import BAD_TOKEN, Json, SlackClient, SlackError
from sayso.bot.slack.messages import summary_message
from sayso.bot.slack.messages.counting import Counting
from sayso.bot.slack.messages.posting import OURS, POST, Landed, Posting, until_stored
from sayso.bot.slack.scheduler import Pace
from sayso.gate.clock import now
from sayso.gate.errors import Conflict, StoreError, Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.tasks import Lanes
from sayso.storage import summaries
from sayso.storage.driver import from_us, to_us
from sayso.storage.store import SqlStore
from sayso.storage.summaries import Summary, Tally, named_id

log = logging.getLogger("sayso")

_EDIT = "chat.update"
_BEYOND_EDITING = ("message_not_found", "cant_update_message", "edit_window_closed")
_MARKER = "summary-"
_FIRST = from_us(0)  # the `due_at` of a summary whose post is in doubt
_LARGE = 20_000  # characters of arguments. Masking more would hold up the event loop
_MOST_SIGHTED = 1000


class Summaries:
    """One call at a time in each channel."""

    def __init__(self, web: SlackClient, store: SqlStore, gate: Gate, must_wait: Callable[[str, Tally], bool]) -> None:
        """`must_wait` says whether a post in that channel would get in the way of a card or a reply."""
        self._web, self._store, self._gate, self._limits = web, store, gate, web.limits
        self._must_wait = must_wait
        self._lanes: Lanes[str] = Lanes(self._work)
        self._counting = Counting(store, web.limits, self._wake)
        self._woken: dict[str, asyncio.Event] = {}  # by channel, while its lane rests
        self._in_doubt: dict[str, asyncio.Event] = {}  # the summaries that may be in Slack, but are not yet recorded
        self._sighted: dict[str, deque[tuple[str, Landed]]] = {}
        self._next_edit_at = 0.0
        self._closing = False

    def __len__(self) -> int:
        return len(self._counting) + len(self._lanes)

    @property
    def _gap_s(self) -> float:
        """Between any two edits, and between a channel's posts. It leaves half of Slack's limits, or so, for cards."""
        return self._limits.summary_s / 4

    async def start(self) -> None:
        """Take up what the last process left. Call it before any card is posted."""
        for channel in (channels := await self._store.summaries.channels_behind()):
            if (first := await self._store.summaries.next_due(channel)) and first.sent_at:
                self._in_doubt[first.id] = asyncio.Event()
        for channel in channels:  # only now, so that the caller can add the last process's cards before a lane runs
            self._wake(channel)

    async def close(self) -> None:
        """Show what is due now. The rest is left for the next start."""
        self._closing = True
        for woken in self._woken.values():
            woken.set()
        await self._counting.close()
        await self._lanes.close(self._limits.drain_s)

    def add(self, event: Event) -> None:
        self._counting.add(event)

    def sighted(self, channel: str, message: Json) -> None:
        block_id = (message.get("blocks") or [{}])[0].get("block_id", "")
        if block_id.startswith(OURS + _MARKER):
            seen = self._sighted.setdefault(channel, deque(maxlen=_MOST_SIGHTED))
            seen.append((block_id.removeprefix(OURS), Landed.seen(channel, message)))
            self._wake(channel)

    async def named_thread(self, channel: str, name: str, client: str | None) -> str | None:
        """Where a card or a notice for this thread name goes. It waits for a summary that may be starting it."""
        if doubt := self._in_doubt.get(named_id(channel, name, client)):
            with suppress(TimeoutError):
                await asyncio.wait_for(doubt.wait(), self._limits.call_s + self._limits.lookup_s)
        return await self._store.named_thread(channel, name, client)

    def _wake(self, channel: str) -> None:
        self._lanes.kick(channel)
        if woken := self._woken.get(channel):
            woken.set()

    async def _work(self, channel: str) -> None:
        while (rest_s := await until_stored(partial(self._step, channel), self._limits)) is not None:
            if rest_s and self._closing:
                return
            woken = self._woken[channel] = asyncio.Event()
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), rest_s)
            del self._woken[channel]

    async def _step(self, channel: str) -> float | None:
        """Show the channel's next summary. Gives the time to rest before the next step, or None if nothing is left."""
        for marker, landed in self._sighted.pop(channel, ()):
            await self._check_copy(marker, landed)
        if (summary := await self._store.summaries.next_due(channel)) is None:
            return None
        # A longer wait than any that is ever set means that the clock has gone back.
        if 0 < (early_s := (summary.due_at - now()).total_seconds()) <= self._limits.summary_s:
            return min(early_s, 1)
        try:
            if summary.sent_at:
                await self._look_for(summary, summary.sent_at)
            elif summary.message:
                await self._edit(summary)
            else:
                await self._post(summary)
        except StoreError:
            raise
        except Exception as error:
            await self._after_failure(summary, error)
            return self._limits.first_retry_s if summary.sent_at else self._gap_s
        return 0

    async def _after_failure(self, summary: Summary, error: Exception) -> None:
        """Try again later, if that may help. If not, the next change to the tally brings the next attempt."""
        passing = isinstance(error, Unavailable) and not error.final
        passing |= isinstance(error, SlackError) and error.code in BAD_TOKEN
        if not passing or now() > summary.tally.last_at + timedelta(seconds=self._limits.edit_s):
            unexpected = not isinstance(error, Unavailable)
            log.warning("A summary for channel %s was not shown: %s", summary.channel, error, exc_info=unexpected)
            summary.shown, summary.sent_at = summary.counted, None
        if not summary.sent_at:
            await self._record(summary, self._limits.summary_s)

    async def _post(self, summary: Summary) -> None:
        channel, tally = summary.channel, summary.tally
        thread = await self._thread_for(summary)
        content = await self._draw(summary, is_root=bool(tally.thread_name) and thread is None)
        async with self._web.permit(POST, channel, Priority.SUMMARY, self._limits.lookup_s) as permit:
            if not (must_wait := self._must_wait(channel, tally)):
                # From here a card for its thread name waits, and so only one of the two can start the thread.
                if thread is None:
                    self._in_doubt.setdefault(summary.id, asyncio.Event())
                must_wait = thread != await self._thread_for(summary)
            if must_wait:
                await self._record(summary, self._gap_s)
            else:
                summary.sent_at, summary.due_at = now(), _FIRST
                await self._save(summary)
                posting = self._posting(summary, summary.sent_at, thread, permit)

                async def draw() -> Json:
                    return content

                try:
                    landed = await posting.send(draw, patience_s=0)
                except SlackError as error:
                    summary.sent_at = summary.sent_at if error.uncertain else None
                    raise
                summary.shown = summary.counted
                await self._place(summary, landed)
        if not self._closing:
            await asyncio.sleep(self._gap_s)

    async def _look_for(self, summary: Summary, sent_at: datetime) -> None:
        # It was sent to where it would go now, unless a card gave up waiting and started the named thread.
        for thread in dict.fromkeys([await self._thread_for(summary), summary.tally.thread]):
            if landed := await self._posting(summary, sent_at, thread, None).look():
                await self._place(summary, landed)
                return
        await self._record(summary, self._gap_s)

    async def _edit(self, summary: Summary) -> None:
        await self._join_thread(summary)  # for one that was being stored as the summary landed
        clock = asyncio.get_running_loop().time
        turn_at = max(clock(), self._next_edit_at)
        self._next_edit_at = turn_at + self._gap_s
        await asyncio.sleep(0 if self._closing else turn_at - clock())
        content = await self._draw(summary, is_root=summary.thread == summary.message)
        content["blocks"][0]["block_id"] = OURS + _marker(summary)
        where: Json = {"channel": summary.channel, "ts": summary.message}
        try:
            await self._web.call(_EDIT, priority=Priority.SUMMARY, parse="none", **where, **content)
        except SlackError as error:
            if error.code not in _BEYOND_EDITING:
                raise
            summary.message = None  # so that it is posted anew
            await self._record(summary, 0)
        else:
            summary.shown = summary.counted
            await self._record(summary, self._limits.summary_s)

    async def _check_copy(self, marker: str, landed: Landed) -> None:
        """A send that was given up for lost may land after all."""
        summary = await self._store.summaries.get(marker.split("-")[1])
        if summary is None or _marker(summary) != marker or summary.message == landed.ts:
            return
        if summary.message is None:
            await self._place(summary, landed)
            return
        with suppress(SlackError):
            twin = summary_message.twin()
            await self._web.read(_EDIT, priority=Priority.SUMMARY, channel=landed.channel, ts=landed.ts, **twin)

    def _posting(self, summary: Summary, sent_at: datetime, thread: str | None, permit: Pace | None) -> Posting:
        event = Event(at=sent_at, kind="notice", topic="summary", channel=summary.channel, thread=thread)
        return Posting(self._web, event, Priority.SUMMARY, permit, marker=_marker(summary))

    async def _thread_for(self, summary: Summary) -> str | None:
        tally = summary.tally
        named = tally.thread_name and await self._store.named_thread(summary.channel, tally.thread_name, tally.client)
        return named or tally.thread

    async def _draw(self, summary: Summary, *, is_root: bool) -> Json:
        tally = summary.tally
        latest = sorted(await self._store.with_ids(tally.latest), key=lambda each: tally.latest.index(each.id))
        names = {id: (await self._gate.directory.person(id)).name for id in tally.granted if id}
        draw = partial(summary_message.draw, summary, latest, names, is_root=is_root)
        return await asyncio.to_thread(draw) if sum(len(each.args_json) for each in latest) > _LARGE else draw()

    async def _place(self, summary: Summary, landed: Landed) -> None:
        summary.message, summary.thread = landed.ts, landed.thread if summary.tally.thread_name else None
        await self._join_thread(summary)
        await self._record(summary, self._limits.summary_s)

    async def _join_thread(self, summary: Summary) -> None:
        if summary.thread and (name := summary.tally.thread_name):
            join = partial(self._gate.thread_started, summary.channel, name, summary.tally.client, summary.thread)
            with suppress(Conflict):  # a code is in use twice there, which is too rare to mend
                await until_stored(join, self._limits)

    async def _record(self, summary: Summary, rest_s: float) -> None:
        """Store how it stands in Slack, which is no longer in doubt, and leave it alone for `rest_s`."""
        summary.sent_at, summary.due_at = None, now() + timedelta(seconds=rest_s)
        await self._save(summary)
        if doubt := self._in_doubt.pop(summary.id, None):
            doubt.set()

    async def _save(self, summary: Summary) -> None:
        await until_stored(partial(self._store.writer.write, [summaries.showing(summary)]), self._limits)


def _marker(summary: Summary) -> str:
    """With its start, since a place gets a new summary once retention has deleted its last."""
    return f"{_MARKER}{summary.id}-{to_us(summary.tally.first_at)}"
