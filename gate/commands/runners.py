"""Programs that run something named in their arguments, and what their flags mean."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

# What a flag's value is. A `module` or a `script` is the program to run. A `library` is loaded before the program.
Meaning = Literal["other", "folder", "library", "script", "module", "code", "line"]


class Runner(NamedTuple):
    """A program that runs something else.

    Its first operand is another command for a wrapper, code for a filter, and a script for a shell or an interpreter.
    """

    kind: Literal["wrapper", "shell", "interpreter", "filter"]
    flags: dict[str, Meaning]  # only those that take a value
    # If there are any, it runs something else only after one of these words.
    subcommands: frozenset[str] = frozenset()


def _flags(**named: str) -> dict[str, Meaning]:
    return {flag: meaning for meaning, flags in named.items() for flag in flags.split()}  # type: ignore[misc]


def _wrapper(other: str = "", after: str = "", **named: str) -> Runner:
    return Runner("wrapper", _flags(other=other, **named), frozenset(after.split()))


def _interpreter(other: str = "", **named: str) -> Runner:
    return Runner("interpreter", _flags(other=other, **named))


_PYTHON_TOOL = _wrapper(
    "-p --python --with --env-file --project -n --name --extra --group", folder="--directory -C", module="-m"
)
_BY_NAMES = {
    "sh bash dash ash zsh ksh mksh csh tcsh fish source .": Runner(
        "shell", _flags(other="-o +o -O +O", library="--rcfile --init-file", line="--command")
    ),
    "python pypy ipython": _interpreter("-W -X", code="-c", module="-m"),
    "node nodejs tsx ts-node bun": _interpreter(
        "-C --conditions --env-file",
        library="-r --require --import --loader --experimental-loader --preload",
        code="-e --eval -p --print",
        folder="--cwd",
    ),
    "deno": _interpreter("-c --config --import-map --lock --cert"),
    "ruby jruby": _interpreter("-I -E", library="-r", code="-e", folder="-C"),
    "perl": _interpreter("-I -M -m", code="-e -E"),
    "php": _interpreter("-c -d", script="-f", code="-r"),
    "lua luajit": _interpreter(library="-l -e"),
    "awk gawk mawk nawk": Runner("filter", _flags(other="-v -F", script="-f --file")),
    "pwsh powershell": _interpreter(line="-c -Command -command"),
    "java": _interpreter("-cp -classpath --class-path", script="-jar"),
    "Rscript julia tclsh expect osascript groovy elixir swift": _interpreter(code="-e"),
    "env": _wrapper("-u --unset -a --argv0", folder="-C --chdir", line="-S --split-string"),
    "sudo doas": _wrapper("-u --user -g --group -p --prompt -C -r -t -T -U", folder="-D --chdir"),
    "su runuser": _wrapper("-u --user -g --group -s --shell", line="-c --command"),
    "timeout gtimeout": _wrapper("-s --signal -k --kill-after"),
    "flock": _wrapper("-w -E", line="-c --command"),
    "time": _wrapper("-f --format -o --output"),
    "xargs": _wrapper("-a --arg-file -d -E -I -L -n -P -s"),
    "exec": _wrapper("-a"),
    "strace ltrace": _wrapper("-o -e -u"),
    "uvx": _PYTHON_TOOL,
    "uv poetry pipenv pdm hatch pipx conda mamba micromamba": _PYTHON_TOOL._replace(
        subcommands=frozenset({"run", "shell"})
    ),
    "aws-vault op dotenv direnv doppler chamber infisical sops mise asdf": _wrapper(),
    "coverage cProfile profile pdb trace debugpy": _interpreter("-o -s --rcfile --source --listen", module="-m"),
    "npx": _wrapper("-p --package"),
    "pnpm yarn bundle": _wrapper("-p --package", after="exec exe ex e dlx node"),
    "nice ionice chrt taskset nohup setsid stdbuf unbuffer command builtin busybox watch chronic caffeinate "
    "xvfb-run systemd-run tini dumb-init": _wrapper(),
}
_RUNNERS = {name.lower(): runner for names, runner in _BY_NAMES.items() for name in names.split()}
# These run a command too, but often on another machine, or from arguments that only they can read.
_LAUNCHERS_BY_NAMES = {
    "eval trap alias ssh autossh mosh sshpass parallel sem chroot nsenter unshare setpriv setarch prlimit numactl "
    "pkexec gosu su-exec run0 sg newgrp fakeroot firejail bwrap proot sandbox-exec script screen tmux at batch entr "
    "watchexec nodemon hyperfine valgrind gdb lldb perf dtruss proxychains torsocks faketime daemonize "
    "start-stop-daemon run-parts toybox bunx pnpx cross-env concurrently nix-shell xcrun wsl cmd xterm noglob "
    "nocorrect repeat ld.so ld-linux.so ld-linux-x86-64.so ld-linux-aarch64.so envdir setuidgid chpst ifne pee "
    "eatmydata ccache srun mpirun mpiexec pssh pdsh rsh genv gxargs gnice gnohup gtime gstdbuf": _wrapper(),
    "docker podman nerdctl docker-compose podman-compose kubectl oc lxc incus": _wrapper(after="exec run debug rsh"),
    "npm": _wrapper(after="exec exe x explore"),
    "rbenv pyenv nvm fnm volta rustup nix pixi rye devbox flatpak heroku railway": _wrapper(
        after="exec run shell develop"
    ),
    "gcloud vagrant fly flyctl minikube": _wrapper(after="ssh"),
}
_LAUNCHERS = {name: runner for names, runner in _LAUNCHERS_BY_NAMES.items() for name in names.split()}
# These hand their arguments, joined by spaces, to a shell, which splits them anew.
REREADERS = frozenset({"eval", "ssh", "watch", "parallel", "alias", "trap"})
# `find` runs what follows one of these.
FIND_ACTIONS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
# Programs with no subcommands that test or check code, and those that also rewrite it.
CHECKERS = (
    *("pytest", "unittest", "jest", "vitest", "mocha", "rspec"),
    *("mypy", "pyright", "pylint", "flake8", "tsc", "eslint", "shellcheck"),
)
REWRITERS = ("black", "isort", "prettier", "rubocop")
_CHECKER_IN_A_PROJECT = re.compile(
    r"(?:(?:uv|poetry|pdm|pipenv) run(?: python3? -m)?|(?:bundle|pnpm) exec|npx) "
    rf"(?:ruff|{'|'.join(CHECKERS + REWRITERS)})"
)
_VERSION = re.compile(r"(?<=[a-z])-?\d[\d.]*t?$")  # as in python3.12


def runner_named(program: str) -> Runner | None:
    return _RUNNERS.get(_VERSION.sub("", program_name(program)))


def runner_or_launcher_named(name: str) -> Runner | None:
    return runner_named(name) or _LAUNCHERS.get(name) or _LAUNCHERS.get(name.rstrip(".0123456789"))


def checker_position(words: Sequence[str]) -> int:
    """Where the test runner or checker is in a command such as `uv run pytest`. For any other command, 0."""
    if words[0] in ("uv", "poetry", "pdm", "pipenv", "bundle", "pnpm", "npx"):
        for at, word in enumerate(words[:5]):
            if " " in word:
                break
            if _CHECKER_IN_A_PROJECT.fullmatch(" ".join(words[: at + 1])):
                return at
    return 0


def program_name(program: str) -> str:
    """Without its path, and in lower case, since macOS finds `rm` for `RM`. No file's name is longer than the cut."""
    return program[-255:].rpartition("/")[2].lower().removesuffix(".exe")
