"""Finds what one simple command could run or change that its words do not show."""

import re
from collections.abc import Callable, Sequence

from sayso.gate.commands import git
from sayso.gate.commands.filters import awk_effect, is_input, sed_effect
from sayso.gate.commands.interactive import is_interactive
from sayso.gate.commands.kinds import kind_length
from sayso.gate.commands.runners import FIND_ACTIONS, Runner, checker_position, program_name, runner_or_launcher_named
from sayso.gate.commands.words import Glob, may_become_flag

RUNS_ANOTHER = "a program that runs another"
UNUSUAL_NAME = "a program with an unusual name"
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+(?:\[[^\]]*+\])?\+?=")
_CODE = "code for an interpreter to run"
_PROGRAM = re.compile(r"[:\[]|[\w.][\w.+@-]*+|(?=.*/)[\w./~][\w./~+@:, -]*+")

# bash's builtins, and those of zsh that change the shell.
_BUILTINS = (
    ". alias bg bind break builtin caller compgen complete compopt continue declare disown enable eval exec export "
    "fc fg getopts hash help history jobs let local logout mapfile read readarray readonly return shift shopt source "
    "suspend times trap typeset ulimit umask unalias unset autoload emulate float functions integer print rehash "
    "setopt unsetopt vared zmodload zparseopts zstyle"
)
_SAFE_SETTINGS = re.compile(r"(?:[-+][eux]*+(?:o (?:pipefail|errexit|nounset|xtrace))? )++")


def _is_plain_test(arguments: Sequence[str]) -> bool:
    """`test -v 'a[$(…)]'` runs what is in the brackets."""
    return not any(each in ("-v", "-R") or may_become_flag(each) for each in arguments)


def _is_plain_printf(arguments: Sequence[str]) -> bool:
    """`-v` and `%n` set a variable."""
    template = next((each for each in arguments[:2] if each != "--"), "")
    return not (
        isinstance(template, Glob) or template.startswith("-v") or re.search(r"%[^a-gi%kmo-su-yEFGX]*?n", template)
    )


# A builtin that is not named here or above is as harmless as a program: `cd`, `echo`, `pwd`, `kill`.
_BUILTIN_IS_PLAIN: dict[str, Callable[[Sequence[str]], bool]] = {
    **dict.fromkeys(_BUILTINS.split(), lambda _: False),
    "test": _is_plain_test,
    "[": _is_plain_test,
    "printf": _is_plain_printf,
    "set": lambda arguments: bool(_SAFE_SETTINGS.fullmatch("".join(f"{each} " for each in arguments))),
    "wait": lambda arguments: all(each.isdigit() for each in arguments),
}
# Flags that name a program to run. A long one may be abbreviated, and a short one may be in a cluster.
_RUNNING_FLAGS = {
    "rg": "--pre --hostname-bin",
    "fd fdfind": "-x -X --exec --exec-batch",
    "sort": "--compress-program",
    "split": "--filter",
    "tar gtar bsdtar": "-I -F --to-command --use-compress-program --checkpoint-action --rsh-command --info-script "
    "--new-volume-script --rmt-command",
    "zip": "-TT --unzip-command",
    "rsync": "-e --rsh --rsync-path",
    "scp sftp": "-S -o -F -D",
    "make gmake": "-E --eval",
    "go": "-exec -toolexec -vettool --exec --toolexec --vettool",
    "cargo": "--config",
    "npm pnpm yarn": "--script-shell --node-options --shell-mode",
    "man": "-P -H --pager --html",
    "install": "--strip-program",
    "wget": "--use-askpass",
    "sdiff diff3": "--diff-program",
    "vi vim nvim view ex": "-c -S -s -e --cmd",
    "emacs": "--eval --batch",
}
_RUNNING_FLAGS_OF = {name: flags.split() for names, flags in _RUNNING_FLAGS.items() for name in names.split()}
# Whole flags that only look like an abbreviation of one of those.
_NOT_ABBREVIATIONS = {"--checkpoint", "--strip"}
# Words that hold a command, or make the program read one.
_RUNNING_WORDS = {
    "make": re.compile(r"\A\.?(?:SHELL|MAKE)\w*+[:+?]*=|!=|\$[({]|[;&|`<>]|\A(?:-f|--\w++=)?(?:-\Z|/dev/)"),
    "psql": re.compile(r"\\!|\\[ogw]\w*+\s*+\||`"),
    "mysql": re.compile(r"\\!|\bsystem\s|--pager"),
    "sqlite3": re.compile(r"\.(?:sh|sy|lo)\w*+\s|\.(?:on|ou|re|im)\w*+\s++['\"]?\|"),
    # These are languages of their own, and each can start a shell.
    **dict.fromkeys(("ed", "dc", "m4", "rename", "prename"), re.compile("")),
}
# What an interpreter may be given before its script. Any other flag could hold code.
_PYTHON_SWITCHES = re.compile(r"-[uBOEsSIqbv]++")
_SWITCHES = re.compile(r"-w|--(?:test|no-warnings|enable-source-maps|watch)")
_SHELL_SWITCHES = re.compile(r"-[euxvn]++")
_VERSION_FLAGS = {"python": "-V", "python3": "-V", "node": "-v", "ruby": "-v", "java": "-version"}
_RUNNING_MODULES = {"timeit", "code", "runpy", "asyncio", "idlelib"}
_RUNNING_SUBCOMMANDS = {"eval", "repl", "x", "exec"}


def hidden_in(words: Sequence[str]) -> str | None:
    """A phrase that completes "This line has …", or None."""
    return _hidden_in_words(words) or ("an interactive program" if is_interactive(words) else None)


def _hidden_in_words(words: Sequence[str]) -> str | None:
    program, arguments = words[0], words[1:]
    if ASSIGNMENT.match(program):
        return "a variable assignment"
    if isinstance(program, Glob):
        return "a wildcard in a program's name"
    if len(program) > 1024 or not _PROGRAM.fullmatch(program):
        return UNUSUAL_NAME
    if at := checker_position(words):
        return hidden_in(words[at:])
    name = program_name(program)
    if name == "command" and len(arguments) > 1 and arguments[0] in ("-v", "-V"):
        return None
    if (is_plain := _BUILTIN_IS_PLAIN.get(program)) and not is_plain(arguments):
        return RUNS_ANOTHER if name in (".", "source", "eval", "exec", "trap") else "a command that changes the shell"
    if _has_running_argument(name, arguments):
        return RUNS_ANOTHER
    if name in ("sed", "gsed"):
        return "a sed command that may run a program" if sed_effect(arguments) == "runs" else None
    runner = runner_or_launcher_named(name)
    if runner is None or (len(arguments) == 1 and arguments[0] in ("--version", "--help", _VERSION_FLAGS.get(name))):
        return None
    if runner.kind == "filter":
        return "an awk command that may run a program" if awk_effect(arguments) == "runs" else None
    if runner.kind == "wrapper":
        return RUNS_ANOTHER if wraps(runner, words) else None
    return _hidden_by_interpreter(name, runner, arguments)


def wraps(runner: Runner, words: Sequence[str]) -> bool:
    if not runner.subcommands:
        return True
    return any(
        each in runner.subcommands or (isinstance(each, Glob) and any(map(each.could_be, runner.subcommands)))
        for each in words[1 : kind_length(words)]
    )


def _has_running_argument(name: str, arguments: Sequence[str]) -> bool:
    if name == "git":
        return git.runs_another(arguments)
    if name in ("find", "gfind", "bfs"):
        return any(
            each in FIND_ACTIONS or (isinstance(each, Glob) and any(map(each.could_be, FIND_ACTIONS)))
            for each in arguments
        )
    if (running := _RUNNING_WORDS.get(name)) and any(running.search(each) for each in ["", *arguments]):
        return True
    if not (flags := _RUNNING_FLAGS_OF.get(name)):
        return False
    if name.endswith("tar") and arguments:  # its first word is flags even with no dash
        arguments = [arguments[0] if arguments[0].startswith("-") else f"-{arguments[0]}", *arguments[1:]]
    return any(_is_flag(word, flag) for word in arguments if word.startswith("-") for flag in flags)


def _is_flag(word: str, flag: str) -> bool:
    name = word.partition("=")[0]
    if flag.startswith("--"):
        return len(name) > 3 and flag.startswith(name) and name not in _NOT_ABBREVIATIONS
    return not word.startswith("--") and flag[1:] in name


def _hidden_by_interpreter(name: str, runner: Runner, arguments: Sequence[str]) -> str | None:
    """An interpreter hides nothing only when it is given a script's file or a module, as a program is named."""
    reason = RUNS_ANOTHER if runner.kind == "shell" else _CODE
    switches = _SHELL_SWITCHES if runner.kind == "shell" else _PYTHON_SWITCHES if name.startswith("py") else _SWITCHES
    for at, word in enumerate(arguments):
        meaning = runner.flags.get(word)
        if meaning in ("module", "script") and at + 1 < len(arguments):
            target = arguments[at + 1 :]
            if meaning == "script":
                return reason if is_input(target[0]) else None
            if target[0].partition(".")[0] in _RUNNING_MODULES:
                return reason
            # Only one level is read, so `python -m coverage run -m pytest` is a program that runs another.
            inner = runner_or_launcher_named(program_name(target[0]))
            return RUNS_ANOTHER if inner and "-m" in target else hidden_in(target)
        if not word.startswith(("-", "+")):
            # PowerShell takes an operand as code.
            if is_input(word) or word in _RUNNING_SUBCOMMANDS or name == "powershell":
                return reason
            return _hidden_by_subcommand(arguments[at + 1 :]) if word.isalpha() else None
        if not switches.fullmatch(word):
            return reason
    return None if name == "node" and "--test" in arguments else reason


def _hidden_by_subcommand(arguments: Sequence[str]) -> str | None:
    """As in `deno run -`, where the script comes after a subcommand."""
    has_code = any(each in ("-", "-e", "--eval") or each.startswith(("/dev/", "data:")) for each in arguments)
    return _CODE if has_code else None
