"""Reads the files that `--attach` names."""

import os
import stat
import sys
import tempfile
from collections.abc import Sequence
from typing import BinaryIO

import click

from sayso.gate.evidence import MAX_ATTACHED_BYTES, MAX_ATTACHMENTS, TOO_LARGE

_STDIN = ("-", "/dev/stdin", "/dev/fd/0")


def read_attachments(given: Sequence[str], *, keep_stdin: bool = False) -> dict[str, bytes]:
    """With `keep_stdin`, a program that is started later can still read what `-` took."""
    if len(given) > MAX_ATTACHMENTS:
        raise _wrong(f"a request can have {MAX_ATTACHMENTS} attachments at most.")
    sources = [_named(each) for each in given]
    if sum(path in _STDIN for _, path in sources) > 1:
        raise _wrong("standard input can be attached only once.")
    attached: dict[str, bytes] = {}
    for name, path in sources:
        if (name := path if name in attached else name) in attached:
            raise _wrong(f"two attachments are called {name!r}. Name one with NAME=FILE.")
        room = MAX_ATTACHED_BYTES - sum(map(len, attached.values()))
        try:
            attached[name] = _read_stdin(room, keep_stdin) if path in _STDIN else _read_file(path, room)
        except OSError as error:
            raise _wrong(f"cannot read {path!r}: {error.strerror}.") from None
    return attached


def _named(given: str) -> tuple[str, str]:
    name, equals, path = given.partition("=")
    if equals and not os.path.exists(given):
        return name, path
    return "stdin.txt" if given in _STDIN else os.path.basename(given), given


def _read_file(path: str, room: int) -> bytes:
    with open(path, "rb") as file:
        return _read(file, room)


def _read_stdin(room: int, keep: bool) -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise _wrong("`-` is standard input, and nothing is piped into it.")
    data = _read(sys.stdin.buffer, room)
    if keep:
        with tempfile.TemporaryFile() as copy:
            copy.write(data)
            copy.seek(0)
            os.dup2(copy.fileno(), 0)
    return data


def _read(file: BinaryIO, room: int) -> bytes:
    status = os.fstat(file.fileno())
    if (stat.S_ISREG(status.st_mode) and status.st_size > room) or len(data := file.read(room + 1)) > room:
        raise _wrong(TOO_LARGE)
    return data


def _wrong(problem: str) -> click.BadParameter:
    return click.BadParameter(problem, param_hint="--attach")
