"""Reads a program's arguments against a list of the flags that are known to be harmless."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sayso.gate.commands.words import Glob, may_become_flag

_NOT_A_FLAG = re.compile(r"(?!-)|-\Z|-\d")


class Arguments(NamedTuple):
    flags: list[tuple[str, str]]
    operands: list[str]
    # The first operand and all that follows it. On macOS, most programs take all of these as operands.
    tail: Sequence[str]

    def has(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.flags)


class Flags:
    """`-ab` lists two switches. `-k=` and `--key=` take a value. `-M?` and `--color?` take one only if it is attached.

    An abbreviation is not on the list, so it is unknown.
    """

    def __init__(self, listed: str, most_operands: int | None = None) -> None:
        self._most_operands = most_operands
        self._takes: dict[str, str] = {}
        for entry in listed.split():
            name = entry.rstrip("=?")
            for each in [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]:
                self._takes[each] = entry[len(name) :]

    def __call__(self, arguments: Sequence[str]) -> bool:
        return self.read(arguments) is not None

    def read(self, arguments: Sequence[str]) -> Arguments | None:
        """None if a flag is unknown, a glob could become one, or there are too many operands."""
        flags: list[tuple[str, str]] = []
        operands: list[str] = []
        first = len(arguments)
        words = enumerate(arguments)
        for at, word in words:
            if may_become_flag(word) and not self._has_fixed_name(word):
                return None
            if word == "--":
                operands += arguments[at + 1 :]
                first = min(first, at + 1)
                break
            if word == "-" or not word.startswith("-"):
                operands.append(word)
                first = min(first, at)
                continue
            if (found := self._split(word)) is None:
                return None
            for name, value in found:
                if value is None:
                    # A value must not look like a flag, in case some version of the program takes none here.
                    _, value = next(words, (0, "--"))
                    if may_become_flag(value) or not _NOT_A_FLAG.match(value):
                        return None
                flags.append((name, value))
        if self._most_operands is not None:
            if len(arguments) - first > self._most_operands or any(isinstance(each, Glob) for each in arguments):
                return None
        return Arguments(flags, operands, arguments[first:])

    def _has_fixed_name(self, word: str) -> bool:
        """As `--glob=*.py` has."""
        return isinstance(word, Glob) and word.start.startswith("--") and "=" in word.start

    def _split(self, word: str) -> list[tuple[str, str | None]] | None:
        """The flags in one word. A value of None is the next word."""
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            takes = self._takes.get(name)
            if takes is None or (equals and not takes):
                return None
            return [(name, None if takes == "=" and not equals else value)]
        found: list[tuple[str, str | None]] = []
        for at, letter in enumerate(word[1:], 2):
            if (takes := self._takes.get(f"-{letter}")) is None:
                return None
            if takes:
                return [*found, (f"-{letter}", word[at:] or (None if takes == "=" else ""))]
            found.append((f"-{letter}", ""))
        return found
