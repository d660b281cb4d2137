"""Splits text into words, in a form that ignores letter case, width and formatting."""

import re
import unicodedata
from itertools import islice

# Japanese and Chinese have no spaces, and Korean joins endings to words. So each character counts as a word.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(
    r" ?(?:("
    rf"{_LETTER}++(?:[\u0300-\u036f]++{_LETTER}*+|['’-]{_LETTER}++)*+"
    r"|:(?!skin-tone-\d:)[\w+'-]{1,100}+:|[+-]1\b|[.．]{2,}+|```|\n"
    r"|(?!:skin-tone-\d:|\u200d[♀♂])[^\s*_`\ufe0f\U0001f3fb-\U0001f3ff]"
    r")|:skin-tone-\d:|\u200d[♀♂])"
)
_LONGEST = 102  # enough for an emoji's name; normalising a longer run of accents takes quadratic time


def split(text: str) -> list[str]:
    """Words, emoji and punctuation marks."""
    if text.isascii():
        text = text.lower()
        if text.replace(" ", "").isalnum():
            return text.split()
        return list(filter(None, _WORD.findall(text)))
    return [_fold(word[:_LONGEST]) for word in _WORD.findall(text) if word]


def span(text: str, index: int) -> tuple[int, int]:
    """Where the word with this index in `split` starts and ends."""
    return next(islice((match.span(1) for match in _WORD.finditer(text) if match[1]), index, None))


def _fold(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'").replace("ё", "е")
