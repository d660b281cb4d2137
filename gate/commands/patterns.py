"""The pattern of a `command:` scope. It is strict about what it allows, and generous about what it finds."""

import fnmatch
import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from sayso.gate import shell
from sayso.gate.commands.hiding import hidden_in
from sayso.gate.commands.kinds import has_subcommands
from sayso.gate.commands.line import CommandLine, SimpleCommand
from sayso.gate.commands.runners import checker_position, program_name
from sayso.gate.commands.search import Found, Index, flag_names, normal
from sayso.gate.commands.words import Glob, expand
from sayso.gate.errors import Refused

READ_ONLY = "read-only"
LONGEST_PATTERN = 500
_WILDCARDS = re.compile(r"[*?]")
# While a pattern is read, these stand for a `*` and a `?` that were quoted.
_HIDE, _SHOW = str.maketrans("*?", "\1\2"), str.maketrans("\1\2", "*?")
_PARENT = re.compile(r"(?:^|[/=])\.\.(?:/|\Z)")
# What a final `*` could stand for. If each of them hides something, the pattern allows nothing of use.
_SAMPLE_ENDINGS = (["x"], ["p"], ["-e"], ["1"])


class _Word:
    def __init__(self, marked: str) -> None:
        self.marked = marked
        self.text = marked.translate(_SHOW)
        self.is_star = marked == "*"
        self.fixed = [piece.translate(_SHOW) for piece in _WILDCARDS.split(marked)]
        self.is_literal = len(self.fixed) == 1
        escaped = marked.replace("[", "[[]").replace("\1", "[*]").replace("\2", "[?]")
        self._regex = None if self.is_literal else re.compile(fnmatch.translate(escaped))

    def __str__(self) -> str:
        pieces = re.split(r"([*?])", self.marked)
        return "".join(each if each in "*?" else _quote(each.translate(_SHOW)) for each in pieces) or "''"

    def matches(self, text: str) -> bool:
        return self._regex.match(text) is not None if self._regex else text == self.text

    def covers(self, argument: str) -> bool:
        """Whether it matches whatever the argument may turn into. `tests/*` does not cover `tests/../x`."""
        if self._regex and ".." in argument and _PARENT.search(argument) and not _PARENT.search(self.text):
            return False
        if isinstance(argument, Glob):
            if len(self.fixed) != 2 or "*" not in self.marked:
                return False
            return argument.start.startswith(self.fixed[0]) and argument.end.endswith(self.fixed[1])
        return self.matches(argument)


class CommandPattern:
    """`read-only`, or the words of one command. A `*` alone is any words; in a word, `*` and `?` are any characters."""

    def __init__(self, text: str) -> None:
        self._words = _read(text)
        self.text = " ".join(map(str, self._words))
        self._is_read_only = bool(re.fullmatch(r"read[-_ ]?only", self.text, re.IGNORECASE))
        if self._is_read_only:
            self.text = READ_ONLY
        # The runs of words between the stars. The first and the last are empty if a star is at that end.
        self._runs: list[list[_Word]] = [[]]
        for word in self._words:
            if word.is_star:
                self._runs.append([])
            else:
                self._runs[-1].append(word)
        self._search = _Search(self._words)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CommandPattern) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"CommandPattern({self.text!r})"

    def allows(self, command: SimpleCommand) -> bool:
        """The caller must also check that the line's `hidden` is None."""
        if self._is_read_only:
            return command.read_only
        first, program = self._words[0], command.words[0]
        if program != first.text if first.is_literal else "/" in program:
            return False
        # `uv run *` must not allow `uv run pytest`: the rule has to name what is run.
        if (at := checker_position(command.words)) and not all(word.is_literal for word in self._words[: at + 1]):
            return False
        return self._covers(command.words) and not command.hidden

    def is_in(self, line: CommandLine) -> bool:
        if self._is_read_only:
            return any(command.read_only for command in line.commands)
        return self.text == "*" or self._search.is_in(line.index)

    @property
    def never_allows(self) -> str | None:
        """Why no `allow` with this pattern could hold."""
        first = self._words[0]
        if self._is_read_only:
            return None
        if first.marked.endswith(":*"):
            return "`:*` is part of the program's name here; put a space before the `*`"
        if len(self._words) == 2 and has_subcommands(first.text) and self._words[1].marked.endswith(":*"):
            return "`:*` is part of the subcommand here; write a space in place of the colon"
        if not first.is_literal:
            return "a wildcard never matches a program with a path" if "/" in first.text else None
        words = ["x" if word.is_star else _WILDCARDS.sub("x", word.marked).translate(_SHOW) for word in self._words]
        samples = [words[:-1] + ending for ending in _SAMPLE_ENDINGS] if self._words[-1].is_star else [words]
        reasons = [hidden_in(sample) for sample in samples]
        return f"a line with {reasons[0]} is never allowed" if all(reasons) else None

    def _covers(self, words: Sequence[str]) -> bool:
        def fits(run: list[_Word], at: int) -> bool:
            return all(word.covers(words[at + offset]) for offset, word in enumerate(run))

        if len(self._runs) == 1:
            return len(words) == len(self._words) and fits(self._words, 0)
        first, *middle, last = self._runs
        at, end = len(first), len(words) - len(last)
        if at > end or not fits(first, 0) or not fits(last, end):
            return False
        # The earliest place for each run leaves the most room for the rest, so there is no going back.
        for run in middle:
            if any(word.is_literal and word.text not in words for word in run):  # far quicker than the search
                return False
            place = next((place for place in range(at, end - len(run) + 1) if fits(run, place)), None)
            if place is None:
                return False
            at = place + len(run)
        return True


class _Search:
    """A pattern as `deny` and `ask` read it: a program, flags in any order, and operands among others."""

    def __init__(self, words: list[_Word]) -> None:
        # Other tools write `git push *` as `git push:*`, and a deny in that form must not miss.
        words = [*words[:-1], _Word(re.sub(r":\*\Z", "*", words[-1].marked))]
        self._program = _Word(program_name(words[0].marked))
        # `*prod*` is looked for in every word.
        self._is_anywhere = len(words[0].marked) > 2 and words[0].marked[0] == words[0].marked[-1] == "*"
        self._flags: list[_Word] = []
        self._values: list[_Word] = []
        self._operands: list[_Word] = []
        self._subcommand: _Word | None = None
        for before, word in pairwise(words):
            if word.text.startswith("-") and word.text != "-":
                name, _, value = word.marked.partition("=")
                self._flags += [_Word(name)] if name != "--" else []
                self._values += [_Word(normal(value))] if value else []
            elif not word.is_star:
                operand = _Word(normal(word.marked.removeprefix("+") if self._program.text == "git" else word.marked))
                (self._values if before.text.startswith("-") else self._operands).append(operand)
                if before is words[0] and has_subcommands(self._program.text):
                    self._subcommand = operand

    def is_in(self, index: Index) -> bool:
        if self._is_anywhere:
            names: Iterable[str] = index.by_name
        elif self._program.is_literal:
            names = index.by_name.keys() & {self._program.text}
        else:
            names = filter(self._program.matches, index.by_name)
        # On a long line, most patterns are ruled out without a look at each command.
        candidates = [each for name in names if self._may_match(index.merged[name]) for each in index.by_name[name]]
        for word in (*self._operands, *self._values):
            if word.is_literal and len(candidates) > 16:
                candidates = min(candidates, index.operands.get(word.text, []) + index.operands.get("*", []), key=len)
        return any(map(self._matches, candidates))

    def _may_match(self, merged: Found) -> bool:
        pieces = (
            piece
            for word in (*self._operands, *self._values)
            if not (word.is_literal and merged.globs)
            for piece in word.fixed
        )
        return all(piece in merged.text for piece in pieces) and all(_has_flag(merged, flag) for flag in self._flags)

    def _matches(self, found: Found) -> bool:
        if not self._program.matches(found.name):
            if not (self._is_anywhere and any(self._program.matches(each.lower()) for each in found.arguments)):
                return False
        if self._subcommand and not _has_subcommand(found, self._subcommand):
            return False
        if not all(_has_flag(found, flag) for flag in self._flags):
            return False
        if not all(_has_operand(found, value, found.operands) for value in self._values):
            return False
        rest = iter(found.operands)
        return all(_has_operand(found, operand, rest) for operand in self._operands)


def _has_flag(found: Found, flag: _Word) -> bool:
    if not flag.is_literal and any(flag.matches(each.partition("=")[0]) for each in found.arguments):
        return True
    text = flag.text.rstrip("*")
    if not text.strip("-"):
        return text in found.arguments
    if text.startswith("--"):
        # Most programs accept the start of a long flag.
        return any(text[:end].lower() in found.flags for end in range(4, len(text))) or (
            flag_names(found.name, text) <= found.flags
        )
    return flag_names(found.name, text) <= found.flags


def _has_subcommand(found: Found, word: _Word) -> bool:
    return any(
        _may_name(each, word.text) if isinstance(each, Glob) else word.matches(each.lower())
        for each in found.subcommands
    )


def _has_operand(found: Found, word: _Word, operands: Iterable[str]) -> bool:
    if word.is_literal and any(_may_name(glob, word.text) for glob in found.globs):
        return True
    return word.text in operands if word.is_literal else any(map(word.matches, filter(None, operands)))


def _may_name(glob: Glob, path: str) -> bool:
    """As `.en?` names `.env`. A wildcard matches no `/`, and no dot at the start of a name."""
    start = glob.start.lower().removeprefix("./")
    if path[len(start) :].startswith(".") and start[-1:] in ("", "/"):
        return False
    is_as_deep = normal(glob).count("/") == path.count("/") and not path.endswith("/")
    return is_as_deep and path.startswith(start) and path.endswith(glob.end.lower().rstrip("/"))


def _quote(text: str) -> str:
    """A `~` at the start stays outside the quotes."""
    if re.fullmatch(r"[\w~@%+=:,./-]+", text):
        return text
    return f"~{shlex.quote(text[1:])}" if text.startswith("~") else shlex.quote(text)


def _read(text: str) -> list[_Word]:
    if len(text) > LONGEST_PATTERN:
        raise Refused(f"A command pattern can have at most {LONGEST_PATTERN} characters.")
    text = re.sub(r"[^\S\n]", " ", text.strip())
    if not text.replace("\n", "").isprintable():
        raise Refused("A command pattern cannot have a control character.")
    script = shell.parse(text)
    if not text or (script.comments and not script.commands):
        raise Refused("The command pattern is empty. Give a command, such as `pytest *`, or `read-only`.")
    if script.doubt:
        raise Refused(f"A command pattern is plain words with `*` and `?`, but this one has {script.doubt}.")
    if len(script.commands) > 1:
        raise Refused("A command pattern matches one command, but this one has several. Give each its own rule.")
    if script.redirections or script.comments:
        extra = "a redirection" if script.redirections else "a comment"
        raise Refused(f"A command pattern is a program and its arguments, but this one has {extra}.")
    for word in script.commands[0].words:
        if expand(word) != [word.text]:
            raise Refused("A command pattern cannot list choices in braces. Give each its own rule.")
        if word.text.startswith("~") and not word.bare.startswith("~"):
            raise Refused(
                "In a command pattern, `~` is the home folder even in quotes. For a file's name, write `./~`."
            )
    marked = [
        "".join(
            letter.translate(_HIDE) if bare == shell.QUOTED else letter
            for letter, bare in zip(word.text, word.bare, strict=True)
        )
        for word in script.commands[0].words
    ]
    marked = [re.sub(r"\*+", "*", each) for each in marked]
    return [_Word(each) for each, same in groupby(marked) for _ in ([each] if each == "*" else same)]
