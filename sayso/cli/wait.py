"""A command's wait for its decision: what it shows meanwhile, and how a signal ends it."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import click

from sayso.api_models import RequestView
from sayso.cli.api import display_name
from sayso.cli.exit_status import UNREACHABLE, exit_code
from sayso.cli.terminal import PART_OF_TEXT, format_seconds, harmless, note, print_json
from sayso.client import Client
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.request import Decision

_INTERRUPTED = "The wait was interrupted."
_REFRESH_S = 5
_ERASE_LINE = "\r\x1b[K"


def on_signals(names: Iterable[str], handler: Callable[[signal.Signals], object]) -> None:
    for name in names:
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            with suppress(NotImplementedError):  # Windows, where Ctrl-C cancels the task instead
                asyncio.get_running_loop().add_signal_handler(number, handler, number)


class DecisionWait:
    def __init__(self, lease: float, patience: float, final_check: Callable[[], str | None] | None = None) -> None:
        """`final_check` is the last step after a yes. If it returns a reason, the approval is handed back unused."""
        self._final_check = final_check
        self._stored: asyncio.Future[RequestView] = asyncio.get_running_loop().create_future()
        self.client = Client(lease=lease, patience=patience, on_submit=self._submitted)
        self._counting = False

    async def decision(self, asking: Awaitable[Decision]) -> Decision:
        ask, progress = asyncio.create_task(self._with_decider(asking)), asyncio.create_task(self._show_progress())

        def interrupt(number: signal.Signals) -> None:
            if not ask.cancel():  # the wait has just ended, so pass the signal on to the next step
                signal.raise_signal(number)

        on_signals(("SIGINT", "SIGTERM", "SIGHUP"), interrupt)
        try:
            decision, decider = await ask
        except asyncio.CancelledError:
            id = self._stored.result().id if self._stored.done() else ""
            decision, decider = Decision.failure(_INTERRUPTED, id=id, cause="cancelled"), None
        finally:
            progress.cancel()
            if self._counting:
                click.echo(_ERASE_LINE, nl=False, err=True)
        note(_outcome(decision, decider))
        return decision

    async def _with_decider(self, asking: Awaitable[Decision]) -> tuple[Decision, str | None]:
        decision = await asking
        try:
            decider = None if decision.cause == "rule" else decision.by and await display_name(decision.id, decision.by)
            # In a thread, so that Ctrl-C still works while a large file is read.
            if decision and self._final_check and (reason := await asyncio.to_thread(self._final_check)):
                await self.client.hand_back(decision.id, reason)
                return Decision.failure(f"{reason} Nothing ran; ask again.", id=decision.id, cause="cancelled"), None
            return decision, decider
        except asyncio.CancelledError:
            if not decision:  # a denial is still the result, even after an interruption
                return decision, decision.by
            if not decision.granted:
                raise
            await self.client.hand_back(decision.id, _INTERRUPTED)
            return Decision.failure(_INTERRUPTED, id=decision.id, cause="cancelled"), None

    def _submitted(self, view: RequestView) -> None:
        self._stored.set_result(view)
        if view.status == "pending":
            left = "no deadline" if view.seconds_left is None else f"{format_seconds(view.seconds_left)} left"
            note(f"Waiting for {view.code} in Slack ({left}). Ctrl-C withdraws it.")

    async def _show_progress(self) -> None:
        view = await asyncio.shield(self._stored)
        pause_s = 0.05
        while view.status == "pending" and not view.link:  # the card is posted just after the request is stored
            await asyncio.sleep(pause_s := min(pause_s * 2, _REFRESH_S))
            view = await self._refreshed(view)
        if view.link:
            note(view.link)
        while sys.stderr.isatty() and view.seconds_left:
            self._counting = True
            for passed_s in range(_REFRESH_S):
                left = format_seconds(max(0, view.seconds_left - passed_s))
                click.echo(f"{_ERASE_LINE}{harmless(view.code)}: {left} left", nl=False, err=True)
                await asyncio.sleep(1)
            view = await self._refreshed(view)  # an approver may have extended it

    async def _refreshed(self, view: RequestView) -> RequestView:
        try:
            return await self.client.get(view.id)
        except SaysoError:  # the wait itself reports an outage
            return view


def print_decision(decision: Decision, as_json: bool) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(decision)
    elif decision.answer is not None:
        click.echo(harmless(decision.answer, keep=PART_OF_TEXT))
    return exit_code(decision)


async def print_id(submit: Callable[[Client], Awaitable[str]], patience: float, as_json: bool) -> int:
    """Submit a request, and return the exit status. It is 0 unless the request was denied at once."""
    stored: list[RequestView] = []
    try:
        await submit(Client(patience=patience, on_submit=stored.append))
    except Refused:
        raise
    except SaysoError as error:
        note(str(error))
        return UNREACHABLE
    [view] = stored
    if as_json:
        print_json(view)
    else:
        click.echo(harmless(view.id))
    if view.status == "denied":
        note(view.reason or "Denied.")
        return exit_code(Decision.failure("", cause=view.cause or "cancelled"))
    note(f"Stored as {view.code}. Act only after `sayso wait {view.id}` succeeds.")
    return 0


def _outcome(decision: Decision, decider: str | None) -> str:
    if decision and decider:
        return f"{decision.status.capitalize()} by {decider}."
    if decision.status == "denied" and decider:
        return f"Denied by {decider}: {decision.reason}"
    return decision.reason or "Denied."
