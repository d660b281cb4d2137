"""`sayso run`. The client is imported inside the command, so that `--help` is quick."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from sayso.cli.exit_status import EXIT_CODES_HELP, exit_code, exit_with
from sayso.cli.options import (
    client_options,
    evidence_options,
    given_options,
    named_argument_options,
    read_arguments,
    read_evidence,
    request_options,
)
from sayso.cli.terminal import print_json
from sayso.gate.errors import Refused

if TYPE_CHECKING:
    from sayso.cli.output import Output

_OWN_ARGUMENTS = {"command", "program", "host", "folder", "pinned", "pinnedbysayso"}


def _bare(name: str) -> str:
    """Without what a reader would overlook: letter case, spaces, marks and wide letters."""
    from unicodedata import normalize

    return "".join(filter(str.isalnum, normalize("NFKD", name).casefold()))


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=f"Exit status: the command's own after a yes; otherwise {EXIT_CODES_HELP}",
)
@click.argument("command", nargs=-1, required=True)
@click.option("--summary", help="What the command is for.")
@click.option("--tool", default="run", help="The action's name, which rules match. Default: run.")
@named_argument_options
@evidence_options
@click.option("--output", "posts_output", is_flag=True, help="Post the end of its output in the thread, masked.")
@request_options
@client_options
@click.option("--json", "as_json", is_flag=True, help="Print the decision as JSON on stderr; stdout is the command's.")
def run(
    command: tuple[str, ...],
    tool: str,
    pairs: tuple[str, ...],
    args_json: str | None,
    posts_output: bool,
    lease: float,
    patience: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Run COMMAND, with no shell, once someone says yes."""
    import socket

    from sayso.cli.child_process import find_program, run_and_report
    from sayso.cli.pins.scripts import Scripts
    from sayso.cli.wait import DecisionWait
    from sayso.gate.pins import Pins

    more, pinned = read_arguments(args_json, pairs), options.pop("pins")
    if taken := [name for name in more if _bare(name) in _OWN_ARGUMENTS]:
        raise click.BadParameter(f"{taken[0]!r} is for Sayso to fill in. Choose another name.", param_hint="--arg")
    if odd := [each for each in pinned if not os.path.isfile(each)]:
        raise click.BadParameter(f"{odd[0]!r} is not a regular file, so it cannot be read twice.", param_hint="--pin")
    # Resolve the program now, so that the file on the card is the one that runs, even if PATH gains another meanwhile.
    found = find_program(command[0])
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
    args |= more
    read_evidence(options, keep_stdin=True)
    options["summary"] = options["summary"] or f"Run {os.path.basename(program)} on {host}"

    output = _output() if posts_output else None
    secrets = _declared_secrets(args, options.get("secret") or ()) if output else []

    async def wait() -> int:
        waiting = DecisionWait(lease, patience, pins.find_change)
        decision = await waiting.decision(waiting.client.ask_to_run(tool, args, **given_options(options)))
        if as_json:
            print_json(decision, err=True)
        return (
            await run_and_report(waiting.client, decision.id, program, command, output, secrets)
            if decision
            else exit_code(decision)
        )

    exit_with(wait())


def _output() -> "Output":
    if os.name != "posix":
        raise click.UsageError("--output needs Linux or macOS.")
    from sayso.cli.output import Output

    return Output()


def _declared_secrets(args: dict[str, Any], names: Sequence[str]) -> list[str]:
    from sayso.gate.masking.declared import Secrets

    try:
        return [form for form in Secrets.of(args, names).forms if len(form) > 3]  # the server hides shorter ones
    except Refused:  # asking is refused too, and says why
        return []
