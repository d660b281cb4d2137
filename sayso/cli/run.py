"""`sayso run`. The client is imported inside the command, so that `--help` is quick."""

import os
import shutil
import sys
from typing import Any

import click

from sayso.cli.exit_status import EXIT_CODES_HELP, exit_code, exit_with
from sayso.cli.options import client_options, given_options, request_options
from sayso.cli.terminal import note, print_json

NOT_FOUND = 127


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=f"Exit status: the command's own after a yes; otherwise {EXIT_CODES_HELP}",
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

    from sayso.cli.child_process import run_and_report
    from sayso.cli.pins import Pins
    from sayso.cli.pins.scripts import Scripts
    from sayso.cli.wait import DecisionWait

    if odd := [each for each in pinned if not os.path.isfile(each)]:
        raise click.BadParameter(f"{odd[0]!r} is not a regular file, so it cannot be read twice.", param_hint="--pin")
    # Resolve the program now, so that the file on the card is the one that runs, even if PATH gains another meanwhile.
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
    options["shell"] = "command"
    if pins.shown:
        args["pinned"] = pins.shown
    options["summary"] = options["summary"] or f"Run {os.path.basename(program)} on {host}"

    async def wait() -> int:
        waiting = DecisionWait(lease, patience, pins.find_change)
        decision = await waiting.decision(waiting.client.ask_to_run(tool, args, **given_options(options)))
        if as_json:
            print_json(decision, err=True)
        return await run_and_report(waiting.client, decision.id, program, command) if decision else exit_code(decision)

    exit_with(wait())
