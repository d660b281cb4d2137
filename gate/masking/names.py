"""Whether a name, and the look of its value, say that the value is a secret.

A name is a secret's if it ends in one: `admin_password` is, and `password_policy` only mentions one.
"""

import re
from functools import lru_cache
from typing import Literal

from sayso.gate.masking.values import is_mixed, is_plain_fact, is_random

SECRET_WORD = (
    r"(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd)|secret|token|credential|authorization|cookie"
    r"|(?:api|access|account|private|signing|encryption)[_-]?key)"
)
# Each of those has one of these in it, and plain text is far quicker to find.
SECRET_STEMS = ("pass", "pwd", "secret", "token", "credential", "authorization", "cookie", "key")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PASSWORDS = ("password", "passwords", "passwd", "passphrase", "passcode", "apikey")
# Alone, these may as well name a target: a currency's `token`, the `secret` to delete.
_AMBIGUOUS = _set("token tokens secret secrets pass credential credentials")
_KEY_KINDS = _set("api access account private signing encryption auth client refresh bearer secret credentials")
_OWNERS = _KEY_KINDS | _set("jwt webhook session oauth bot app db smtp mail admin root user")
# After a secret's name, these say which copy it is, or in what form.
_FORMS = _set("value string key base b text plain plaintext raw hex hash encoded header confirmation confirm again")
_COPIES = _set("new old current repeat prod production staging stage dev test live local primary secondary admin root")
# `expire_passwords` and `users_without_password` say what to do about secrets.
_ACTIONS = _set(
    "expire reset require requires rotate revoke delete remove clear show hide mask use allow enable disable skip ask"
    " prompt force check validate generate change has is no needs must max min num total include send save"
    " forgot with without"
)
# A name that ends in one of these never holds the secret, however random its value looks.
_ABOUT = _set(
    "name names id ids arn ref file path dir url uri type address version length count limit ttl policy required"
    " reset hint stdin env command cmd for by to of at amount level role scope user username owner email symbol"
    " algorithm hasher method mode expiry expires age days fd encryption"
)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WORD_OR_NUMBER = re.compile(r"[A-Za-z][a-z]*|[A-Z]+|[-+]?[\d.,_]+(?:e\d+)?|0x[0-9a-fA-F]{40}")
_SCHEME = re.compile(r"(?:bearer|basic|token) ", re.IGNORECASE)
_WORDS_ONLY = re.compile(r"[A-Za-z_. -]+")
# `ethereum-mainnet` and `usdc-base-v2` name something.
_JOINED_WORDS = re.compile(r"[A-Za-z][a-z]++(?:[-_](?:[A-Za-z][a-z]++|v?\d{1,2}+))++")
_WHICH_PASS = re.compile(r"[\d.,]+|(?i:first|second|third|last|final|next|fail|ok|one|two)")
# These flags take no value, so the next word is a target.
_SWITCH = re.compile(r"--(?:ask|no|prompt|disabled?|skip|without)-")
_SECRET_WORD = re.compile(SECRET_WORD)

# What a value must look like to be taken for a secret.
_Needs = Literal["anything", "no ordinal", "no word", "long or mixed", "mixed", "random"]


def holds_secret(name: str, value: str) -> bool:
    needs = _needs(name[-90:])
    if needs is None or is_plain_fact(value):
        return False
    if needs == "anything":
        return True
    if needs == "no ordinal":
        return not _WHICH_PASS.fullmatch(value)
    if _WORD_OR_NUMBER.fullmatch(value):
        return False
    if needs == "no word":
        return bool(_SCHEME.match(value)) or not (" " in value and _WORDS_ONLY.fullmatch(value))
    if is_random(value):
        return True
    if needs == "random" or "/" in value:
        return False
    if _JOINED_WORDS.fullmatch(value) and not _SECRET_WORD.search(value.lower()):
        return False
    if needs == "mixed":
        return is_mixed(value)
    return is_mixed(value) or (len(value) >= 12 and not (" " in value and _WORDS_ONLY.fullmatch(value)))


@lru_cache(maxsize=1024)
def _needs(name: str) -> _Needs | None:
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT or _SWITCH.match(name):
        return None
    if name in ("pass", "Pass"):
        return "no ordinal"
    stem = words.copy()
    while len(stem) > 1 and (stem[-1] in _FORMS or stem[-1] in _COPIES) and not _is_key(stem):
        stem.pop()
    *before, last = stem
    names_password = last.endswith(_PASSWORDS) or last == "pwd" or _is_key(stem)
    ambiguous = last in _AMBIGUOUS or last.endswith(("token", "secret"))
    acts = bool(before) and (before[0] in _ACTIONS or before[-1] in ("with", "without", "no"))
    if names_password or ambiguous:
        if acts:
            return "mixed"
        in_environment = name.isupper() and (last == "pass" or not last.endswith("s"))
        owned = bool(before) and before[-1] in _OWNERS and last != "tokens"
        contents = last == "secret" and not _FORMS.isdisjoint(words)  # as in `SecretString`
        if names_password or in_environment or owned or contents:
            return "anything"
        return "mixed" if words in (["secret"], ["secrets"]) else "long or mixed"
    if last in ("authorization", "cookie"):
        return "mixed" if acts else "no word"
    if _SECRET_WORD.search("_".join(words)):
        # DB_PASSWORD_EU is one of several passwords, but `password_strength` is not a password.
        return "mixed" if name.isupper() else "random"
    return "random" if name.isupper() and words[1:] and words[-1] == "key" else None


def _is_key(words: list[str]) -> bool:
    return len(words) > 1 and words[-1] == "key" and words[-2] in _KEY_KINDS
