"""Pins files by their hashes, so that an approval covers only the contents that they had when the card was made."""

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self

from sayso.gate.errors import Refused
from sayso.gate.request import Decision

PINNED = "pinned by Sayso"  # the argument that shows them. No function has a parameter with this name
_MOST = 100


class Pins:
    def __init__(self, find: Callable[[], Iterable[str]], shown: Iterable[dict[str, str]] | None = None) -> None:
        """`find` returns the paths to pin. `find_change` calls it again, because a new script may have appeared."""
        self._find = find
        self._pinned = self._hash_files() if shown is None else {each["file"]: each for each in shown}

    @classmethod
    def from_card(cls, shown: list[dict[str, str]]) -> Self:
        return cls(lambda: [each["file"] for each in shown], shown)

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


async def with_pins(args: dict[str, Any], paths: Any) -> dict[str, Any]:
    """The arguments, and the hash of each file."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not (isinstance(paths, list | tuple) and all(isinstance(each, str | os.PathLike) for each in paths)):
        raise Refused("`pins` is a list of paths.")
    if len(paths) > _MOST or PINNED in args:
        raise Refused(f"`pins` takes up to {_MOST} files, and no argument may be called {PINNED!r}.")
    whole = [os.path.join(os.getcwd(), each) for each in paths]
    pins = await asyncio.to_thread(Pins, lambda: whole)
    if missing := set(whole) - {each["file"] for each in pins.shown}:
        raise Refused(f"{min(missing)} is not a regular file, so it cannot be pinned.")
    return args | {PINNED: pins.shown}


async def unless_changed(
    decision: Decision, shown: list[dict[str, str]], hand_back: Callable[[str, str], Awaitable[None]]
) -> Decision:
    """The decision, or a denial if its approval had to be handed back."""
    change: str | None = "The check of its pinned files was interrupted."
    try:
        change = await asyncio.to_thread(Pins.from_card(shown).find_change)
    finally:
        if change:
            await hand_back(decision.id, change)
    return (
        Decision.failure(f"{change} Nothing ran; ask again.", id=decision.id, cause="cancelled") if change else decision
    )


def _pin(path: str) -> dict[str, str]:
    real = os.path.realpath(path)
    pin = {"file": path} | ({} if real == path else {"leads to": real})
    try:
        with open(real, "rb") as file:
            return pin | {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    except OSError:  # For example, only root can read it. Use the ctime, which every write changes.
        return pin | {"unreadable, last changed (ns)": str(os.stat(real).st_ctime_ns)}
