"""`sayso list` and `sayso show`."""

import json
import re
from typing import TYPE_CHECKING, Any

import click

from sayso.cli.options import json_option
from sayso.cli.reaching import named, reach
from sayso.cli.terminal import Table, clock, note, print_json, shortened
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.errors import SaysoError

if TYPE_CHECKING:
    from sayso.api_models import RequestView

_SUMMARY_WIDTH = 60
_MOST_NAMES = 20  # each may cost the server a call to Slack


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

    requests = reach(read)
    if as_json:
        print_json(requests)
    elif not requests:
        note(f"There are no {status + ' ' if status else ''}requests.")
    else:
        Table().print([("CODE", "STATE", "ASKED", "ID", "TOOL", "SUMMARY"), *map(_row, requests)])


@click.command()
@click.argument("request", metavar="ID_OR_CODE")
@json_option
def show(request: str, as_json: bool) -> None:
    """Show one request in full. A code gives the newest request that has it."""
    view = reach(lambda: _find(request.strip().strip("`").lower()))
    if as_json:
        print_json(view)
    else:
        details = _details(view, reach(lambda: _names(view)))
        Table().print((label, value) for label, value in details if value)


async def _find(name: str) -> "RequestView":
    from sayso.client import Client

    client = Client(patience=0)
    if not re.fullmatch(CODE_PATTERN, name):
        return await client.get(name)
    found = (await client.page(code=name, limit=5)).requests
    if not found:
        raise SaysoError(f"Your token sees no request with the code {name.upper()}.")
    if older := ", ".join(each.id for each in found[1:]):
        note(f"This is the newest request with that code. Older ones include {older}.")
    return found[0]


async def _names(view: "RequestView") -> dict[str, str]:
    import asyncio

    everyone = [view.requester, *(vote.by for vote in view.votes), *view.approvers, *view.exclude]
    ids = [id for id in dict.fromkeys(everyone) if id and id.isalnum()][:_MOST_NAMES]
    return dict(zip(ids, await asyncio.gather(*(named(view.id, id) for id in ids)), strict=True))


def _state(view: "RequestView") -> str:
    if view.status == "pending":
        return "pending" if view.seconds_left is None else f"pending, {clock(view.seconds_left)} left"
    if view.status == "denied" and view.cause != "person":
        return str(view.cause)
    return f"{view.status}, {view.run}" if view.run else view.status


def _row(view: "RequestView") -> tuple[str, ...]:
    summary = shortened(view.question or view.summary, _SUMMARY_WIDTH)
    return view.code, _state(view), f"{view.created_at.astimezone():%Y-%m-%d %H:%M}", view.id, view.tool, summary


def _details(view: "RequestView", names: dict[str, str]) -> list[tuple[str, str | None]]:
    def people(*ids: str) -> str:
        return ", ".join(names.get(id, id) for id in ids)

    times = {"Asked": view.created_at, "Expires": view.expires_at, "Closed": view.closed_at}
    return [
        ("Code", view.code),
        ("Id", view.id),
        ("State", _state(view)),
        ("Tool", view.tool),
        ("Summary", view.summary),
        ("Question", view.question),
        *(("Choice", choice) for choice in view.choices),
        *(("Argument", f"{name} = {json.dumps(value, ensure_ascii=False)}") for name, value in view.args.items()),
        ("Token", view.client),
        ("Requester", people(view.requester or "")),
        ("Approvers", people(*view.approvers) + (f" ({view.quorum} needed)" if view.quorum > 1 else "")),
        ("Excluded", people(*view.exclude)),
        *(("Vote", f"{vote.verdict} from {people(vote.by)}, {vote.via}") for vote in view.votes),
        ("Reason", view.reason),
        ("Answer", view.answer),
        ("Result", view.detail),
        *((label, f"{at.astimezone():%Y-%m-%d %H:%M:%S %Z}") for label, at in times.items() if at),
        ("Link", view.link),
    ]
