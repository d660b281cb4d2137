"""Shares a channel's posts between askers: one each in every round, and the nearest deadline first."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Claim(NamedTuple):
    """A wish to post. Claims sort by urgency."""

    deadline: float  # in seconds since the epoch, or infinity
    seq: int  # of its event
    asker: str


class FairQueue:
    def __init__(self) -> None:
        self._claims: dict[str, list[Claim]] = {}  # a heap for each asker
        self._next_round: dict[str, int] = {}
        self._round = 0
        # Each asker's round and best claim. An entry that no longer matches both is skipped when it comes up.
        self._firsts: list[tuple[int, Claim]] = []

    def __bool__(self) -> bool:
        return bool(self._claims)

    def push(self, claim: Claim) -> None:
        if claim.asker not in self._claims:  # time away earns no extra posts
            self._next_round[claim.asker] = max(self._next_round.get(claim.asker, 0), self._round)
        heapq.heappush(claims := self._claims.setdefault(claim.asker, []), claim)
        if claims[0] is claim:
            self._list(claim.asker)

    def pop(self) -> Claim:
        """The asker stays in this round until `charge`, so a claim that comes to nothing costs it nothing."""
        while True:
            its_round, claim = heapq.heappop(self._firsts)
            claims = self._claims.get(claim.asker)
            if claims and claims[0] is claim and its_round == self._next_round[claim.asker]:
                break
        self._round = its_round
        heapq.heappop(claims)
        if not claims:
            del self._claims[claim.asker]
        self._list(claim.asker)
        return claim

    def charge(self, asker: str) -> None:
        self._next_round[asker] = self._round + 1
        self._list(asker)

    def _list(self, asker: str) -> None:
        if claims := self._claims.get(asker):
            heapq.heappush(self._firsts, (self._next_round[asker], claims[0]))


def too_late(claims: Iterable[Claim], start: float, interval_s: float) -> Iterator[Claim]:
    """The claims that a `FairQueue` would not reach by their deadlines, at one post each `interval_s`."""
    waiting: dict[str, list[Claim]] = {}
    for claim in sorted(claims, reverse=True):
        waiting.setdefault(claim.asker, []).append(claim)
    at, askers = start, list(waiting.values())
    while askers:
        for own in sorted(askers, key=lambda each: each[-1]):
            while own and own[-1].deadline <= at:
                yield own.pop()
            if own:
                own.pop()
                at += interval_s
        askers = [each for each in askers if each]
