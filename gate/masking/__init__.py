"""Hides secret values from cards, logs, the audit trail and API replies, and never hides code.

A value is hidden only if it cannot run as code. Where it could be either a secret or code, the approver sees it.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from sayso.gate.masking import commands, patterns
from sayso.gate.masking.declared import without_secrets
from sayso.gate.masking.names import holds_secret
from sayso.gate.masking.tails import mask_tails
from sayso.gate.masking.values import MASK, is_code, steers, variables_in_use
from sayso.gate.request import Request
from sayso.gate.shell import Span, Word

__all__ = ["MASK", "mask", "mask_args", "shown_args"]


def _any_of(words: set[str]) -> re.Pattern[str]:
    """Grouped by first letter, because `re` tries every alternative in turn at each character."""
    needed = sorted(word for word in words if not any(other != word and other in word for other in words))
    groups = groupby(needed, key=lambda word: word[0])
    return re.compile("|".join(f"{first}(?:{'|'.join(re.escape(w[1:]) for w in group)})" for first, group in groups))


# Most text has none of these, and is returned after one search.
_CLUE = _any_of(patterns.CLUES | commands.CLUES)
_VARIABLE = re.compile(r"\$\w+")


def mask(text: str) -> str:
    if not _CLUE.search(text.lower()):
        return text
    in_use = variables_in_use(text)
    return _mask(text, commands.Finder(in_use), in_use)


def shown_args(request: Request) -> dict[str, Any]:
    """The arguments as anyone may see them. Every view gets them here, and never from `request.args`."""
    shown: dict[str, Any] = json.loads(_shown_json(request))
    return shown


# A card, its title, its file and each reply all need this, and masking large arguments is slow.
@cached(
    LRUCache[tuple[str, int], str](16 * 1024 * 1024, getsizeof=lambda text: len(text) + 400),
    key=lambda request: (request.id, hash((request.args_json, request.secret))),
    lock=Lock(),
)
def _shown_json(request: Request) -> str:
    return json.dumps(mask_args(without_secrets(request.args, request.secret)))


def mask_args(value: Any) -> Any:
    """The same JSON value with its secrets masked. Keys are names, and stay. So do numbers and booleans."""
    in_use = variables_in_use("\n".join(_strings(value)))
    finder = commands.Finder(in_use)  # one for all the arguments, which share its budget

    def walk(item: Any, names: tuple[object, ...], program: object = None) -> Any:
        """`names` are the keys and labels that may describe this item."""
        if not item:
            return item
        if isinstance(item, dict):
            # As in {"name": "DB_PASSWORD", "value": …} and {"credentials": {"key": …}}.
            labels = tuple(each for key, each in item.items() if key.lower() in ("name", "key"))
            more = {"value": (*names[-1:], *labels), "key": tuple(f"{name}_key" for name in names[-1:])}
            # As in {"command": "mysql", "args": […]}.
            programs = {"args": item.get("command") or item.get("program")}
            return {key: walk(each, (*more.get(key.lower(), ()), key), programs.get(key)) for key, each in item.items()}
        if isinstance(item, list):
            leading = program if isinstance(program, list) else [program]
            words = _mask_argv([*leading, *item], finder)[len(leading) :]
            if _is_header(words):
                return [walk(words[0], names[-1:]), walk(words[1], (words[0], *names[-1:]))]
            return [walk(each, names[-1:]) for each in words]
        if not isinstance(item, str):
            return item
        for name in names:
            if isinstance(name, str) and holds_secret(name, item):
                if not (is_code(item) or _VARIABLE.fullmatch(item) or steers(name, item, in_use)):
                    return MASK
        return _mask(item, finder, in_use) if _CLUE.search(item.lower()) else item

    return walk(value, ())


def _mask(text: str, finder: commands.Finder, in_use: set[str]) -> str:
    if not finder.is_spent:
        text = _hide(text, finder.in_text(text))
    if finder.is_spent:  # perhaps part of the way through this text
        text = patterns.mask_password_flags(text)
    return mask_tails(patterns.mask_patterns(text, in_use))


def _mask_argv(items: list[Any], finder: commands.Finder) -> list[Any]:
    """Read a list as the command line that it may be, to find passwords that are known only by their position."""
    if len(items) < 2 or not finder.can_afford(len(items)):
        return items
    texts = [item if isinstance(item, str) else "" for item in items]
    line = " ".join(texts)
    if not _CLUE.search(line.lower()) or not commands.may_hold_password(line):
        return items
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    words = [Word.verbatim(text, start) for text, start in zip(texts, starts, strict=False)]
    found: dict[int, list[Span]] = {}
    for start, end in finder.in_list(words):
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


def _is_header(items: list[Any]) -> bool:
    """Whether it is a pair such as ["Authorization", …]."""
    return len(items) == 2 and isinstance(items[0], str) and items[0].istitle()


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if item:
                yield from _strings(item)


def shown_metadata(metadata: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return mask_args(dict(metadata)) if metadata else {}
