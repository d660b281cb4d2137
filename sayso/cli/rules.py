"""`sayso rules`. Imports are inside the functions, so that `--help` is quick."""

import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from sayso.cli.api import make_transport, run_or_exit
from sayso.cli.options import json_option
from sayso.cli.rule_trial import try_request
from sayso.cli.terminal import harmless, note, print_json
from sayso.gate.errors import SaysoError

if TYPE_CHECKING:
    from sayso.rule_models import Applied, Replayed, Suggested

T = TypeVar("T")
_REPLY_S = 300  # the server may have many names to look up, and a long history to read


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def rules(ctx: click.Context, as_json: bool) -> None:
    """List, export, apply, test and suggest rules.

    Alone, it lists them. `apply` needs an admin token, and the rest a read or an admin token: add NAME:admin:SECRET to
    the server's SAYSO_TOKENS, and set SAYSO_TOKEN to the secret.
    """
    if ctx.invoked_subcommand and as_json:
        raise click.UsageError(f"Put --json after `{ctx.invoked_subcommand}`.")
    if ctx.invoked_subcommand:
        return
    from sayso.rule_models import Rules

    found = _call("v1/rules", Rules)
    if as_json:
        print_json(found)
    elif found.rules:
        _print(each.line for each in found.rules)
    else:
        note("No rule is set, so a person is asked about everything. Try `sayso rules suggest`.")


rules.add_command(try_request)


@rules.command()
def export() -> None:
    """Print the rules as a file for `apply`."""
    from sayso.api_models import Said

    click.echo(_call("v1/rules/export", Said).text.encode(), nl=False)  # UTF-8, whatever the terminal's encoding


@rules.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Change nothing. Show the difference, and replay the last 30 days.")
@click.option("--allow-empty", is_flag=True, help="Let a file with no rules remove them all.")
@json_option
def apply(file: BinaryIO, dry_run: bool, allow_empty: bool, as_json: bool) -> None:
    """Replace all rules with those in FILE, or change nothing.

    FILE has one rule on each line, in the words of /sayso. For standard input, give -.
    """
    from sayso.files import read_text
    from sayso.rule_models import LARGEST_FILE, Applied, RuleFile

    body = RuleFile(text=read_text(file, LARGEST_FILE), dry_run=dry_run, allow_empty=allow_empty)
    try:
        applied = _call("v1/rules/apply", Applied, body=body)
    except SaysoError as error:
        for problem in str(error).split("\n"):
            note(problem)
        sys.exit(1)
    if as_json:
        print_json(applied)
    else:
        _print(_applied(applied))


@rules.command()
@click.option("--approvals", type=click.IntRange(2, 1_000_000), metavar="N", help="How many are enough. Default: 5.")
@json_option
def suggest(approvals: int | None, as_json: bool) -> None:
    """Print rules for what people have always approved."""
    from sayso.rule_models import APPROVALS_NEEDED, Enough, Suggested

    query = Enough(approvals=approvals or APPROVALS_NEEDED)
    found = _call("v1/rules/suggestions", Suggested, query=query)
    if as_json:
        print_json(found)
    else:
        _print(_suggested(found, query.approvals))


def _call(path: str, reply: type[T], **sent: Any) -> T:
    return run_or_exit(lambda: make_transport().call(path, reply, within_s=_REPLY_S, **sent))


def _print(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(harmless, lines)))


def _applied(applied: "Applied") -> Iterator[str]:
    for change in applied.changes:
        yield from (f"{sign} {line}" for sign, line in (("-", change.old), ("+", change.new)) if line)
    yield from (f"! {caveat}" for caveat in applied.caveats)
    if applied.unchecked:
        yield f"! {_some(applied.unchecked, 'more rule')} not checked for conflicts, because of a limit."
    added = sum(each.old is None for each in applied.changes)
    removed = sum(each.new is None for each in applied.changes)
    counts = f"{added:,} added, {len(applied.changes) - added - removed:,} changed, {removed:,} removed"
    counts = f"{_some(applied.rules, 'rule')}: {counts if applied.changes else 'no difference'}."
    if applied.replay:
        yield from (f"{counts} This was a dry run, so nothing was changed.", "", *_replayed(applied.replay))
    else:
        yield f"Applied {counts}"


def _replayed(replay: "Replayed") -> Iterator[str]:
    period = "in the last 30 days" if replay.complete else f"since {_time(replay.since)}"
    if not replay.complete:
        yield "The replay stopped at its limit, so it covers less than 30 days."
    yield (
        f"Of {_some(replay.requests, 'request')} {period}, these rules would have allowed {replay.allowed:,},"
        f" denied {replay.denied:,} and asked about {replay.requests - replay.allowed - replay.denied:,}."
    )
    if replay.with_secrets:
        yield f"The secrets in {replay.with_secrets:,} of them stayed masked, so a rule that reads one may differ."
    if replay.denied_though_approved:
        yield f"They would have denied {replay.denied_though_approved:,} that a person approved."
    if replay.refusals:
        yield f"They would have allowed {replay.allowed_though_refused:,} that a person denied or stopped:"
    elif replay.allowed:
        yield "No person denied or stopped any that they would have allowed."
    for each in replay.refusals:
        yield f"  {each.code}  {_time(each.at)}  {each.id}  {each.tool} {each.args}"
        yield f"    No from {f'@{each.by_name} ({each.by})' if each.by_name else each.by}: {each.reason}"
        yield f"    {each.allowed}"
    if more := replay.allowed_though_refused - len(replay.refusals):
        yield f"  and {more:,} older, which are not listed"


def _suggested(found: "Suggested", approvals: int) -> Iterator[str]:
    """All but the rules are comments, so that the whole can be added to a rule file."""
    yield f"# From {_some(found.requests, 'request')}" + (f" since {_time(found.since)}." if found.since else ".")
    if not found.complete:
        yield "# The search stopped at its limit. Someone may have said no to an older request."
    if not found.suggestions:
        yield f"# Nothing to suggest: nothing that a narrow rule can allow has {approvals:,} yeses and no objection."
    for each in found.suggestions:
        people = "1 person" if each.people == 1 else f"{each.people:,} people"
        evidence = f"Approved {each.approvals:,} times by {people}, {_time(each.first)} to {_time(each.last)}"
        yield from ("", f"# {evidence}; never denied, stopped or held.")
        if each.note:
            yield f"# {each.note}"
        yield each.line


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _time(at: datetime | None) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M}" if at else "now"
