"""Where each request stands in one person's Home, and which of them have just moved under their pointer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.home import view
from sayso.bot.slack.home.pages import Pages
from sayso.bot.slack.reach.waiting import Rank, rank
from sayso.gate.clock import now
from sayso.gate.policy.people import Person

HOLD = timedelta(seconds=30)  # the least time that a settled request keeps its place
TOO_SOON = timedelta(seconds=2)  # for Slack to show that a request has moved, and for a person to notice
_ROOM = 74  # blocks. The rest of Home needs what is left of Slack's 100
_BUTTONS_IN_A_LINE = 3


@dataclass(frozen=True, slots=True)
class _Row:
    rank: Rank
    blocks: list[Json]
    settled_at: datetime | None = None

    @property
    def id(self) -> str:
        return self.rank[1]

    @property
    def shape(self) -> tuple[str, list[int]]:
        return self.id, [_lines(block) for block in self.blocks]


class Layout:
    """Rows are in the order of their deadlines. Settled ones above a waiting row go only when the person asks."""

    def __init__(self, *, known: bool) -> None:
        """It is not `known` if Slack may still be showing what an earlier process drew."""
        self.notes: dict[str, str] = {}  # what became of a click, by request
        self.pages = Pages()
        self._known = known
        self._rows: list[_Row] = []
        self._clear_before: datetime | None = None
        self._moving: set[str] = set()  # these have moved, in a view that Slack has yet to confirm
        self._moved_at: dict[str, datetime] = {}
        self._publishing = False

    @property
    def ids(self) -> set[str]:
        return {row.id for row in self._rows}

    @property
    def buttons(self) -> set[str]:
        """The requests that can be answered."""
        return {row.id for row in self._rows if row.settled_at is None}

    def clear(self, before: datetime) -> None:
        """At the next drawing, drop the rows that had settled by then."""
        self._clear_before = before

    def just_moved(self, id: str, clicked_at: datetime) -> bool:
        """Whether a click on this request may have been aimed at whatever was there before."""
        if self._publishing and id in self._moving:
            return True
        at = self._moved_at.get(id)
        # By our clock and by Slack's: the two may differ, and the click may have been slow to arrive.
        return at is not None and (now() < at + TOO_SOON or at <= clicked_at < at + TOO_SOON)

    def arrange(self, web: SlackClient, person: Person, mine: view.HomeRequests) -> list[Json]:
        waiting = [
            _Row(rank(each), view.waiting_row(web, each, person, self.notes.get(each.id))) for each in mine.waiting
        ]
        rows: list[_Row] = []
        for row in sorted([*waiting, *self._settled(web, person, mine)], key=attrgetter("rank")):
            if not _fit([*rows, row]):
                break
            rows.append(row)
        while rows and _settled_by(rows[-1], now() - HOLD):  # nothing is below, so nothing moves
            rows.pop()
        self._replace(rows)
        shown = [row.rank for row in rows if row.settled_at is None]
        has_more = mine.ahead + len(shown) < mine.count
        self.pages.note_last(shown[-1] if shown and has_more else None)
        footer = view.pager(mine, len(shown), can_clear=self.ids != self.buttons)
        return [*view.counted(mine, len(shown)), *(block for row in rows for block in row.blocks), *footer]

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """A view may appear at any moment of the call that sends it, even if that call fails."""
        self._publishing = True
        try:
            yield
        finally:
            self._publishing = False
            self._moved_at |= dict.fromkeys(self._moving, now())
        self._moving = set()

    def _settled(self, web: SlackClient, person: Person, mine: view.HomeRequests) -> list[_Row]:
        settled = {each.id: each for each in mine.settled}
        clear_before, self._clear_before = self._clear_before, None
        kept = (row for row in self._rows if row.id in settled and not _settled_by(row, clear_before))
        return [_Row(row.rank, view.settled_row(web, settled[row.id], person), row.settled_at or now()) for row in kept]

    def _replace(self, rows: list[_Row]) -> None:
        shifted = not self._known
        for index, row in enumerate(rows):
            shifted = shifted or (index < len(self._rows) and row.shape != self._rows[index].shape)
            if shifted:
                self._moving.add(row.id)
        self._rows, self._known = rows, True
        buttons = self.buttons
        self.notes = {id: note for id, note in self.notes.items() if id in buttons}
        self._moved_at = {id: at for id, at in self._moved_at.items() if id in buttons}


def _settled_by(row: _Row, at: datetime | None) -> bool:
    return row.settled_at is not None and at is not None and row.settled_at <= at


def _fit(rows: list[_Row]) -> bool:
    return sum(len(row.blocks) for row in rows) <= _ROOM


def _lines(block: Json) -> int:
    """A guess at the height of the blocks that can change. Only Slack knows the real one."""
    if block["type"] == "actions":
        return 1 + (len(block["elements"]) - 1) // _BUTTONS_IN_A_LINE
    return len(block["text"]["text"].split("\n")) if block["type"] == "section" else 1
