"""Turns a parsed word into the arguments that a program receives, as far as that is known without the files."""

import re
from itertools import product
from math import prod

from sayso.gate.shell import Word

_SPECIAL = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*+)\}")
# A brace may grow a word by this much, so that memory stays linear.
_MOST_GROWTH = 16


class Glob(str):
    """An argument that the shell replaces with any number of file names. Each has this start and this end."""

    start: str
    end: str

    def could_be(self, text: str) -> bool:
        return text.startswith(self.start) and text.endswith(self.end)


def may_become_flag(argument: str) -> bool:
    """Anyone who can make a file can name it `--output=x.py`."""
    return isinstance(argument, Glob) and argument.start[:1] in ("", "-")


def expand(word: Word) -> list[str] | None:
    """None for braces that are nested, count (`{1..9}`) or give too much."""
    text = word.text
    if not _SPECIAL.search(text):
        return [text]
    bare = word.bare
    inside = bare.partition("{")[2].rpartition("}")[0]
    if "," not in inside and ".." not in inside:
        return [_argument(text, bare)]
    # The fixed pieces and the insides of braces take turns.
    pieces = _BRACES.split(bare)
    if any("{" in piece or "}" in piece for piece in pieces) or not all("," in piece for piece in pieces[1::2]):
        return None
    if len(pieces) > 9 or (count := prod(piece.count(",") + 1 for piece in pieces[1::2])) > len(text):
        return None
    choices: list[list[slice]] = []
    position = 0
    for index, piece in enumerate(pieces):
        choices.append([])
        for choice in piece.split(",") if index % 2 else [piece]:
            choices[-1].append(slice(position, position + len(choice)))
            position += len(choice) + 1
    if sum(len(piece) * count // len(each) for piece, each in zip(pieces, choices, strict=True)) > (
        _MOST_GROWTH * len(text)
    ):
        return None
    found = [_argument(*("".join(each[cut] for cut in cuts) for each in (text, bare))) for cuts in product(*choices)]
    # bash drops an empty result, unless it was quoted.
    return [each for each in found if each] if word.is_bare or all(found) else None


def _argument(text: str, bare: str) -> str:
    wildcards = "*?[]" if "]" in bare.partition("[")[2] else "*?"
    places = [at for each in wildcards for at in (bare.find(each), bare.rfind(each)) if at >= 0]
    if not places:
        return text
    glob = Glob(text)
    glob.start, glob.end = text[: min(places)], text[max(places) + 1 :]
    return glob
