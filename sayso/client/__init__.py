"""`Client`: asks a running Sayso server, from any other process."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from cachetools import LRUCache

from sayso.api_models import Brief, Cancel, Filter, Page, Report, RequestView
from sayso.client.guard import GuardOptions, blocking, guarded, own_loop
from sayso.client.heartbeat import Heartbeat
from sayso.client.remote_ask import FINAL_CALL_S, RemoteAsk
from sayso.client.transport import Transport
from sayso.gate.asking import MAX_TEXT, Ask, Asker, Options, make_ask
from sayso.gate.errors import Refused, SaysoError, UnknownRequest
from sayso.gate.request import Decision, Status
from sayso.settings import Settings

if TYPE_CHECKING:
    from sayso.client.presence import Presence

log = logging.getLogger("sayso")
Function = TypeVar("Function", bound=Callable[..., Any])


class Client(Asker):
    """Asks a running Sayso server for approvals, from any process.

    Any failure while asking gives a denial that says why. One client can serve many threads and event loops. Inside
    `async with`, its calls share their connections.

    Args:
        url: The server's address. Default: SAYSO_URL.
        token: An API token's secret. Default: SAYSO_TOKEN.
        lease: If this process dies, the server withdraws its requests after this many seconds.
        patience: How many seconds to keep trying to store a request, to report a result or to read.
        on_submit: Called with each request once the server has stored it.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        lease: float = 30.0,
        patience: float = 30.0,
        on_submit: Callable[[RequestView], object] | None = None,
    ) -> None:
        make_ask({}, tool="-", lease_s=lease)  # checks the lease against the server's own bounds
        if not patience >= 0:
            raise Refused(f"`patience` is a number of seconds, not {patience!r}.")
        if url is None or token is None:
            settings = Settings.load()
            url, token = settings.url if url is None else url, settings.token if token is None else token
        self._transport = Transport(url, token)
        self._lease_s, self._patience_s, self._on_submit = lease, patience, on_submit
        self._heartbeat = Heartbeat(self._transport, lease)
        self._final_calls: set[asyncio.Task[None]] = set()
        # The holder id for each request id. A report carries it, so that of two callers that share a key, only the one
        # that got the approval can report a result.
        self._holders: LRUCache[str, str] = LRUCache(10_000)
        self._holders_lock = threading.Lock()

    async def __aenter__(self) -> Self:
        self._transport.acquire()
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Wait briefly for withdrawals and reports that are still being sent for cancelled callers."""
        loop = asyncio.get_running_loop()
        try:
            if unfinished := [task for task in tuple(self._final_calls) if task.get_loop() is loop]:
                await asyncio.wait(unfinished, timeout=FINAL_CALL_S)
        finally:
            await self._transport.release()

    async def _ask(self, ask: Ask, *, reports: bool = False, presence: "Presence | None" = None) -> Decision:
        remote = RemoteAsk(self._transport, ask, self._lease_s, reports=reports, presence=presence)
        try:
            decision = await remote.run(self._patience_s, self._on_submit)
        except Exception as error:
            await self._finish_even_if_cancelled(remote.withdraw())
            reason = str(error) if isinstance(error, SaysoError) else f"Asking failed: {error!r}"
            return Decision.failure(reason, id=remote.id)
        except (asyncio.CancelledError, KeyboardInterrupt, SystemExit):
            await self._finish_even_if_cancelled(remote.withdraw())
            raise
        self._remember(decision, remote.holder)
        has_card = decision.cause != "rule" or decision.changes  # a rule can approve an edit, which has a card
        if reports and decision.granted and has_card:
            self._heartbeat.start(decision.id, remote.holder)
        return decision

    async def submit(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> str:
        """Store a request and return its id, without waiting. Any process with this token can `wait` for it.

        It takes the same options as `ask`. Raises `Refused` if the input is wrong, or `SaysoError` if the server does
        not take it.
        """
        return await self._submit(make_ask(options, tool=tool, args=args))

    async def submit_question(self, text: str, choices: Sequence[str] | None = None, **options: Unpack[Options]) -> str:
        """Like `submit`, for a `question`."""
        return await self._submit(make_ask(options, question=text, choices=choices))

    async def _submit(self, ask: Ask) -> str:
        from sayso.client.later import submit

        view = await submit(self._transport, ask, self._patience_s)
        if self._on_submit:
            self._on_submit(view)
        return view.id

    async def wait(self, id: str, *, timeout: float | timedelta | str | None = None) -> Decision:
        """Wait for a submitted request's decision, and collect its approval. It is true for only one caller.

        After `timeout`, which may be 0, the decision is false and its `status` is `pending`. Leaving the wait does not
        cancel the request. Raises `SaysoError` if the id is unknown or the server cannot be reached.
        """
        from sayso.client.later import RemoteWait

        remote = RemoteWait(self._transport, id, _path(id), timeout)
        try:
            decision = await remote.run(self._patience_s)
        except (Exception, asyncio.CancelledError, KeyboardInterrupt, SystemExit):
            await self._finish_even_if_cancelled(remote.leave())
            raise
        self._remember(decision, remote.holder)
        return decision

    async def hand_back(self, id: str, reason: str) -> None:
        """Withdraw a submitted request, or return an approval that this client was granted but has not used."""
        body = Cancel(holder=self._holder(id), reason=_storable(reason))

        async def send() -> None:
            try:
                await self._transport.call_with_retries(
                    f"{_path(id)}/cancel", Brief, FINAL_CALL_S, body=body, brief=True
                )
            except SaysoError as error:
                log.error("The approval of request %s went unused, and its card does not say so: %s", id, error)
            finally:
                self._heartbeat.stop(id)

        await self._finish_even_if_cancelled(send())

    async def report(self, id: str, ok: bool | None, detail: str = "", *, output: str = "", bypass: str = "") -> None:
        """Report how an approved action ended, for its card and the audit trail.

        `ok` is True if it succeeded, False if it failed, and None if it was interrupted. If the report cannot be
        delivered, that is logged and not raised. `output`, of up to 4,000 characters, is posted in the thread.
        If the action may have run without this approval, `bypass` says how, and the card then says that it ran.
        """
        body = Report(
            ok=ok, detail=_storable(detail), output=_storable(output), bypass=_storable(bypass), holder=self._holder(id)
        )
        patience_s = min(self._patience_s, FINAL_CALL_S) if ok is None else self._patience_s

        async def send() -> None:
            try:
                await self._transport.call_with_retries(f"{_path(id)}/result", Brief, patience_s, body=body, brief=True)
            except SaysoError as error:  # the action has run; if we raised, the caller might run it again
                log.error("The result of request %s was not reported: %s", id, error)
            finally:
                self._heartbeat.stop(id)

        await self._finish_even_if_cancelled(send())

    def ask_sync(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Decision:
        """Like `ask`, but blocks until there is a decision. Raises `SaysoError` inside a running event loop."""
        with own_loop() as loop:
            return loop.run(self.ask(tool, args, **options))

    def submit_sync(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> str:
        """Like `submit`, for code with no event loop."""
        with own_loop() as loop:
            return loop.run(self.submit(tool, args, **options))

    def wait_sync(self, id: str, *, timeout: float | timedelta | str | None = None) -> Decision:
        """Like `wait`, for code with no event loop."""
        with own_loop() as loop:
            return loop.run(self.wait(id, timeout=timeout))

    def hand_back_sync(self, id: str, reason: str) -> None:
        """Like `hand_back`, for code with no event loop."""
        with own_loop() as loop:
            loop.run(self.hand_back(id, reason))

    def report_sync(self, id: str, ok: bool | None, detail: str = "", *, output: str = "") -> None:
        """Like `report`, for code with no event loop."""
        with own_loop() as loop:
            loop.run(self.report(id, ok, detail, output=output))

    def approved_sync(
        self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> AbstractContextManager[Decision]:
        """Like `approved`, for a plain `with` in code with no event loop."""
        return blocking(self.approved(tool, args, **options))

    def running_sync(self, decision: Decision) -> AbstractContextManager[None]:
        """Like `running`, for a plain `with` in code with no event loop."""
        return blocking(self.running(decision))

    @overload
    def guard(self, function: Function, /, **options: Unpack[GuardOptions]) -> Function: ...
    @overload
    def guard(self, /, **options: Unpack[GuardOptions]) -> Callable[[Function], Function]: ...
    def guard(self, function: Any = None, /, **options: Unpack[GuardOptions]) -> Any:
        """Decorate a function, plain or async, so that each call needs an approval.

        Write `@guard`, or `@guard(channel="#ops")` with any option of `ask`. The card shows the call's arguments. After
        a yes the function runs, and its success or failure is reported. Otherwise the call raises `Denied`.

        Args:
            tool: The action's name, which rules match. Default: the function's qualified name.
            summary: What the card says. Default: the first line of the function's docstring.
            omit: The names of parameters to leave off the card.
        """

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            return guarded(self, self.hand_back, function, options)

        return decorate if function is None else decorate(function)

    async def get(self, id: str) -> RequestView:
        """Return the request with this id, with its secrets masked. Raises `SaysoError` if it cannot be read."""
        return await self._transport.call_with_retries(_path(id), RequestView, self._patience_s)

    async def page(
        self, *, status: Status | None = None, code: str | None = None, before: str | None = None, limit: int = 50
    ) -> Page:
        """List the requests that this token may see, newest first.

        `status` and `code` filter them. For the next page, pass the result's `next` as `before`. Raises `SaysoError` if
        they cannot be read.
        """
        query = Filter(status=status, code=code, before=before, limit=limit)
        return await self._transport.call_with_retries("v1/requests", Page, self._patience_s, query=query)

    def _remember(self, decision: Decision, holder: str) -> None:
        if decision.status == "approved":
            with self._holders_lock:
                if decision.granted or decision.id not in self._holders:
                    self._holders[decision.id] = holder

    def _holder(self, id: str) -> str | None:
        with self._holders_lock:
            return self._holders.get(id)

    async def _finish_even_if_cancelled(self, work: Coroutine[Any, Any, None]) -> None:
        """Wait for the work. If the caller is cancelled, the work goes on until its own time limit."""
        task = asyncio.create_task(work)
        self._final_calls.add(task)
        task.add_done_callback(self._final_calls.discard)
        await asyncio.shield(task)


def _storable(text: str) -> str:
    return text[:MAX_TEXT].encode(errors="replace").decode()


def _path(id: str) -> str:
    if not (id.isascii() and id.isalnum()):
        raise UnknownRequest(id)
    return f"v1/requests/{id}"
