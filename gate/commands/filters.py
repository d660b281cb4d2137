"""Reads the small programs that `sed` and `awk` are given."""

import re
from collections.abc import Sequence
from typing import Literal

from sayso.gate.commands.flags import Flags
from sayso.gate.commands.words import Glob, may_become_flag

# `runs` is also the answer for whatever is not understood.
Effect = Literal["reads", "other", "runs"]

_SED_FLAGS = Flags(
    "-nErsuz -e= -i? --quiet --silent --regexp-extended --separate --unbuffered --null-data --posix --sandbox "
    "--expression= --in-place? --follow-symlinks --version"
)
# Versions of sed disagree on whether the delimiter ends a regex inside `[…]`, so there it is not understood.
_REGEX = r"(?:(?!{0})(?:\\.|\[\^?+\]?+(?:\[:[a-z]++:\]|(?!{0}|\[[:.=]|\\\])[^\]\n])*+\]|[^\\\[\n]))*+{0}"
_ADDRESS = rf"(?:\d++(?:~\d++)?|[+~]\d++|\$|/{_REGEX.format('/')}[IM]*+)"
_SED_COMMAND = re.compile(
    rf"""[\s;]*+(?:{_ADDRESS}(?:[ ]*+,[ ]*+{_ADDRESS})?)?[ !]*+(?:
        \{{
        | (?: [}}=dDgGhHnNpPxzF] | [lqQ][ ]*+\d*+ | [:btT][ ]*+\w*+(?=[;\n]|\Z)
            | s(?P<s>[/|,\#@!%_~;+=:]){_REGEX.format("(?P=s)")}(?:(?!(?P=s))(?:\\.|[^\\\n]))*+(?P=s)[gpiImM\d]*+
            | y/(?:\\.|[^\\/\[\n])*+/(?:\\.|[^\\/\n])*+/
          )[ ]*+(?=[;}}\n]|\Z)
        | (?P<other>[aic](?:\\\n)?(?:\\.|[^\\\n])*+(?=\n|\Z) | [rRwW][ ][^\n]*+)
        | \Z
    )""",
    re.VERBOSE | re.ASCII,
)
_AWK_FLAGS = Flags("-F= -v= -f= --field-separator= --assign= --version")
# `@` loads code or calls a function by name, and a continued line could split a word.
_AWK_RUNS = re.compile(r"system|extension|@|\\\n")
# gawk opens a network connection for a file named `/inet/…`, and these could name one.
_AWK_REACHES = re.compile(r"getline|ARGV|ENVIRON|SYMTAB")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")


def sed_effect(arguments: Sequence[str]) -> Effect:
    # macOS wants an empty word after `-i`.
    arguments = [each for at, each in enumerate(arguments) if each or arguments[at - 1] != "-i"]
    if (read := _SED_FLAGS.read(arguments)) is None:
        return "runs"
    scripts = [value for name, value in read.flags if name in ("-e", "--expression")]
    if scripts and any(each.startswith(("-e", "--e")) for each in read.tail):
        return "runs"  # on macOS, the first operand would be the script
    if any(may_become_flag(each) for each in arguments):
        return "runs"
    effect: Effect = "other" if read.has("-i --in-place") else "reads"
    for script in scripts or read.operands[:1]:
        if isinstance(script, Glob):
            return "runs"
        position = 0
        while position < len(script):
            if not (command := _SED_COMMAND.match(script, position)):
                return "runs"
            effect = "other" if command["other"] else effect
            position = command.end()
    return effect


def awk_effect(arguments: Sequence[str]) -> Effect:
    """Words are looked for even in strings and regexes, because awks disagree on where those end."""
    if (read := _AWK_FLAGS.read(arguments)) is None:
        return "runs"
    before = arguments[: len(arguments) - len(read.tail) + 1]
    if any(isinstance(each, Glob) for each in before) or any(each.startswith("-f") for each in read.tail):
        return "runs"
    if read.has("-f"):
        return "runs" if any(is_input(value) for name, value in read.flags if name == "-f") else "other"
    program = read.operands[0] if read.operands else ""
    # Only `print` and `getline` can use a pipe, and only `print` can write.
    printed = program.partition("print")[2]
    if _AWK_RUNS.search(program) or _PIPE.search(program if "getline" in program else printed):
        return "runs"
    if ">" in printed or _AWK_REACHES.search(program) or any("/inet" in each for each in arguments):
        return "other"
    return "reads"


def is_input(script: str) -> bool:
    """Whether a script's name may stand for standard input or another open stream."""
    return isinstance(script, Glob) or script == "-" or bool(re.search(r"(?:^|/)(?:std(?:in|out|err)|\d+)\Z", script))
