"""Groups the words of a reply into known phrases."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sayso.gate.codes import CODE_PATTERN
from sayso.gate.replies.vocabulary import vocabulary

PAUSES = frozenset(",.!:;-–—\n、。")
AGREEING = frozenset({"yes", "agreement", "acknowledgement", "unclear"})  # kinds that sound like a yes
_CODE = re.compile(CODE_PATTERN)


class Part(NamedTuple):
    kind: str  # a meaning from the word lists, "code", "pause", or "word" for anything else
    text: str
    start: int  # counted in words
    end: int
    cancels: bool = False  # a no that also means stop


def parts_of(words: list[str]) -> list[Part]:
    root, _, ordinary = vocabulary()
    parts: list[Part] = []
    at = 0
    while at < len(words):
        text = words[at]
        kind, end = root.longest(words, at) if text in root.next else (None, at + 1)
        if kind:
            text = " ".join(words[at:end])
        else:
            kind = "pause" if text in PAUSES else "code" if _CODE.fullmatch(text) else "word"
        if kind == "word" and text[0].isalnum() and parts and parts[-1].text in ordinary:  # `good morning`
            parts[-1] = parts[-1]._replace(kind="word")
        parts.append(Part("no" if kind == "cancel" else kind, text, at, end, kind == "cancel"))
        at = end
    return parts


def codes_in(parts: Iterable[Part]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.text.upper() for part in parts if part.kind == "code"))
