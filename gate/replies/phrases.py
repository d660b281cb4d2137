"""Turns patterns such as `(looks|sounds) [very] {good}` into a tree that is walked word by word.

One pattern can stand for millions of phrases, so they are never written out. Branches grow when they are first used.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

from sayso.gate.replies.words import split

ANY_NUMBER = "#"
_PIECE = re.compile(r"\{\w+\}|[()\[\]|]|[^()\[\]|{]+|\{")
_CLOSING = {"(": ")", "[": "]"}

_Choices: TypeAlias = "tuple[tuple[str | _Choices, ...], ...]"  # each choice is a row of words and further choices


class _Step(NamedTuple):
    word: str
    then: "Ways"


Ways: TypeAlias = frozenset[_Step | str]  # how a phrase can go on; a string is its meaning if it ends here


class Node:
    """A point in the tree, reached by the words that have been read so far."""

    def __init__(self, ways: Ways, known: "dict[Ways, Node]") -> None:
        self._ways, self._known = ways, known
        self.meanings = sorted(way for way in ways if isinstance(way, str))
        # A phrase that is listed with two meanings is a mistake, and must not approve.
        self.meaning = "unclear" if len(self.meanings) > 1 else next(iter(self.meanings), None)

    @cached_property
    def next(self) -> "dict[str, Node]":
        grouped: defaultdict[str, Ways] = defaultdict(frozenset)
        for way in self._ways:
            if isinstance(way, _Step):
                grouped[way.word] |= way.then
        for ways in grouped.values():
            if ways not in self._known:
                self._known[ways] = Node(ways, self._known)
        return {word: self._known[ways] for word, ways in grouped.items()}

    def longest(self, words: Sequence[str], start: int) -> tuple[str | None, int]:
        """The meaning and the end of the longest phrase that starts here. With none, the end of one word."""
        node, meaning, end = self, None, start + 1
        for at in range(start, len(words)):
            following = node.next.get(ANY_NUMBER if words[at][0].isdigit() else words[at])
            if following is None:
                break
            node = following
            if node.meaning:
                meaning, end = node.meaning, at + 1
        return meaning, end


def tree(ways: Iterable[Ways]) -> Node:
    return Node(frozenset().union(*ways), {})


class Patterns:
    """The patterns of one language, which share its named parts."""

    def __init__(self, parts: Mapping[str, str]) -> None:
        self._part = cache(lambda name: self._parse(parts[name]))

    def ways(self, pattern: str, meaning: str) -> Ways:
        return _ways(self._parse(pattern), frozenset([meaning]))

    def _parse(self, pattern: str) -> _Choices:
        pieces = [*_PIECE.findall(pattern.replace("\n", " ")), ""]
        try:
            return self._choices(pieces[::-1], "")
        except KeyError as error:
            raise ValueError(f"{pattern!r} has an unknown part or a stray bracket: {error}") from None

    def _choices(self, pieces: list[str], closing: str) -> _Choices:
        rows: list[list[str | _Choices]] = [[]]
        while (piece := pieces.pop()) != closing:
            if piece == "|":
                rows.append([])
            elif piece in _CLOSING:
                inner = self._choices(pieces, _CLOSING[piece])
                rows[-1].append((*inner, ()) if piece == "[" else inner)
            elif piece in ("", ")", "]", "{"):
                raise KeyError(piece or closing)
            elif piece.startswith("{"):
                rows[-1].append(self._part(piece[1:-1]))
            else:
                rows[-1] += split(piece)
        return tuple(map(tuple, rows))


def _ways(choices: _Choices, then: Ways) -> Ways:
    found: set[_Step | str] = set()
    for row in choices:
        ways = then
        for item in reversed(row):
            ways = frozenset([_Step(item, ways)]) if isinstance(item, str) else _ways(item, ways)
        found |= ways
    return frozenset(found)
