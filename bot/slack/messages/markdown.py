"""Cuts an agent's Markdown into messages that Slack accepts."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from sayso.gate.masking import mask

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MOST_CHARS = 3500
# Slack makes a block of each heading, paragraph and so on, and refuses over 50. How it counts is not published.
_MOST_BLOCKS = 40
_MOST_REPEATED_CHARS = 1000
_PIECE = re.compile(rf"(?s).{{1,{_MOST_CHARS}}}(?:(?<=\s)|\Z)|.{{{_MOST_CHARS}}}")
_BROADCAST = re.compile(r"<(?=!(?:channel|here|everyone|group|subteam)\b)", re.IGNORECASE)
_BLOCKS = {"heading_open", "paragraph_open", "bullet_list_open", "ordered_list_open", "blockquote_open"}
_BLOCKS |= {"table_open", "fence", "code_block", "hr"}


@dataclass
class _Outline:
    """What a text's lines are, by line number."""

    blocks: Counter[int] = field(default_factory=Counter)  # how many of Slack's blocks start there
    # For a cut inside a code fence or a table: what must end the part before it, and start the part after it.
    repairs: dict[int, tuple[str, str]] = field(default_factory=dict)


def markdown_parts(text: str) -> list[str]:
    """The parts cannot ping a channel. Code fences and tables survive the cuts."""
    text = _BROADCAST.sub("<\u200b", mask(text)).encode(errors="replace").decode()
    lines = re.findall(r".*\n|.+", re.sub(r"\r\n?", "\n", text))
    outline = _outline(lines)
    parts, part, blocks = [], "", 0
    for number, line in enumerate(lines):
        starting = outline.blocks[number]
        for piece in _PIECE.findall(line):
            if (len(part) + len(piece) > _MOST_CHARS and len(part) > 50) or blocks + starting > _MOST_BLOCKS:
                ending, opening = outline.repairs.get(number, ("", ""))
                parts.append(f"{part.rstrip()}\n{ending}")
                part, blocks = opening, 0
            part, blocks, starting = part + piece, blocks + starting, 0
    return [part.strip("\n") for part in (*parts, part) if part.strip()]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import, and only an agent's replies need it

    return MarkdownIt("js-default", {"maxNesting": 20}).disable("inline")


def _outline(lines: list[str]) -> _Outline:
    outline = _Outline()
    tokens = _parser().parse("".join(lines))
    for before, token in zip([None, *tokens], tokens, strict=False):
        item_text = token.type == "paragraph_open" and before and before.type == "list_item_open"
        if token.type not in _BLOCKS or not token.map or item_text:
            continue
        start, end = token.map
        outline.blocks[start] += 2 if token.level else 1  # a nested block may also split the one around it
        if token.type == "fence":
            indent = re.sub(r"[^>\s]", " ", lines[start].partition(token.markup)[0])
            head, ending = lines[start : start + 1], indent + token.markup
        elif token.type == "table_open":
            head, ending = lines[start : start + 2], ""
        else:
            continue
        if len(opening := "".join(head)) <= _MOST_REPEATED_CHARS:
            outline.repairs |= dict.fromkeys(range(start + len(head), end), (ending, opening))
    return outline
