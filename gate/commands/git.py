"""Which uses of git only read, and which run another program."""

import re
from collections.abc import Callable, Sequence

from sayso.gate.commands.flags import Flags
from sayso.gate.commands.words import Glob, may_become_flag

SWITCHES = frozenset({"--no-pager", "-P", "--no-optional-locks", "--literal-pathspecs", "--no-replace-objects"})
_FOLDERS = ("-C", "--git-dir", "--work-tree")

_DIFF = (
    "-pusRwbazrtmcW -U? -M? -C? -B? -S= -G= --patch --no-patch --stat? --numstat --shortstat --dirstat? --summary "
    "--compact-summary --name-only --name-status --raw --cached --staged --merge-base --no-index --check --quiet "
    "--exit-code --color? --no-color --color-words? --color-moved? --word-diff? --word-diff-regex= --unified? "
    "--diff-filter= --find-renames? --find-copies? --no-renames --ignore-all-space --ignore-space-change "
    "--ignore-space-at-eol --ignore-blank-lines --ignore-cr-at-eol --ignore-submodules? --minimal --patience "
    "--histogram --diff-algorithm= --function-context --full-index --binary --text --abbrev? --relative? --no-prefix "
    "--no-ext-diff --no-textconv --pickaxe-regex --pickaxe-all --no-commit-id --root --cc --patch-with-stat"
)
_LOG = Flags(
    f"{_DIFF} -0123456789iEFPgq -n= -L= --oneline --graph --all --branches? --tags? --remotes? --decorate? "
    "--no-decorate --pretty? --format? --abbrev-commit --no-abbrev-commit --date= --relative-date --max-count= "
    "--skip= --since= --after= --until= --before= --author= --committer= --grep= --all-match --invert-grep "
    "--regexp-ignore-case --extended-regexp --fixed-strings --merges --no-merges --first-parent --follow --reverse "
    "--topo-order --date-order --left-right --left-only --right-only --cherry --cherry-pick --cherry-mark --not "
    "--ancestry-path --full-history --simplify-by-decoration --parents --children --source --boundary --no-walk? "
    "--walk-reflogs --count --objects --max-parents? --min-parents? --no-notes --exclude="
)
_REFS = "--contains? --no-contains? --merged? --no-merged? --points-at= --sort= --format= --color? --no-color"
_BRANCH = Flags(f"{_REFS} -arvli --all --remotes --verbose --list --show-current --column? --no-column --abbrev?")
_TAG = Flags(f"{_REFS} -li -n? --list --column? --no-column")
_CONFIG = Flags("-lz --list --get --get-all --get-regexp --global --local --system --show-origin --show-scope --bool")
# These formats make git run gpg.
_SIGNATURE = re.compile(r"%[-+ ]?G|\(\*?signature")


def _lists(flags: Flags) -> Callable[[Sequence[str]], bool]:
    """With no flag that asks for a list, an operand is a branch or a tag to create."""
    listing = "-l --list --contains --no-contains --merged --no-merged --points-at"
    return lambda arguments: (
        (read := flags.read(arguments)) is not None
        and (read.has(listing) or not (read.operands or any(isinstance(each, Glob) for each in arguments)))
    )


def _config(arguments: Sequence[str]) -> bool:
    if (read := _CONFIG.read(arguments)) is None or any(isinstance(each, Glob) for each in arguments):
        return False
    if len(read.tail) != len(read.operands):  # after a name, `--get` is the value to set
        return False
    names_one = len(read.operands) == 1 and "." in read.operands[0]
    return names_one or read.has("-l --list --get --get-all --get-regexp") or read.operands[:1] in (["get"], ["list"])


_READS: dict[str, Callable[[Sequence[str]], bool]] = {
    **dict.fromkeys(("log", "show", "diff", "diff-tree", "diff-files", "diff-index", "rev-list"), _LOG),
    **dict.fromkeys(("stash list", "stash show", "reflog show"), _LOG),
    "reflog": lambda arguments: (read := _LOG.read(arguments)) is not None and read.operands in ([], ["HEAD"]),
    "status": Flags(
        "-sbvz -u? --short --branch --long --verbose --porcelain? --untracked-files? --ignored? --show-stash "
        "--ignore-submodules? --ahead-behind --no-ahead-behind --renames --no-renames"
    ),
    "branch": _lists(_BRANCH),
    "tag": _lists(_TAG),
    "config": _config,
    "remote": Flags("-v --verbose", most_operands=0),
    "remote get-url": Flags("--push --all"),
    "worktree list": Flags("-vz --porcelain --verbose"),
    "submodule status": Flags("--cached --recursive"),
    "blame": Flags("-bcefhlnpstw -L= -M? -C? --porcelain --line-porcelain --show-email --date= --since= --root"),
    "shortlog": Flags("-0123456789nsec --numbered --summary --email --all --no-merges --since= --until= --author="),
    "grep": Flags(
        "-0123456789aiIwvhHEGPFnlLzocpWqr -e= -A= -B= -C= -m= --cached --untracked --no-index --ignore-case "
        "--word-regexp --invert-match --extended-regexp --fixed-strings --perl-regexp --line-number --name-only "
        "--files-with-matches --files-without-match --count --color? --no-color --heading --break --and --or --not "
        "--all-match --full-name --max-depth= --only-matching --quiet"
    ),
    "ls-files": Flags(
        "-cdmoiskutvz -x= --cached --deleted --modified --others --ignored --stage --unmerged --exclude-standard "
        "--exclude= --directory --error-unmatch --full-name --eol --recurse-submodules"
    ),
    "ls-tree": Flags("-drtlz --long --name-only --name-status --full-name --full-tree --abbrev?"),
    "cat-file": Flags("-ptse --batch? --batch-check?"),
    "rev-parse": Flags(
        "-q --verify --quiet --short? --abbrev-ref? --symbolic --symbolic-full-name --show-toplevel --show-prefix "
        "--show-cdup --git-dir --git-common-dir --absolute-git-dir --git-path= --is-inside-work-tree "
        "--is-inside-git-dir --is-bare-repository --is-shallow-repository --all --branches? --tags? --remotes?"
    ),
    "describe": Flags("--tags --all --always --long --dirty? --abbrev? --contains --exact-match --match= --exclude="),
    "merge-base": Flags("-a --all --is-ancestor --fork-point --octopus --independent"),
    "show-ref": Flags("-dq --head --heads --branches --tags --verify --hash? --quiet --dereference"),
    "symbolic-ref": Flags("-q --short --quiet", most_operands=1),
    "for-each-ref": Flags(f"{_REFS} --count="),
    "name-rev": Flags("--name-only --tags"),
    "cherry": Flags("-v"),
    "check-attr": Flags("-az --all --cached"),
    "check-ignore": Flags("-vnq --verbose --non-matching --no-index --quiet"),
    "count-objects": Flags("-vH --verbose --human-readable"),
    "version": Flags(""),
    "--version": Flags(""),
}
_KEEP_PATHS = {"log", "show", "diff", "status", "grep", "ls-files"}
_RUNNING_SUBCOMMANDS = {"filter-branch", "difftool", "mergetool", "for-each-repo", "merge-index", "instaweb", "hook"}
_RUNNING_FLAGS = ("--exec", "--upload-pack", "--receive-pack", "--open-files-in-pager", "--sendmail-cmd")
# Words, and the letters of short flags, that make a subcommand run a program.
_RUNNING = {
    "bisect": re.compile(r"run|visualize|view"),
    "submodule": re.compile(r"foreach"),
    "rebase": re.compile(r"-[a-zA-Z]*?x.*", re.DOTALL),
    "grep": re.compile(r"-[a-zA-Z\d]*?O.*", re.DOTALL),
    "clone": re.compile(r"(?:-[a-zA-Z]*?[uc]|--(?:co|te)).*", re.DOTALL),
}


def _after_options(arguments: Sequence[str]) -> Sequence[str]:
    """The subcommand and its arguments, or else the first option that is not understood."""
    at = 0
    while at < len(arguments) and not isinstance(arguments[at], Glob):
        if arguments[at] in _FOLDERS and not any(isinstance(each, Glob) for each in arguments[at + 1 : at + 2]):
            at += 2
        elif arguments[at] in SWITCHES or (arguments[at].partition("=")[0] in _FOLDERS[1:] and "=" in arguments[at]):
            at += 1
        else:
            break
    return arguments[at:]


def only_reads(arguments: Sequence[str]) -> bool:
    rest = _after_options(arguments)
    # With `--git-dir`, any folder's `config` file could name a program to run.
    if any(each.startswith(_FOLDERS[1:]) for each in arguments[: len(arguments) - len(rest)]):
        return False
    if any(_SIGNATURE.search(each) for each in rest):
        return False
    # Some subcommands drop the `--` and hand the rest to another, as `git stash list -- --output=x` does.
    paths = rest[rest.index("--") :] if "--" in rest else []
    if (
        paths
        and rest[0] not in _KEEP_PATHS
        and any(each.startswith("-") or may_become_flag(each) for each in paths[1:])
    ):
        return False
    for length in (2, 1):
        if (check := _READS.get(" ".join(rest[:length]))) and " " not in rest[0]:
            return check(rest[length:])
    return False


def may_only_read(arguments: Sequence[str]) -> bool:
    """Whether the subcommand has uses that only read."""
    return any(each in _READS for each in _after_options(arguments)[:1])


def runs_another(arguments: Sequence[str]) -> bool:
    if not (rest := _after_options(arguments)) or list(rest) in (["--version"], ["--help"]):
        return False
    if rest[0].startswith("-") or isinstance(rest[0], Glob) or rest[0] in _RUNNING_SUBCOMMANDS:
        return True
    running = _RUNNING.get(rest[0])
    for word in rest[1:]:
        name = word.partition("=")[0]
        if len(name) > 3 and any(flag.startswith(name) for flag in _RUNNING_FLAGS):
            return True
        if word.startswith("ext::") or (running and running.fullmatch(word)):
            return True
    return False
