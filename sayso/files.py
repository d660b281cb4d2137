"""Replaces a user's file atomically, so that nobody reads a half-written one."""

import os
import stat
import tempfile
from pathlib import Path

from sayso.gate.errors import SetupError


def replace_file(path: Path, text: str, *, private: bool) -> None:
    """Write the text. Only its owner can read a new or `private` file. A symbolic link stays a link."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            if not private and path.exists():
                os.chmod(draft, stat.S_IMODE(path.stat().st_mode))
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path} ({error.strerror}). Nothing was changed.") from None
