"""Draws what a card shows beside its action: links, files, and what is hidden."""

import re

import humanize

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.markup import button, context, inline, link, section, sections, shown
from sayso.gate.files import file_in, lacks_a_file
from sayso.gate.masking import MASK, mask
from sayso.gate.request import File, Request

REVEAL = "sayso:reveal"
_MOST_NAMES = 5
_HOST = re.compile(r"[^/]*//([^/?#]*)")


def host_of(url: str) -> str:
    return match[1] if (match := _HOST.match(url)) else MASK


def evidence_blocks(request: Request, partly_secret: list[str]) -> list[Json]:
    """`partly_secret` names the other arguments that hold a secret's value. Whoever chose it can hide code that way."""
    blocks = []
    if request.secret:
        line = f"Secret, so masked wherever it appears: {names(list(request.secret))}."
        if partly_secret:
            line += f" That also hides a part of {names(partly_secret)}, which nobody can check here."
        blocks.append(context(line))
    if request.links:
        lines = [{"type": "rich_text_section", "elements": _link(*each)} for each in request.links]
        blocks.append({"type": "rich_text", "elements": lines})
    if request.attachments:
        blocks += sections("\n".join(_attachment(request, file_in(request, each)) for each in request.attachments))
    return blocks


def names(every: list[str]) -> str:
    more = f" and {len(every) - _MOST_NAMES:,} more" if len(every) > _MOST_NAMES else ""
    return ", ".join(inline(name, 30) for name in every[:_MOST_NAMES]) + more


def file_link(request: Request, file: File, label: str) -> str:
    if file.message:
        return link(file.url, label) if file.url else "it is in the thread"
    if lacks_a_file(request):
        return "I could not put it here"
    return "on its way to the thread" if request.unstarted else "it was not shared before this closed"


def reveal_block(request: Request) -> Json:
    text = "Sayso masked what looks like a secret. An approver can see it, alone. That is recorded."
    return section(text) | {"accessory": button("Show masked values", REVEAL, request.id)}


def _link(label: str, url: str) -> list[Json]:
    host: Json = {"type": "text", "text": host_of(masked := mask(url)), "style": {"code": True}}
    if MASK in masked:
        return [_text(f"{shown(label)}  "), host, _text("  Not linked, since its address holds a secret.")]
    return [{"type": "link", "url": url, "text": shown(label)}, _text("  "), host]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _attachment(request: Request, file: File) -> str:
    size = humanize.naturalsize(file.size, binary=True).replace("Byte", "byte")
    state = f"{size}  ·  {file_link(request, file, 'Open the file')}" if file.size else "empty"
    return f":paperclip: {inline(file.name, 100)}  ·  {state}"
