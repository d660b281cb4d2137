"""Pins files by their hashes, so that an approval covers only the contents that they had when the card was made."""

import hashlib
import os
from collections.abc import Callable, Iterable


class Pins:
    def __init__(self, find: Callable[[], Iterable[str]]) -> None:
        """`find` returns the paths to pin. `find_change` calls it again, because a new script may have appeared."""
        self._find = find
        self._pinned = self._hash_files()

    @property
    def shown(self) -> list[dict[str, str]]:
        """The pins, for the card.

        A path is a value, not a key: a key with `password` in it would get the hash masked.
        """
        return list(self._pinned.values())

    def find_change(self) -> str | None:
        """Describe the first file that differs from the card, or return None."""
        now = self._hash_files()
        for path, pin in self._pinned.items():
            if not os.path.isfile(path):
                return f"{path} has gone since the card was posted."
            if now.get(path, pin).get("leads to") != pin.get("leads to"):
                return f"{path} leads to another file since the card was posted."
            if now.get(path) != pin:
                return f"{path} has changed since the card was posted."
        new = next((path for path in now if path not in self._pinned), None)
        return new and f"{new} is a script that was not there when the card was posted."

    def _hash_files(self) -> dict[str, dict[str, str]]:
        return {path: _pin(path) for path in self._find() if os.path.isfile(path)}


def _pin(path: str) -> dict[str, str]:
    real = os.path.realpath(path)
    pin = {"file": path} | ({} if real == path else {"leads to": real})
    try:
        with open(real, "rb") as file:
            return pin | {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    except OSError:  # For example, only root can read it. Use the ctime, which every write changes.
        return pin | {"unreadable, last changed (ns)": str(os.stat(real).st_ctime_ns)}
