"""Draws the action that a card asks about: its summary, tool and arguments."""

import json
from typing import Any

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.markup import literal, reveal, section, shown
from sayso.gate.masking import mask, mask_args
from sayso.gate.request import Request

# Characters of JSON for the action. Slack refuses a message above about 11,000, and the card needs the rest.
_ROOM = 6000


def fits(request: Request) -> bool:
    return _fitting(request) is not None


def attachment(request: Request) -> tuple[str, str] | None:
    """The name and content of the file that goes before the card, when the action does not fit on it."""
    if fits(request):
        return None
    return _file_name(request), "\n\n".join(filter(None, (_prose(request), _call(request)))) + "\n"


def action_blocks(request: Request, *, url: str | None = None) -> list[Json]:
    """The summary and arguments. Pass the card's `url` when they are shown elsewhere, as in App Home."""
    if fitting := _fitting(request):
        prose, call = fitting
        return ([literal(prose)] if prose.strip() else []) + ([literal(call, "preformatted")] if call else [])
    opening = shown(request.question or request.summary.strip() or request.tool, 300)
    notice = f":paperclip: Too long for a card. *Read all of it in the file {_file_name(request)}*, posted just before."
    if url:
        notice = f":paperclip: Too long to show here. *Read all of it in {_file_name(request)}*, by <{url}|its card>."
        notice += " You can say yes only there."
    return [literal(opening if opening.strip() else "…"), section(notice)]


def _file_name(request: Request) -> str:
    return f"{request.code}.txt"


def _fitting(request: Request) -> tuple[str, str] | None:
    if len(request.args_json) > _ROOM:
        return None
    texts = _prose(request), _call(request)
    return texts if len(json.dumps([texts, request.choices])) <= _ROOM else None


def _prose(request: Request) -> str:
    choices = "\n".join(f"• {choice}" for choice in request.choices)
    return shown("\n".join(filter(None, (request.question, choices, request.summary))))


def _call(request: Request) -> str:
    """The tool and every argument, laid out so that no value can pass for another argument."""
    args = mask_args(request.args)
    if request.question is not None and not args:
        return ""
    lines = [mask(request.tool)]
    for name, value in args.items():
        label = name if name.isidentifier() and name.isascii() else _json(name)
        if isinstance(value, str) and any(special in value for special in '\n"\\'):
            # Scripts are easier to check as they are than behind a second layer of escapes.
            lines += [f"  {label}:", *(f"    │ {line}" for line in value.split("\n"))]
        else:
            compact = _json(value)
            spread = 80 < len(compact) <= _ROOM
            lines.append(f"  {label}: " + (_json(value, indent=2).replace("\n", "\n  ") if spread else compact))
    return reveal("\n".join(lines))


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
