"""`sayso ask` and `sayso run`. The client is imported late, so that `--help` is quick."""

import json
import os
import shutil
import sys
from collections.abc import Coroutine
from typing import Any, NoReturn

import click

from sayso.cli.options import client_options, given_options, json_option, request_options
from sayso.cli.terminal import PART_OF_TEXT, harmless, note, print_json
from sayso.gate.errors import Refused

NOT_FOUND = 127
_EXIT_CODES = "10 no, 11 expired, 12 cancelled, 13 undeliverable or unreachable, 2 wrong usage."


@click.command(epilog=f"Exit status: 0 yes or answered, {_EXIT_CODES}")
@click.argument("summary")
@click.option("--tool", help="The action's name, which rules match. Default: ask.")
@click.option("--arg", "pairs", metavar="NAME=VALUE", multiple=True, help="An argument to show on the card.")
@click.option("--args", "args_json", metavar="JSON", help="Arguments to show, as one JSON object.")
@click.option("--question", is_flag=True, help="SUMMARY is a question. Print its answer.")
@click.option("--choice", "choices", multiple=True, help="An answer to offer as a button. Implies --question.")
@request_options
@client_options
@json_option
def ask(
    summary: str,
    tool: str | None,
    pairs: tuple[str, ...],
    args_json: str | None,
    question: bool,
    choices: tuple[str, ...],
    lease: float,
    patience: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Ask in Slack, and wait for a yes or an answer."""
    from sayso.cli.waiting import Waiting, exit_code

    args = _arguments(args_json, pairs)
    if not summary.strip():
        raise click.UsageError("SUMMARY is empty. Say what you are asking for.")
    if (question or choices) and (tool or args):
        raise click.UsageError("A question takes no --tool, --arg or --args.")

    async def wait() -> int:
        waiting = Waiting(lease, patience)
        decision = await waiting.decision(
            waiting.client.question(summary, choices, **given_options(options))
            if question or choices
            else waiting.client.ask(tool or "ask", args, **given_options({**options, "summary": summary}))
        )
        if as_json:
            print_json(decision)
        elif decision.answer is not None:
            click.echo(harmless(decision.answer, keep=PART_OF_TEXT))
        return exit_code(decision)

    _exit_with(wait())


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=f"Exit status: the command's own after a yes; otherwise {_EXIT_CODES}",
)
@click.argument("command", nargs=-1, required=True)
@click.option("--summary", help="What the command is for.")
@click.option("--tool", default="run", help="The action's name, which rules match. Default: run.")
@click.option(
    "--pin",
    "pinned",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="Show this file's hash, and run nothing if it changes. The command's script is pinned anyway.",
)
@request_options
@client_options
@click.option("--json", "as_json", is_flag=True, help="Print the decision as JSON on stderr; stdout is the command's.")
def run(
    command: tuple[str, ...],
    tool: str,
    pinned: tuple[str, ...],
    lease: float,
    patience: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Run COMMAND, with no shell, once someone says yes."""
    import socket

    from sayso.cli.pins import Pins
    from sayso.cli.running import run_and_report
    from sayso.cli.scripts import Scripts
    from sayso.cli.waiting import Waiting, exit_code

    if odd := [each for each in pinned if not os.path.isfile(each)]:
        raise click.BadParameter(f"{odd[0]!r} is not a regular file, so it cannot be read twice.", param_hint="--pin")
    # Found now, so that what runs is the file that the card showed, whatever appears on PATH meanwhile.
    if not (found := shutil.which(command[0])):
        note(f"{command[0]!r} is not a program that can be run. There is no shell; for one, use: sh -c '...'")
        sys.exit(NOT_FOUND)
    folder, host = os.getcwd(), socket.gethostname()
    program = os.path.join(folder, found)

    def files() -> list[str]:
        scripts = Scripts(folder)
        scripts.command([os.path.join(folder, found.removeprefix("./")), *command[1:]])
        return [*scripts.found, *(os.path.join(folder, each.removeprefix("./")) for each in pinned)]

    pins = Pins(files)
    args: dict[str, Any] = {"command": command, "program": program, "host": host, "folder": folder}
    if pins.shown:
        args["pinned"] = pins.shown
    options["summary"] = options["summary"] or f"Run {os.path.basename(program)} on {host}"

    async def wait() -> int:
        waiting = Waiting(lease, patience, pins.broken)
        decision = await waiting.decision(waiting.client.ask(tool, args, **given_options(options)))
        if as_json:
            print_json(decision, err=True)
        return await run_and_report(waiting.client, decision.id, program, command) if decision else exit_code(decision)

    _exit_with(wait())


def _arguments(args_json: str | None, pairs: tuple[str, ...]) -> dict[str, Any]:
    try:
        args = {} if args_json is None else json.loads(args_json)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"that is not JSON: {error}.", param_hint="--args") from None
    if not isinstance(args, dict):
        raise click.BadParameter('give a JSON object, as in {"env": "prod"}.', param_hint="--args")
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals) or name in args:
            raise click.BadParameter(f"{pair!r} must be NAME=VALUE, with a name of its own.", param_hint="--arg")
        args[name] = value
    return args


def _exit_with(work: Coroutine[Any, Any, int]) -> NoReturn:
    import asyncio

    try:
        sys.exit(asyncio.run(work))
    except Refused as error:
        raise click.UsageError(harmless(str(error))) from None
