"""Finds every command that a line may run, for `deny` and `ask`. When unsure, it finds too many."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cached_property

from sayso.gate import shell
from sayso.gate.commands import read_only
from sayso.gate.commands.hiding import ASSIGNMENT, RUNS_ANOTHER, hidden_in, wraps
from sayso.gate.commands.kinds import takes_no_value
from sayso.gate.commands.runners import FIND_ACTIONS, REREADERS, program_name, runner_or_launcher_named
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
        self.arguments = arguments
        self._is_upper = program.isupper()

    @cached_property
    def flags(self) -> set[str]:
        flags: set[str] = set()
        for word in set(self.arguments):
            if word.startswith("-"):
                flags |= flag_names(self.name, word.lower() if self._is_upper else word)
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
            if word.startswith("-"):
                found.append(normal(word.partition("=")[2] or ("" if word.startswith("--") else word[2:])))
            else:
                found.append(normal(word.removeprefix("+")))
        return found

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

    def _add_text(self, text: str) -> None:
        if len(text) + _COST_OF_A_PARSE <= self._left:
            self._left -= len(text) + _COST_OF_A_PARSE
            self._add_script(shell.parse(text))
        else:
            for piece in _OPERATORS.split(_QUOTES.sub("", text)):
                self._add_wrapped(piece.split())

    def _add_script(self, script: shell.Script) -> None:
        for command in script.commands:
            if command.is_value:
                continue
            words = [each for word in command.words for each in expand(word) or [word.text]]
            if self._add_command(words):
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
        key = (program, *arguments, *(isinstance(each, Glob) for each in arguments))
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
            for at in [at for at, word in enumerate(words) if word in FIND_ACTIONS][:_MOST_STARTS]:
                end = next((end for end in range(at, len(words)) if words[end] in (";", "+")), len(words))
                self._add_wrapped(words[at + 1 : end])
            return False
        if name == "command" and not hidden_in(words):
            return False
        if runner and runner.kind != "wrapper" and not hidden_in(words):
            script = next((at for at, word in enumerate(words) if at and not word.startswith("-")), 0)
            self._add(words[script], words[script + 1 :])
            return False
        if (runner and wraps(runner, arguments)) or hidden_in([name, *arguments]) == RUNS_ANOTHER:
            self._add_wrapped(words)
            return True
        if "--" in arguments and name not in read_only.PROGRAMS:  # an unknown wrapper usually has `--`
            self._add_wrapped(arguments[arguments.index("--") + 1 :])
        return False

    def _add_wrapped(self, words: Sequence[str]) -> None:
        """Takes each word for a program, up to one that is known to run no other. Any of them may be a line, too."""
        starts, before, rereads = 0, "", False
        runner = None
        for at, word in enumerate(words):
            name = program_name(word)
            is_line = bool(_IS_A_LINE.search(word))
            if is_line or "=" in word:
                self._nest_word(word, is_code=runner is not None and runner.kind in ("interpreter", "filter"))
            is_value = runner is not None and runner.flags.get(before) in ("other", "folder")
            if not (word.startswith("-") or is_line or is_value or ASSIGNMENT.match(word)):
                starts += 1
                self._add(word, words[at + 1 : None if starts <= _MOST_STARTS else at + 1 + _MOST_STARTS])
                if name in REREADERS and not rereads:
                    rereads = True
                    self._nest([" ".join(["sudo", *words[at + 1 :]])] if any(map(_IS_A_LINE.search, words)) else [])
                if inner := runner_or_launcher_named(name):
                    runner = inner
                elif at and _ends_search(name, before, words, at):
                    return
            before = word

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


def _ends_search(name: str, before: str, words: Sequence[str], at: int) -> bool:
    """Whether the rest are plain arguments, as in `sudo echo git push`."""
    if before.startswith("-") or before in ("ssh", "exec", "run", "flock", "chroot", "su"):  # it may only be a name
        return False
    if name == "git":
        return len(words) - at < 200 and not hidden_in(["git", *words[at + 1 :]])
    return name != "find" and name in read_only.PROGRAMS
