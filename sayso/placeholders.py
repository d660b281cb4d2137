"""Detects a placeholder, such as `${TOKEN}`, that was left in a setting.

Used as a value, it would be a token that anyone can guess, or a folder with a strange name. Each `in_*` function
returns the placeholder that it finds, or None.
"""

import os
import re

# Shared with `bot/agents/placeholders.py`. Its other patterns differ on purpose: it fills in, and this only detects.
NAME = r"[A-Za-z_]\w*"
POWERSHELL_VARIABLE = r"\$env:\w+"

# Forms that are certainly placeholders: a generated secret is very unlikely to contain one.
_PLAIN = rf"\$\{{\{{.*?\}}\}}|\$\{{{NAME}[^}}]*\}}|\{{\{{.*?\}}\}}|\$\({NAME}[^)]*\)|{POWERSHELL_VARIABLE}"
# Forms that may be placeholders, but that a password can contain by chance, such as the `$word` of `pa$word`.
_LOOSE = rf"\$[{{(]?{NAME}|%{NAME}%|%\({NAME}\)s|<\w[\w .':/@-]*>|\{{{NAME}\}}|`[^`]+`"
_STAND_IN = r"SECRET|(?i:\[?(\w+[-_])?your[-_ ][a-z_ -]+\]?|(change|replace)[-_]?me)|__[A-Z_]+__|@[A-Z_]+@"
_JOINED = r"([A-Za-z0-9]+[-_])*(\$[A-Z_]+|\$[a-z_]+|%[A-Z_]+%){1,4}(-[a-z0-9]+)*"  # as in prod-$suffix
_TELLING = r"[A-Z]_[A-Z]|(?i:secret|token|passw|your)|PASS|KEY|PW"
_ENCODED = r"(%[0-9A-Fa-f]{2}[^%]*)+"
_PASSWORD = r"(://(?:\$\{[^}]*\}|[^:/@])*+:)(.*)(?=@)|([?&](?:ssl)?password=)([^&]*)"
_SLACK_LINK = r"<((?:https?|mailto):[^<>]*|[^<>]*@[^<>]*)>"
# The patterns are compiled on first use, since a hook starts anew for each call and most values have none of these.
_SIGNS = frozenset("$%<{`")


def in_text(text: str) -> str | None:
    if _SIGNS.isdisjoint(text):
        return None
    text = re.sub(_SLACK_LINK, r"\1", text)
    return found[0] if (found := re.search(_PLAIN, text) or re.search(_LOOSE, text)) else None


def in_path(path: str) -> str | None:
    """A leading `~` is fine: it is expanded when the file is opened. Any other `~` would become a folder's name."""
    parts = re.split(r"[/:]", os.path.expanduser(path))
    return in_text(path) or ("~" if "~" in parts or parts[0].startswith("~") else None)


def in_url(url: str) -> str | None:
    if _SIGNS.isdisjoint(url) and "[" not in url:
        return None
    passwords = [found[2] or found[4] or "" for found in re.finditer(_PASSWORD, url)]
    if found := next(filter(None, map(_in_password, passwords)), None):
        return found
    # `%C3%A9` is a letter, not the variable C3.
    rest = re.split(r"([/?&=@])", re.sub(_PASSWORD, r"\1\3", url))
    return in_text("".join(part.replace("%", "") if _is_encoded(part) else part for part in rest))


def in_secret(secret: str) -> str | None:
    if _SIGNS.isdisjoint(secret):
        return secret if re.fullmatch(_STAND_IN, secret) else None
    if found := re.search(_PLAIN, secret) or re.fullmatch(_LOOSE, secret) or re.fullmatch(_STAND_IN, secret):
        return found[0]
    if re.fullmatch(_JOINED, secret):
        return in_text(secret)
    return next((each for each in re.findall(_LOOSE, secret) if names_a_variable(each)), None)


def names_a_variable(found: str) -> bool:
    """Whether it is surely a placeholder, and so safe to repeat in an error."""
    name = found.strip("${}()%<>")
    return bool(re.fullmatch(_PLAIN, found) or re.search(_TELLING, name) or (len(name) > 2 and name in os.environ))


def _in_password(password: str) -> str | None:
    """Report only a password that is a placeholder as a whole. Missing one is safe: the login just fails."""
    whole = re.fullmatch(_PLAIN, password) or re.fullmatch(_LOOSE, password) or re.fullmatch(r"\[YOUR.*\]", password)
    surely = names_a_variable(password) and not re.fullmatch(r"\$\w*[a-z]\w*", password)
    return password if whole and surely else None


def _is_encoded(part: str) -> bool:
    return "%" in part and bool(re.fullmatch(_ENCODED, part[part.index("%") :]))
