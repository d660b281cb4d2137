"""Hides secret values from cards, logs, the audit trail and API replies, and never hides code.

A value is hidden only if it is inert. Where it could be either a secret or code, the approver sees it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

from sayso.gate.masking import commands, patterns
from sayso.gate.masking.names import holds_secret
from sayso.gate.masking.values import MASK, is_code, steers, variables_in_use
from sayso.gate.shell import Command, Span, Word

__all__ = ["MASK", "mask", "mask_args"]


def _any_of(words: set[str]) -> re.Pattern[str]:
    """Grouped by first letter, because `re` tries every alternative in turn at each character."""
    needed = sorted(word for word in words if not any(other != word and other in word for other in words))
    groups = groupby(needed, key=lambda word: word[0])
    return re.compile("|".join(f"{first}(?:{'|'.join(re.escape(w[1:]) for w in group)})" for first, group in groups))


# Most text has none of these, and is returned after one search.
_CLUE = _any_of(patterns.CLUES | commands.CLUES)
_VARIABLE = re.compile(r"\$\w+")


def mask(text: str) -> str:
    return _mask(text, variables_in_use(text)) if _CLUE.search(text.lower()) else text


def mask_args(value: Any) -> Any:
    """The same JSON value with its secrets masked. Keys are names, and stay. So do numbers and booleans."""
    in_use = variables_in_use("\n".join(_strings(value)))

    def walk(item: Any, names: tuple[object, ...], program: object = None) -> Any:
        """`names` are whatever may be saying what this item is."""
        if isinstance(item, dict):
            # As in {"name": "DB_PASSWORD", "value": …} and {"credentials": {"key": …}}.
            labels = tuple(each for key, each in item.items() if key.lower() in ("name", "key"))
            more = {"value": (*names[-1:], *labels), "key": tuple(f"{name}_key" for name in names[-1:])}
            # As in {"command": "mysql", "args": […]}.
            programs = {"args": item.get("command") or item.get("program")}
            return {key: walk(each, (*more.get(key.lower(), ()), key), programs.get(key)) for key, each in item.items()}
        if isinstance(item, list):
            leading = program if isinstance(program, list) else [program]
            words = _mask_argv([*leading, *item], in_use)[len(leading) :]
            return [walk(each, (_header(words, index), *names[-1:])) for index, each in enumerate(words)]
        if not isinstance(item, str) or not item:
            return item
        for name in names:
            if isinstance(name, str) and holds_secret(name, item):
                if not (is_code(item) or _VARIABLE.fullmatch(item) or steers(name, item, in_use)):
                    return MASK
        return _mask(item, in_use) if _CLUE.search(item.lower()) else item

    return walk(value, ())


def _mask(text: str, in_use: set[str]) -> str:
    spans = commands.Finder(len(text), in_use).in_text(text)
    return patterns.mask_patterns(_hide(text, spans), in_use)


def _mask_argv(items: list[Any], in_use: set[str]) -> list[Any]:
    """Read a list as the command line that it may be, for passwords that only their place marks."""
    texts = [item if isinstance(item, str) else "" for item in items]
    line = " ".join(texts)
    if not _CLUE.search(line.lower()) or not commands.may_hold_password(line):
        return items
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    command = Command([Word.verbatim(text, start) for text, start in zip(texts, starts, strict=False)])
    found: dict[int, list[Span]] = {}
    for start, end in commands.Finder(len(line), in_use).in_command(command):
        index = bisect_right(starts, start) - 1
        found.setdefault(index, []).append((start - starts[index], end - starts[index]))
    return [_hide(item, found[index]) if index in found else item for index, item in enumerate(items)]


def _hide(text: str, spans: Iterable[Span]) -> str:
    pieces, shown_to = [], 0
    for start, end in sorted(spans):
        if start >= shown_to:
            pieces += [text[shown_to:start], MASK]
            shown_to = end
    return "".join(pieces) + text[shown_to:]


def _header(items: list[Any], index: int) -> str | None:
    """The name in a pair such as ["Authorization", …], if this item is its value."""
    return items[0] if len(items) == 2 and index == 1 and isinstance(items[0], str) and items[0].istitle() else None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
