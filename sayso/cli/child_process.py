"""Runs an approved command as if the shell had started it."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from sayso.cli.terminal import note
from sayso.cli.wait import on_signals
from sayso.client import Client

if TYPE_CHECKING:
    from sayso.cli.output import Output

CANNOT_START, NOT_FOUND = 126, 127
_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


def find_program(name: str) -> str:
    """Return its path, or exit as a shell would."""
    if not (found := shutil.which(name)):
        note(f"{name!r} is not a program that can be run. There is no shell; for one, use: sh -c '...'")
        sys.exit(NOT_FOUND)
    return found


async def run_and_report(
    client: Client,
    id: str,
    program: str,
    argv: Sequence[str],
    output: "Output | None" = None,
    secrets: Sequence[str] = (),
) -> int:
    ok, detail, code = await _run(program, argv, output)
    printed = await _tail_of(output, argv, secrets) if output else ""
    await _unless_signalled(client.report(id, ok, detail, output=printed))
    return code


async def _tail_of(output: "Output", argv: Sequence[str], secrets: Sequence[str]) -> str:
    from sayso.cli.output.tail import known_secrets, tail

    await _unless_signalled(output.drain())
    data, is_cut = output.end()
    return tail(data, is_cut=is_cut, secrets={*secrets, *known_secrets(argv, os.environ)})


async def _unless_signalled(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    on_signals(_FORWARDED, lambda number: task.cancel())
    await asyncio.wait([task])


async def _run(program: str, argv: Sequence[str], output: "Output | None") -> tuple[bool | None, str, int]:
    def forward(number: signal.Signals) -> None:
        # The terminal has already sent this signal to the command. Many programs force a quit on a second Ctrl-C.
        if not (number.name in _FROM_THE_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    on_signals(_FORWARDED, forward)
    stdout, stderr = (output.stdout, output.stderr) if output else (None, None)
    try:
        # Start it without an await, so that no signal handler runs before `child` is set. It inherits our files.
        child = subprocess.Popen(argv, executable=program, close_fds=False, stdout=stdout, stderr=stderr)  # noqa: ASYNC220
    except OSError as error:
        note(f"Cannot start {program}: {error.strerror}.")
        return False, f"could not start: {error.strerror}", CANNOT_START
    if output:
        output.start()
    status = await asyncio.to_thread(child.wait)
    if status < 0:
        return None, f"killed by signal {-status}", 128 - status
    return status == 0, f"exit status {status}", status


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
