"""Keeps an edit from swapping a pinned file for another, while the card still shows the first one's hash."""

import json
import re
from pathlib import PureWindowsPath
from typing import Any

from sayso.gate.errors import BadValue
from sayso.gate.pins import PINNED

_WORD = re.compile(r'[^\s"]+')


def check_pins(args: dict[str, Any], changes: dict[str, Any]) -> None:
    """Each word that names a pinned file must stay as it is. Raises `BadValue`."""
    if PINNED in changes:
        raise BadValue(PINNED, "cannot be edited.")
    pins = args[PINNED] if isinstance(args.get(PINNED), list) else []
    # This kind of path takes both kinds of slash.
    files = [PureWindowsPath(str(each.get("file"))).name for each in pins if isinstance(each, dict)]
    for name, value in changes.items() if files else ():
        removed = " ".join(_words(args[name]) - _words(value))
        if any(part in removed for file in files for part in _words(file)):
            raise BadValue(name, "names a pinned file, which must stay. For another file, deny it and ask again.")


def _words(value: object) -> set[str]:
    return set(_WORD.findall(json.dumps(value, ensure_ascii=False)))
