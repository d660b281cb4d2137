"""`sayso list` and `sayso show`."""

import json
import re
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sayso.cli.options import json_option
from sayso.cli.terminal import clock, harmless, note, print_json
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.errors import SaysoError, SetupError, Unavailable

if TYPE_CHECKING:
    from sayso.client import Client
    from sayso.transport import Transport
    from sayso.wire import RequestView

T = TypeVar("T")
UNREACHABLE = 13
_SUMMARY_WIDTH = 60


@click.command("list")
@click.option("--status", type=click.Choice(["pending", "approved", "denied", "answered"], case_sensitive=False))
@click.option("--limit", type=click.IntRange(min=1), default=20, metavar="N", help="How many. Default: 20.")
@json_option
def list_requests(status: Any, limit: int, as_json: bool) -> None:
    """List the requests that your token may see, newest first."""
    from sayso.wire import LARGEST_PAGE

    async def read(client: "Client") -> "list[RequestView]":
        found: list[RequestView] = []
        before = None
        while len(found) < limit:
            page = await client.page(status=status, before=before, limit=min(limit - len(found), LARGEST_PAGE))
            found += page.requests
            if not (before := page.next):
                break
        return found

    requests = _with_client(read)
    if as_json:
        print_json(requests)
    elif not requests:
        note(f"There are no {status + ' ' if status else ''}requests.")
    else:
        _print_columns([("CODE", "STATE", "ASKED", "ID", "TOOL", "SUMMARY"), *map(_row, requests)])


@click.command()
@click.argument("request", metavar="ID_OR_CODE")
@json_option
def show(request: str, as_json: bool) -> None:
    """Show one request in full. A code gives the newest request that has it."""
    name = request.strip().strip("`").lower()

    async def read(client: "Client") -> "RequestView":
        if not re.fullmatch(CODE_PATTERN, name):
            return await client.get(name)
        found = (await client.page(code=name, limit=5)).requests
        if not found:
            raise SaysoError(f"Your token sees no request with the code {name.upper()}.")
        if older := ", ".join(each.id for each in found[1:]):
            note(f"This is the newest request with that code. Older ones include {older}.")
        return found[0]

    view = _with_client(read)
    if as_json:
        print_json(view)
    else:
        _print_columns([(label, value) for label, value in _details(view) if value])


def with_server(use: "Callable[[Transport], Awaitable[T]]") -> T:
    """For the calls that `Client` does not offer."""
    from sayso.settings import Settings
    from sayso.transport import Transport

    def start() -> Awaitable[T]:
        settings = Settings.load()
        return use(Transport(settings.url, settings.token))

    return _reaching(start)


def _with_client(read: "Callable[[Client], Awaitable[T]]") -> T:
    from sayso.client import Client

    return _reaching(lambda: read(Client(patience=0)))


def _reaching(start: Callable[[], Awaitable[T]]) -> T:
    import asyncio

    async def run() -> T:
        return await start()

    try:
        return asyncio.run(run())
    except (Unavailable, SetupError) as error:
        note(str(error))
        sys.exit(UNREACHABLE)


def _state(view: "RequestView") -> str:
    if view.status == "pending":
        return "pending" if view.seconds_left is None else f"pending, {clock(view.seconds_left)} left"
    if view.status == "denied" and view.cause != "person":
        return str(view.cause)
    return f"{view.status}, {view.run}" if view.run else view.status


def _row(view: "RequestView") -> tuple[str, ...]:
    summary = view.question or view.summary
    summary = summary if len(summary) <= _SUMMARY_WIDTH else summary[: _SUMMARY_WIDTH - 3] + "..."
    return view.code, _state(view), f"{view.created_at.astimezone():%Y-%m-%d %H:%M}", view.id, view.tool, summary


def _details(view: "RequestView") -> list[tuple[str, str | None]]:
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
        ("Requester", view.requester),
        ("Approvers", ", ".join(view.approvers) + (f" ({view.quorum} needed)" if view.quorum > 1 else "")),
        ("Excluded", ", ".join(view.exclude)),
        *(("Vote", f"{vote.verdict} from {vote.by} ({vote.via})") for vote in view.votes),
        ("Reason", view.reason),
        ("Answer", view.answer),
        ("Result", view.detail),
        *((label, f"{at.astimezone():%Y-%m-%d %H:%M:%S %Z}") for label, at in times.items() if at),
        ("Link", view.link),
    ]


def _print_columns(rows: list[tuple[str, ...]]) -> None:
    cells = [[harmless(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip())
