"""`sayso run --output`: passes a command's output on as it comes, and keeps the end of it."""

import asyncio
import os
import select
import termios
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

_KEPT = 256 * 1024  # far more than is posted, so that a secret is whole when it is masked
_READ = 1024 * 1024
_POLL_S = 0.05
_LINGER_S = 0.3  # something that the command left running may keep its output open for ever


class Output:
    """Give `stdout` and `stderr` to the command. Then call `start` and, once it has ended, `drain`."""

    def __init__(self) -> None:
        self._kept, self._total = bytearray(), 0
        self._lock, self._ended = threading.Lock(), threading.Event()
        # If both streams go to one place, they share a channel, which keeps their order.
        targets = (1,) if os.path.sameopenfile(1, 2) else (1, 2)
        self._channels = {target: _channel_like(target) for target in targets}
        self.stdout, self.stderr = self._channels[1][1], self._channels[targets[-1]][1]
        self._copies: list[Future[None]] = []

    def start(self) -> None:
        for target, (source, sink) in self._channels.items():
            os.close(sink)
            self._copies.append(done := Future[None]())
            done.set_running_or_notify_cancel()
            # A daemon, so that a reader that has stopped reading cannot keep an interrupted `sayso` from exiting.
            threading.Thread(target=self._copy, args=(source, target, done), daemon=True).start()

    async def drain(self) -> None:
        self._ended.set()
        await asyncio.gather(*map(asyncio.wrap_future, self._copies))

    def end(self) -> tuple[bytes, bool]:
        """The last bytes, and whether there were more before them."""
        with self._lock:
            return bytes(self._kept), self._total > len(self._kept)

    def _copy(self, source: int, target: int, done: Future[None]) -> None:
        waited_s, late_bytes = 0.0, 0
        # A terminal's end of file is an error too. If the target has closed, the command now finds its output closed.
        with suppress(OSError):
            while waited_s < _LINGER_S and late_bytes < _READ:
                has_ended, began = self._ended.is_set(), time.monotonic()
                is_ready = select.select([source], [], [], _POLL_S)[0]
                waited_s += has_ended * (time.monotonic() - began)
                if is_ready:
                    if not (data := os.read(source, _READ)):
                        break
                    late_bytes += has_ended * len(data)
                    self._keep(data)
                    _write(target, data)
                elif os.isatty(source):
                    _copy_size(target, source)
        os.close(source)
        done.set_result(None)

    def _keep(self, data: bytes) -> None:
        with self._lock:
            self._total += len(data)
            self._kept += data
            del self._kept[:-_KEPT]


def _channel_like(target: int) -> tuple[int, int]:
    """A terminal for a terminal, since a program that writes to a pipe holds its output back and drops its colours."""
    if not os.isatty(target):
        return os.pipe()
    source, sink = os.openpty()
    modes = termios.tcgetattr(sink)
    modes[1] &= ~termios.OPOST  # the real terminal converts line ends
    termios.tcsetattr(sink, termios.TCSANOW, modes)
    _copy_size(target, source)
    return source, sink


def _copy_size(real: int, ours: int) -> None:
    with suppress(termios.error):  # it has hung up
        termios.tcsetwinsize(ours, termios.tcgetwinsize(real))


def _write(target: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(target, left) :]
        except BlockingIOError:
            select.select([], [target], [])
