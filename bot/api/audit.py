"""The audit trail: the event log, with each event's request beside it."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import asdict

from sayso.api_models import AuditEntry, AuditFilter, AuditPage
from sayso.bot.api import limits
from sayso.bot.api.endpoints import Call, Endpoints
from sayso.bot.api.views import explained, view_event, view_policy
from sayso.gate.codes import CODE_PATTERN
from sayso.gate.errors import Refused
from sayso.gate.events import Event
from sayso.gate.masking import mask, shown_args
from sayso.gate.request import Request

endpoints = Endpoints()

_MOST_CANDIDATES = 5


@endpoints.add("GET /v1/audit", roles=["read"], query=AuditFilter, replies={200: AuditPage})
async def audit(call: Call, query: AuditFilter) -> AuditPage:
    """Read the audit trail, oldest first. Filters combine."""
    if query.since and query.until and query.since >= query.until:
        raise Refused("`since` must be earlier than `until`.")
    events = await call.service.store.log.page(
        after=query.after,
        limit=query.limit + 1,
        since=query.since,
        until=query.until,
        person=query.person and await _person(call, query.person),
        tool=query.tool,
        channel=query.channel and await _channel(call, query.channel),
        request=query.request and await _request(call, query.request),
    )
    shown = [entry async for entry in _entries(call, events[: query.limit])]
    return AuditPage(shown, shown[-1].seq if len(shown) < len(events) else None)


async def _entries(call: Call, events: list[Event]) -> AsyncIterator[AuditEntry]:
    """As many entries as fit in a page."""
    room = limits.PAGE_CHARACTERS
    # A few at a time, since each request may hold a quarter of a megabyte.
    for start in range(0, len(events), limits.AUDIT_BATCH):
        batch = events[start : start + limits.AUDIT_BATCH]
        ids = list({event.request for event in batch if event.request})
        requests = {each.id: each for each in await call.service.store.with_ids(ids)}
        names = await call.service.names.of(_named(batch, requests.values()))
        facts: dict[str, dict[str, Any]] = {}
        for event in batch:
            request = requests.get(event.request or "")
            if request and request.id not in facts:
                facts[request.id] = _about(await explained(call, request), names)
            yield AuditEntry(
                **asdict(view_event(event)),
                **(facts[request.id] if request else {}),
                by_name=names.get(event.by or ""),
                channel_name=names.get(event.channel or ""),
                link=_link(call, event, request) if request else None,
            )
            room -= len(event.detail or "") + (_size(request) if request else 0)
            if room <= 0:
                return


def _size(request: Request) -> int:
    reasons = request.rules_in_force, request.why_asked, request.decided_by_rules, request.terms.approvers
    return len(request.args_json) + len(request.summary) + sum(len(text) for texts in reasons for text in texts)


def _named(events: list[Event], requests: Iterable[Request]) -> Iterator[str | None]:
    for event in events:
        yield from (event.by, event.channel)
    for request in requests:
        yield from (request.requester, request.by, *(vote.by for vote in request.votes))


def _about(request: Request, names: Mapping[str, str]) -> dict[str, Any]:
    voters = [vote.by for vote in request.votes] if request.status == "approved" else [request.by]
    decided_by = tuple(filter(None, voters)) if request.cause == "person" else ()
    giver = request.by if request.under_grants else None
    return {
        "code": request.code,
        "summary": mask(request.question or request.summary),
        "args": shown_args(request),
        "requester": request.requester,
        "requester_name": names.get(request.requester or ""),
        "client": request.client,
        "outcome": _outcome(request),
        "decided_by": decided_by,
        "decided_by_names": tuple(names.get(id, id) for id in decided_by),
        "granted_by": giver,
        "granted_by_name": names.get(giver or ""),
        **view_policy(request),
    }


def _outcome(request: Request) -> str | None:
    if request.bypassed:
        return "bypassed"
    if request.unanswered:
        return request.cause
    return "approved" if request.run == "started" else request.state  # many askers never report a result


def _link(call: Call, event: Event, request: Request) -> str | None:
    if not (request.channel and request.thread):
        return None
    channel, _, ts = (event.message or "").partition(":")
    typed = channel == request.channel and ":" not in ts
    message = ts if typed else request.card
    return message and call.service.web.link(request.channel, request.thread, message)


# A name that is already in the log is not looked up, because Slack may be down or no longer know it.


async def _person(call: Call, name: str) -> str:
    if name.isupper() and await call.service.store.log.page(person=name, limit=1):
        return name
    people = call.service.gate.directory
    id = await people.resolve(name)
    if await people.members(id) != {id}:
        raise Refused(f"`person` takes one person, and {name!r} is a group.")
    return id


async def _channel(call: Call, name: str) -> str:
    if await call.service.store.log.page(channel=name, limit=1):
        return name
    return await call.service.channels.existing(name, call.service.gate.directory)


async def _request(call: Call, name: str) -> str:
    name, store = name.strip().strip("`").lower(), call.service.store
    if not re.fullmatch(CODE_PATTERN, name):
        if await store.log.page(request=name, limit=1):
            return name
    elif len(found := await store.page(code=name.upper(), limit=_MOST_CANDIDATES)) == 1:
        return found[0].id
    elif found:
        candidates = ", ".join(f"{each.id} ({each.created_at:%Y-%m-%d})" for each in found)
        raise Refused(f"Several requests have had the code {name.upper()}. Give an id; the newest are {candidates}.")
    raise Refused(f"The audit trail has no request with the id or code {name!r}.")
