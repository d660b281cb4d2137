"""Asking, waiting, withdrawing, reporting, reading and relaying."""

from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import asdict, replace

from sayso.api_models import (
    Brief,
    BriefWaited,
    Cancel,
    Decided,
    Filter,
    Page,
    Relayed,
    Report,
    RequestView,
    Revocation,
    Wait,
    Waited,
)
from sayso.bot.api import limits
from sayso.bot.api.endpoints import NOT_STORED, Call, Endpoints, reply
from sayso.bot.api.problems import Rejected
from sayso.bot.api.views import explained, view_changed, view_holds, view_request
from sayso.gate.arguments import expand_arguments
from sayso.gate.asking import Ask, Traceparent
from sayso.gate.clock import now
from sayso.gate.errors import UnknownRequest
from sayso.gate.files import named
from sayso.gate.gate import WITHDRAWN
from sayso.gate.policy.grants import may_revoke, why_not_given
from sayso.gate.request import Act, Decision, Request

endpoints = Endpoints()

_LEFT = "The asker left just as it collected the approval."
_UNDECIDED: dict[str, Any] = {"status": "pending", "cause": None, "by": None, "reason": None, "closed_at": None}
_UNDECIDED |= {"decided_by_rules": (), "under_grants": ()}


@endpoints.add(
    "POST /v1/requests", roles=["ask"], body=Ask, headers=["traceparent"], replies={201: Waited, 200: Waited}
)
async def ask(call: Call, body: Ask) -> web.Response:
    """Ask for an approval or an answer.

    Repeating a call with the same `key` and action returns 200 and the same request. With a `holder`, the reply is like
    that of `wait`: act if `granted` is true, and call `wait` while it is pending.
    """
    expand_arguments(body.args)  # refuses what is nested too deep
    if body.traceparent is None and (header := call.http.headers.get("traceparent")):
        with suppress(msgspec.ValidationError, UnicodeError):  # Trace Context says to ignore a bad header
            body = replace(body, traceparent=msgspec.convert(header, Traceparent))
    client, pending = call.caller.name, call.api.pending
    if pending[client] >= limits.PENDING:
        if not (body.key and await call.service.store.request_with_key(client, body.key)):  # a retry adds nothing
            raise Rejected(429, f"This token has {limits.PENDING:,} pending requests, which is the limit.")
    with pending.storing(client):
        request, new = await call.service.gate.file(body, client=client)
    if body.holder:
        view: object = _as_told(call, request, body.holder)
    else:
        view = asdict(view_changed(call, request)) | {"granted": False, "changes": {}}
    response = reply(view, 201 if new else 200)
    response.headers["Location"] = f"/v1/requests/{request.id}"
    return response


@endpoints.add("POST /v1/requests/{id}/wait", roles=["ask"], body=Wait, replies={200: Waited})
async def wait(call: Call, id: str, body: Wait) -> Waited | BriefWaited:
    """Renew the lease, wait for the decision, and collect an approval. Poll again while it is pending."""
    _require_own(call, await call.service.gate.get(id))
    if not body.collect:
        return _as_told(call, await call.service.gate.renew(id, body.holder), body.holder)
    async with call.api.open_calls.holding(call.caller.name, "polls", limits.POLLS):
        request = await call.service.gate.poll(id, body.holder, body.seconds, body.fresh_s)
    return _as_told(call, request, body.holder)


def _as_told(call: Call, request: Request, holder: str) -> Waited | BriefWaited:
    # Not yet granted to this caller, so show it as pending: the caller then polls again.
    if request.state == "approved":
        request = replace(request, **_UNDECIDED)
    told = asdict(Decision.of(request, granted=request.granted_to(holder)))
    # Only here are the answer, the reason and the changes not masked, because the asker acts on them.
    return (BriefWaited if call.is_brief else Waited)(**asdict(view_changed(call, request)) | told)


@endpoints.add("POST /v1/requests/{id}/cancel", roles=["ask"], body=Cancel, replies={200: RequestView})
async def cancel(call: Call, id: str, body: Cancel) -> RequestView | Brief:
    """Cancel a pending request, or mark its approval as unused. An earlier decision is not changed."""
    gate = call.service.gate
    if body.keep and body.holder:
        _require_own(call, await gate.get(id))
        return view_changed(call, await gate.stop_polling(id, body.reason.strip() or _LEFT, body.holder))
    if (await _visible(call, id)).client == call.caller.name:
        return view_changed(call, await gate.cancel(id, body.reason.strip() or WITHDRAWN, holder=body.holder))
    return view_changed(call, await gate.cancel(id, f"The admin token {call.caller.name} withdrew it.", announce=True))


@endpoints.add("POST /v1/requests/{id}/result", roles=["ask"], body=Report, replies={200: RequestView})
async def report(call: Call, id: str, body: Report) -> RequestView | Brief:
    """Put a granted action's result on its card. Only the first report counts."""
    if body.bypass:
        _require_own(call, await call.service.gate.get(id))
        if (request := await call.service.gate.bypass(id, body.bypass)).bypassed:
            return view_changed(call, request)
    request = await call.service.gate.finish(id, body.ok, body.detail, body.holder, body.output, call.caller.name)
    _require_own(call, request)  # if it is another token's, `finish` changed nothing
    if request.run in (None, "unused"):
        raise Rejected(409, f"Nobody holds an approval for this request, so it has no result. It is {request.state}.")
    if body.holder not in (None, request.holder):
        raise Rejected(409, "Another holder was granted this approval, and only it can report the result.")
    return view_changed(call, request)


@endpoints.add("GET /v1/requests", roles=["ask", "read"], query=Filter, replies={200: Page})
async def list_requests(call: Call, query: Filter) -> Page:
    """List requests, newest first. An `ask` token sees its own."""
    found = await call.service.store.page(
        before=query.before,
        limit=query.limit + 1,
        status=query.status,
        client=None if "read" in call.caller.roles else call.caller.name,
        requester=query.requester,
        code=query.code and query.code.upper(),
    )
    shown, room = [], limits.PAGE_CHARACTERS
    for request in found[: query.limit]:
        shown.append(view_request(call, await explained(call, request)))
        if (room := room - len(request.args_json)) <= 0:
            break
    return Page(shown, shown[-1].id if len(shown) < len(found) else None)


@endpoints.add("GET /v1/requests/{id}", roles=["ask", "read"], replies={200: RequestView})
async def get_request(call: Call, id: str) -> RequestView:
    """Read one request. This neither renews its lease nor collects its approval."""
    return view_request(call, await explained(call, await _visible(call, id)))


@endpoints.add("GET /v1/requests/{id}/attachments/{name}", roles=["ask", "read"], replies={200: "text/plain"})
async def get_attachment(call: Call, id: str, name: str) -> web.Response:
    """Read one of a request's attachments, with its secrets masked."""
    request = await _visible(call, id)
    file = await call.service.gate.files.read(request, named(request, name))
    headers = NOT_STORED | {"X-Content-Type-Options": "nosniff"}
    return web.Response(body=file.text, content_type="text/plain", charset="utf-8", headers=headers)


@endpoints.add("GET /v1/requests/{id}/names/{who}", roles=["ask", "read"], replies={200: dict[str, str]})
async def name(call: Call, id: str, who: str) -> dict[str, str]:
    """Get the name of a person or group that this request mentions, as `{who: name}`. Empty if there is none."""
    request = await _visible(call, id)
    acted = [request.grant and request.grant.revoked_by, *(vote.by for vote in request.votes)]
    if who not in (request.requester, *acted, *request.terms.approvers, *request.terms.exclude):
        return {}
    found = (await call.service.gate.directory.person(who)).name
    if found == who and (handle := (await call.service.names.of([who])).get(who)):
        found = f"@{handle}"  # a group
    return {} if found == who else {who: found}


@endpoints.add("POST /v1/requests/{id}/decision", roles=["relay"], body=Relayed, replies={200: Decided})
async def decide(call: Call, id: str, body: Relayed) -> Decided:
    """Relay a person's answer. `by` is checked like anyone who answers in Slack."""
    gate = call.service.gate
    by = await person_id(call, body.by)
    verdict, relay = body.verdict or "yes", f"api:{call.caller.name}"
    if verdict == "yes" and (request := gate.peek(id)) and request.takes_a_yes:
        await call.service.inbox.require_caught_up(request)
    result = await gate.decide(
        id,
        verdict,
        by=by,
        reason=body.reason,
        answer=body.answer,
        note=body.note,
        grant_s=body.grant_s,
        code=body.code,
        message=relay,
    )
    if body.grant_s and result in ("ok", "counted"):
        request = await gate.get(id)
        if request.grant and request.grant.message == relay:
            return Decided(result, grant_until=request.grant.until)
        return Decided(result, no_grant=why_not_given(request, await gate.directory.permissions(by, request)))
    return Decided(result, view_holds(await gate.get(id)) if result == "held" else ())


@endpoints.add("POST /v1/requests/{id}/revoke", roles=["relay"], body=Revocation, replies={200: Decided})
async def revoke(call: Call, id: str, body: Revocation) -> Decided:
    """End the grant that this request gave. `by` is checked as in Slack. `duplicate` means that none is live."""
    gate = call.service.gate
    act = Act(await person_id(call, body.by), now(), "relay", f"api:{call.caller.name}")
    try:
        request = await gate.get(id)
    except UnknownRequest:
        return Decided("unknown")
    if not request.grants_at(act.at):
        return Decided("duplicate")
    permissions = await gate.directory.permissions(act.by, request)
    if not may_revoke(request, permissions, act.at):
        return Decided("forbidden")
    return Decided("ok" if await gate.revoke(id, f"Revoked by {permissions.person.name}.", act=act) else "duplicate")


async def person_id(call: Call, name: str) -> str:
    """A plain word is never read as a handle. It may be a display name, which anyone can choose."""
    return await call.service.gate.directory.resolve(name) if "@" in name else name


async def _visible(call: Call, id: str) -> Request:
    _require_visible(call, request := await call.service.gate.get(id))
    return request


def _require_visible(call: Call, request: Request) -> None:
    if request.client != call.caller.name and "read" not in call.caller.roles:
        raise UnknownRequest(request.id)  # not 403, which would say that it exists


def _require_own(call: Call, request: Request) -> None:
    _require_visible(call, request)
    if request.client != call.caller.name:
        raise Rejected(403, "Only the token that asked can collect an approval or report its result.")
