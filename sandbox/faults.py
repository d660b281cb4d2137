"""Web API failures and delays that a test injects."""

import asyncio
import contextlib
from dataclasses import dataclass

from .models import Call

LONGEST_HOLD = 120.0


@dataclass(slots=True, eq=False)
class Fault:
    method: str
    error: str
    status: int
    retry_after: float | None
    after: bool
    drop: bool
    body: str | None
    times: int | None
    channel: str | None
    thread: str | None


class Hold:
    """One call whose response is kept back until `release`, or for `LONGEST_HOLD` seconds."""

    def __init__(self, method: str, after: bool, channel: str | None, thread: str | None) -> None:
        self.method, self.after, self.channel, self.thread = method, after, channel, thread
        self.call: Call | None = None
        self._reached = asyncio.Event()
        self._released = asyncio.Event()

    async def reached(self, timeout: float = 10) -> Call:
        try:
            await asyncio.wait_for(self._reached.wait(), timeout)
        except TimeoutError:
            raise TimeoutError(f"The app did not call {self.method} within {timeout:g} s") from None
        assert self.call is not None
        return self.call

    def release(self) -> None:
        self._released.set()

    async def keep(self) -> None:
        self._reached.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._released.wait(), LONGEST_HOLD)


class Faults:
    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._holds: list[Hold] = []

    def fail(
        self,
        method: str,
        error: str = "internal_error",
        *,
        status: int = 200,
        retry_after: float | None = None,
        after: bool = False,
        drop: bool = False,
        body: str | None = None,
        times: int | None = 1,
        channel: str | None = None,
        thread: str | None = None,
    ) -> None:
        """Fail the next `times` calls of `method`; with `times=None`, all until healed.

        `method` may also be "*" for any, "response_url" or "upload_url". `retry_after` makes the reply an HTTP 429,
        `body` replaces its JSON, and `drop` cuts the connection instead. With `after`, the call is applied first.
        `channel` and `thread` (a post's `thread_ts`) narrow which calls fail.
        """
        if retry_after is not None and status == 200:
            status = 429
        if status == 429 and error == "internal_error":
            error = "ratelimited"
        if times is None or times > 0:
            self._faults.append(Fault(method, error, status, retry_after, after, drop, body, times, channel, thread))

    def hold(self, method: str, after: bool = True, *, channel: str | None = None, thread: str | None = None) -> Hold:
        """Keep back the next call's response. With `after=False` the call is applied only on release."""
        self._holds.append(Hold(method, after, channel, thread))
        return self._holds[-1]

    def heal(self) -> None:
        for hold in self._holds:
            hold.release()
        self._holds.clear()
        self._faults.clear()

    def take_fault(self, call: Call) -> Fault | None:
        fault = next((fault for fault in self._faults if _matches(fault, call)), None)
        if fault and fault.times is not None:
            fault.times -= 1
            if not fault.times:
                self._faults.remove(fault)
        return fault

    def take_hold(self, call: Call) -> Hold | None:
        hold = next((hold for hold in self._holds if hold.call is None and _matches(hold, call)), None)
        if hold:
            hold.call = call
        return hold


def _matches(rule: Fault | Hold, call: Call) -> bool:
    channel = call.params.get("channel") or call.params.get("channel_id")
    is_there = rule.channel in (None, channel) and rule.thread in (None, call.params.get("thread_ts"))
    return rule.method in ("*", call.method) and is_there
