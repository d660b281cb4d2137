"""Ids, and the short codes that people type."""

import secrets
from datetime import datetime

CODE_PATTERN = r"(?:[a-z][0-9]){2,3}"
# No characters that look like 0 or 1.
_PAIRS = [letter + digit for letter in "ABCDEFGHJKMNPQRSTUVWXYZ" for digit in "23456789"]
# Coprime with the number of codes, so every code is used before any repeats. Consecutive codes look different.
_STRIDE = 20_923


class Mint:
    def __init__(self) -> None:
        self._position = secrets.randbelow(len(_PAIRS) ** 2)
        self._last_us = 0

    def follow(self, id: str) -> None:
        """Keep new ids after this one, even if the clock has gone back."""
        self._last_us = max(self._last_us, int(id[:14], 16))

    def id(self, now: datetime) -> str:
        self._last_us = max(self._last_us + 1, int(now.timestamp() * 1e6))
        return f"{self._last_us:014x}{secrets.token_hex(9)}"

    def code(self, *, long: bool = False) -> str:
        """The next code. A long one is for a thread that has used up the short ones."""
        self._position = (self._position + _STRIDE) % len(_PAIRS) ** 2
        first, second = divmod(self._position, len(_PAIRS))
        return _PAIRS[first] + _PAIRS[second] + (secrets.choice(_PAIRS) if long else "")
