"""Always gives the coding agent an answer in time, because a hook that fails or is late lets the tool run.

A worker thread does the imports and the asking. The main thread only waits, so nothing can keep it from replying.
"""

import asyncio
import os
import re
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NoReturn

from sayso.cli.hook.hosts import PERMISSION, Host, Verdict
from sayso.cli.terminal import PART_OF_TEXT, harmless
from sayso.gate.errors import Refused, SaysoError

if TYPE_CHECKING:
    from sayso.gate.asking import Options

MAX_INPUT_BYTES = 4 * 1024 * 1024
PATIENCE_S = 20.0  # how long the client keeps trying a server that does not answer
FIRST_CONTACT_S = 25.0  # the time limit from the hook's start until the request is stored
WITHDRAW_S = 2.0
_MARGIN_S = 10.0  # between the request's expiry, the hook's deadline and the host's limit
SPARE_S = 2 * _MARGIN_S
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
# Finds the event's name even in invalid JSON, because each event needs its own form of block.
_EVENT = re.compile(rb'"hook_event_name"\s*:\s*"(\w+)"')


def _block(reason: str) -> Verdict:
    return Verdict(False, f"Sayso blocked this: {reason}")


class Responder:
    def __init__(
        self,
        host: Host,
        installed_for: str | None = None,
        limit_s: float | None = None,
        *,
        config: Path | None = None,
        url: str | None = None,
        spared: Sequence[str] = (),
    ) -> None:
        self._config, self._url, self._spared = config, url, spared
        self._host, self._installed_for, self._event = host, installed_for, installed_for
        limit_s = limit_s or host.limit_s
        margin_s = min(_MARGIN_S, limit_s / 4)
        self._wait_s, self.longest_request_s = limit_s - margin_s, limit_s - 2 * margin_s
        self._verdicts: SimpleQueue[Verdict] = SimpleQueue()  # the first one counts
        self._submitted = threading.Event()
        self._withdraw: Callable[[], object] | None = None

    def answer(self, options: Callable[[], "Options"]) -> NoReturn:
        """Ask, print the verdict and exit. If `options` raises, the tool call is blocked."""
        for name in _SIGNALS:
            if number := getattr(signal, name, None):
                signal.signal(number, self._on_signal)
        worker = threading.Thread(target=self._work, args=[options], daemon=True)
        try:
            worker.start()
            verdict = self._first_verdict()
        except Exception as error:
            verdict = _block(f"The hook failed ({error!r}).")
        status = self._reply(verdict)
        if self._withdraw:
            with suppress(RuntimeError):  # it has finished already
                self._withdraw()
            worker.join(min(WITHDRAW_S, (self._wait_s - self.longest_request_s) / 4))
        os._exit(status)  # an ordinary exit would wait for a stuck read or name look-up

    def _on_signal(self, number: int, frame: object) -> None:
        self._verdicts.put(_block(f"The hook was stopped by {signal.Signals(number).name}."))

    def _first_verdict(self) -> Verdict:
        started, parent = time.monotonic(), os.getppid()
        while True:
            with suppress(Empty):
                return self._verdicts.get(timeout=0.1)
            waited_s = time.monotonic() - started
            if not self._submitted.is_set() and waited_s > min(FIRST_CONTACT_S, self._wait_s):
                cause = "The Sayso server did not answer; try `sayso doctor`" if self._withdraw else "No input came"
                return _block(f"{cause} (waited {waited_s:.0f} s).")
            if waited_s > self._wait_s:
                return _block(f"No answer came within {waited_s:.0f} s, and {self._host.title} will not wait longer.")
            if os.getppid() != parent or _nobody_reads():
                return _block(f"{self._host.title} stopped waiting.")

    def _work(self, options: Callable[[], "Options"]) -> None:
        try:
            data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
            named = _EVENT.search(data.partition(b'"tool_input"')[0]) or (not self._event and _EVENT.search(data))
            if named and named[1].decode() in self._host.events:
                self._event = named[1].decode()
            if len(data) > MAX_INPUT_BYTES:
                raise Refused(f"The tool call is over {MAX_INPUT_BYTES >> 20} MiB, too much for anyone to review.")
            self._verdicts.put(asyncio.run(self._ask(data, options())))
        except SaysoError as error:
            self._verdicts.put(_block(str(error)))
        except BaseException as error:
            self._verdicts.put(_block(f"The hook failed ({type(error).__name__}: {error})."))

    async def _ask(self, data: bytes, options: "Options") -> Verdict:
        from sayso.cli.hook.request import ask_about
        from sayso.cli.hook.settings import hook_settings

        settings = hook_settings(self._config, self._url)
        asking = ask_about(self._host, data, options, settings, PATIENCE_S, self._submitted.set, self._spared)
        task = asyncio.ensure_future(asking)
        self._withdraw = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
        return await task

    def _reply(self, verdict: Verdict) -> int:
        """Print the verdict, and return the exit status.

        A block uses both JSON and status 2, if the event reads both.
        """
        # If the event is unknown, use the JSON form of the only event that ignores the exit status.
        _write(1, self._host.reply(self._event or self._host.events[-1], verdict))
        if verdict.allowed:
            return 0
        _write(2, harmless(verdict.reason, keep=PART_OF_TEXT))
        return 0 if PERMISSION in (self._event, self._installed_for) else 2


def _write(descriptor: int, text: str) -> None:
    with suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
        stream.write(f"{text}\n".encode(errors="replace") if text else b"")


def _nobody_reads() -> bool:
    """Whether our output's reader has gone. This detects a dead host even if the shell that started us is alive."""
    if sys.platform == "win32":
        return False
    watch = select.poll()
    watch.register(1, select.POLLERR | select.POLLHUP)
    return any(flags & (select.POLLERR | select.POLLHUP) for _, flags in watch.poll(0))
