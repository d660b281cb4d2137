"""Copies one of Slack's lists into the database in the background, a page at a time, and says how good the copy is.

Listing 50,000 members takes minutes. The copy decides nothing: it says whom to mention, and whom to ask Slack about.
"""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from sayso.bot.priority import Priority
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.gate.clock import now
from sayso.gate.errors import Unavailable
from sayso.gate.tasks import Tasks
from sayso.storage import directory
from sayso.storage.directory import Entry, Kind, Pass, Progress
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_PAGE = 999  # Slack wants under 1,000
_MOST_PAGES = 10_000
_FRESH_S = 300  # for each page, so a list that is in use costs one call in five minutes, whatever its size
_UNUSED_S = 24 * 3600  # a list that nobody uses is read this often
_CHECK_S = 60
_THROTTLED_S = 300
_MISSES_S = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    method: str
    key: str
    entry: Callable[[Json], Entry]
    arguments: Mapping[str, str] = field(default_factory=dict)
    all_of: Kind | None = None  # if it lists every one of a kind, those that it leaves out have gone
    rereads: int = 1  # the most passes that unknown names may start in `_MISSES_S`


class Listing:
    def __init__(self, web: SlackClient, store: SqlStore, source: Source) -> None:
        self.failure: Unavailable | None = None  # of the latest pass
        self.is_current = False  # a whole pass has been made since Sayso started, so downtime has hidden nothing
        self._web, self._store, self._source = web, store, source
        self._progress = Progress(web.team)
        self._tasks, self._clock = Tasks(), asyncio.get_running_loop().time
        self._reading: asyncio.Task[None] | None = None
        self._reading_since = 0.0
        self._rereads: deque[float] = deque(maxlen=source.rereads)

    @property
    def is_complete(self) -> bool:
        """Whether the list has ever been read to its end."""
        return self._progress.finished is not None

    @property
    def is_fresh(self) -> bool:
        return self._age_s < _FRESH_S

    @property
    def is_reading(self) -> bool:
        return self._reading is not None and not self._reading.done()

    async def load(self) -> None:
        if (stored := await self._store.directory.progress(self._source.method)) and stored.team == self._web.team:
            self._progress = stored

    def keep_up(self) -> None:
        """From now on, finish a pass that was cut short, and start one when the last is old."""
        self._read_if_due()
        self._tasks.spawn(self._keep_up())

    async def close(self) -> None:
        await self._tasks.close()

    async def refresh(self) -> None:
        """Call this before using the copy. It starts a pass if the copy is old, and waits only for a short list."""
        if self._age_s > _FRESH_S * max(self._pages, 1):
            self._read()
        if self._pages <= 1:
            await self.wait(self._web.limits.listing_s)

    async def make_current(self) -> None:
        if self.is_reading:  # perhaps a pass that the last process began
            await self.wait(self._web.limits.listing_s)
        if not self.is_current:
            self._read()
            await self.wait(self._web.limits.listing_s)

    async def look_again(self) -> None:
        """A name was not found, and may be new. A long list is not read again for that, and no list is read often."""
        if self._source.all_of and self._pages > 1:
            return
        allowed = len(self._rereads) < self._source.rereads or self._clock() > self._rereads[0] + _MISSES_S
        if not self.is_reading and (allowed or self.failure):
            self._rereads.append(self._clock())
            self._read()
        await self.wait(self._web.limits.listing_s)

    def expect_change(self) -> None:
        """Let the next unknown name start a pass, however many have lately."""
        self._rereads.clear()

    async def wait(self, longest_s: float) -> None:
        """The time counts from the start of the pass, so a long pass delays only those who come as it starts."""
        left_s = self._reading_since + longest_s - self._clock()
        if self._reading and self.is_reading and left_s > 0:
            await asyncio.wait([self._reading], timeout=left_s)

    @property
    def _pages(self) -> int:
        return self._progress.finished.pages if self._progress.finished else 0

    @property
    def _age_s(self) -> float:
        last = self._progress.finished
        return abs((now() - last.began_at).total_seconds()) if last else math.inf  # the clock can be set back

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_S)
            self._read_if_due()

    def _read_if_due(self) -> None:
        if self._progress.unfinished or self._age_s > _UNUSED_S:
            self._read()

    def _read(self) -> None:
        if not self.is_reading:
            self.failure = None
            self._reading, self._reading_since = self._tasks.spawn(self._read_to_end()), self._clock()

    async def _read_to_end(self) -> None:
        try:
            try:
                await self._read_from(self._progress.unfinished or Pass(now()))
            except SlackError as error:
                if error.code != "invalid_cursor":
                    raise
                await self._read_from(Pass(now()))  # cursors expire
        except Unavailable as error:
            self.failure = error
            log.warning("The list of %s could not be read, and will be tried again: %s", self._source.key, error)

    async def _read_from(self, place: Pass) -> None:
        from_the_start = not place.cursor
        for _ in range(_MOST_PAGES):
            place = await self._read_page(place)
            if not place.cursor:
                self.is_current |= from_the_start
                return
        raise SlackError(self._source.method, f"more than {_MOST_PAGES} pages", final=True)

    async def _read_page(self, place: Pass) -> Pass:
        source, asked_at = self._source, max(now(), place.began_at)
        page = await self._web.read(
            source.method,
            priority=Priority.HOUSEKEEPING if source.all_of else Priority.CARD,
            throttled_s=_THROTTLED_S,
            limit=_PAGE,
            cursor=place.cursor,
            **source.arguments,
        )
        place = Pass(place.began_at, place.pages + 1, page.get("response_metadata", {}).get("next_cursor") or None)
        statements = [directory.save(source.entry(item), asked_at) for item in page[source.key]]
        progress = replace(self._progress, unfinished=place) if place.cursor else Progress(self._web.team, place)
        if source.all_of and not place.cursor:
            statements.append(directory.forget_unseen(source.all_of, place.began_at))
        await self._store.writer.write([*statements, directory.save_progress(source.method, progress)])
        self._progress = progress
        return place
