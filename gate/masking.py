"""Hides secret values from cards, logs, the audit trail and API replies, and never hides code.

A value is hidden only if it is inert. Where it could be either a secret or code, the approver sees it.
"""

import re
from collections.abc import Iterator
from typing import Any

from sayso.gate.secret_names import SECRET_WORD, holds_secret, is_random

MASK = "[masked]"

# Nothing in these starts a command, a call, a redirection or another argument.
_INERT = r"[\w!#%*+./:=?@^~-]"
_INERT_QUOTED = rf"(?:{_INERT}|,|(?<![\"'])\$(?![({{]))++"
_PASSPHRASE = r"\w[\w!]*+(?:[ ]\w[\w!]*+)++"
# These say what will be used, and are no secret themselves.
_POINTER = r"(?-i:~?\.{0,2}/(?:[a-z_.-]++|Users|)(?![\w+])|\w{1,20}://|\$\w+$)|(?:true|false|null|none)(?![\w!#%*+@-])"

_NAME = rf"(?=[\w-]{{0,60}}?(?:{SECRET_WORD}|_key\b))[\w-]{{1,90}}+"
_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?P<name>{_NAME}|identified[ ]by)
    (?P<gap>(?:\\?["']\]?)?(?:[ ]{{0,20}}(?::=|=>|:|=(?![ ]))[ ]{{0,20}}|[ ]{{1,20}}=[ ]{{1,20}})|[ ](?!{_NAME}=))
    (?P<quote>\\?["'])?(?P<scheme>(?:(?(quote)|(?<=:[ ]))(?:bearer|basic|token)[ ]))?+(?!{_POINTER})
    (?P<value>(?(quote)(?:{_PASSPHRASE}|{_INERT_QUOTED})(?=(?P=quote))|(?![-=]){_INERT}++))""",
    re.IGNORECASE | re.VERBOSE,
)
_CONTINUES = re.compile(r"[(\[{`]|\$[({]")
_ENDS_LINE = re.compile(r"""[ ]{0,20}(?:$|[\r\n,}"']|\\n)""")
_IDENTIFIER = re.compile(r"[A-Za-z_.]+")
_SQL_BEFORE = re.compile(r"\b(?:where|set|and|or)\s+(?:\w+\.)?\Z", re.IGNORECASE)
# These split a quoted value into words again, and run them.
_REREADS = re.compile(r"\b(?:eval|exec|su|xargs|watch|\w{0,2}sh)\b")
_EXPANDED = re.compile(rf"""(?P<as_secret>(?:{SECRET_WORD}|bearer)["' =:]{{1,4}}|:|-p)?\$\{{?(?P<name>\w+)""", re.I)

# Programs whose short flags take a password. In any other, `-u a:b` and `-p x` mean something else.
_PASSWORD_FLAGS = {
    "curl": r"(?:-u ?|--user[ =])[\"']?[\w.@+-]{1,80}+:",
    "mysql|mysqldump|mysqladmin": "-p",
    "sshpass|docker login|podman login": "-p ?",
    "redis-cli": "-a ",
}
_TAKES_PASSWORDS = re.compile(rf"\b(?:{'|'.join(_PASSWORD_FLAGS)})\b")
# Group 1 stays, and the rest of the match is hidden.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"(PRIVATE KEY-----)(?:(?:\r?\n|\\n)(?=[a-z/]*+[A-Z0-9=])[A-Za-z0-9+/]{1,76}+={0,2})++"
        r"(?=(?:\r?\n|\\n)-----END)",
        # `?`, `#` and, on the web, `/` end the host: what follows them is where the URL really goes.
        r"(://[\w.%+-]{0,80}+:)(?!\$)(?:[\w!%*+.:=^~@-]|\$(?![({])){1,200}(?=@)",
        r"(\b(?:postgres(?:ql)?|mysql|rediss?|amqps?|mongodb)://[\w.%+-]{0,80}+:)(?!\d+/)[\w+/=]{1,200}+(?=@)",
        *(
            rf"(\b(?:{programs})(?: [^\s;|&]{{1,200}}+){{0,12}}? {flag}[\"']?)(?![-/]){_INERT}++"
            for programs, flag in _PASSWORD_FLAGS.items()
        ),
        rf"((?i:(?:^|[\"'])cookie: ))[\w-]++={_INERT}++(?:; [\w-]{{1,80}}+={_INERT}++){{0,50}}+(?=[\"']|$)",
        rf"((?i:<password>)){_INERT}++(?=</)",
        r"((?<!=)Bearer |hooks\.slack\.com/services/)\w[\w.~+/=-]{15,}+",
        r"()(?<![\w-])(?:xox[a-z]-[\w-]{10,}+|xapp-[\w-]{10,}+|gh[pousr]_\w{30,}+|github_pat_\w{30,}+"
        r"|glpat-[\w-]{20,}+|sk-(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w-]{20,}+|[sr]k_(?:live|test)_\w{16,}+"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}"
        r"|sayso_(?=[a-z_]*+[A-Z0-9-])[\w-]{30,}+|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+)",
    )
]
# A whole field may hold a generated password's punctuation, but not a substitution, a flag, a path or a command.
_CODE_IN_FIELD = re.compile(
    r"""\$[({]|[`\n]|\s[-/~.*$;|&<>]|\w\(["')]|[;|&<>](?!\s[\w-]{1,80}+=\S)(?:[\s/.~$'"\\{(]|[a-z]{2,}+\d?(?!\w))"""
    rf"|^(?i:{_POINTER})"
)
# Everything above needs one of these, and most text has none.
_CLUE = re.compile(
    "pass|pwd|secret|token|credential|authorization|cookie|key|identified|bearer|://|hooks|curl|mysql|login|redis"
    "|xox|xapp|gh._|github_pat|glpat|sk-|k_live|k_test|akia|asia|aiza|sayso_|eyj"
)
_LONGEST_COMMAND = 100


def mask(text: str) -> str:
    return _mask(text, _variables_in_use(text))


def mask_args(value: Any) -> Any:
    """The same JSON value with its secrets masked. Keys are names, and stay."""
    in_use = _variables_in_use("\n".join(_strings(value)))

    def walk(item: Any, names: tuple[object, ...]) -> Any:
        """`names` are whatever may be saying what this item is."""
        if isinstance(item, dict):
            # As in {"name": "DB_PASSWORD", "value": …} and {"credentials": {"key": …}}.
            labels = tuple(each for key, each in item.items() if key.lower() in ("name", "key"))
            more = {"value": (*names[-1:], *labels), "key": tuple(f"{name}_key" for name in names[-1:])}
            return {key: walk(each, (*more.get(key.lower(), ()), key)) for key, each in item.items()}
        if isinstance(item, list):
            labelled = zip([None, *item], item, strict=False)
            return _as_command([walk(each, (_label(last, each, item), *names[-1:])) for last, each in labelled])
        text = item if isinstance(item, str) else str(item) if type(item) is int else ""
        for name in names:
            if text and isinstance(name, str) and holds_secret(name, text):
                if not _CODE_IN_FIELD.search(text) and not _steers(name, text, in_use):
                    return MASK
        return _mask(item, in_use) if isinstance(item, str) else item

    return walk(value, ())


def _mask(text: str, in_use: set[str]) -> str:
    if len(text) < len("pwd=x") or not _CLUE.search(text.lower()):
        return text
    rereads = bool(_REREADS.search(text))

    def assigned(match: re.Match[str]) -> str:
        value = match["value"]
        if _steers(match["name"], value, in_use) or (rereads and " " in value) or not _is_secret(match):
            return match[0]
        return text[match.start() : match.start("value")] + MASK

    for shape in _SHAPES:
        text = shape.sub(lambda match: match[1] + MASK, text)
    return _ASSIGNED.sub(assigned, text)


def _is_secret(match: re.Match[str]) -> bool:
    """Whether it is a secret's literal, rather than a word of a sentence, a variable or the start of an expression."""
    text, name, gap, value = match.string, match["name"], match["gap"], match["value"]
    if gap == " " and not name.startswith("-"):
        in_sql = bool(match["quote"]) and name.lower() in ("password", "identified by")
        return in_sql or ("_" in name and is_random(value) and holds_secret(name, value))
    if not holds_secret(name, value):
        return False
    if match["quote"]:
        return True
    if _CONTINUES.match(text, match.end()):
        return False
    # `fix-token:main` is a branch and its target, and `WHERE password=username` names a column.
    if gap == ":" or _SQL_BEFORE.search(text[max(match.start() - 80, 0) : match.start()]):
        return is_random(value) or (name.isupper() and gap == "=")
    if match["scheme"] or not gap.endswith(" ") or gap == " " or not _IDENTIFIER.fullmatch(value):
        return True
    opens_line = match.start() == 0 or text[match.start() - 1] == "\n"
    return (":" in gap or opens_line) and bool(_ENDS_LINE.match(text, match.end()))


def _variables_in_use(text: str) -> set[str]:
    """Those expanded anywhere other than where a secret belongs."""
    return {match["name"] for match in _EXPANDED.finditer(text) if not match["as_secret"]} if "$" in text else set()


def _steers(name: str, value: str, in_use: set[str]) -> bool:
    """Whether the value may be a command or its target, as in `TOKEN=reboot; $TOKEN`."""
    return name in in_use and not is_random(value)


def _label(last: object, item: object, items: list[Any]) -> str | None:
    """The `--password` that this item of a command line follows, or the `Authorization` that it is paired with."""
    if not (isinstance(last, str) and isinstance(item, str)) or item.startswith("-"):
        return None
    return last if last.startswith("-") or (len(items) == 2 and last.istitle()) else None


def _as_command(items: list[Any]) -> list[Any]:
    """Read a list of words as the command line that it may be, for passwords that only their program marks."""
    if len(items) > _LONGEST_COMMAND or not all(isinstance(item, str) for item in items):
        return items
    words = [item if item and not re.search(r"\s", item) else "_" for item in items]
    line = " ".join(words)
    if not _TAKES_PASSWORDS.search(line):
        return items
    masked = mask(line).split(" ")
    if len(masked) != len(words):
        return items
    return [item if after == word else after for item, word, after in zip(items, words, masked, strict=True)]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
