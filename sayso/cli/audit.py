"""`sayso audit`."""

import csv
import json
import re
import sys
import unicodedata
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from sayso.cli.api import make_transport, run_or_exit
from sayso.cli.terminal import Table, harmless, note, shortened
from sayso.gate.errors import Refused, Unavailable

if TYPE_CHECKING:
    from sayso.api_models import AuditEntry, AuditFilter

Pages = AsyncIterator[list["AuditEntry"]]

_PAGE_S = 90
_CENTURY_S = 36_500 * 24 * 3600
_COLUMNS = ("TIME", "EVENT", "WHO", "HOW", "CODE", "ASKED BY", "OUTCOME", "WHAT")
_ACTION_WIDTH = 120
# A spreadsheet reads these as a formula, a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@\d]|\s*[.,]\d")
_OUR_OWN = {"seq", "at", "given_at", "request", "quorum", "self_approval", "timeout_s", "traceparent"}
_AS_JSON = ("args", "grant")
_LISTS_AS_JSON = ("decided_by_rules", "rules_in_force", "why_asked")  # their items hold spaces
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class _Time(click.ParamType):  # type: ignore[type-arg]  # older versions of click take no argument here
    name = "time"

    def __init__(self, *, days_later: int) -> None:
        self._whole_day = timedelta(days=days_later)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        from sayso.gate.clock import parse_duration

        text = value.strip()
        with suppress(ValueError, OverflowError):
            return datetime.combine(date.fromisoformat(text) + self._whole_day, time()).astimezone(UTC)
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(text.upper()).astimezone(UTC)
        try:
            ago = parse_duration(text.lower().removesuffix(" ago"), longest_s=_CENTURY_S)
        except Refused:
            self.fail(f"{value!r} is not a time. Give one like 7d, 12 hours, 2026-03-01 or 2026-03-01T09:00Z.")
        return datetime.now(UTC) - timedelta(seconds=ago)


@click.command()
@click.option("--since", type=_Time(days_later=0), help="As in 7d or 2026-03-01. Default: the beginning.")
@click.option("--until", type=_Time(days_later=1), help="Likewise. A date includes that day. Default: now.")
@click.option("--person", help="Who asked, answered or changed a rule: an id, a handle or an email.")
@click.option("--tool", help="A tool's exact name.")
@click.option("--channel", help="An id or a #name.")
@click.option("--request", metavar="ID_OR_CODE", help="One request.")
@click.option("--format", "form", type=click.Choice(["table", "json", "csv"], case_sensitive=False), default="table")
def audit(form: str, **filters: Any) -> None:
    """Show who asked, who answered, and what came of it.

    Needs a read token: add NAME:read:SECRET to the server's SAYSO_TOKENS, and set SAYSO_TOKEN to the secret.
    """
    from sayso.api_models import LARGEST_AUDIT_PAGE, AuditFilter

    for name, value in filters.items():
        if isinstance(value, str):
            filters[name] = value.strip().encode(errors="backslashreplace").decode()
            if not filters[name]:  # an unset shell variable must not turn the filter off
                raise click.BadParameter("it is empty.", param_hint=f"--{name}")
    query = AuditFilter(**filters, limit=LARGEST_AUDIT_PAGE)
    write = {"table": _table, "json": _json, "csv": _csv}[form]
    run_or_exit(lambda: write(_pages(query)))


async def _pages(query: "AuditFilter") -> Pages:
    """Yield the pages, always at least one. So a header is printed only after the server has accepted the query."""
    import asyncio

    from msgspec.structs import replace

    from sayso.api_models import AuditPage

    def fetch(after: int) -> asyncio.Task[AuditPage]:
        asked = replace(query, after=after)
        return asyncio.create_task(transport.call("v1/audit", AuditPage, within_s=_PAGE_S, query=asked))

    transport = make_transport()
    transport.acquire()
    coming = fetch(0)
    try:
        page = await coming
        while (after := page.next) is not None:
            coming = fetch(after)
            await asyncio.sleep(0)  # lets the call start, so that the server works while this page is printed
            yield page.events
            try:
                page = await coming
            except Unavailable:  # the call may have timed out while printing waited for a pager
                page = await fetch(after)
        yield page.events
    finally:
        coming.cancel()
        await transport.release()


async def _json(pages: Pages) -> None:
    """Print one JSON array, with an entry on each line. An incomplete export is then not valid JSON."""
    import msgspec

    before = "[\n"
    async for page in pages:
        if page:
            click.echo(before + ",\n".join(map(json.dumps, msgspec.to_builtins(page))), nl=False)
            before = ",\n"
    click.echo("[]" if before == "[\n" else "\n]")


async def _csv(pages: Pages) -> None:
    from sayso.api_models import AuditEntry

    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    writer, header = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL), [AuditEntry.__struct_fields__]
    async for page in pages:
        writer.writerows([*header, *_csv_rows(page)])
        header = []
        sys.stdout.flush()


def _csv_rows(page: "list[AuditEntry]") -> Iterator[list[object]]:
    import msgspec

    cell = cache(_cell)  # most of a page's values recur
    for entry in msgspec.to_builtins(page):
        entry |= {name: _as_json(entry[name]) for name in _AS_JSON if entry[name] is not None}
        entry |= {name: _as_json(entry[name]) for name in _LISTS_AS_JSON if entry[name]}
        entry["metadata"] = _as_json(entry["metadata"]) if entry["metadata"] else None
        yield [value if value is None or name in _OUR_OWN else cell(value) for name, value in entry.items()]


def _cell(value: str | tuple[str, ...]) -> str:
    text = harmless(value if isinstance(value, str) else " ".join(value))
    return f"'{text}" if _NOT_TEXT.match(unicodedata.normalize("NFKC", text[:200])) else text


async def _table(pages: Pages) -> None:
    table = Table()
    header: list[tuple[str, ...]] = [_COLUMNS]
    async for page in pages:
        # Leave out `placed` events, which would be every fourth line. The other formats include them.
        if rows := [_row(entry) for entry in page if entry.kind != "placed"]:
            table.print([*header, *rows])
            header = []
    if header:
        note("No events match.")


def _row(entry: "AuditEntry") -> tuple[str, ...]:
    what = [entry.detail]
    if entry.code:
        action = shortened(f"{entry.tool} {_as_json(entry.args) if entry.args else ''}".strip(), _ACTION_WIDTH)
        place = f"#{entry.channel_name}" if entry.channel_name else entry.channel
        said = entry.link if entry.kind == "asked" or entry.via in ("typed", "grant") else entry.message
        what = [f"{action} in {place}" if place else action, entry.detail, said]
        if entry.kind == "asked":
            what += [f"{name}={value}" for name, value in entry.metadata.items()]
            what += [*entry.why_asked, *(f"under: {rule}" for rule in entry.rules_in_force)]
    elif entry.message:
        what.append(entry.message)
    if entry.given_at and abs(entry.at - entry.given_at) >= timedelta(seconds=1):
        what.insert(0, f"given {_local(entry.given_at)}")
    who = entry.by_name or entry.by or "-"
    return (
        _local(entry.at),
        entry.kind,
        f"{who}'s grant" if entry.cause == "rule" and entry.by else who,
        entry.via or entry.cause or "-",
        entry.code or "-",
        entry.requester_name or entry.requester or entry.client or "-",
        entry.outcome or "-",
        " | ".join(filter(None, what)),
    )


def _local(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S}"
