"""`sayso ask`. The client is imported inside the command, so that `--help` is quick."""

from typing import Any

import click

from sayso.cli.exit_status import EXIT_CODES_HELP, exit_with
from sayso.cli.options import (
    argument_options,
    client_options,
    evidence_options,
    given_options,
    json_option,
    read_arguments,
    read_evidence,
    request_options,
)


@click.command(epilog=f"Exit status: 0 yes or answered, {EXIT_CODES_HELP}")
@click.argument("summary")
@click.option("--tool", help="The action's name, which rules match. Default: ask.")
@argument_options
@click.option("--question", is_flag=True, help="SUMMARY is a question. Print its answer.")
@click.option("--choice", "choices", multiple=True, help="An answer to offer as a button. Implies --question.")
@click.option("--no-wait", is_flag=True, help="Print the request's id for `sayso wait`. Exit 0 is then not a yes.")
@evidence_options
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
    no_wait: bool,
    lease: float,
    patience: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Ask in Slack, and wait for a yes or an answer."""
    from sayso.cli.wait import DecisionWait, print_decision, print_id

    args = read_arguments(args_json, pairs)
    if not summary.strip():
        raise click.UsageError("SUMMARY is empty. Say what you are asking for.")
    if (question or choices) and (tool or args):
        raise click.UsageError("A question takes no --tool, --arg or --args.")
    if no_wait and options["pins"]:
        raise click.UsageError("--pin needs the wait, to check the file after the yes. Leave out --no-wait.")
    read_evidence(options)

    async def wait() -> int:
        waiting = DecisionWait(lease, patience)
        decision = await waiting.decision(
            waiting.client.question(summary, choices, **given_options(options))
            if question or choices
            else waiting.client.ask(tool or "ask", args, **given_options({**options, "summary": summary}))
        )
        return print_decision(decision, as_json)

    async def submit() -> int:
        return await print_id(
            lambda client: (
                client.submit_question(summary, choices, **given_options(options))
                if question or choices
                else client.submit(tool or "ask", args, **given_options({**options, "summary": summary}))
            ),
            patience,
            as_json,
        )

    exit_with(submit() if no_wait else wait())
