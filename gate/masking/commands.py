"""Finds the passwords in shell text, from its parse."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sayso.gate import shell
from sayso.gate.commands.runners import FIND_ACTIONS
from sayso.gate.masking.names import SECRET_STEMS, SECRET_WORD, holds_secret
from sayso.gate.masking.programs import INTERPRETERS, NAMING, ORDINARY, REREADERS, ROWS, Row, prompts
from sayso.gate.masking.values import MASK, is_code, is_mixed, steers
from sayso.gate.shell import UNKNOWN, Command, Span, Word

_ROWS_OF: dict[str, list[Row]] = {}
for _row in ROWS:
    for _program in _row.programs.split():
        _ROWS_OF.setdefault(_program, []).append(_row)

# A row of `programs.py` can match only text that has one of these words.
CLUES = {word for row in ROWS for word in (row.subcommands or row.programs).split()}
_TOKENS = re.compile(r"\w[\w-]*+")
_SECRET_WORD = re.compile(rf"{SECRET_WORD}|_key\b")
_SAYS_SECRET = re.compile(rf"(?<![\w-])(?:-[\w-]{{0,60}}?(?i:{SECRET_WORD})|[A-Z0-9_]{{1,90}}+=)")
_NAMED = re.compile(r"(?!-p[A-Z])(?P<name>--?[A-Za-z][\w.-]{0,90}+|[A-Z_][A-Z0-9_]{0,90}+(?==))(?:=|\Z)")
_STDIN_FLAG = re.compile(r"--[\w-]*(?:password|passphrase|token|secret)-(?:from-)?stdin")
_PROGRAM = re.compile(r"(?:.*[/=:“‘])?(.*?)(?:\.exe)?", re.DOTALL)
_SCRIPT_FLAG = re.compile(r"-[a-z]{0,4}c|--command|-S")
# A command line written out as a list, in JSON or in a program.
_ITEM = re.compile(r""""([^"\\\n]*+)"|'([^'\\\n]*+)'""")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})\s*+,?\s*+){{2,}}+")
_SPLITS = re.compile(r"""[\s;&|<>()`$'"\\]""")
# As in `a&role=admin` and `a,port=1`: another setting begins, and the secret ends.
_NEXT_SETTING = re.compile(rf"[&;,] ?[A-Za-z_][\w.-]{{1,80}}+=(?![=]|\Z)|{UNKNOWN}|\r?\n\Z")
_NOT_A_PASSWORD = re.compile(r"(?:[\d.]+:)?\d+:\d+(?:/\w+)?\Z|(?:~|\.\.?)/|/[a-z]+/|@[\w./-]+\Z|-\Z")
# A line with its continuations. A shorter one has no room for a program and a password.
_LINE = re.compile(r"(?:[\\|]\r?\n|[^\n]){8}+(?:[^\n\\|]++|[\\|](?:\r?\n)?+)*+")
_OPERATOR = re.compile(r"[;&|<>()]")

# Characters to parse for one text or one request. Awkward shell takes 10 µs for each, on the server's event loop.
BUDGET = 12_000
_COST_OF_A_PARSE = 20
_COST_OF_A_WORD = 4
_LONGEST_LINE = 1_000


def may_hold_password(text: str) -> bool:
    """A quick test that spares most text a parse."""
    lower = text.lower()
    if not CLUES.isdisjoint(_TOKENS.findall(lower.replace("://", "_"))):
        return True
    return any(map(lower.__contains__, SECRET_STEMS)) and bool(_SECRET_WORD.search(lower) and _SAYS_SECRET.search(text))


class Finder:
    """Gives the spans of the source that are passwords."""

    def __init__(self, in_use: set[str]) -> None:
        self._in_use = in_use
        self._left = BUDGET

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def can_afford(self, words: int) -> bool:
        return words * _COST_OF_A_WORD <= self._left // 2

    def in_list(self, words: list[Word]) -> Iterator[Span]:
        """The caller searches inside each word. Doing it here too would spend the budget twice."""
        self._left -= _COST_OF_A_PARSE + len(words) * _COST_OF_A_WORD
        return self._in_command(Command(words), 0, inside_words=False)

    def in_text(self, text: str, depth: int = 0) -> Iterator[Span]:
        if depth > 12 or self.is_spent:
            return
        # Some of the budget is kept for the lines nested in this text, and for other arguments.
        if len(text) > max(self._left * 2 // 3, _LONGEST_LINE):
            yield from self._by_line(text, depth)
        elif may_hold_password(text):
            yield from self._parsed(text, depth)

    def _by_line(self, text: str, depth: int) -> Iterator[Span]:
        """Spends the budget only on the lines of a long text that may hold a password."""
        for line in _LINE.finditer(text):
            if self.is_spent:
                return
            if may_hold_password(head := line[0][:_LONGEST_LINE]):
                for start, end in self._parsed(head, depth):
                    # An earlier line may have left a quote open, and then what looks quoted here is code.
                    stop = operator.start() if (operator := _OPERATOR.search(head, start, end)) else end
                    if start < stop:
                        yield line.start() + start, line.start() + stop

    def _parsed(self, text: str, depth: int) -> Iterator[Span]:
        self._left -= _COST_OF_A_PARSE + len(text)
        for written in _LIST.finditer(text):
            words = [Word.verbatim(item[0][1:-1], item.start() + 1) for item in _ITEM.finditer(text, *written.span())]
            yield from self._in_command(Command(words), depth)
        # The lists are blanked out, since a shell would take their commas for part of a password.
        script = shell.parse(_LIST.sub(lambda written: UNKNOWN * len(written[0]), text))
        for command in script.commands:
            yield from self._in_command(command, depth)
        for comment in script.comments:
            yield from self._nested(comment, depth)

    def _in_command(self, command: Command, depth: int, inside_words: bool = True) -> Iterator[Span]:
        """A program is looked for at every word, which finds it behind any wrapper and inside a sentence."""
        words = command.words
        rows: list[Row] = []
        seen: set[str] = set()
        fed: Row | None = None
        only_names = False
        index = 0
        while index < len(words):
            word, before = words[index], words[index - 1].text if index else ""
            text = word.text
            index += 1
            following = words[index] if index < len(words) else None
            active = [row for row in rows if not row.subcommands or not seen.isdisjoint(row.subcommands.split())]
            if flag := next(((row, end) for row in active if (end := _flag_end(row, text))), None):
                row, end = flag
                if row.on_stdin:
                    fed = row
                elif row.is_last:
                    yield from _password(words[-1], 0) if following else ()
                    rows = []
                elif end < len(text):
                    yield from _password(word, end, row.prefix)
                elif following and not row.attached and not following.text.startswith("--"):
                    yield from _password(following, 0, row.prefix)
                    index += 1
                continue
            if _STDIN_FLAG.fullmatch(text):
                fed = Row("")
            elif (
                text == "--password"
                and following
                and prompts([w.text for w in words[: min(index, 12)]], following.text)
            ):
                continue
            elif found := self._named(word, before, following, "env" in seen):
                yield from found
                index += "=" not in text
            elif inside_words and _SPLITS.search(text):
                yield from self._nested(word, depth)
            only_names = only_names and text not in FIND_ACTIONS
            if text.startswith("-") or only_names:
                continue
            if rows and rows[0].wraps and before not in NAMING:
                rows = []
            seen.add(text)
            program = _program_name(text) if before not in NAMING and before != "ssh" else ""
            if (
                program in REREADERS
                and (not active or active[0].wraps or program == "ssh")
                and not _all_simple(words, index)
            ):
                yield from self._nested(Word.joined(words[index:]), depth)
                break
            if program in _ROWS_OF:
                # An argument may share a program's name, as the database does in `mysqldump mongo -pPW`.
                rows = list(dict.fromkeys([*_ROWS_OF[program], *(row for row in rows if not row.wraps)]))
                fed = next((row for row in rows if row.on_stdin and not row.flags), fed)
            elif program in ORDINARY and not before.startswith("-"):
                rows, only_names = [], index == 1 or before == "sudo"
        for text_in in command.inputs:
            yield from self._nested(text_in, depth)
        if fed:
            yield from _on_stdin(command, fed)

    def _nested(self, word: Word, depth: int) -> Iterator[Span]:
        """Any argument may be a shell line of its own, as that of `sh -c` is."""
        for string in _strings(word):
            for span in self.in_text(string.text, depth + 1):
                yield from string.source(*span)

    def _named(self, word: Word, before: str, following: Word | None, after_env: bool) -> list[Span]:
        """The value of `--password x`, `--password=x` or `PASSWORD=x`."""
        named = _NAMED.match(word.text)
        if not named or _SCRIPT_FLAG.fullmatch(before):
            return []
        name, start = named["name"], named.end()
        if not named[0].endswith("="):
            if following is None or following.text.startswith("-"):
                return []
            word, start = following, 0
        elif not (name.startswith("-") or after_env or before in ("-e", "--env", "export")):
            if _SPLITS.search(word.parts[0][0]):
                return []  # quoted as a whole, so it may be a line that starts with an assignment
        value = word.text[start:]
        if UNKNOWN in value or not holds_secret(name, value) or steers(name, value, self._in_use):
            return []
        # `.*` and `*` are patterns to search for.
        return [] if ".*" in value or not any(map(str.isalnum, value)) else _password(word, start)


def _strings(word: Word) -> Iterator[Word]:
    """A shell reads `{"run":"mysql -pPW","as":"bob"}` as one word, but the password ends with its string."""
    first = 0
    for index, (before, (text, start, _)) in enumerate(pairwise(word.parts), 1):
        if start == before[2] + 1 and text.startswith((",", "]", "}")) and not text.strip(",]}[{"):
            yield Word(word.parts[first:index])
            first = index
    yield Word(word.parts[first:])


def _all_simple(words: list[Word], start: int) -> bool:
    """Whether a second shell would find the same words. Only so many are checked, to keep time linear."""
    return len(words) - start < 50 and not any(_SPLITS.search(word.text) for word in words[start:])


def _program_name(text: str) -> str:
    match = _PROGRAM.fullmatch(text[-60:]) if "://" not in text else None
    return match[1] if match else ""


def _flag_end(row: Row, text: str) -> int:
    """Where the row's flag ends in this word, or 0 if it is not there."""
    for flag in row.flags.split():
        if text == flag:
            return len(text)
        if len(flag) > 2:
            if text.startswith(f"{flag}="):
                return len(flag) + 1
        elif text.startswith("-") and not row.apart:
            rest = text[1:].lstrip(row.switches)
            if rest.startswith(flag[1]):
                return len(text) - len(rest) + 1
    return 0


def _password(word: Word, start: int, prefix: str = "") -> list[Span]:
    """The spans of the word from `start` on, up to anything that is not part of a password."""
    kept = re.compile(prefix).match(word.text, start)
    if not kept:
        return []
    start = kept.end()
    stop = _NEXT_SETTING.search(word.text, start)
    value = word.text[start : stop.start() if stop else None]
    if not value or value.startswith(MASK) or is_code(value) or _NOT_A_PASSWORD.match(value):
        return []
    return word.source(start, start + len(value))


def _on_stdin(command: Command, row: Row) -> Iterator[Span]:
    """A password that is echoed into the command, or given in a here-string or here-document."""
    given = command.inputs.copy()
    writer = command.piped_from.words if command.piped_from else []
    for index, word in enumerate(writer[:-1]):
        if _program_name(word.text) in ("echo", "printf"):
            arguments = [each for each in writer[index + 1 :] if not re.fullmatch(r"-[neE]+|--|%s(?:\\n)?", each.text)]
            given += arguments if len(arguments) == 1 else []
            break
    # `sudo -S sh` leaves its input to `sh` when it needs no password.
    may_run_it = any(_program_name(word.text) in INTERPRETERS for word in command.words)
    for word in given:
        # `printf 'PW\n'` has one line, but `printf 'PW\nreboot'` has two.
        line = word.text.strip().removesuffix("\\n")
        if "\\n" not in line and (not may_run_it or (is_mixed(line) and " " not in line)):
            yield from _password(word, 0, row.prefix)
