"""A shell line, as rules and grants see it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sayso.gate import shell
from sayso.gate.commands.hiding import UNUSUAL_NAME, hidden_in
from sayso.gate.commands.kinds import kind_of
from sayso.gate.commands.read_only import is_read_only, names_environment
from sayso.gate.commands.search import Index
from sayso.gate.commands.words import Glob, expand

LONGEST_LINE = 256 * 1024
MOST_COMMANDS = 200  # different ones. Each is compared with every rule
_NO_COMMAND = "no command"
_TOO_LONG = "more than 256 KiB of text"
_UNUSUAL_CHARACTER = "a control character or an unusual space"
# bash itself opens a connection for `/dev/tcp/…`, and `~+/tcp/…` is that path after `cd /dev`.
_NOT_A_PLAIN_FILE = re.compile(r"(?:^|/)(?:tcp|udp)/|\A/dev/(?!(?:null|zero|u?random|stdin)\Z)")


@dataclass(frozen=True)
class SimpleCommand:
    # The program and its arguments, with quotes removed and braces expanded.
    words: tuple[str, ...]

    @cached_property
    def hidden(self) -> str | None:
        return hidden_in(self.words)

    @cached_property
    def read_only(self) -> bool:
        return is_read_only(self.words) and not self.hidden

    @cached_property
    def kind(self) -> str:
        """The program and its subcommands. For a program that is not known it is every word, so mask it to show it."""
        return kind_of(self.words)


@dataclass(frozen=True)
class CommandLine:
    # An `allow` must cover each of these. A command that is repeated is here once.
    commands: tuple[SimpleCommand, ...]
    # Completes "This line has …", with none of the caller's text. No rule or grant may allow a line that has one.
    hidden: str | None
    _script: shell.Script | None = field(default=None, repr=False, compare=False)

    @cached_property
    def index(self) -> Index:
        """Every command that the line may run. It is built once, for all the patterns that meet the line."""
        return Index(self._script or [each.words for each in self.commands])


def read_line(value: str | Sequence[str]) -> CommandLine:
    """Text is a bash line. A list is a program and its arguments, run with no shell. Never raises."""
    if isinstance(value, str):
        return _read_text(value)
    if not isinstance(value, Sequence) or not value or not all(isinstance(each, str) for each in value):
        return CommandLine((), _NO_COMMAND)
    command = SimpleCommand(tuple(value))
    if sum(map(len, value)) > LONGEST_LINE:
        return CommandLine((command,), _TOO_LONG)
    if value[0].startswith("~"):  # with no shell, it is not the home folder
        return CommandLine((command,), UNUSUAL_NAME)
    return CommandLine((command,), _UNUSUAL_CHARACTER if any("\0" in each for each in value) else command.hidden)


def _read_text(text: str) -> CommandLine:
    script = shell.parse(text[:LONGEST_LINE])
    hidden = _TOO_LONG if len(text) > LONGEST_LINE else _hidden_in_text(text, script)
    known: dict[tuple[object, ...], SimpleCommand] = {}
    for parsed in script.commands:
        if parsed.is_value:
            continue
        words: list[str] = []
        for word in parsed.words:
            expanded = expand(word)
            if expanded is None or (not words and expanded != [word.text]):
                hidden, expanded = hidden or "braces that expand into other words", [word.text]
            words += expanded
        # `'~'/x` is in a folder named `~`, so it must not pass for `~/x`.
        if words[0].startswith("~") and not parsed.words[0].is_bare:
            hidden = hidden or UNUSUAL_NAME
        if (key := (*words, *map(type, words))) not in known:
            if len(known) == MOST_COMMANDS:
                hidden = hidden or f"more than {MOST_COMMANDS} different commands"
                break
            known[key] = SimpleCommand(tuple(words))
            hidden = hidden or known[key].hidden
    return CommandLine(tuple(known.values()), hidden or (None if known else _NO_COMMAND), script)


def _hidden_in_text(text: str, script: shell.Script) -> str | None:
    if shell.UNKNOWN in text or not text.replace("\n", "").replace("\t", "").isprintable():
        return _UNUSUAL_CHARACTER
    return script.doubt or next(filter(None, (_hidden_by_redirection(*each) for each in script.redirections)), None)


def _hidden_by_redirection(operator: str, word: shell.Word) -> str | None:
    target = word.text
    if operator == "<<<":
        return None
    if operator in ("<", "0<"):
        expanded = expand(word)
        is_plain = expanded == [target] and not isinstance(expanded[0], Glob) and not names_environment(target)
        return None if is_plain and not _NOT_A_PLAIN_FILE.search(target) else "input that may not be a plain file"
    if operator in (">&", "1>&", "2>&") and target in ("1", "2", "-") and word.is_bare:
        return None
    if operator in (">", "1>", "2>", "&>", ">>", "1>>", "2>>", "&>>", ">&") and target == "/dev/null":
        return None
    return "a redirection into a file" if ">" in operator else "an unusual redirection"
