"""`sayso wait` and `sayso cancel`. The client is imported inside each command, so that `--help` is quick."""

import sys
from typing import TYPE_CHECKING

import click

from sayso.cli.api import make_transport, run_or_exit
from sayso.cli.exit_status import EXIT_CODES_HELP, UNREACHABLE, exit_code, exit_with
from sayso.cli.options import json_option, patience_option
from sayso.cli.terminal import describe_state, note, print_json
from sayso.gate.errors import Refused, SaysoError

if TYPE_CHECKING:
    from sayso.api_models import RequestView
    from sayso.gate.request import Decision

_ID_LENGTH = 32


def _read_id(ctx: click.Context, param: click.Parameter, given: str) -> str:
    id = given.strip().lower()
    if not (len(id) == _ID_LENGTH and id.isascii() and id.isalnum()):  # a card's code repeats across threads
        raise click.BadParameter("give the id that `sayso ask --no-wait` printed. `sayso list` shows it too.")
    return id


_id_argument = click.argument("id", callback=_read_id)


@click.command(
    epilog=f"Exit status: 0 yes or answered, or COMMAND's own, 14 timed out or interrupted, {EXIT_CODES_HELP}"
)
@_id_argument
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--timeout", metavar="DURATION", help="Stop waiting after this, as in 0 or 5 min. It stays open.")
@patience_option
@json_option
def wait(id: str, command: tuple[str, ...], timeout: str | None, patience: float, as_json: bool) -> None:
    """Collect the decision on a request from `ask --no-wait`.

    With COMMAND, run it after a yes, with no shell, and put its exit status on the card. --json then prints on stderr.
    """
    from sayso.cli.child_process import find_program, run_and_report
    from sayso.cli.wait import DecisionWait, print_decision
    from sayso.client import Client
    from sayso.gate.request import Decision

    program = find_program(command[0]) if command else None  # first, or a typing slip would use the approval up

    async def decided(client: Client) -> "Decision":
        _check_fit(await client.get(id), runs=bool(command), as_json=as_json)
        return await client.wait(id, timeout=timeout)

    async def collect() -> int:
        waiting = DecisionWait(30, patience)
        try:
            decision = await waiting.decision(decided(waiting.client))
        except Refused:
            raise
        except SaysoError as error:
            note(str(error))
            return UNREACHABLE
        if not decision.id:  # a signal ended the wait, which does not cancel the request
            decision = Decision(id=id, status="pending", cause=None, reason=decision.reason)
            note(f"It is still open. To withdraw it, run: sayso cancel {id}")
        if not program:
            return print_decision(decision, as_json)
        if as_json:
            print_json(decision, err=True)
        return await run_and_report(waiting.client, id, program, command) if decision else exit_code(decision)

    exit_with(collect())


def _check_fit(request: "RequestView", *, runs: bool, as_json: bool) -> None:
    if runs and request.question is not None:
        raise Refused("That request is a question, and an answer approves no command.")
    if request.editable and (runs or not as_json):  # or the script would act on the arguments from before an edit
        raise Refused("An approver may edit that request. Wait with --json and no command, and act on its `changes`.")


@click.command(epilog="Exit status: 0 withdrawn, 1 too late or refused, 13 unreachable, 2 wrong usage.")
@_id_argument
@click.option("--reason", default="", help="Why, for the card.")
@patience_option
def cancel(id: str, reason: str, patience: float) -> None:
    """Withdraw a request, or its uncollected approval."""
    from sayso.api_models import Cancel, RequestView

    path, body = f"v1/requests/{id}/cancel", Cancel(reason=reason.encode(errors="backslashreplace").decode())
    request = run_or_exit(lambda: make_transport().call_with_retries(path, RequestView, patience, body=body))
    stopped = (request.status == "denied" or request.run == "unused") and not request.bypassed
    note(f"{request.code} {'is closed' if stopped else 'can no longer be withdrawn'}: {describe_state(request)}.")
    sys.exit(0 if stopped else 1)
