"""Reads a user's text file, and replaces one atomically, so that nobody reads a half-written one."""

import json
import os
import stat
import tempfile
from pathlib import Path
from typing import BinaryIO

from sayso.gate.errors import Refused, SetupError


def read_text(file: BinaryIO, largest: int) -> str:
    """From UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Raises `Refused`."""
    if len(data := file.read(largest + 1)) > largest:
        raise Refused(f"The file is over {largest // 2**20} MiB, which is the limit.")
    encoding = json.detect_encoding(data)  # it needs only that the text starts with ASCII
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        number = error.object[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise Refused(f"Line {number} is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None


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
