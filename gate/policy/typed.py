"""Splits a command into its words and its free text, and undoes what Slack and keyboards did to them."""

import re
from dataclasses import dataclass, field
from xml.sax.saxutils import unescape

from sayso.gate.errors import Refused
from sayso.gate.policy.conditions import syntax

MAX_LENGTH = 20_000  # of everything. Slack's escapes and links can make a condition several times as long.
MAX_PLAIN = 2000  # of the words outside the command pattern, the reason and the condition

_LINK = re.compile(r"<(?:https?://|mailto:|tel:)[^<>|\s]*\|([^<>]*)>|<(?:mailto:|(?=https?://))([^<>|\s]*)>")
_EMAIL = re.compile(r"<mailto:([^<>|]+)(?:\|[^<>]*)?>")
_MENTION = re.compile(r"<(?P<sign>#|@|!subteam\^|!)(?P<id>[\w-]+)(?:\|[@#]?(?P<label>[^<>]*))?>")
_STRAY_QUOTES = re.compile(r"[`\"“”„]|(?<!\w)['‘’]|['‘’](?!\w)")  # but not the one in o'brien@example.com
_STRAIGHT = str.maketrans("“”„‘’", '"""\'\'')
_KEYWORD = re.compile(rf"{_MENTION.pattern}|(?<![^\s,`])(?P<word>command:|because\b:?|when(?![^\s`(!:]):?)", re.I)
# Between straight quotes, a curly one is text. A keyboard that curled the first quote may have curled any of them.
_QUOTED = (
    r'"(?:\\.|[^"\\])*"',
    r"'(?:\\.|[^'\\]|(?<=\w)'(?=\w))*+'",
    r'["“”„](?:\\.|[^"“”„\\])*["“”]',
    r"['‘’](?:\\.|[^'‘’\\]|(?<=\w)['’](?=\w))*+['‘’]",
)
_VALUE = re.compile(rf"\s*(?:`?(?P<quoted>{'|'.join(_QUOTED)})|(?P<code>`[^`]+`))(?![^\s,`])", re.S)
_BARE_COMMAND = re.compile(r"\s*([^\s,`\"“”„'‘’]++)(?![^\s,`])")
_BARE_REASON = re.compile(r"\s*([^\s`\"“”„'‘’].*?)(?=\swhen\s|`{0,3}\s?\Z)", re.I | re.S)
_ESCAPE = re.compile(r"""\\(?:x(60)|(["'\\]))""")  # Slack cannot show a backtick in code, so it is listed as \x60
_CEL_TEXT = "|".join((r"""\b[rR](?:"(?!"")[^"]*"|'(?!'')[^']*')""", r'""".*?"""', r"'''.*?'''", *_QUOTED))
_CEL_PIECE = re.compile(rf"(?P<text>{_CEL_TEXT})|(?P<link>{_LINK.pattern})|//[^\n]*|&(?:lt|gt|amp);|[`\s]", re.S)
_SCOPE = re.compile(r"(?i)(?<!\S)(?:(?:tool|client|command):|because\s|<?#\w)")
_JOINERS = dict.fromkeys(map(ord, "\u200c\u200d"))  # emoji and some scripts need them


@dataclass(slots=True)
class Typed:
    words: list[str] = field(default_factory=list)  # a mention has become its id
    command: str | None = None
    because: str | None = None
    when: str | None = None


def split(text: str, *, from_slack: bool) -> Typed:
    if len(text) > MAX_LENGTH:
        raise Refused(f"That command is over {MAX_LENGTH:,} characters long.")
    text = re.sub(r"[^\S\n]", " ", text.removeprefix("\ufeff")).strip()
    text = _unlinked(text) if from_slack else text
    typed, plain, start, at = Typed(), [], 0, 0
    while found := _KEYWORD.search(text, at):
        at = found.end()
        if not found["word"]:
            continue
        plain.append(text[start : found.start()])
        name = found["word"].lower().rstrip(":")
        if getattr(typed, name) is not None:
            raise Refused(f"A rule has one `{found['word'].lower()}` at most. Give each its own rule.")
        value, at = (text[at:], len(text)) if name == "when" else _value(name, text, at)
        setattr(typed, name, _as_typed(value, exact=name != "because") if from_slack else value)
        start = at
    typed.words = _words(" ".join([*plain, text[start:]]), from_slack=from_slack)
    typed.because = typed.because and " ".join(typed.because.split())
    typed.when = typed.when and _clean_condition(typed.when.strip("` \n"))
    if not "".join([*typed.words, typed.when or "", (typed.because or "").translate(_JOINERS)]).isprintable():
        raise Refused("That command holds an invisible character. Type it again.")
    return typed


def stray_scope(condition: str) -> str | None:
    """A scope or a reason that was typed after the condition, and so became part of it."""
    found = _SCOPE.search(_CEL_PIECE.sub(" ", condition))
    return found and ("#channel" if "#" in found[0] else found[0].strip().lower())


def _value(name: str, text: str, at: int) -> tuple[str, int]:
    """What follows `command:` or `because`, and where it ends."""
    if found := _VALUE.match(text, at):
        if found["code"]:
            return found["code"][1:-1], found.end()
        inside = _straightened(found["quoted"])[1:-1]
        return _ESCAPE.sub(lambda escape: escape[2] or chr(int(escape[1], 16)), inside), found.end()
    found = (_BARE_COMMAND if name == "command" else _BARE_REASON).match(text, at)
    if found and not _SCOPE.search(found[1]):
        return found[1], found.end()
    example = 'command:"git push *"' if name == "command" else 'because "Use a migration."'
    what = "command pattern" if name == "command" else "reason"
    raise Refused(f'Put the whole {what} in one pair of quotes, as in `{example}`. Write a quote inside it as `\\"`.')


def _straightened(quoted: str) -> str:
    return quoted if quoted[0] == quoted[-1] in "\"'" or quoted[0] in "rR" else quoted.translate(_STRAIGHT)


def _clean_condition(text: str) -> str:
    if len(text) > syntax.MAX_LENGTH:
        raise Refused(f"A condition is at most {syntax.MAX_LENGTH:,} characters long. Split it into several rules.")
    if "\n" in (clean := _CEL_PIECE.sub(_clean_piece, text).strip()):
        raise Refused("The condition has a line break between quotes. Write `\\n` for one.")
    return clean


def _clean_piece(found: re.Match[str]) -> str:
    """Outside quotes, CEL has no use for a link or for `&lt;`, so they are Slack's wherever the text came from."""
    if found["text"]:
        return _straightened(found[0])
    if found["link"]:
        return _unlinked(found[0])
    return unescape(found[0]) if found[0].startswith("&") else " " if found[0].isspace() else ""


def _unlinked(text: str) -> str:
    return _LINK.sub(lambda link: link[1] or link[2] or "", text)


def _as_typed(text: str, *, exact: bool) -> str:
    def name(mention: re.Match[str]) -> str:
        if exact and not mention["label"] and mention["sign"] != "!":
            raise Refused("Slack replaced a #name or an @name in that with its id. Put the whole rule in backticks.")
        return ("#" if mention["sign"] == "#" else "@") + (mention["label"] or mention["id"])

    return unescape(_MENTION.sub(name, text))


def _words(text: str, *, from_slack: bool) -> list[str]:
    if len(text) > MAX_PLAIN:
        raise Refused(f"That command is over {MAX_PLAIN:,} characters long, apart from its condition and quoted text.")
    signs = {"#": "#", "!": "@"}
    text = _unlinked(_EMAIL.sub(r"\1", text))
    text = _MENTION.sub(lambda mention: f" {signs.get(mention['sign'], '')}{mention['id']} ", text)
    text = _STRAY_QUOTES.sub("", unescape(text) if from_slack else text)
    return re.sub(r"(?i)\b(tool|client): (?!#|\w+:)", r"\1:", text).replace(",", " ").split()
