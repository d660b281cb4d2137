"""The programs that `read-only` allows. To teach it another, add a row."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

from sayso.gate.commands import git
from sayso.gate.commands.filters import awk_effect, sed_effect
from sayso.gate.commands.flags import Flags
from sayso.gate.commands.runners import FIND_ACTIONS
from sayso.gate.commands.words import Glob

# No flag or operand makes these write, run a program or reach the network. `hiding.py` checks the builtins among them.
_ALWAYS = (
    "cat tac nl head tail wc cut tr rev paste join comm cmp fold fmt expand unexpand column od hexdump strings "
    "grep egrep fgrep ls stat du df basename dirname realpath readlink pwd whoami id groups uname uptime nproc free "
    "which whereis pgrep tty seq sleep expr cal md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum "
    "cksum echo printf true false : test [ cd pushd popd dirs type command set"
)

_FIND_SWITCHES = re.compile(
    r"-(?:[HLPEXdsx]|O\d|a|o|and|or|not|print0?|ls|prune|quit|true|false|empty|depth|xdev|mount|follow|daystart|noleaf"
    r"|nouser|nogroup|readable|writable|executable|(?:no)?warn|ignore_readdir_race|-version|-help)"
)
_FIND_TESTS = re.compile(
    r"-(?:i?(?:l?name|path|wholename|regex)|regextype|x?type|fstype|(?:max|min)depth|[acmB](?:time|min|newer)"
    r"|newer(?:[aBcm][aBcmt])?|size|perm|user|group|[ug]id|links|inum|samefile|used|printf)"
)
_FIND_WRITES = (*FIND_ACTIONS, "-delete", "-fls", "-fprint", "-fprint0", "-fprintf")
_DATE = Flags("-uR -d= -r= -I? --utc --universal --date= --reference= --iso-8601? --rfc-3339= --rfc-email")
_JQ = Flags(
    "-nrjacsSCMeR --null-input --raw-output --raw-input --join-output --ascii-output --compact-output --slurp "
    "--sort-keys --color-output --monochrome-output --exit-status --tab --indent= --args --stream --seq "
    "--version"
)
_TREE = Flags(
    "-adlfxiqNQpugshDFvtcUrCnAJX -L= -P= -I= --dirsfirst --noreport --prune --gitignore --du --si --matchdirs "
    "--filelimit= --charset= --sort="
)
_XXD = Flags("-abeipru -c= -g= -l= -s=", most_operands=1)
_JQ_SECRETS = re.compile(r"(?<![\w.])(?:env|ENV|import|include)\b")
_JQ_PAIRS = ("--arg", "--argjson", "--slurpfile", "--rawfile")
# Only whole forms: when flags clash, `ps` reads them again in the BSD style, where `e` prints each environment.
_PS = re.compile(
    r"(?:-?[auxwfA]++ |-e[fFlH]? |-[eA]o [\w%,=]++ |-fp [\d,]++ |-p [\d,]++ (?:-o [a-z%,=]++ )?)?"
    r"(?:--sort[= ][\w%,+-]++ )?"
)
_PROCESS = re.compile(r"(?:\A|/)proc/++(?:self|thread-self|[\d*?\[])|/environ\Z")


def _find(arguments: Sequence[str]) -> bool:
    is_value = False
    for word in arguments:
        if word in _FIND_WRITES or (isinstance(word, Glob) and any(map(word.could_be, _FIND_WRITES))):
            return False
        takes_value = not is_value and bool(_FIND_TESTS.fullmatch(word))
        if word.startswith("-") and not (is_value or takes_value or _FIND_SWITCHES.fullmatch(word)):
            return False
        is_value = takes_value
    return True


def _date(arguments: Sequence[str]) -> bool:
    """An operand that is not a format sets the clock."""
    read = _DATE.read(arguments)
    if read is None or any(isinstance(each, Glob) for each in arguments):
        return False
    return all(each.startswith("+") for each in read.operands)


def _jq(arguments: Sequence[str]) -> bool:
    rest, words = [], iter(arguments)
    for word in words:
        if word not in _JQ_PAIRS:
            rest.append(word)
        elif any(isinstance(each, Glob) or each.startswith("-") for each in islice(words, 2)):
            return False
    if (read := _JQ.read(rest)) is None or "--" in rest:
        return False
    program = read.operands[0] if read.operands else ""
    return not any(isinstance(each, Glob) for each in rest[: len(rest) - len(read.tail) + 1]) and (
        not _JQ_SECRETS.search(program)
    )


def _ps(arguments: Sequence[str]) -> bool:
    text = "".join(f"{each} " for each in arguments)
    return bool(_PS.fullmatch(text)) and "env" not in text


_CHECKS: dict[str, Callable[[Sequence[str]], bool]] = {
    **dict.fromkeys(_ALWAYS.split(), lambda _: True),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), lambda arguments: awk_effect(arguments) == "reads"),
    **dict.fromkeys(("python", "python3"), lambda arguments: list(arguments) in (["--version"], ["-V"])),
    "node": lambda arguments: list(arguments) in (["--version"], ["-v"]),
    **dict.fromkeys(("npm", "pip", "pip3"), lambda arguments: list(arguments) == ["--version"]),
    "sed": lambda arguments: sed_effect(arguments) == "reads",
    "git": git.only_reads,
    "find": _find,
    "date": _date,
    "jq": _jq,
    "ps": _ps,
    "sort": Flags(
        "-bdfgiMhnRrVcCmsuz -k= -t= -S= --ignore-leading-blanks --dictionary-order --ignore-case --numeric-sort "
        "--general-numeric-sort --month-sort --human-numeric-sort --random-sort --reverse --version-sort --check? "
        "--merge --stable --unique --zero-terminated --key= --field-separator= --buffer-size= --parallel= --sort="
    ),
    "uniq": Flags(
        "-cdDiuz -f= -s= -w= --count --repeated --all-repeated? --ignore-case --unique --zero-terminated --group? "
        "--skip-fields= --skip-chars= --check-chars=",
        most_operands=1,
    ),
    "rg": Flags(
        "-0abcFHhIiLlNnoPpqSsUuVvwx. -A= -B= -C= -d= -E= -e= -f= -g= -j= -M= -m= -r= -T= -t= --after-context= "
        "--before-context= --context= --regexp= --file= --glob= --iglob= --type= --type-not= --type-add= --type-list "
        "--max-count= --max-depth= --max-columns= --max-columns-preview --max-filesize= --replace= --color= --colors= "
        "--sort= --sortr= --threads= --encoding= --engine= --ignore-file= --files --files-with-matches "
        "--files-without-match --count --count-matches --fixed-strings --ignore-case --smart-case --case-sensitive "
        "--word-regexp --line-regexp --invert-match --line-number --no-line-number --with-filename --no-filename "
        "--heading --no-heading --column --vimgrep --json --only-matching --hidden --no-ignore --no-ignore-vcs "
        "--no-ignore-parent --no-ignore-dot --no-ignore-global --no-require-git --glob-case-insensitive "
        "--unrestricted --follow --multiline --multiline-dotall --pcre2 --text --binary --null --quiet --stats --trim "
        "--pretty --passthru --no-messages --no-config --crlf --byte-offset --version --help"
    ),
    **dict.fromkeys(
        ("fd", "fdfind"),
        Flags(
            "-HIusigFaLp01q -d= -t= -e= -E= -S= -c= --hidden --no-ignore --unrestricted --case-sensitive --glob "
            "--ignore-case --fixed-strings --absolute-path --follow --full-path --print0 --max-depth= --min-depth= "
            "--type= --extension= --exclude= --size= --changed-within= --changed-before= --color= --max-results="
        ),
    ),
    "diff": Flags(
        "-0123456789qscuenyptTrNiEZbwBad -C= -U= -W= -x= -X= -I= -F= --brief --report-identical-files --context? "
        "--unified? --side-by-side --width= --suppress-common-lines --left-column --recursive --new-file --exclude= "
        "--ignore-case --ignore-space-change --ignore-all-space --ignore-blank-lines --ignore-trailing-space "
        "--ignore-matching-lines= --strip-trailing-cr --text --minimal --color? --label= --no-dereference --from-file="
    ),
    # To `tree`, `-Po x y` is `-P x -o y`: a value is never attached.
    "tree": lambda arguments: _TREE(arguments) and not any(re.match(r"-[^-]*?[LPI].", each) for each in arguments),
    "file": Flags("-bhiIkLNr0 --brief --mime --mime-type --mime-encoding --dereference --keep-going --extension"),
    "base64": Flags("-dD -w= --decode --wrap=", most_operands=1),
    # `xxd` has no clusters: it reads `-ps` as `-p`.
    "xxd": lambda arguments: _XXD(arguments) and all(len(each) <= 2 for each in arguments if each.startswith("-")),
    "zcat": Flags("-fq"),
    "hostname": Flags("-sI --short", most_operands=0),
    "who": Flags("-abdHmqrstTuw"),
}
PROGRAMS = frozenset(_CHECKS)


def is_read_only(words: Sequence[str]) -> bool:
    check = _CHECKS.get(words[0])
    return check is not None and not any(map(names_environment, words)) and check(words[1:])


def names_environment(path: str) -> bool:
    """Whether it may be `/proc/…/environ`, which holds the same secrets that `env` prints."""
    return bool(_PROCESS.search(path))
