"""Says which kind of reply a message is."""

import re
from dataclasses import replace

from sayso.gate.codes import CODE_PATTERN
from sayso.gate.replies import controls
from sayso.gate.replies.editing import edit_command
from sayso.gate.replies.grants import noting_a_wish, yes_with_grant
from sayso.gate.replies.noes import no_with_reason, whole_no
from sayso.gate.replies.parts import AGREEING, PAUSES, Part, parts_of
from sayso.gate.replies.reading import Reading
from sayso.gate.replies.search import warnings_in
from sayso.gate.replies.vocabulary import vocabulary
from sayso.gate.replies.words import split
from sayso.gate.replies.yeses import whole_yes, yes_with_note

_OTHER = Reading("other")
_MOST_WORDS = 400  # only this many are grouped into phrases. The search for objections has no limit
_OPENING_WORDS = 6
_CONTRACTION = re.compile(r"[a-z]++'[a-z]++")
_QUOTING = {*"~>\"'“”‘’«»(「", "```"}
_BEFORE_THE_POINT = ("polite", "lead_in", "pause")
_CODES = re.compile(rf"(?<![a-z0-9@#]){CODE_PATTERN}(?![a-z0-9])")
_LEADING_CODE = re.compile(rf"[*_`]?({CODE_PATTERN})[*_`]?(?:\s*[:,-]\s*|\s+)(?=\S)", re.IGNORECASE)
_ADDRESS = re.compile(r"\W{0,5}(?:(?:hey|hi|ok|okay)\W{1,3})?say[ -]?so(?![\w'’?])\s*([,:.!–—-][\s,:.!–—-]*)?", re.I)


def read(typed: str, *, near_card: bool = True) -> Reading:
    """What `plain` text says. Away from a card, only a message that opens like an answer is read to its end."""
    typed = typed.strip()
    if edit := edit_command(typed):
        return edit
    may_answer = _may_open_an_answer(typed)
    if not may_answer and not near_card:
        return _OTHER
    words = split(typed)
    if not may_answer:
        return noting_a_wish(_remark(words, None), words)
    parts = parts_of(words[:_MOST_WORDS])
    reading = _answer(parts, words, typed) or noting_a_wish(_remark(words, parts), words)
    point = [part for part in parts if part.kind not in _BEFORE_THE_POINT]
    first = next((part for part in point if part.kind != "acknowledgement"), None)  # `ok wait`
    if reading.kind != "control" and first and (first.kind == "halt" or first.cancels):
        only = reading.kind == "no" and not reading.reason and all(part.cancels for part in point)
        return replace(reading, halts=True, cancels=only)
    return reading


def read_reaction(name: str) -> Reading:
    """What a reaction says, given its name in Slack, such as `+1::skin-tone-3`."""
    return read(f":{name.partition('::')[0]}:")


def coded_answer(typed: str) -> tuple[str, str] | None:
    """The code and the text in `K7Q2: staging`, which answers one question among several."""
    match = _LEADING_CODE.match(typed)
    return (match[1].upper(), typed[match.end() :]) if match else None


def addressed(spoken: str) -> str | None:
    """What follows "Sayso," in speech, or None if it was said to someone else."""
    match = _ADDRESS.match(spoken)
    if match is None:
        return None
    rest = spoken[match.end() :]
    # With no pause after the name it may be a sentence: "Say so if you disagree", "Sayso posted a card".
    return rest if match[1] or _opens_an_answer(rest) else None


def _opens_an_answer(text: str) -> bool:
    reading = read(text, near_card=False)
    if reading.kind == "objection" and not reading.halts:  # `Sayso did not post it` is about the bot, not to it
        first = next((part for part in parts_of(split(text)[:_MOST_WORDS]) if part.kind not in _BEFORE_THE_POINT), None)
        return first is not None and first.kind in {*AGREEING, "no"}
    return reading.kind != "other"


def _may_open_an_answer(typed: str) -> bool:
    """False for most of what is said in a channel, after a look at its first words."""
    node = vocabulary().answers
    for _turn in range(_OPENING_WORDS):
        word, _, typed = typed.partition(" ")
        word = word.lower()
        if not (word.isascii() and (word.isalpha() or _CONTRACTION.fullmatch(word))):
            return True
        following = node.next.get(word)
        if following is None:
            return word in controls.OPENERS
        if following.meaning:
            return True
        node = following
    return True


def _answer(parts: list[Part], words: list[str], typed: str) -> Reading | None:
    whole = len(words) <= _MOST_WORDS
    first = next((at for at, part in enumerate(parts) if part.kind not in ("polite", "pause")), None)
    if first is None or (parts[first].kind == "word" and parts[first].text not in (*controls.OPENERS, "y")):
        return None
    if whole and (control := controls.control(parts)):
        return control
    if parts[first].text == "stop" and first + 1 < len(parts):
        if parts[first + 1].kind == "pause":  # `stop, wrong table`
            return Reading("control", control="stop")
        if parts[first + 1].kind == "code":  # `stop K7Q2`
            parts = [*parts[:first], parts[first]._replace(kind="no"), *parts[first + 1 :]]
    if no := (whole and whole_no(parts)) or no_with_reason(parts, typed):
        return no
    yes = (whole and whole_yes(parts)) or yes_with_note(parts, words, typed)
    yes = yes or (yes_with_grant(words, typed) if whole else None)
    # Two harmless phrases can make an objection where they meet.
    return yes if yes and "objection" not in warnings_in(words) else None


def _remark(words: list[str], parts: list[Part] | None) -> Reading:
    """Reads a message that decides nothing."""
    warnings = warnings_in(words)
    if "objection" in warnings:
        return _objection(words)
    if parts is None:
        if "condition" not in warnings and PAUSES.isdisjoint(words[:-1]):
            return _OTHER  # one clause, which does not open like an answer
        parts = parts_of(words[:_MOST_WORDS])
    kinds = {part.kind for part in parts}
    answers = _sounds_like_an_answer(parts)
    if "condition" in warnings and (answers or "yes" in kinds or "agreement" in kinds):
        return _objection(words)
    if "word" not in kinds and not kinds.isdisjoint(("no", "halt")):  # `yes -1`, with a word too common to search for
        return _objection(words)
    return Reading("acknowledgement") if answers else _OTHER


def _objection(words: list[str]) -> Reading:
    codes = _CODES.findall(" ".join(words).replace("< @ ", "@").replace("< # ", "#"))  # a Slack id is not a code
    return Reading("objection", tuple(dict.fromkeys(code.upper() for code in codes)))


def _sounds_like_an_answer(parts: list[Part]) -> bool:
    """Whether it opens with one, or has a clause that is one: `I checked staging, go ahead`."""
    kinds = [part.kind for part in parts if part.text not in _QUOTING and part.kind not in ("polite", "lead_in")]
    first = next((kind for kind in kinds if kind not in ("pause", "code")), None)
    if first is None:
        return "code" in kinds
    if first in AGREEING or first == "no":
        return True
    clause: set[str] = set()
    for kind in [*kinds, "pause"]:
        if kind != "pause":
            clause.add(kind)
        elif clause & {"yes", "agreement"} and not clause & {"word", "all"}:
            return True
        else:
            clause.clear()
    return False
