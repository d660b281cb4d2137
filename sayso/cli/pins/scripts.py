"""Finds the scripts that a command would run, by reading the command and without running it."""

import glob
import os
import re
import shutil
from collections import deque
from collections.abc import Sequence
from functools import cache
from string import Template

from sayso.gate.commands.runners import Meaning, Runner, runner_named

# Patterns are compiled on first use. Most commands need none of them, and each call is a new process.
_ASSIGNMENT = r"(?s)([A-Za-z_]\w*)=(.*)"
_SCRIPT_NAME = r"\.(\w*sh|py|[cm]?[jt]sx?|rb|pl|php|lua|R|jl|ps1|tcl|exs)$"
_TEXT_OF_A_FILE = r"\s*\$\((?:cat |<)\s*([^\s()]+)\s*\)\s*"
# What an interpreter adds to a folder's or a module's name.
_ENDINGS = ("", "/__main__.py", ".js", "/index.js")


class Scripts:
    """Call `command` with a list of words, or `line` with a shell line. The scripts' paths collect in `found`."""

    def __init__(self, folder: str) -> None:
        self.found: list[str] = []
        # A `cd` may fail or be in a subshell, so a name is looked for in every folder so far.
        self._folders = [folder]
        self._variables = {**os.environ, "PWD": folder}

    def line(self, text: str) -> None:
        from sayso.gate import shell  # `sayso run` seldom needs it

        if whole_file := "$(" in text and re.fullmatch(_TEXT_OF_A_FILE, text):
            self.found += self._files(whole_file[1])
        # In the order written, because a `cd` or an assignment affects the commands after it.
        for command in sorted(shell.parse(text).commands, key=lambda each: each.words[0].parts[0][1]):
            if command.is_value:
                continue
            stdin_files = command.input_files
            if (writer := command.piped_from) and writer.words[0].text == "cat":
                stdin_files = [*stdin_files, *writer.words[1:], *writer.input_files]
            self.command(
                [word.unexpanded(text) for word in command.words], [word.unexpanded(text) for word in stdin_files]
            )

    def command(self, words: Sequence[str], stdin_files: Sequence[str] = ()) -> None:
        """`stdin_files` names the files that are its standard input."""
        rest = deque(words)
        while rest and self._assigned(rest[0]):
            rest.popleft()
        if not rest:
            return
        name = rest.popleft()
        if name in ("cd", "pushd"):
            self._enter(rest[-1] if rest else "~")
        elif name in ("export", "declare", "typeset", "local", "readonly"):
            for word in rest:
                self._assigned(word)
        elif name == "eval":
            self.line(" ".join(rest))
        else:
            programs = self._programs(name)
            self.found += filter(_is_script, programs)
            names = [self._expanded(name), *map(os.path.realpath, programs)]
            if runner := next(filter(None, map(runner_named, names)), None):
                self._arguments(runner, rest, stdin_files)
            elif "--" in rest:  # an unknown wrapper usually puts `--` before its command
                after = list(rest)[rest.index("--") + 1 :]
                if after and (runner_named(after[0]) or any(os.access(f, os.X_OK) for f in self._files(after[0]))):
                    self.command(after, stdin_files)

    def _arguments(self, runner: Runner, rest: deque[str], stdin_files: Sequence[str]) -> None:
        """Read the arguments up to the script.

        The script's own arguments are not pinned: they may be meant to change.
        """
        after_flag = takes_line = False
        while rest:
            word = rest.popleft()
            if word.startswith(("-", "+")):
                takes_line |= runner.kind == "shell" and bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
                if runner.kind == "shell" and word == "-s":  # the script comes on standard input
                    break
                meaning, value = _flag(runner, word, rest)
                if meaning and self._follow(meaning, value, rest):
                    return
                after_flag = not meaning and "=" not in word and word != "--"
                continue
            if takes_line:
                self._variables |= {str(number): each for number, each in enumerate(rest)}
                self.line(word)
                if re.search(r'(^|exec )"?\$@', word):  # the line runs its arguments
                    self.command(list(rest)[1:])
                return
            if runner.kind == "filter" or self._operand(runner, word, rest, stdin_files, after_flag=after_flag):
                return
            after_flag = False
        if runner.kind in ("shell", "interpreter"):
            self.found += (file for word in stdin_files for file in self._files(word))

    def _operand(
        self, runner: Runner, word: str, rest: deque[str], stdin_files: Sequence[str], *, after_flag: bool
    ) -> bool:
        """Whether this is what the runner runs, and not a subcommand, a time limit or some flag's value."""
        if runner.kind == "wrapper":
            if self._assigned(word):
                return False
            # Only an executable counts as the command. A lock file, for example, does not.
            if runner_named(word) or any(os.access(each, os.X_OK) for each in self._programs(word)):
                self.command([word, *rest], stdin_files)
                return True
            files = list(filter(_looks_runnable, self._files(word)))  # as in `uv run x.py`
        elif runner.kind == "shell":
            files = self._files(word) or list(filter(_is_script, self._programs(word, os.R_OK)))
        else:
            files = next(filter(None, (self._files(word + ending) for ending in _ENDINGS)), [])
        self.found += files
        return any(not after_flag or _looks_runnable(each) for each in files)

    def _follow(self, meaning: Meaning, value: str, rest: deque[str]) -> bool:
        """Apply a flag's value. Return True if the flag names what runs, so that no script follows it."""
        if meaning == "folder":
            self._enter(value)
        elif meaning in ("library", "script"):
            self.found += self._files(value)
        elif meaning == "module":
            path = value.replace(".", "/")
            self.found += self._files(f"{path}.py") + self._files(f"{path}/__main__.py")
            if runner := runner_named(value):  # as in `python -m cProfile x.py`
                self._arguments(runner, rest, ())
        elif meaning == "line":
            self.line(" ".join([value, *rest]))
        return meaning in ("script", "module", "code", "line")

    def _assigned(self, word: str) -> bool:
        if match := "=" in word and re.fullmatch(_ASSIGNMENT, word):
            self._variables[match[1]] = self._expanded(match[2])
        return bool(match)

    def _enter(self, name: str) -> None:
        for start in (self._folders[0], self._folders[-1]):
            if os.path.isdir(folder := os.path.normpath(os.path.join(start, self._expanded(name)))):
                self._folders.append(folder)
                self._variables["PWD"] = folder

    def _expanded(self, word: str) -> str:
        return os.path.expanduser(_word_template()(word).safe_substitute(self._variables) if "$" in word else word)

    def _files(self, word: str) -> list[str]:
        """Return the files that a word may name. Its quotes are gone, so try it both as written and expanded."""
        files = []
        for folder in dict.fromkeys(self._folders):
            names = [word, self._expanded(word), *sorted(glob.glob(self._expanded(word), root_dir=folder))[:1]]
            files += [os.path.join(folder, name.removeprefix("./")) for name in names]
        return list(filter(os.path.isfile, dict.fromkeys(files)))

    def _programs(self, word: str, mode: int = os.X_OK) -> list[str]:
        if "/" in (name := self._expanded(word)):
            return self._files(word)  # even if it cannot be run yet, as in `chmod +x x.sh && ./x.sh`
        entries = self._variables.get("PATH", os.defpath).split(os.pathsep)
        paths = (os.pathsep.join(os.path.join(folder, each) for each in entries) for folder in self._folders)
        return [found for path in dict.fromkeys(paths) if (found := shutil.which(name, mode, path))]


@cache
def _word_template() -> type[Template]:
    class Word(Template):
        idpattern = r"[_a-z][_a-z0-9]*|[0-9]"

    return Word


def _flag(runner: Runner, word: str, rest: deque[str]) -> tuple[Meaning | None, str]:
    """Read `--name=value`, `--name value`, `-abc value` or `-abcvalue`. The meaning is None if it takes no value."""
    name, _, value = word.partition("=")
    if name not in runner.flags and not word.startswith("--"):
        letters = ((word[0] + letter, word[at + 1 :]) for at, letter in enumerate(word) if at)
        name, value = next((each for each in letters if each[0] in runner.flags), ("", ""))
    if name not in runner.flags:
        return None, ""
    return runner.flags[name], value or (rest.popleft() if rest else "")


def _looks_runnable(path: str) -> bool:
    return bool(re.search(_SCRIPT_NAME, path)) or _start(path).startswith(b"#!")


def _is_script(path: str) -> bool:
    """A compiled program has a zero byte near its start."""
    start = _start(path)
    return start.startswith(b"#!") or b"\0" not in start


def _start(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(256)
    except OSError:
        return b""
