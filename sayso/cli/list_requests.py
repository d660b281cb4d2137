"""`sayso list`."""

from typing import TYPE_CHECKING, Any

import click

from sayso.cli.api import run_or_exit
from sayso.cli.options import json_option
from sayso.cli.terminal import Table, describe_state, note, print_json, shortened

if TYPE_CHECKING:
    from sayso.api_models import RequestView


@click.command("list")
@click.option("--status", type=click.Choice(["pending", "approved", "denied", "answered"], case_sensitive=False))
@click.option("--limit", type=click.IntRange(min=1), default=20, metavar="N", help="How many. Default: 20.")
@json_option
def list_requests(status: Any, limit: int, as_json: bool) -> None:
    """List the requests that your token may see, newest first."""
    from sayso.api_models import LARGEST_PAGE
    from sayso.client import Client

    async def read() -> "list[RequestView]":
        client = Client(patience=0)
        found: list[RequestView] = []
        before = None
        while len(found) < limit:
            page = await client.page(status=status, before=before, limit=min(limit - len(found), LARGEST_PAGE))
            found += page.requests
            if not (before := page.next):
                break
        return found

    requests = run_or_exit(read)
    if as_json:
        print_json(requests)
    elif not requests:
        note(f"There are no {status + ' ' if status else ''}requests.")
    else:
        Table().print([("CODE", "STATE", "ASKED", "ID", "TOOL", "ACTION"), *map(_row, requests)])


def _row(view: "RequestView") -> tuple[str, ...]:
    from sayso.gate.titles import WIDTH, action_title

    action = shortened(view.question or "", WIDTH) or action_title(view.tool, view.args, view.shell, view.summary)
    return (
        view.code,
        describe_state(view),
        f"{view.created_at.astimezone():%Y-%m-%d %H:%M}",
        view.id,
        view.tool,
        action,
    )
