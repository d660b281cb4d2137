"""`sayso rules test`."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from sayso.cli.api import make_transport, run_or_exit
from sayso.cli.options import argument_options, given_options, json_option, read_arguments, request_options
from sayso.cli.terminal import Table, harmless, note, print_json, shortened
from sayso.gate.errors import Refused, SaysoError, Unavailable

if TYPE_CHECKING:
    from sayso.rule_models import Outcome

_REPLY_S = 90  # the server may have to list a large workspace
_VALUE_WIDTH = 200
_RESULTS = {"allow": "allowed", "deny": "denied", "ask": "a person is asked", "undeliverable": "undeliverable"}
_KINDS = {str: "text", int: "a number", float: "a number", bool: "a boolean", list: "a list", dict: "an object"}


@click.command("test")
@click.argument("tool", required=False)
@argument_options
@click.option(
    "--command", "line", metavar="LINE", help="A shell line, as a hook sends it. TOOL is then Bash by default."
)
@click.option("--client", metavar="NAME", help="The name of the token that asks. Default: yours.")
@request_options
@click.option("--expect", type=click.Choice(["allow", "ask", "deny"], False), help="Exit 1 on any other verdict.")
@json_option
def try_request(
    tool: str | None,
    pairs: tuple[str, ...],
    args_json: str | None,
    line: str | None,
    client: str | None,
    expect: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Say what would happen to a request, and why.

    Nothing is stored or posted. An --arg that is JSON, such as 50 or true, is read as JSON, as a program would send it.
    `sayso ask --arg` sends text, and you are told if that gets another answer.
    """
    as_text = read_arguments(args_json, pairs)
    if line is not None:
        if "command" in as_text or options["shell"] not in (None, "command"):
            raise click.UsageError("--command gives the argument `command`, so leave that and --shell out.")
        as_text["command"], options["shell"], tool = line, "command", tool or "Bash"
    if tool is None:
        raise click.UsageError("Give a TOOL, or a --command.")
    names = (pair.partition("=")[0] for pair in pairs)
    args = as_text | {name: _as_json(as_text[name]) for name in names if name != options["shell"]}
    outcome = _outcome(tool, args, client, options)
    if as_json:
        print_json(outcome)
    else:
        Table().print((label, value) for label, value in _details(outcome) if value)
    if args != as_text:
        try:
            other = _outcome(tool, as_text, client, options)
        except Unavailable:
            raise
        except SaysoError as error:
            _warn(f"it is refused. {error}")
        else:
            if _answer(other) != _answer(outcome):
                _warn(f"{_RESULTS[other.verdict]}. {other.reason}")
    if expect not in (None, outcome.verdict):
        note(f"Expected {expect}, but the verdict is {outcome.verdict}.")
        sys.exit(1)


def _as_json(text: str) -> Any:
    import msgspec

    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return text


def _outcome(tool: str, args: dict[str, Any], client: str | None, options: dict[str, Any]) -> "Outcome":
    from sayso.gate.asking import make_ask
    from sayso.rule_models import Outcome, Trial

    try:
        ask = make_ask(given_options(options), tool=tool, args=args)
    except Refused as error:
        raise click.UsageError(harmless(str(error))) from None
    body = Trial(ask=ask, client=client and client.encode(errors="backslashreplace").decode())
    return run_or_exit(lambda: make_transport().call("v1/rules/test", Outcome, within_s=_REPLY_S, body=body))


def _answer(outcome: "Outcome") -> tuple[object, ...]:
    return outcome.verdict, outcome.channel, outcome.approvers, outcome.panels, outcome.quorum, outcome.timeout_s


def _warn(result: str) -> None:
    note(f"`sayso ask --arg` sends every value as text, and gets another answer: {result}")
    note("To send the values as they were read here, use `sayso ask --args JSON`.")


def _details(outcome: "Outcome") -> Iterator[tuple[str, str | None]]:
    from sayso.gate.clock import describe_duration

    def named(ids: tuple[str, ...], mark: str = "@") -> str:
        return ", ".join(f"{mark}{outcome.names[id]} ({id})" if id in outcome.names else id for id in ids)

    yield "Result", _RESULTS[outcome.verdict]
    yield "Why", outcome.reason
    for name, value in outcome.args.items():
        shown = shortened(json.dumps(value, ensure_ascii=False), _VALUE_WIDTH)
        yield "Argument", f"{name} = {shown} ({_KINDS.get(type(value), 'null')})"
    yield "Client", outcome.client
    yield "Channel", outcome.channel and named((outcome.channel,), "#")
    if outcome.verdict == "ask":
        yield "Approvers", "; and ".join(map(named, outcome.panels or [outcome.approvers]))
        yield "Excluded", named(outcome.excluded)
        yield "Quorum", f"{outcome.quorum}{' from each' * bool(outcome.panels)}"
        yield "Timeout", describe_duration(outcome.timeout_s) if outcome.timeout_s else "never"
        yield from (("In force", rule) for rule in outcome.rules_in_force)
