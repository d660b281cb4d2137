"""Turns a stored attachment into the text that people may read.

A large one is done by this module as a program. In a thread it would hold the GIL for seconds, and delay every answer.
"""

import asyncio
import os
import re
import sys
import zlib
from contextlib import suppress

import msgspec
from msgspec import Struct

from sayso.gate.errors import Unavailable
from sayso.gate.masking import mask
from sayso.gate.masking.declared import Secrets
from sayso.gate.masking.invisible import reveal

_SMALL = 20_000  # bytes
_LONGEST_S = 240
MOST_LINES, _LONGEST_LINE = 100, 1000
_COLOUR = re.compile(r"\x1b\[[0-9;:]{0,40}[mK]")


class Readable(Struct):
    text: bytes  # UTF-8
    masked_lines: list[str]  # the first lines in which a guess masked something, as they were


def masked_lines(before: str, after: str) -> list[str]:
    """The lines that masking changed. A long one is cut to the part where the change begins."""
    if before == after:
        return []
    shown, found = after.split("\n"), []
    kept, lines = set(shown), before.split("\n")
    for number, line in enumerate(lines):
        if line not in kept:
            same = len(os.path.commonprefix([line, shown[number]])) if len(lines) == len(shown) else 0  # noqa: RUF071
            start = max(0, same - 100) if len(line) > _LONGEST_LINE else 0
            end = start + _LONGEST_LINE
            found.append(f"{'…' * (start > 0)}{reveal(line[start:end])}{'…' * (len(line) > end)}")
            if len(found) == MOST_LINES:
                break
    return found


async def readable(packed: bytes, size: int, secrets: Secrets) -> Readable:
    """Raises `Unavailable`."""
    if size <= _SMALL:
        return _readable(packed, secrets.forms)
    pipe = asyncio.subprocess.PIPE
    try:
        # -P: a file in the working folder must not take the place of a module.
        child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe)
    except OSError as error:
        raise Unavailable(f"The process that masks a large file could not start: {error}.") from None
    try:
        async with asyncio.timeout(_LONGEST_S):
            output, _ = await child.communicate(msgspec.msgpack.encode((packed, secrets.forms)))
        return msgspec.msgpack.decode(output, type=Readable)
    except (TimeoutError, msgspec.DecodeError):
        raise Unavailable("The process that masks a large file failed, or took too long.") from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()


def _readable(packed: bytes, forms: list[str]) -> Readable:
    text = zlib.decompress(packed).decode("utf-8-sig")
    text = Secrets(forms).hide(_COLOUR.sub("", text).replace("\r\n", "\n"))
    masked = mask(text)
    return Readable(reveal(masked).encode(), masked_lines(text, masked))


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.msgpack.encode(_readable(*msgspec.msgpack.decode(sys.stdin.buffer.read()))))
