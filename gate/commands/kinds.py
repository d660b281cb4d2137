"""Names the kind of a command: how much of it another command must share to come under the same grant."""

import re
import shlex
from collections.abc import Sequence

from sayso.gate.commands import git, read_only
from sayso.gate.commands.runners import CHECKERS, REWRITERS, checker_position, program_name, runner_named
from sayso.gate.commands.words import Glob

# These have no subcommands, so their arguments only say what to work on.
_PLAIN = (
    "py.test phpunit gofmt rustfmt gcc g++ cc clang clang++ javac rustc mkdir rmdir touch cp mv rm "
    "ln chmod tee patch gzip gunzip zip unzip"
)
_READERS = read_only.PROGRAMS - {"git", "python", "python3", "node", "npm", "pip", "pip3"}
_NO_SUBCOMMANDS = _READERS | {*CHECKERS, *REWRITERS, *_PLAIN.split()}
# Programs with subcommands, and those of their subcommands that have one more level.
_GROUPS = {
    "git": "stash remote submodule worktree reflog notes bisect lfs sparse-checkout config maintenance bundle subtree",
    "npm pnpm yarn bun": "run run-script rum urn config cache token owner access dist-tag org team pkg audit "
    "workspace workspaces global store npm recursive multi m",
    "docker podman nerdctl": "compose container image volume network system builder buildx context service stack "
    "swarm node secret config plugin manifest machine pod",
    "kubectl oc": "rollout config set create delete auth certificate adm",
    "terraform tofu": "state workspace providers",
    "helm": "repo plugin dependency registry",
    "go": "mod work tool run",
    "cargo": "run owner",
    "uv poetry pdm pipenv conda": "pip tool python cache env self config",
    "pip pip3": "cache config",
    "gh": "deploy-key autolink",
    "brew": "services bundle",
    "docker-compose ruff apt apt-get systemctl bundle": "",
}
_GROUPS_OF = {name: frozenset(groups.split()) for names, groups in _GROUPS.items() for name in names.split()}
_ALWAYS_TWO = frozenset({"aws", "gh"})
# After these, any word may say what is done: `yarn workspace web deploy`, `gh api repos/a -X DELETE`.
_OPEN_ENDED = frozenset({"workspace", "workspaces", "api"})
_MAKE_SWITCH = re.compile(r"-[sk]|-j\d*|--jobs=\d+|--silent|--keep-going")
_SWITCHES = git.SWITCHES | {"--silent", "--quiet", "--verbose", "--debug"}


def has_subcommands(name: str) -> bool:
    return name in _GROUPS_OF or name in _ALWAYS_TWO


def is_known(name: str) -> bool:
    return name in _NO_SUBCOMMANDS or has_subcommands(name)


def takes_no_value(flag: str) -> bool:
    return flag in _SWITCHES or "=" in flag or flag == "--" or flag.startswith("+")


def kind_of(words: Sequence[str]) -> str:
    if program_name(words[0]) == "make":
        words = [each for each in words if not _MAKE_SWITCH.fullmatch(each)]
    kind = " ".join(each if isinstance(each, Glob) else _quoted(each) for each in words[: kind_length(words)])
    # So that a grant for `find` or `git branch` does not cover `find -delete` or `git branch -D`.
    name = program_name(words[0])
    may_only_read = git.may_only_read(words[1:]) if name == "git" else name in _READERS
    return f"{kind} (not read-only)" if may_only_read and not read_only.is_read_only([name, *words[1:]]) else kind


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w~\[./-]+", word) and word.count("[") in (0, len(word)) else shlex.quote(word)


def kind_length(words: Sequence[str]) -> int:
    """How many words the kind has. For a program that is not known, any of them could be a subcommand."""
    name = program_name(words[0])
    if name in _NO_SUBCOMMANDS:
        return 1
    if at := checker_position(words):
        return at + kind_length(words[at:])
    if len(words) > 2 and (runner := runner_named(name)) and runner.flags.get(words[1]) == "module":
        return len(words) if runner_named(words[2]) else 2 + kind_length(words[2:])
    if not has_subcommands(name):
        return len(words)
    wanted = 2 if name in _ALWAYS_TWO else 1
    may_be_value = False
    for length, word in enumerate(words[1:], 2):
        if isinstance(word, Glob) or word in _OPEN_ENDED:
            break
        if word.startswith(("-", "+")):
            may_be_value = not takes_no_value(word)
            continue
        # A word that may be a flag's value is kept, but not counted.
        wanted += (word in _GROUPS_OF.get(name, ())) - (not may_be_value)
        may_be_value = False
        if not wanted:
            return length
    return len(words)
