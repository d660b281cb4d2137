"""Reads a reply, as Slack delivers it, against the closed vocabulary."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal, NamedTuple
from xml.sax.saxutils import unescape

import regex

from sayso.gate import vocabulary
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.request import Verdict


@dataclass(frozen=True, slots=True)
class Reading:
    kind: Literal["yes", "no", "unclear", "control", "other"]
    codes: tuple[str, ...] = ()
    all: bool = False
    reason: str | None = None
    control: str | None = None
    length: str = ""  # what `extend` was given
    mentioned: tuple[str, ...] = ()  # codes in the reason, which the no is not for

    @property
    def verdict(self) -> Verdict | None:
        return "yes" if self.kind == "yes" else "no" if self.kind == "no" else None

    @property
    def stops(self) -> bool:
        return self.kind == "no" or self.control == "stop"


class _Part(NamedTuple):
    kind: str  # yes, no, ack, polite, code, all, and, pause, or word for anything else
    text: str
    start: int


_MOST_TOKENS = 400
_LONGEST_TOKEN = 64  # longer than any word that we know; normalising a run of accents takes quadratic time
_TOKEN = regex.compile(
    r"(?P<ignored>:skin-tone-\d:|[*_`\p{Emoji_Modifier}\ufe0f])"
    r"|:[\w+-]{1,40}:|\+1\b|[\p{L}\p{N}][\p{L}\p{N}\p{M}]*+(?:['’-][\p{L}\p{N}]++)*+|[.．]{2,}+|\S|\n"
)
_PAUSES = {*",.!:;-–—\n、。"}
_QUOTING = {*"~>\"'“”‘’«»(「"}
_PREDICATES = {"is", "was", "looks", "seems", "can", "may", "should", "stays", "good"}
_LINK = re.compile(r"<(https?://|mailto:|tel:)([^<>|]++)(?:\|([^<>]*+))?>")
_CODE = re.compile(CODE_PATTERN)
_OPENING_MARKS = re.compile(r"(?<=\s)[-.!*_`]{1,8}\Z")  # part of a word, as in `--force` and `.env`
_EXTEND = re.compile(rf"extend(?: ({CODE_PATTERN}))?(?: by)?(?: (\d.{{0,40}}?))??(?: ({CODE_PATTERN}))?")
_LEADING_CODE = re.compile(rf"[*_`]?({CODE_PATTERN})[*_`]?(?:\s*[:,-]\s*|\s+)(?=\S)", re.IGNORECASE)
_ADDRESS = re.compile(r"\W{0,5}(?:(?:hey|hi|ok|okay)\W{1,3})?say[ -]?so(?![\w'’?])\s*([,:.!–—-][\s,:.!–—-]*)?", re.I)


def _fold(token: str) -> str:
    return unicodedata.normalize("NFKC", token).casefold().replace("’", "'")


_PHRASES = {
    tuple(phrase.split()): kind
    for kind, phrases in {
        "yes": vocabulary.YES,
        "no": vocabulary.NO,
        "ack": vocabulary.ACKNOWLEDGEMENTS,
        "polite": vocabulary.POLITE,
        "all": "all, to all",
        "and": "and, &",
    }.items()
    for phrase in _fold(phrases).split(",")
}
_LONGEST_PHRASE = max(map(len, _PHRASES))
_OPENERS = {*(phrase[0] for phrase in _PHRASES), *vocabulary.CONTROLS, "stop", "extend"}


def plain(text: str, bot: str) -> str:
    """The text as it was typed, less the bot's own mention."""
    text = re.sub(rf"<@{re.escape(bot)}(?:\|[^<>]{{0,80}})?>(?:[:,](?=\s))? ?", "", text)
    return unescape(_LINK.sub(_unlinked, text)).strip()


def _unlinked(link: re.Match[str]) -> str:
    """Slack makes a link of anything like an address. One that a person gave a label keeps both parts."""
    scheme, address, label = link.groups()
    url = scheme + address
    if label in (address, url):
        return label
    return f"{label} ({url})" if label else url


def read(typed: str) -> Reading:
    """What `plain` text says."""
    opener = (typed := typed.strip())[:40].partition(" ")[0].lower()
    if opener.isascii() and opener.isalpha() and opener not in _OPENERS:  # most of what is said in a channel
        return Reading("other")
    parts, whole = _parts(typed)
    kinds = [part.kind for part in parts]
    if whole and (control := _control(parts)):
        return control
    if kinds[1:2] in (["pause"], ["code"]) and parts[0].text == "stop":
        if kinds[1] == "pause":  # `stop, wrong table`
            return Reading("control", control="stop")
        parts[0] = parts[0]._replace(kind="no")  # `stop K7Q2`
    if whole and (answer := _whole_answer(parts)):
        return answer
    if no := _no_with_reason(parts, typed):
        return no
    opening = [part.kind for part in parts if part.text not in _QUOTING and part.kind not in ("polite", "code")]
    first = next((kind for kind in opening if kind != "pause"), None)
    return Reading("unclear" if first in ("yes", "no", "ack") or kinds == ["code"] else "other")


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
    return rest if match[1] or read(rest).kind != "other" else None


def _parts(typed: str) -> tuple[list[_Part], bool]:
    matches = list(islice(_TOKEN.finditer(typed), _MOST_TOKENS + 1))
    tokens = [(_fold(match[0][:_LONGEST_TOKEN]), match.start()) for match in matches if not match["ignored"]]
    words = [word for word, _ in tokens]
    parts, at = [], 0
    while at < len(tokens):
        word, start = tokens[at]
        kind, length = "code" if _CODE.fullmatch(word) else "pause" if word in _PAUSES else "word", 1
        for size in range(1, min(_LONGEST_PHRASE, len(tokens) - at) + 1):
            if found := _PHRASES.get(tuple(words[at : at + size])):
                kind, length = found, size
        parts.append(_Part(kind, word, start))
        at += length
    return parts, len(matches) <= _MOST_TOKENS


def _control(parts: list[_Part]) -> Reading | None:
    words = " ".join(part.text for part in parts if part.kind != "polite").strip(" ,.!?")
    if words in vocabulary.STOPS:
        return Reading("control", control="stop")
    if words in vocabulary.CONTROLS:
        return Reading("control", control=words)
    if match := _EXTEND.fullmatch(words.replace(" . ", ".")):
        codes = tuple(code.upper() for code in (match[1], match[3]) if code)
        return Reading("control", codes, control="extend", length=match[2] or "")
    return None


def _whole_answer(parts: list[_Part]) -> Reading | None:
    kinds = {part.kind for part in parts}
    codes = tuple(dict.fromkeys(part.text.upper() for part in parts if part.kind == "code"))
    rest = kinds - {"polite", "pause", "code" if codes else "all"} - ({"and"} if len(codes) > 1 else set())
    if rest == {"no"}:
        return Reading("no", codes, "all" in kinds)
    words = [part.kind for part in parts if part.kind != "pause"]
    if "all" in kinds and ("yes", "all") not in pairwise(words):
        return None  # `all approved` may be a report
    # Only plain stops may stand beside a yes: `yes:` and `yes -` promise more, and `- yes` is a list.
    if rest == {"yes"} and parts[0].kind != "pause" and (parts[-1].kind != "pause" or parts[-1].text in ".!。"):
        return Reading("yes", codes, "all" in kinds)
    return None


def _no_with_reason(parts: list[_Part], typed: str) -> Reading | None:
    end = 0
    for at, part in enumerate(parts):
        follows_code = end > 0 and parts[end - 1].kind == "code"
        joins = follows_code and at + 1 < len(parts) and parts[at + 1].kind in ("code", "no")
        if part.kind in ("no", "code", "all", "polite"):
            end = at + 1
        elif not (joins and part.kind in ("pause", "and")):
            break
    if _opens_a_remark(parts, end - 1):
        end = max(at for at, part in enumerate(parts[: end - 1]) if part.kind not in ("pause", "and")) + 1
    head = _whole_answer(parts[:end])
    if head is None or head.kind != "no" or end == len(parts):
        return None
    if parts[end].kind != "pause" and parts[end - 1].kind != "code":
        return None  # `no problem`, `no idea`
    rest = [part for part in parts[end:] if part.kind != "pause"]
    first = next((part.kind for part in rest if part.kind != "polite"), None)
    codes = (part.text.upper() for part in rest if part.kind == "code")
    mentioned = tuple(dict.fromkeys(code for code in codes if code not in head.codes))
    about_another = bool(head.codes and mentioned)  # `no K7Q2, yes M3X8`
    if not rest or (first in ("yes", "ack") and not about_another) or rest[0].text == "?":
        return None  # `no, go ahead`
    last_pause = parts[parts.index(rest[0]) - 1]
    start = last_pause.start + 1 if last_pause.kind == "pause" else rest[0].start
    if marks := _OPENING_MARKS.search(typed, 0, rest[0].start):
        start = marks.start()
    return Reading("no", head.codes, head.all, typed[start:].strip(), mentioned=mentioned)


def _opens_a_remark(parts: list[_Part], at: int) -> bool:
    """Whether this code, after another, starts a sentence of its own: `no K7Q2, M3X8 is fine`."""
    if not 0 < at < len(parts) - 1 or parts[at].kind != "code" or all(part.kind != "code" for part in parts[:at]):
        return False
    following = next((part for part in parts[at + 1 :] if part.kind != "pause"), None)
    if following and (following.kind in ("yes", "ack") or following.text in _PREDICATES):
        return True
    return parts[at - 1].kind == "pause" and parts[at + 1].kind != "pause"
