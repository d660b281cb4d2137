"""Loads the word lists in `languages/`, when the first reply is read."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sayso.gate.replies.phrases import Node, Patterns, Ways, tree
from sayso.gate.replies.words import split

LANGUAGES = Path(__file__).with_name("languages")

# For each list: what its phrases mean as a part of an answer, and what they mean anywhere in a message.
_MEANINGS = {
    "yes": ("yes", None),
    "agreement": ("agreement", None),
    "acknowledgement": ("acknowledgement", None),
    "unclear": ("unclear", None),
    "polite": ("polite", None),
    "lead_in": ("lead_in", None),
    "and": ("and", None),
    "all": ("all", None),
    "note": ("note", None),
    "no": ("no", "objection"),
    "cancel": ("cancel", "objection"),
    "halt": ("halt", "objection"),
    "correction": ("word", "objection"),
    "objection": (None, "objection"),
    "condition": (None, "condition"),
    "question": (None, "question"),
    "demand": (None, "demand"),
    "assurance": ("acknowledgement", "harmless"),
    "idiom": ("unclear", "harmless"),
    "harmless": ("word", "harmless"),
}


class Vocabulary(NamedTuple):
    answers: Node  # what an answer is made of
    warnings: Node  # what is searched for; never a yes
    ordinary: frozenset[str]  # phrases that also start ordinary sentences


@cache
def vocabulary() -> Vocabulary:
    answers: list[Ways] = []
    warnings: list[Ways] = []
    ordinary: set[str] = set()
    for file in sorted(LANGUAGES.glob("*.toml")):
        lists = tomllib.loads(file.read_text("utf-8"))
        patterns = Patterns(lists.pop("parts", {}))
        ordinary.update(" ".join(split(phrase)) for phrase in lists.pop("ordinary", ()))
        for name, lines in lists.items():
            if name not in _MEANINGS or not isinstance(lines, list):
                raise ValueError(f"{file.name}: {name!r} must be a list, and one of {', '.join(_MEANINGS)}.")
            for found, meaning in zip((answers, warnings), _MEANINGS[name], strict=True):
                if meaning:
                    found.append(patterns.ways("|".join(lines), meaning))
    return Vocabulary(tree(answers), tree(warnings), frozenset(ordinary))
