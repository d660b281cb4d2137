"""Masks what needs no shell parse: well-known formats, URLs, and `name: value` in any language."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from sayso.gate.masking.names import SECRET_STEMS, SECRET_WORD, holds_secret
from sayso.gate.masking.programs import prompts
from sayso.gate.masking.values import MASK, is_code, is_mixed, is_plain_fact, is_random, steers

_NAME_CLUES = (*SECRET_STEMS, "identified")
_TOKEN_CLUES = "xox|xapp|github_pat|glpat|sk-|k_live|k_test|ghp_|gho_|ghu_|ghs_|ghr_|akia|asia|aiza|sayso_|eyj"
# Every pattern here needs one of these in the text.
CLUES = {*_NAME_CLUES, *_TOKEN_CLUES.split("|"), "bearer", "://", "hooks", "sig=", "signature=", "hvs."}

# Nothing in these starts a command, a call, a redirection or another argument.
_INERT = r"[\w!#%*+./:=?@^~-]"
# These do, unless they are in quotes.
_OPERATOR = r"[&;|<>()]"
_QUOTED = rf"{_INERT}(?:{_INERT}|{_OPERATOR}|[,\[\]{{}}]|\$(?![({{])){{0,4000}}+"
_PASSPHRASE = r"\w[\w!]*+(?:[ ]\w[\w!]*+)++"

_UNQUOTED = rf"(?![-=]){_INERT}++(?:\$\$(?![({{]){_INERT}*+)*+"

_NAME = rf"(?=[\w-]{{0,60}}?(?:{SECRET_WORD}|_key\b))[\w-]{{1,90}}+"
_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?!-p(?-i:[A-Z]))(?P<name>{_NAME}|identified\s{{1,20}}(?:with[ ]\w{{1,40}}[ ])?by)
    (?P<gap>(?:\\?["']\]?)?(?:[ \t]{{0,20}}(?::=|=>|:|=(?![ ]))[ \t]{{0,20}}|[ ]{{1,20}}=[ ]{{1,20}})
        |[ \t]++(?!{_NAME}=))
    (?P<quote>\\?["'])?(?P<scheme>(?:(?(quote)|(?:(?<=:[ ])|(?<=[ ][ ])))(?:bearer|basic|token)[ ]++))?+
    (?P<value>(?(quote)(?:{_PASSPHRASE}|{_QUOTED})(?=(?P=quote))|{_UNQUOTED}))""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME_BEFORE_ITS_CLUE = re.compile(r"[\w-]*+")  # matched backwards
_FURTHEST_CLUE = 80  # from the start of its name
_CONTINUES = re.compile(r"[(\[{`]|\$[({]")
_ENDS_LINE = re.compile(r"""[ ]{0,20}(?:$|[\r\n,}"']|\\n)""")
# In YAML and in a header, `&` is one more character of the value.
_REST_OF_LINE = re.compile(rf"(?:&{_INERT}{{1,80}}+){{1,8}}+(?=[ ]{{0,20}}(?:$|[\r\n\"']))")
# The parse has already masked the password in `-password pass:'PW'`, and has left `pass:` on purpose.
_MASKED_NEXT = re.compile(rf"""["'\\]{{0,99}}{re.escape(MASK)}""")
_OPERATOR_OR_SPACE = re.compile(rf"{_OPERATOR}| ")
_OPERATORS = re.compile(_OPERATOR)
_IDENTIFIER = re.compile(r"[A-Za-z_.]+")
_SQL_BEFORE = re.compile(r"(?<![\w-])(?:where|set|and|or)\s+(?:\w+\.)?\Z", re.IGNORECASE)
_SQL_WORDS = ("where", "set", "and", "or")
_COMMAND_END = re.compile(r"[;&|(`]|(?<!\\)\n")
# These split a quoted value into words again, and run them.
_REREADS = re.compile(r"\b(?:eval|exec|su|xargs|watch|alias|\w{0,2}sh)\b")
# The text before a name that is inside `s/a/b/`, or that follows a slash, as in `/a/d` and in a path.
_DELIMITED = re.compile(
    r"""(?:(?<![\w/.-])[\d$%]*s(?P<sed>[/|#,@:!~%])(?:(?!(?P=sed)).)*+(?:(?P=sed)(?:(?!(?P=sed)).)*+)?|/\^?)\Z"""
)
_SED_START = re.compile(r"s(?<![A-Za-z_]s)[/|#,@:!~%]")
# `?`, `#` and, on the web, `/` end the host: what follows them is where the URL really goes.
_IN_URL = re.compile(rf"(://[\w.%+-]{{0,80}}+:)(?!\$)((?:[\w!%*+.,:=^~@-]|{_OPERATOR}|\$(?![({{])){{1,200}})(?=@)")
# Group 1 stays, and the rest of the match is hidden. Each is tried only on text that has one of its keywords.
_SHAPES = {
    tuple(clues.split("|")): re.compile(pattern)
    for clues, pattern in {
        "private key": r"(PRIVATE KEY-----)(?:(?:\r?\n|\\n)[-+]?[ \t]{0,40}+"
        r"(?=[a-z/]*+[A-Z0-9=])[A-Za-z0-9+/]{1,76}+={0,2})++"
        r"(?=(?:\r?\n|\\n)[-+]?[ \t]{0,40}+-----END)",
        "postgres|mysql|redis|amqp|mongodb": r"(\b(?:postgres(?:ql)?|mysql|rediss?|amqps?|mongodb)://[\w.%+-]{0,80}+:)"
        r"(?!\d+/)[\w+/=]{1,200}+(?=@)",
        "sig=|signature=": r"((?:[?&;]|\\u0026)(?i:sig|(?:x-amz-|x-goog-|oauth_)?signature)=)[\w%+][\w%+/=~-]*+",
        "cookie: ": rf"((?i:(?:^|[\"'])cookie: {{1,20}}))[\w-]++={_INERT}++"
        rf"(?:; [\w-]{{1,80}}+={_INERT}++){{0,50}}+(?=[\"']|$)",
        "<password>": rf"((?i:<password>)){_INERT}++(?=</)",
        "bearer ": r"((?<!=)Bearer {1,20})\w[\w.~+/=-]{15,}+",
        "hooks.": r"(hooks\.slack\.com/services/)\w[\w.~+/=-]{15,}+",
        "hvs.": r"()(?<![\w-])hvs\.[\w-]{24,}+",
        _TOKEN_CLUES: r"()(?<![\w-])(?:xox[a-z]-[\w-]{10,}+|xapp-[\w-]{10,}+|gh[pousr]_\w{30,}+|github_pat_\w{30,}+"
        r"|glpat-[\w-]{20,}+|sk-(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w-]{20,}+|[sr]k_(?:live|test)_\w{16,}+"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}"
        r"|sayso_(?=[a-z_]*+[A-Z0-9-])[\w-]{30,}+|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+)",
    }.items()
}

# For text that is too costly to parse: the commonest programs, with the password within a few words of the name.
_PASSWORD_FLAGS = {
    re.compile(programs): re.compile(
        rf"(\b(?:{programs})(?:[ \t]++[^\s;|&]{{1,200}}+){{0,12}}?[ \t]++{flag}[\"']?)(?![-/]){_INERT}++"
    )
    for programs, flag in {
        "curl": r"(?:-[a-zA-Z]{0,5}u[ \t]*+|--user[ \t=]++)[\"']?[\w.@+-]{1,80}+:",
        "(?:mysql|mariadb)[a-z-]{0,8}": "-p",
        "sshpass|(?:docker|podman|az) login": r"-p[ \t]*+",
        "redis-cli": r"-a[ \t]*+",
    }.items()
}


def mask_password_flags(text: str) -> str:
    for program, flag in _PASSWORD_FLAGS.items():
        if program.search(text):
            text = flag.sub(lambda match: match[1] + MASK, text)
    return text


def mask_patterns(text: str, in_use: set[str]) -> str:
    rereads = cache(partial(_REREADS.search, text))  # seldom needed, and slow on a long text
    text = _IN_URL.sub(lambda match: match[1] + MASK if _is_url_password(match, rereads) else match[0], text)
    lower = text.lower()
    for clues, shape in _SHAPES.items():
        if any(map(lower.__contains__, clues)):
            text = shape.sub(lambda match: match[1] + MASK, text)
    pieces, shown_to, position = [], 0, 0
    for name_at in _possible_names(text):
        if name_at < position or not (match := _ASSIGNED.match(text, name_at)):
            continue
        start, position = match.span("value")
        value = _secret(match, rereads)
        if value and not steers(match["name"], value, in_use):
            pieces += [text[shown_to:start], MASK]
            shown_to = position = start + len(value)
        elif position - start < 200:
            position = start  # the value may hold a name of its own, as in `s/password=.*/password=PW/`
    return "".join(pieces) + text[shown_to:]


def _possible_names(text: str) -> Iterator[int]:
    """Where `_ASSIGNED` may match, in order. Trying it at every word is ten times slower."""
    folded = text.encode("ascii", "replace").decode().lower()  # `lower` alone can change a text's length
    clues = sorted(each.start() for clue in _NAME_CLUES if clue in folded for each in re.finditer(clue, folded))
    last = -1
    for at in clues:
        before = _NAME_BEFORE_ITS_CLUE.match(text[max(at - _FURTHEST_CLUE, 0) : at][::-1])
        assert before
        if before.end() < _FURTHEST_CLUE and at - before.end() != last:
            yield (last := at - before.end())


def _is_url_password(match: re.Match[str], rereads: Callable[[], object]) -> bool:
    password, text = match[2], match.string
    operators = _OPERATORS.findall(password)
    # Even outside quotes, what follows a lone `&` runs on into `@host`, so it is no program's name.
    if operators in ([], ["&"]):
        return True
    alone = match.start() < 40 and re.fullmatch(r"[\w+]+", text[: match.start()])
    return bool(alone or _in_quotes(text, match.start(), "'\"")) and not is_code(password) and not rereads()


def _in_quotes(text: str, position: int, quotes: str) -> bool:
    line = text[max(position - 500, 0) : position].rpartition("\n")[2]
    return any(line.count(quote) % 2 for quote in quotes)


def _secret(match: re.Match[str], rereads: Callable[[], object]) -> str:
    """The secret that the value starts with, or nothing."""
    text, (name, gap, quote, _, value), (start, end) = match.string, match.groups(), match.span()
    before = text[start - 100 if start > 100 else 0 : start]
    if MASK in value or not _is_literal(match, before) or _MASKED_NEXT.match(text, end):
        return ""
    if name == "--password" and gap.isspace() and prompts(_COMMAND_END.split(before)[-1].split(), value):
        return ""
    if name == "pass" and not quote and ":" in gap and before[-2:].removesuffix(" ").isalpha():
        if not is_mixed(value):
            return ""  # a sentence: "Tests that pass: login"
    # The first tests are much cheaper than the search.
    delimited = _DELIMITED.search(before) if before.endswith(("/", "/^")) or _SED_START.search(before) else None
    if delimited:
        value = value.partition(delimited["sed"] or "/")[0]
        if not is_mixed(value):
            return ""
    if ".*" in value or not any(map(str.isalnum, value)):  # a pattern to search for
        return ""
    if not quote:
        rest = _REST_OF_LINE.match(text, end) if ": " in gap and not delimited else None
        return value + rest[0] if rest and "=" not in rest[0] and not is_code(value + rest[0]) else value
    if not _OPERATOR_OR_SPACE.search(value):
        return value
    # In `echo "password="a;b""` the quote closes a string, and what follows it is code.
    closes = _in_quotes(text, match.start("quote"), quote[-1])
    return "" if closes or is_code(value) or (":" not in gap and rereads()) else value


def _follows_sql(before: str, name: str) -> bool:
    previous_word = (before + name).rsplit(maxsplit=1)[0]  # much cheaper to test than the search is
    return previous_word.lower().endswith(_SQL_WORDS) and bool(_SQL_BEFORE.search(before))


def _is_literal(match: re.Match[str], before: str) -> bool:
    """Whether it is a secret's literal, rather than a word of a sentence, a variable or the start of an expression."""
    text, (name, gap, quote, scheme, value) = match.string, match.groups()
    if gap.isspace() and not name.startswith("-"):
        in_sql = bool(quote) and name.lower().split()[-1] in ("password", "by")
        return in_sql or ("_" in name and is_random(value) and holds_secret(name, value))
    if not holds_secret(name, (scheme or "") + value) or (scheme and is_plain_fact(value)):
        return False
    if quote:
        return True
    if _CONTINUES.match(text, match.end()):
        return False
    # `fix-token:main` is a branch and its target, and `WHERE password=username` names a column.
    if gap == ":" or _follows_sql(before, name):
        return is_random(value) or (name.isupper() and gap == "=")
    if scheme or not gap.endswith(" ") or gap.isspace() or not _IDENTIFIER.fullmatch(value):
        return True
    opens_line = match.start() == 0 or text[match.start() - 1] == "\n"
    ends_line = _ENDS_LINE.match(text, match.end()) or _REST_OF_LINE.match(text, match.end())
    return (":" in gap or opens_line) and bool(ends_line)
