"""What a caller is shown. Fields are listed one by one, so that a new internal one never leaks."""

from typing import Any

from msgspec.structs import replace

from sayso.api_models import Brief, EditView, EventView, GrantView, HoldView, RequestView, VoteView
from sayso.bot.api.endpoints import Call
from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.masking import mask, shown_args, shown_metadata
from sayso.gate.policy.lines import CITED_ID, cited_ids, with_names
from sayso.gate.request import Grant, Request
from sayso.gate.schedule import collectable_until


def view_event(event: Event) -> EventView:
    return EventView(
        seq=event.seq,
        at=event.at,
        kind=event.kind,
        request=event.request,
        tool=_masked(event.tool),
        channel=event.channel,
        thread=event.thread,
        by=_masked(event.by),  # a refused relay may have named anything
        via=event.via,
        message=_masked(event.message),
        given_at=event.given_at,
        cause=event.cause,
        detail=_masked(event.detail),
        metadata=shown_metadata(event.metadata),
        traceparent=event.traceparent,
    )


def view_request(call: Call, request: Request) -> RequestView:
    channel, thread, card = request.channel, request.thread, request.card
    return RequestView(
        id=request.id,
        code=request.code,
        tool=mask(request.tool),
        args={} if call.is_brief else shown_args(request),
        shell=request.shell,
        summary=mask(request.summary),
        question=_masked(request.question),
        choices=_all_masked(request.choices),
        editable=request.editable,
        edits=tuple(EditView(edit.by, edit.at, edit.code) for edit in request.edits),
        links={mask(label): mask(url) for label, url in request.links},
        attachments={mask(each.name): each.size for each in request.attachments},
        secret=request.secret,
        channel=channel,
        thread=thread,
        meeting=_masked(request.meeting),
        link=call.service.web.link(channel, thread, card) if channel and thread and card else None,
        requester=request.requester,
        client=request.client,
        key=_masked(request.key) if request.client == call.caller.name else None,
        metadata=shown_metadata(request.metadata),
        traceparent=request.traceparent,
        lease_s=request.lease_s,
        **view_policy(request),
        status=request.status,
        cause=request.cause,
        by=request.by,
        reason=_masked(request.reason),
        answer=_masked(request.answer),
        votes=tuple(
            VoteView(vote.by, vote.verdict, vote.at, vote.via, _masked(vote.message), _masked(vote.note), vote.over)
            for vote in request.votes
        ),
        holds=view_holds(request),
        run=request.run,
        bypassed=request.bypassed,
        detail=_masked(request.detail),
        created_at=request.created_at,
        expires_at=request.expires_at,
        closed_at=request.closed_at,
        collectable_until=collectable_until(request),
        seconds_left=_seconds_left(request),
    )


def view_changed(call: Call, request: Request) -> RequestView | Brief:
    """The reply to a POST that has changed the request."""
    if not call.is_brief:
        return view_request(call, request)
    return Brief(
        id=request.id, code=request.code, status=request.status, run=request.run, seconds_left=_seconds_left(request)
    )


def _seconds_left(request: Request) -> float | None:
    deadline = request.expires_at if request.status == "pending" else None
    return round(max(0.0, (deadline - now()).total_seconds()), 3) if deadline else None


async def explained(call: Call, request: Request) -> Request:
    """The request with names, not ids, in the sentences that say why it went to a person."""
    if not any(map(CITED_ID.search, request.why_asked)):
        return request
    ids = {id[1:] for id in cited_ids(request)}
    names = {id: name for id, name in (await call.service.names.of(ids)).items() if id in ids}
    return replace(request, why_asked=tuple(with_names(why, names) for why in request.why_asked))


def view_policy(request: Request) -> dict[str, Any]:
    """Its terms, and the part that rules and grants had. `RequestView` and `AuditEntry` both have these fields."""
    terms, grant = request.terms, request.grant
    return {
        "approvers": terms.approvers,
        "exclude": terms.exclude,
        "quorum": terms.quorum,
        "self_approval": terms.self_approval,
        "timeout_s": terms.timeout_s,
        "rules_in_force": _all_masked(request.rules_in_force),
        "why_asked": _all_masked(request.why_asked),
        "decided_by_rules": _all_masked(request.decided_by_rules),
        "under_grants": request.under_grants,
        "grant": grant and _view_grant(request, grant),
    }


def _view_grant(request: Request, grant: Grant) -> GrantView:
    programs = _all_masked(request.programs or ())
    if (no := request.veto) and no.at < grant.until:  # a no that stops the action ends its grant too
        return GrantView(grant.by, grant.at, no.at, programs, True, no.by)
    return GrantView(grant.by, grant.at, grant.until, programs, grant.revoked, grant.revoked_by)


def view_holds(request: Request) -> tuple[HoldView, ...]:
    return tuple(HoldView(hold.by, hold.at, hold.link) for hold in request.holds if request.unstarted)


def _all_masked(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(mask, texts))


def _masked(text: str | None) -> str | None:
    return text and mask(text)
