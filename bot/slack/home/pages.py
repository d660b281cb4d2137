"""Which part of a long list one person's Home shows."""

from bisect import bisect_right

from sayso.bot.slack.reach.waiting import Rank, rank
from sayso.gate.request import Request


class Pages:
    """A page starts after a request and not at a number, so answers on earlier pages do not move it."""

    def __init__(self) -> None:
        self._passed: list[Rank] = []  # the last request of each earlier page
        self._last: Rank | None = None  # of this page, if another follows

    def first(self) -> None:
        self._passed, self._last = [], None

    def turn(self, *, forward: bool) -> None:
        if not forward:
            del self._passed[-1:]
        elif self._last:
            self._passed.append(self._last)
        self._last = None

    def note_last(self, last: Rank | None) -> None:
        self._last = last

    def start(self, waiting: list[Request]) -> int:
        """How many of these are on earlier pages. A page with nothing left gives way to the one before."""
        while self._passed:
            if 0 < (ahead := bisect_right(waiting, self._passed[-1], key=rank)) < len(waiting):
                return ahead
            self._passed.pop()
        return 0
