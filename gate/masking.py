"""Hides secret values from cards, logs, the audit trail and API replies, and never hides code."""

import re
from typing import Any

MASK = "[masked]"

_SECRET_WORD = (
    r"(?:passw(?:or)?d|passphrase|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|private|secret|signing)[_-]?key)"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
_SECRET_FLAG = re.compile(rf"--?[\w-]{{0,40}}{_SECRET_WORD}", re.IGNORECASE)
# A value that runs something, or says what will be run, has to stay readable.
_CODE = re.compile(r"\$[({]|[`;|\n<>]|&&|^\$\w+$|^(?:~|\.\.?)?/[\w.-]+/|^\.\.?/|^\w+://")
_BARE = r"""[^\s'"`$;|&<>(){}\[\]\\,]++(?![(`$\[{\\])"""
_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?P<name>(?=[\w-]{{1,80}}+["' =:])[\w-]*?{_SECRET_WORD})"""
    rf"""(?P<gap>["']?[ ]?[=:][ ]?|[ ])(?P<scheme>(?:Bearer|Basic|Token)[ ])?"""
    rf"""(?:"(?P<double>[^"\n]{{1,500}}+)"|'(?P<single>[^'\n]{{1,500}}+)'|(?P<bare>{_BARE}))""",
    re.IGNORECASE,
)
_EXECUTED = re.compile(r"""(?:^|[;&|(`\n]|\b(?:eval|exec|source|sudo|env|\w{0,2}sh)\b|-c)[ "']{0,8}\$\{?(\w+)""")
_KNOWN_SHAPES = re.compile(
    r"(?<![\w-])(?:xox[a-z]-[\w-]{10,}+|xapp-[\w-]{10,}+|gh[pousr]_\w{30,}+|github_pat_\w{30,}+|glpat-[\w-]{20,}+"
    r"|sk-[\w-]{20,}+|[sr]k_(?:live|test)_\w{16,}+|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|sayso_[\w-]{30,}+"
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}+|(?<=hooks\.slack\.com/services/)[\w/]{20,}+"
)
_URL_PASSWORD = re.compile(r"""(://[\w.%+-]{0,80}+:)[^\s@/'"`$;|&<>()]{1,200}+(?=@)""")
_PRIVATE_KEY = re.compile(r"(PRIVATE KEY-----)(?:(?:\r?\n|\\n)[A-Za-z0-9+/=]{1,76}+)++(?=(?:\r?\n|\\n)-----END)")


def mask(text: str) -> str:
    executed = set(_EXECUTED.findall(text)) if "$" in text else set()

    def assigned(match: re.Match[str]) -> str:
        group = "double" if match["double"] else "single" if match["single"] else "bare"
        name, gap = match["name"], match["gap"]
        # `token rm -rf x` and `TOKEN= rm -rf x` assign nothing; `secret: the plan` is a sentence.
        prose = gap == " " and not name.startswith("-")
        spaced = group == "bare" and gap.endswith(" ") and gap != " " and not match["scheme"]
        if prose or (spaced and (gap == "= " or match[group].isalpha())) or name in executed:
            return match[0][: match.start(group) - match.start()] + _inside(match, group)
        if _CODE.search(match[group]) or (group != "bare" and " " in match[group] and executed):
            return match[0]
        return match.string[match.start() : match.start(group)] + MASK + match.string[match.end(group) : match.end()]

    text = _PRIVATE_KEY.sub(rf"\1 {MASK}", text)
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    return _KNOWN_SHAPES.sub(MASK, _ASSIGNED.sub(assigned, text))


def _inside(match: re.Match[str], group: str) -> str:
    """What was taken for a value may itself be an assignment, as in `the token PASSWORD=x`."""
    value = match[group]
    masked = value if len(value) > 600 or value.count("=") + value.count(":") > 8 else mask(value)
    return masked + match.string[match.end(group) : match.end()]


def mask_args(value: Any, *, secret: bool = False) -> Any:
    """The same JSON value with its secrets masked. Keys are names, and stay."""
    if isinstance(value, dict):
        return {key: mask_args(item, secret=bool(_SECRET_NAME.search(key[-20:]))) for key, item in value.items()}
    if isinstance(value, list):
        after_flag = [
            False,
            *(isinstance(item, str) and bool(_SECRET_FLAG.fullmatch(item)) for item in value),
        ]
        return [
            mask_args(item, secret=secret or (flagged and not str(item).startswith("-")))
            for item, flagged in zip(value, after_flag, strict=False)
        ]
    if isinstance(value, str):
        return MASK if secret and value and not _CODE.search(value) else mask(value)
    return MASK if secret and isinstance(value, int) and not isinstance(value, bool) else value
