"""`sayso show`."""

import json
import re
from datetime import datetime
from typing import TYPE_CHECKING

import click

from sayso.cli.api import display_name, run_or_exit
from sayso.cli.options import json_option
from sayso.cli.terminal import Table, describe_state, format_seconds, note, print_json
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.errors import SaysoError

if TYPE_CHECKING:
    from sayso.api_models import GrantView, RequestView

_MAX_NAMES = 20  # each may cost the server a call to Slack


@click.command()
@click.argument("request", metavar="ID_OR_CODE")
@json_option
def show(request: str, as_json: bool) -> None:
    """Show one request in full. A code gives the newest request that has it."""
    view = run_or_exit(lambda: _find(request.strip().strip("`").lower()))
    if as_json:
        print_json(view)
    else:
        details = _details(view, run_or_exit(lambda: _names(view)))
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

    revoker = view.grant.revoked_by if view.grant else None
    everyone = [view.requester, revoker, *(vote.by for vote in view.votes), *view.approvers, *view.exclude]
    ids = [id for id in dict.fromkeys(everyone) if id and id.isalnum()][:_MAX_NAMES]
    return dict(zip(ids, await asyncio.gather(*(display_name(view.id, id) for id in ids)), strict=True))


def _details(view: "RequestView", names: dict[str, str]) -> list[tuple[str, str | None]]:
    def people(*ids: str) -> str:
        return ", ".join(names.get(id, id) for id in ids)

    def grant(given: "GrantView") -> str:
        end = "revoked" if given.revoked else "until"
        who = f" by {people(given.revoked_by)}" if given.revoked_by else ""
        covers = f", for {', '.join(given.programs)}" if given.programs else ""
        return f"from {people(given.by)}{covers}, {end} {_local(given.until)}{who}"

    needed = " (not asked)" if view.cause == "rule" else f" ({view.quorum} needed)" if view.quorum > 1 else ""
    times = {"Asked": view.created_at, "Expires": view.expires_at, "Closed": view.closed_at}
    times["Collect by"] = view.collectable_until
    return [
        ("Code", view.code),
        ("Id", view.id),
        ("State", describe_state(view)),
        ("Tool", view.tool),
        ("Summary", view.summary),
        *(("Link", f"{label}: {url}") for label, url in view.links.items()),
        *(("Attachment", f"{name} ({size:,} bytes)") for name, size in view.attachments.items()),
        ("Question", view.question),
        *(("Choice", choice) for choice in view.choices),
        *(("Argument", f"{name} = {json.dumps(value, ensure_ascii=False)}") for name, value in view.args.items()),
        *(("Metadata", f"{name} = {value}") for name, value in view.metadata.items()),
        ("Traceparent", view.traceparent),
        ("Token", view.client),
        ("Requester", people(view.requester or "")),
        ("Approvers", people(*view.approvers) + needed),
        ("Excluded", people(*view.exclude)),
        ("Self-approval", None if view.self_approval else "off"),
        ("Timeout", format_seconds(view.timeout_s) if view.timeout_s else None),
        *(("Rule in force", rule) for rule in view.rules_in_force),
        *(("Why asked", why) for why in view.why_asked),
        *(("Decided by rule", rule) for rule in view.decided_by_rules),
        *(("Under grant", f"given with request {id}") for id in view.under_grants),
        *(("Vote", f"{vote.verdict} from {people(vote.by)}, {vote.via}") for vote in view.votes),
        ("Gave a grant", grant(view.grant) if view.grant else None),
        ("Reason", view.reason),
        ("Answer", view.answer),
        ("Result", view.detail),
        *((label, _local(at)) for label, at in times.items() if at),
        ("Link", view.link),
    ]


def _local(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S %Z}"
