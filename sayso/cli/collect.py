"""`sayso wait`. The client is imported inside the command, so that `--help` is quick."""

from typing import Any

import click

from sayso.cli.exit_status import EXIT_CODES_HELP, UNREACHABLE, exit_with
from sayso.cli.options import Duration, json_option, patience_option
from sayso.cli.terminal import note
from sayso.gate.errors import SaysoError, UnknownRequest


class _DurationOrZero(Duration):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        return 0 if value in ("0", "0s") else super().convert(value, param, ctx)


@click.command(epilog=f"Exit status: 0 yes or answered, 14 timed out or interrupted, {EXIT_CODES_HELP}")
@click.argument("id")
@click.option("--timeout", type=_DurationOrZero(), help="Stop waiting after this, as in 0 or 5 min. It stays open.")
@patience_option
@json_option
def wait(id: str, timeout: float | None, patience: float, as_json: bool) -> None:
    """Collect the decision on a request from `ask --no-wait`."""
    from sayso.cli.wait import DecisionWait, print_decision
    from sayso.gate.request import Decision

    async def collect() -> int:
        waiting = DecisionWait(30, patience)
        try:
            decision = await waiting.decision(waiting.client.wait(id.strip().lower(), timeout=timeout))
        except UnknownRequest:
            raise click.BadParameter("give the id that `sayso ask --no-wait` printed.", param_hint="ID") from None
        except SaysoError as error:
            note(str(error))
            return UNREACHABLE
        if not decision.id:  # a signal ended the wait, which does not cancel the request
            decision = Decision(id=id, status="pending", cause=None, reason=decision.reason)
            note(f"To go on, run: sayso wait {id}")
        return print_decision(decision, as_json)

    exit_with(collect())
