"""Recognises a command that goes on taking commands from its input: a shell, a REPL, a database console, an editor."""

from collections.abc import Sequence

from sayso.gate.commands.runners import Runner, program_name, runner_named, runner_or_launcher_named

# Each is interactive unless it has one of its flags, which give it all that it is to do.
_CONSOLES = {
    "psql pgcli": "-c --command -f --file -l --list",
    "mysql mariadb mycli": "-e --execute",
    "mongo mongosh": "--eval -f --file",
    "clickhouse-client": "-q --query",
    "cqlsh": "-e --execute -f --file",
    "sqlcmd": "-Q -i",
    "R": "-e -f --file CMD",
    "gdb lldb": "-batch --batch",
    "sftp": "-b",
    "sqlplus irb pry iex erl ghci jshell bpython ptpython pdb ipdb ftp lftp telnet nc ncat netcat socat "
    "vi vim nvim view ex nano emacs less more most man tmux screen su": "",
}
_ONE_OFF_FLAGS = {name.lower(): flags.split() for names, flags in _CONSOLES.items() for name in names.split()}
# Each is interactive with no more operands than this, as `sqlite3 app.db` is.
_MOST_OPERANDS = {"sqlite3": 1, "duckdb": 1, "redis-cli": 0, "valkey-cli": 0, "ssh": 1, "mosh": 1}
_WITH_A_VALUE = {"-h", "-p", "-a", "-n", "-u", "-i", "-l", "-o", "-J", "-F", "-L", "-R", "-D", "-cmd", "-init"}
_WITH_A_VALUE |= {"--user", "--pass", "--cacert", "--cert", "--key", "-separator", "-nullvalue", "-r", "-s", "-d"}
_SUBCOMMANDS = {
    "manage.py django-admin django flask": "shell dbshell shell_plus",
    "rails": "console c dbconsole db",
    "artisan": "tinker",
    "terraform tofu": "console",
    "deno bun": "repl",
    "poetry pipenv hatch pixi nix devbox": "shell develop",
    "gcloud vagrant fly flyctl minikube": "ssh",
}
_CONSOLE_WORDS = {name: words.split() for names, words in _SUBCOMMANDS.items() for name in names.split()}
_PROMPTING_FLAGS = dict.fromkeys(("pytest", "py.test"), ("--pdb", "--trace"))
_GIT_PROMPTS = {"-i", "--interactive", "-p", "--patch", "-e", "--edit", "--edit-todo"}
_STAYS_OPEN = {"-i", "-it", "-ti", "--interactive", "--stdin", "--login"}
_CONSOLE_MODULES = {"code", "asyncio", "IPython"}
_SWITCHES = "ABNXqst"  # the usual ones of psql and mysql that take no value
_DEEPEST = 4  # wrappers around wrappers


def is_interactive(words: Sequence[str], depth: int = 0) -> bool:
    """It goes by names, so it cannot know of a script that reads commands."""
    if not words or depth > _DEEPEST or (len(words) == 2 and words[1] in ("--version", "--help", "-V")):
        return False
    name, arguments = program_name(words[0]), words[1:]
    if name in _PROMPTING_FLAGS:
        return any(word.partition("=")[0] in _PROMPTING_FLAGS[name] for word in arguments)
    if name == "git":
        return not {"rebase", "add", "clean"}.isdisjoint(arguments[:3]) and not _GIT_PROMPTS.isdisjoint(arguments)
    if name in _ONE_OFF_FLAGS:
        reads_input = any(word.endswith(("/dev/stdin", "/dev/tty")) or word == "-" for word in arguments)
        return reads_input or not any(_has_flag(word, flag) for word in arguments for flag in _ONE_OFF_FLAGS[name])
    if name in _MOST_OPERANDS:
        operands = [at for at in range(1, len(words)) if words[at][:1] != "-" and words[at - 1] not in _WITH_A_VALUE]
        most = _MOST_OPERANDS[name]
        return len(operands) <= most or (name == "ssh" and is_interactive(words[operands[most] :], depth + 1))
    if any(word in _CONSOLE_WORDS.get(name, ()) for word in arguments[:2]):
        return True
    runner = runner_or_launcher_named(name)
    if runner is None or runner.kind == "filter":
        return False
    if runner.kind != "wrapper":
        return _interprets_input(runner, arguments, depth)
    if runner.subcommands and runner.subcommands.isdisjoint(arguments):
        return False
    inner = next((at for at, word in enumerate(arguments) if _is_known(program_name(word))), None)
    if inner is None:
        return (name in ("sudo", "doas") and words[-1] in ("-i", "-s")) or (
            bool(runner.subcommands) and not _STAYS_OPEN.isdisjoint(arguments)
        )
    return is_interactive(arguments[inner:], depth + 1)


def _has_flag(word: str, flag: str) -> bool:
    """A short flag may end a cluster, as in `psql -tAc`."""
    return word.partition("=")[0] == flag or (word[:1] == "-" and f"-{word[1:].lstrip(_SWITCHES)}" == flag)


def _is_known(name: str) -> bool:
    tables = _ONE_OFF_FLAGS, _MOST_OPERANDS, _CONSOLE_WORDS, _PROMPTING_FLAGS
    return any(name in table for table in tables) or bool(runner_named(name))


def _interprets_input(runner: Runner, arguments: Sequence[str], depth: int) -> bool:
    for at, word in enumerate(arguments):
        meaning, rest = runner.flags.get(word), arguments[at + 1 :]
        if word in ("-", "-i", "--interactive") or (runner.kind == "shell" and word == "-s"):
            return True
        if runner.kind == "shell" and word[:1] == "-" and word[1:].isalpha() and "c" in word:
            return bool(rest) and is_interactive(rest[0].split(), depth + 1)
        if meaning == "module":
            return bool(rest) and (rest[0] in _CONSOLE_MODULES or is_interactive(rest, depth + 1))
        if meaning in ("code", "script", "line") or word in ("--test", "-version", "-v"):
            return False
        if word[:1] not in "-+" and not (at and arguments[at - 1] in runner.flags):  # its script
            return word in ("inspect", "repl") or (
                program_name(word) in _CONSOLE_WORDS and is_interactive(arguments[at:], depth + 1)
            )
    return True
