"""Finds every command that a line may run, for `deny` and `ask`. When unsure, it finds too many."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cached_property

from sayso.gate import shell
from sayso.gate.commands.hiding import ASSIGNMENT, RUNS_ANOTHER, hidden_in, wraps
from sayso.gate.commands.kinds import is_known, takes_no_value
from sayso.gate.commands.runners import (
    FIND_ACTIONS,
    REREADERS,
    checker_position,
    program_name,
    runner_or_launcher_named,
)
from sayso.gate.commands.words import Glob, expand

# Characters of nested text to parse. Past that, text is only split at spaces and operators.
_BUDGET = 32_000
_COST_OF_A_PARSE = 20
# Behind a wrapper, any word may be the program. So many get all the words after them, and later ones get so many.
_MOST_STARTS = 12
_IS_A_LINE = re.compile(r"[\s;&|`(]")
_OPERATORS = re.compile(r"[;&|()`\n]")
_QUOTES = re.compile(r"""['"\\$]""")
_SETTING = re.compile(r"\A(?:[\w.-]++=){0,2}+!?")
_STRINGS = re.compile(r""""([^"]*+)"|'([^']*+)'|`([^`]*+)`""")
# Their long flags have one dash, so `-delete` is not `-d -e -l`.
_NO_CLUSTERS = frozenset({"find", "terraform", "tofu", "go", "java", "openssl"})
_SHORT_NAMES = {"force": "f", "recursive": "r", "delete": "d", "namespace": "n", "yes": "y", "in-place": "i"}
_R_IS_RECURSIVE = frozenset({"rm", "cp", "chmod", "chown", "chgrp"})
_GIT_VALUES = frozenset({"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"})


def flag_names(program: str, word: str) -> set[str]:
    """The flags in one word, under one name each: `-Rf` and `--recursive --force` both give `r` and `f`."""
    name = word.lstrip("-").partition("=")[0]
    if word.startswith("--") or program in _NO_CLUSTERS:
        return {_SHORT_NAMES.get(name.lower(), name.lower())}
    return set(name.replace("R", "r") if program in _R_IS_RECURSIVE else name)


def normal(operand: str) -> str:
    """So that `./Build/` and `build` are the same."""
    return posixpath.normpath(operand.lower()).replace("//", "/") if "/" in operand else operand.lower()


class Found:
    """A program that may be run, and the words after it."""

    def __init__(self, program: str, arguments: Sequence[str]) -> None:
        self.name = program_name(program)
        # `RM -RF` was typed with caps lock on.
        self.arguments = [each.lower() for each in arguments] + [*arguments] if program.isupper() else arguments

    @cached_property
    def flags(self) -> set[str]:
        flags: set[str] = set()
        for word in set(self.arguments):
            if word.startswith("-"):
                flags |= flag_names(self.name, word)
                name = word.lstrip("-").partition("=")[0].lower()
                if word.startswith("--") and name:  # it may be abbreviated
                    flags |= {short for long, short in _SHORT_NAMES.items() if long.startswith(name)}
                    flags.add(f"--{name}")
                elif len(name) > 1:
                    flags.add(name)
            elif word.startswith("+") and self.name == "git":  # `git push origin +main` is forced
                flags.add("f")
        return flags

    @cached_property
    def operands(self) -> list[str]:
        """With the values of flags."""
        found = []
        for word in self.arguments:
            if word.startswith("-") and word != "-":
                found.append(normal(word.partition("=")[2] or ("" if word.startswith("--") else word[2:])))
            else:
                found.append(normal(word.removeprefix("+") if self.name == "git" else word))
        return found

    @cached_property
    def text(self) -> str:
        return "\0".join(self.operands)

    @cached_property
    def globs(self) -> list[Glob]:
        return [each for each in self.arguments if isinstance(each, Glob)]

    @cached_property
    def subcommands(self) -> list[str]:
        """The words that may be the first subcommand."""
        found, before = [], ""
        for word in self.arguments:
            if not word.startswith(("-", "+")) and not (self.name == "git" and before in _GIT_VALUES):
                found.append(word)
                if self.name == "git" or not before.startswith("-") or takes_no_value(before):
                    break
            before = word
        return found


class Index:
    def __init__(self, source: shell.Script | Iterable[Sequence[str]]) -> None:
        self.by_name: dict[str, list[Found]] = defaultdict(list)
        self._seen: set[object] = set()
        self._left = _BUDGET
        # A queue rather than recursion, since the text decides how deep it goes.
        self._texts: deque[str] = deque()
        if isinstance(source, shell.Script):
            self._add_script(source)
        else:
            for words in source:
                self._add_command(words)
        while self._texts:
            self._add_text(self._texts.popleft())

    @cached_property
    def operands(self) -> dict[str, list[Found]]:
        """The commands that have each operand. Those with a glob, which could be any operand, are under `*`."""
        having = defaultdict(list)
        for commands in self.by_name.values():
            for found in commands:
                for operand in {*found.operands, *("*" for _ in found.globs[:1])}:
                    having[operand].append(found)
        return having

    @cached_property
    def merged(self) -> dict[str, Found]:
        """For each program, one command with the arguments of all. What it lacks, they all lack."""
        return {
            name: commands[0]
            if len(commands) == 1
            else Found(name, [word for found in commands for word in found.arguments])
            for name, commands in self.by_name.items()
        }

    def _add_text(self, text: str) -> None:
        if len(text) + _COST_OF_A_PARSE <= self._left:
            self._left -= len(text) + _COST_OF_A_PARSE
            self._add_script(shell.parse(text))
        else:
            for piece in _OPERATORS.split(_QUOTES.sub("", text)):
                self._add_wrapped(piece.split())

    def _add_script(self, script: shell.Script) -> None:
        runs_others: dict[tuple[object, ...], bool] = {}
        for command in script.commands:
            if command.is_value:
                continue
            # `cat < .env` reads the file as `cat .env` does.
            words = [each for word in command.words + command.input_files for each in expand(word) or [word.text]]
            if (key := (*words, *map(type, words))) not in runs_others:
                runs_others[key] = self._add_command(words)
            if runs_others[key]:
                # What it reads may be commands, as in `echo 'rm x' | sh`.
                writer = command.piped_from or shell.Command()
                self._nest(each.text for each in (*command.inputs, *writer.inputs))
                if writer.words and writer.words[0].text in ("echo", "printf"):
                    echoed = [each.text.replace("\\n", "\n") for each in writer.words[1:]]
                    self._nest([*echoed, " ".join(echoed)])

    def _nest(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text not in self._seen:
                self._seen.add(text)
                self._texts.append(text)

    def _add(self, program: str, arguments: Sequence[str]) -> None:
        key = (program, *arguments, *map(type, arguments))
        if key not in self._seen:
            self._seen.add(key)
            found = Found(program, arguments)
            self.by_name[found.name].append(found)

    def _add_command(self, words: Sequence[str]) -> bool:
        """Returns whether the command may run others."""
        start = next((at for at, word in enumerate(words) if not _is_prefix(word)), len(words))
        if not (words := words[start:]):
            return False
        self._add(words[0], words[1:])
        name, arguments = program_name(words[0]), words[1:]
        runner = runner_or_launcher_named(name)
        if name == "find":
            start = 0
            for at, word in enumerate([*words, ";"]):
                if start and word in (";", "+"):
                    self._add_wrapped(words[start:at])
                    start = 0
                elif not start and word in FIND_ACTIONS:
                    start = at + 1
            return False
        if name == "command" and not hidden_in(words):
            return False
        if runner and runner.kind != "wrapper" and not hidden_in(words):
            script = next((at for at, word in enumerate(words) if at and not word.startswith("-")), 0)
            self._add(words[script], words[script + 1 :])
            return False
        if (runner and wraps(runner, words)) or hidden_in([name, *arguments]) == RUNS_ANOTHER:
            return self._add_wrapped(words)
        if "--" in arguments and not is_known(name):  # an unknown wrapper usually has `--`
            self._add_wrapped(arguments[arguments.index("--") + 1 :])
        return False

    def _add_wrapped(self, words: Sequence[str]) -> bool:
        """Takes each word for a program or a line. Returns False if it ends at a program that runs no other."""
        starts, before, rereads = 0, "", False
        runner = None
        for at, word in enumerate(words):
            is_line = bool(_IS_A_LINE.search(word))
            if is_line or "=" in word:
                self._nest_word(word, is_code=runner is not None and runner.kind in ("interpreter", "filter"))
            is_value = runner is not None and runner.flags.get(before) in ("other", "folder")
            if not (word.startswith("-") or is_line or is_value or ASSIGNMENT.match(word)):
                name = program_name(word)
                starts += 1
                rest = words[at + 1 : None if starts <= _MOST_STARTS else at + 1 + _MOST_STARTS]
                self._add(word, rest)
                if name in REREADERS and not rereads:
                    rereads = True
                    self._nest([" ".join(words[at:])] if any(map(_IS_A_LINE.search, words)) else [])
                if starts <= _MOST_STARTS and _ends_search(name, before, rest):
                    return False
                runner = runner_or_launcher_named(name) or runner
            before = word
        return True

    def _nest_word(self, word: str, is_code: bool) -> None:
        if is_code:
            strings = ["".join(each) for each in _STRINGS.findall(word)]
            self._nest([*strings, " ".join(strings)])
        if _IS_A_LINE.search(word):
            self._nest([word, _SETTING.sub("", word)])
        else:
            self._add(word.rpartition("=")[2], ())


def _is_prefix(word: str) -> bool:
    """An empty variable leaves the next word as the program."""
    return word in ("coproc", shell.UNKNOWN) or bool(ASSIGNMENT.match(word))


def _ends_search(name: str, before: str, rest: Sequence[str]) -> bool:
    """Whether the rest are plain arguments, as in `sudo echo git push`."""
    may_be_a_name = before in ("ssh", "exec", "run", "flock", "chroot", "su") or (before[:1] == "-" and before != "--")
    words = [name, *rest]
    return not may_be_a_name and is_known(name) and not (hidden_in(words) or checker_position(words))
