"""Masks the rest of a password that holds an unquoted `&`. The `&` stays, since a shell would split the line there."""

import re

from sayso.gate.masking.values import MASK

# No `=`, which makes a parameter, and nothing that makes a path or a wildcard.
_TAIL = re.compile(rf"""(?<={re.escape(MASK)})(?:&[\w!#%+@^-]{{1,80}}+(?=[\s&;|,)]|["'`](?:[\s,)\]}}]|\Z)|\Z))++""")
# `cd12` and `X9z` are no program's name, but `reboot`, `python3`, `k3s` and `base64` are.
_NO_PROGRAM = re.compile(r"(?!.*[a-z]{3})(?=.*\d)(?=.*(?:\d.*\d|[A-Z!#%@^]))")
_WORD = re.compile(r"(?<![&\w!#%+@^-])[\w!#%+@^-]++")


def mask_tails(text: str) -> str:
    if f"{MASK}&" not in text:
        return text
    # A word that is also written elsewhere may be a function or an alias.
    elsewhere = set(_WORD.findall(text))

    def hide(tail: re.Match[str]) -> str:
        if "?" in text[max(tail.start() - 500, 0) : tail.start()].rsplit(maxsplit=1)[-1]:
            return tail[0]  # a query's parameter needs no value
        return "&".join(MASK if _NO_PROGRAM.match(w) and w not in elsewhere else w for w in tail[0].split("&"))

    return _TAIL.sub(hide, text)
