"""Hides secret values from cards, logs, the audit trail and API replies, and never hides code.

A value is hidden only if it is inert. Where it could be either a secret or code, the approver sees it.
"""

import re
from collections.abc import Iterator
from typing import Any

MASK = "[masked]"

_SECRET_WORD = (
    r"(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd)|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|account|private|secret|signing|encryption)[_-]?key)"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
_SECRET_FLAG = re.compile(rf"--?[\w-]{{0,40}}{_SECRET_WORD}", re.IGNORECASE)

# Nothing in these starts a command, a call, a redirection or another argument.
_INERT = r"[\w!#%*+./:=?@^~-]"
_INERT_QUOTED = rf"(?:{_INERT}|(?<![\"'])\$(?![({{]))++"
_PASSPHRASE = r"\w[\w!]*+(?:[ ]\w[\w!]*+)++"
# These say what will be used, and are no secret themselves.
_POINTER = r"(?-i:~?\.{0,2}/(?:[a-z_.-]++|Users|)(?![\w+])|\w{1,20}://|\$\w+$)|(?:true|false|null|none)(?![\w!#%*+@-])"

_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{0,60}}?{_SECRET_WORD}|identified[ ]by)
    (?P<gap>(?:\\?["']\]?)?(?:[ ]{{0,20}}(?::=|=>|:|=(?![ ]))[ ]{{0,20}}|[ ]{{1,20}}=[ ]{{1,20}})
        |[ ](?![\w-]{{0,60}}?{_SECRET_WORD}=))
    (?P<quote>\\?["'])?(?P<scheme>(?:bearer|basic|token)[ ])?+(?!{_POINTER})
    (?P<value>(?(quote)(?:{_PASSPHRASE}|{_INERT_QUOTED})(?=(?P=quote))|(?![-=]){_INERT}++))""",
    re.IGNORECASE | re.VERBOSE,
)
_CONTINUES = re.compile(r"[(\[{`]|\$[({]")
_ENDS_LINE = re.compile(r"""[ ]{0,20}(?:$|[\r\n,}"']|\\n)""")
_IDENTIFIER = re.compile(r"[A-Za-z_.]+")
_RANDOM = re.compile(r"(?=\D*+\d)(?=[^A-Za-z]*+[A-Za-z])[^\s/.]{12,}")
# These split a quoted value into words again, and run them.
_REREADS = re.compile(r"\b(?:eval|exec|su|xargs|watch|\w{0,2}sh)\b")
_EXPANDED = re.compile(rf"""(?P<as_secret>(?:{_SECRET_WORD}|bearer)["' =:]{{1,4}}|:|-p)?\$\{{?(?P<name>\w+)""", re.I)

# Group 1 stays, and the rest of the match is hidden.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"(PRIVATE KEY-----)(?:(?:\r?\n|\\n)(?=[a-z/]*+[A-Z0-9=])[A-Za-z0-9+/=]{1,76}+)++(?=(?:\r?\n|\\n)-----END)",
        r"(://[\w.%+-]{0,80}+:)[\w!#%*+.:=?^~@-]{1,200}(?=@)",
        rf"((?<!\S)(?:-u ?|--user[ =])[\"']?[\w.@+-]{{1,80}}+:)(?!\d+\b|/){_INERT}++",
        rf"(\bmysql(?:dump|admin)?(?: [\w.=-]{{1,80}}+){{0,12}}? -p[\"']?){_INERT}++",
        rf"((?i:[\"']cookie: ))[\w-]++={_INERT}++(?:; [\w-]{{1,80}}+={_INERT}++){{0,50}}+(?=[\"'])",
        r"(Bearer |hooks\.slack\.com/services/)\w[\w.~+/=-]{15,}+",
        r"()(?<![\w-])(?:xox[a-z]-[\w-]{10,}+|xapp-[\w-]{10,}+|gh[pousr]_\w{30,}+|github_pat_\w{30,}+"
        r"|glpat-[\w-]{20,}+|sk-[\w-]{20,}+|[sr]k_(?:live|test)_\w{16,}+|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}"
        r"|sayso_(?=[a-z_]*+[A-Z0-9-])[\w-]{30,}+|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+)",
    )
]
# A whole field may hold a generated password's punctuation, but not a substitution, a flag, a path or a command.
_CODE_IN_FIELD = re.compile(
    r"""\$[({]|[`\n]|\s[-/~.*$;|&<>]|\w\(["')]|[;|&<>](?!\s[\w-]{1,80}+=\S)(?:[\s/.~$'"\\{(]|[a-z]{2,}+\d?(?!\w))"""
    rf"|^(?i:{_POINTER})"
)


def mask(text: str) -> str:
    return _mask(text, _variables_in_use(text))


def mask_args(value: Any, *, secret: bool = False) -> Any:
    """The same JSON value with its secrets masked. Keys are names, and stay."""
    in_use = _variables_in_use("\n".join(_strings(value)))

    def walk(item: Any, name: str | None) -> Any:
        """`name` is set if it makes this a secret."""
        if isinstance(item, dict):
            # As in {"name": "DB_PASSWORD", "value": …} and {"credentials": {"key": …}}.
            label = name or _secret_name(item.get("name"))
            return {
                key: walk(each, _secret_name(key) or (label if key in ("key", "value") else None))
                for key, each in item.items()
            }
        if isinstance(item, list):
            return [walk(each, name or _flag(last, each)) for last, each in zip([None, *item], item, strict=False)]
        if isinstance(item, str):
            hidden = name and item and not _CODE_IN_FIELD.search(item) and not _steers(name, item, in_use)
            return MASK if hidden else _mask(item, in_use)
        return MASK if name and isinstance(item, int) and not isinstance(item, bool) else item

    return walk(value, "secret" if secret else None)


def _mask(text: str, in_use: set[str]) -> str:
    if len(text) < len("pwd=x"):
        return text
    rereads = bool(_REREADS.search(text))

    def assigned(match: re.Match[str]) -> str:
        value = match["value"]
        if _steers(match["name"], value, in_use) or (rereads and " " in value) or not _is_value(match):
            return match[0]
        return text[match.start() : match.start("value")] + MASK

    for shape in _SHAPES:
        text = shape.sub(lambda match: match[1] + MASK, text)
    return _ASSIGNED.sub(assigned, text)


def _is_value(match: re.Match[str]) -> bool:
    """Whether it is a literal, rather than a word of a sentence, a variable or the start of an expression."""
    text, name, gap = match.string, match["name"].lower(), match["gap"]
    if gap == " " and not name.startswith("-"):
        return bool(match["quote"]) and name in ("password", "identified by")  # SQL
    if match["quote"]:
        return True
    if _CONTINUES.match(text, match.end()):
        return False
    if match["scheme"] or not gap.endswith(" ") or gap == " " or not _IDENTIFIER.fullmatch(match["value"]):
        return True
    opens_line = match.start() == 0 or text[match.start() - 1] == "\n"
    return (":" in gap or opens_line) and bool(_ENDS_LINE.match(text, match.end()))


def _variables_in_use(text: str) -> set[str]:
    """Those expanded anywhere other than where a secret belongs."""
    return {match["name"] for match in _EXPANDED.finditer(text) if not match["as_secret"]} if "$" in text else set()


def _steers(name: str, value: str, in_use: set[str]) -> bool:
    """Whether the value may be a command or its target, as in `TOKEN=reboot; $TOKEN`."""
    return name in in_use and not _RANDOM.fullmatch(value)


def _secret_name(name: object) -> str | None:
    return name if isinstance(name, str) and _SECRET_NAME.search(name[-20:]) else None


def _flag(last: object, item: object) -> str | None:
    """The `--password` that this item of a command line follows."""
    is_value = isinstance(item, str) and not item.startswith("-")
    return last if is_value and isinstance(last, str) and _SECRET_FLAG.fullmatch(last) else None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
