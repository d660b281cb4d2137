"""Who is calling, and what their role lets them do."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from typing import Literal

from sayso.gate.errors import SetupError

Role = Literal["ask", "read", "relay", "admin"]

_INCLUDES: dict[str, frozenset[Role]] = {
    "ask": frozenset({"ask"}),
    "read": frozenset({"read"}),
    "relay": frozenset({"relay", "read"}),
    "admin": frozenset({"admin", "relay", "read", "ask"}),
}
_NAME = re.compile(r"[\w.@-]{1,64}")
_SECRET = re.compile(r"""(?!['"])[!-~]+(?<!['"])""")


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    roles: frozenset[Role]


NOBODY = Caller("", frozenset())


class Tokens:
    def __init__(self, setting: str) -> None:
        """From SAYSO_TOKENS. An error names the entry by its position, since any part of it might be a secret."""
        self._callers: dict[bytes, Caller] = {}
        entries = filter(None, map(str.strip, re.split(r"[,\n]", setting)))
        for position, entry in enumerate(entries, 1):
            if fault := self._add(entry):
                raise SetupError(f"Entry {position} of SAYSO_TOKENS {fault}. Write name:role:secret, comma-separated.")

    def __len__(self) -> int:
        return len(self._callers)

    @property
    def askers(self) -> frozenset[str]:
        return frozenset(caller.name for caller in self._callers.values() if "ask" in caller.roles)

    def _add(self, entry: str) -> str | None:
        if entry.count(":") < 2:
            return "does not have three parts"
        name, role, secret = map(str.strip, entry.split(":", 2))
        if not _NAME.fullmatch(name):
            return "needs a name of up to 64 letters, digits and . _ @ -"
        if role.lower() not in _INCLUDES:
            return f"has a role that is none of {', '.join(_INCLUDES)}"
        if not _SECRET.fullmatch(secret):
            return "needs a secret of ASCII characters, with no spaces and no quotes around it"
        caller = Caller(name, _INCLUDES[role.lower()])
        if _digest(secret) in self._callers:
            return "repeats an earlier secret"
        # One name may have two secrets, so that a secret can be replaced while its requests wait.
        if any(other.name == name and other != caller for other in self._callers.values()):
            return "gives an earlier name another role"
        self._callers[_digest(secret)] = caller
        return None

    def identify(self, authorization: str) -> Caller | None:
        scheme, _, secret = authorization.partition(" ")
        offered = _digest(secret.strip())
        # Compare with every digest, all of one length, so that timing reveals nothing about a secret.
        matches = [caller for digest, caller in self._callers.items() if hmac.compare_digest(digest, offered)]
        return matches[0] if matches and scheme.lower() == "bearer" else None


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()
