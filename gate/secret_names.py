"""Whether a name, and the look of its value, say that the value is a secret."""

import re
from functools import lru_cache
from typing import Literal

SECRET_WORD = (
    r"(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd)|secret|token|credential|authorization|cookie"
    r"|(?:api|access|account|private|signing|encryption)[_-]?key)"
)

_ALWAYS = {"password", "passwords", "passwd", "passphrase", "pwd", "authorization", "cookie", "apikey"}
# Alone, these may as well name a target: a currency's `token`, the `secret` to delete.
_OFTEN = {"token", "tokens", "secret", "secrets", "pass", "credential", "credentials"}
_QUALIFIERS = {"api", "access", "account", "private", "signing", "encryption", "auth", "client", "refresh", "bearer"}
_CONTENTS = {"key", "value", "string"}
# `password_file` and `secret_name` are about a secret.
_ABOUT = {"name", "names", "id", "ids", "arn", "ref", "file", "path", "dir", "url", "uri", "type", "address", "version"}
_ABOUT |= {"length", "count", "limit", "ttl", "policy", "required", "reset", "hint", "stdin", "env", "command", "cmd"}

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{12,}")


def holds_secret(name: str, value: str) -> bool:
    certainty = _certainty(name[-90:])
    if certainty == "often":
        mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
        return is_random(value) or ("/" not in value and len(value) >= (6 if mixed else 12))
    return certainty == "always" or (certainty == "seldom" and is_random(value))


def is_random(value: str) -> bool:
    """Whether it has a long run that no word or name would have."""
    runs = _UNBROKEN.findall(value[:200].replace("/", "").replace("+", "") if len(value) >= 40 else value)
    return "." not in value and any(not (run.isalpha() and run.islower()) and not run.isdigit() for run in runs)


@lru_cache(maxsize=1024)
def _certainty(name: str) -> Literal["always", "often", "seldom"] | None:
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT:
        return None
    if any(word in _ALWAYS or word.endswith(("password", "passwd")) for word in words):
        return "always"
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if before in _QUALIFIERS and word in (*_OFTEN, "key"):
            return "always"
        if word in _OFTEN and (after in _CONTENTS or (name.isupper() and not after and not word.endswith("s"))):
            return "always"
    if any(word in _OFTEN or word.endswith(("token", "secret")) for word in words):
        return "often"
    return "seldom" if name.isupper() and words[1:] and words[-1] == "key" else None
