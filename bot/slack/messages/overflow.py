"""Chooses what is too long for a card, and so goes in a file. Short arguments always stay on the card."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from sayso.bot.slack.messages.evidence import host_of
from sayso.gate.request import Request

# Characters of JSON for the action and its evidence. Slack refuses a message above about 11,000.
ROOM = 6000
_FOR_THE_NOTICE = 900  # that says what was moved, with the opening of a long summary
_FOR_A_FILE = 280  # its link and size


class Split(NamedTuple):
    args: dict[str, Any]  # masked, and on the card
    long_args: dict[str, Any]
    long_prose: bool = False

    @property
    def overflows(self) -> bool:
        return bool(self.long_args) or self.long_prose


def room_for(request: Request) -> int:
    """What its links and attachments leave. It must not change as the files are shared."""
    if not (request.links or request.files or request.choices):
        return ROOM
    names = [each.name for each in request.attachments]
    links = sum(len(host_of(url)) + 150 for _, url in request.links)
    return ROOM - len(json.dumps([request.links, names, request.choices])) - links - _FOR_A_FILE * len(names)


def split(args: dict[str, Any], prose: int, room: int, size_of: Callable[[dict[str, Any]], int]) -> Split:
    """Move the longest things until the rest fits. `prose` is the summary's size, and `size_of` draws arguments."""
    if prose + size_of(args) <= room:
        return Split(args, {})
    sizes: list[tuple[str | None, int]] = [(name, _rough_size(name, value)) for name, value in args.items()]
    kept: dict[str, Any] = {}
    left, long_prose = room - _FOR_THE_NOTICE, prose > 0
    for name, size in sorted([*sizes, (None, prose)], key=lambda each: each[1]):
        if size > left:
            break
        if name is None:
            if size_of(kept) + prose <= left:
                left, long_prose = left - prose, False
        elif size_of(kept | {name: args[name]}) <= left:
            kept[name] = args[name]
        else:
            break
    stay = {name: value for name, value in args.items() if name in kept}
    return Split(stay, {name: value for name, value in args.items() if name not in kept}, long_prose)


def _rough_size(name: str, value: Any) -> int:
    return len(name) + len(value if isinstance(value, str) else json.dumps(value))
