"""The exit status of a command that asks or calls the server."""

import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, NoReturn

import click

from sayso.cli.terminal import harmless
from sayso.gate.errors import Refused

if TYPE_CHECKING:
    from sayso.gate.request import Decision

UNREACHABLE, STILL_PENDING = 13, 14
_EXIT_CODES = {"person": 10, "rule": 10, "expired": 11, "cancelled": 12, "undeliverable": UNREACHABLE}
EXIT_CODES_HELP = "10 no or denied by a rule, 11 expired, 12 cancelled, 13 undeliverable or unreachable, 2 wrong usage."


def exit_code(decision: "Decision") -> int:
    if decision:
        return 0
    if decision.status == "pending":
        return STILL_PENDING
    # If another caller collected the approval, nobody said no, so it counts as cancelled.
    return _EXIT_CODES[decision.cause if decision.status == "denied" and decision.cause else "cancelled"]


def exit_with(work: Coroutine[Any, Any, int]) -> NoReturn:
    import asyncio

    try:
        sys.exit(asyncio.run(work))
    except Refused as error:
        raise click.UsageError(harmless(str(error))) from None
