"""Draws the action that a card asks about: its summary, tool and arguments."""

import json
import threading
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.arguments import drawn_arguments, effect, is_drawn_plainly
from sayso.bot.slack.messages.evidence import evidence_blocks, file_link, names
from sayso.bot.slack.messages.markup import literal, reveal, section, shown
from sayso.bot.slack.messages.overflow import ROOM, Split, room_for, split
from sayso.gate.files import overflow_file
from sayso.gate.masking import mask, shown_args
from sayso.gate.masking.declared import without_secrets
from sayso.gate.request import Request

_SURELY_FITS = 150  # characters, however they are drawn


def overflows(request: Request) -> bool:
    """Whether a part of the action is too long for the card, and goes in a file."""
    texts = request.args_json, request.summary, request.tool, request.question or ""
    if sum(map(len, texts)) <= _SURELY_FITS and room_for(request) == ROOM and not request.file_before:
        return False
    return _parts(request).split.overflows


def fits(request: Request) -> bool:
    """Whether the card alone shows all that an approver must read."""
    return not (overflows(request) or any(each.size for each in request.attachments))


def has_guesses(request: Request) -> bool:
    """Whether something was masked only because it looks like a secret."""
    links = (url for _, url in request.links)
    return _parts(request).guessed or any(mask(url) != url for url in links) or any(f.masked for f in request.files)


def overflow_text(request: Request) -> str:
    (_, long_args, long_prose), prose, *_ = _parts(request)
    if len(long_args) == 1 and not long_prose:
        [(name, text)], args = long_args.items(), shown_args(request)
        if isinstance(args.get(name), str) and is_drawn_plainly(name, args, text):  # so that a diff reads as one
            return reveal(args[name].replace("\r\n", "\n")).removesuffix("\n") + "\n"
    return (
        "\n\n".join(filter(None, (prose if long_prose else "", _call(request, long_args) if long_args else ""))) + "\n"
    )


def action_blocks(request: Request, *, url: str | None = None) -> list[Json]:
    """The summary, arguments and evidence. Pass the card's `url` when they are shown elsewhere, as in App Home."""
    split, prose, _, partly_secret = _parts(request)
    if split.long_prose:
        prose = shown(request.question or request.summary.strip(), 100)
    blocks = [literal(prose)] if prose.strip() else []
    if call := _call(request, split.args):
        blocks.append(literal(call, "preformatted"))
    if split.overflows:
        blocks.append(section(_moved(request, split)))
    blocks += evidence_blocks(request, partly_secret)
    if url and not fits(request):
        blocks.append(section(f"Its files are in the thread of <{url}|its card>. You can say yes only there."))
    return blocks


def _moved(request: Request, split: Split) -> str:
    what = [f"the {'summary' if request.question is None else 'question'}"] * split.long_prose
    what += [names(list(split.long_args))] * bool(split.long_args)
    file = overflow_file(request)
    where = file_link(request, file, f"Read {file.name}")
    return f":paperclip: *Too long for a card:* {' and '.join(what)}  ·  {where}"


class _Parts(NamedTuple):
    split: Split
    prose: str
    guessed: bool
    partly_secret: list[str]


def _drawn_from(request: Request) -> tuple[object, ...]:
    action = request.tool, request.args_json, request.shell, request.secret, request.file_before
    return *action, request.summary, request.question, request.choices, room_for(request)


# Posting a card, each yes to it and each redraw all need this, and masking large arguments is slow.
@cached(LRUCache(64), key=_drawn_from, lock=threading.Lock())
def _parts(request: Request) -> _Parts:
    args, prose, room = shown_args(request), _prose(request), room_for(request)

    def size_of(some: dict[str, Any]) -> int:
        return (
            size
            if (size := len(json.dumps(some, ensure_ascii=False))) > 2 * room
            else len(json.dumps(_call(request, some)))
        )

    texts = request.tool, request.summary, request.question or "", *request.choices
    real = request.args
    unguessed = without_secrets(real, request.secret)
    guessed = args != unguessed or any(mask(each) != each for each in texts)
    partly_secret = [name for name in real if name not in request.secret and real[name] != unguessed[name]]
    drawn = drawn_arguments(request, args)
    return _Parts(split(drawn, len(json.dumps(prose)) if prose else 0, room, size_of), prose, guessed, partly_secret)


def _prose(request: Request) -> str:
    choices = "\n".join(f"• {choice}" for choice in request.choices)
    return shown("\n".join(filter(None, (request.question, choices, request.summary))))


def _call(request: Request, drawn: dict[str, str]) -> str:
    """The tool, above these arguments as `drawn_arguments` gave them."""
    if request.question is not None and not drawn:
        return ""
    return "\n".join([reveal(mask(request.tool)) + effect(request), *drawn.values()])
