"""Goes through the stored requests, to replay rules and to suggest them."""

import asyncio
import json
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from msgspec.structs import asdict, replace

from sayso.bot.api import limits
from sayso.bot.service import Service
from sayso.gate.clock import now
from sayso.gate.masking import mask
from sayso.gate.policy.policy import Policy
from sayso.gate.policy.replay import Past, Replay
from sayso.gate.policy.rules import Rule
from sayso.gate.policy.suggestions import Suggestions
from sayso.gate.request import Request
from sayso.gate.tasks import yielding
from sayso.rule_models import Reach, Refusal, Replayed, Suggested, SuggestionView

_REPLAYED = timedelta(days=30)
_LARGE = 10_000  # characters of arguments. Masking and judging more than this could hold up the event loop
_LONGEST_SHOWN = 300


async def replay(service: Service, rules: Iterable[Rule]) -> Replayed:
    tally, refusals = Replay(Policy(rules)), list[Refusal]()

    def add(past: Past) -> None:
        ruling = tally.add(past)
        if ruling.verdict == "allow" and past.stopped_by and len(refusals) < limits.REFUSALS:
            refusals.append(_refusal(past, past.stopped_by, ruling.reason))

    reach = await _read(service, add, since=now() - _REPLAYED)
    names = await service.names.of(each.by for each in refusals)
    return Replayed(
        **asdict(reach),
        allowed=tally.allowed,
        denied=tally.denied,
        allowed_though_refused=tally.allowed_though_refused,
        denied_though_approved=tally.denied_though_approved,
        with_secrets=tally.with_secrets,
        refusals=[replace(each, by_name=names.get(each.by)) for each in refusals],
    )


async def suggest(service: Service, approvals: int) -> Suggested:
    suggestions, shown = Suggestions(service.gate.rules.policy), []
    reach = await _read(service, suggestions.add, is_full=lambda: suggestions.is_full)
    async for each in yielding(suggestions.found(approvals)):
        if each and mask(each.line) == each.line:
            shown.append(SuggestionView(*each))
        if len(shown) == limits.SUGGESTIONS:
            break
    return Suggested(**asdict(reach), suggestions=shown)


async def _read(
    service: Service,
    add: Callable[[Past], None],
    *,
    since: datetime | None = None,
    is_full: Callable[[], bool] = lambda: False,
) -> Reach:
    """Pass each request to `add`, newest first."""
    clock = asyncio.get_running_loop().time
    deadline, count, before, oldest = clock() + limits.HISTORY_S, 0, None, None
    while page := await service.store.page(before=before, limit=limits.HISTORY_BATCH):
        async for past in yielding(await _with_objections(service, page)):
            request = past.request
            if since and request.created_at < since:
                return Reach(requests=count, since=oldest, complete=True)
            if count == limits.HISTORY or clock() > deadline or is_full():
                return Reach(requests=count, since=oldest, complete=False)
            if len(request.args_json) > _LARGE:
                await asyncio.to_thread(add, past)
            else:
                add(past)
            count, before, oldest = count + 1, request.id, request.created_at
    return Reach(requests=count, since=oldest, complete=True)


async def _with_objections(service: Service, requests: list[Request]) -> Iterable[Past]:
    """A request does not keep a hold that was lifted, or who said `stop`. The audit trail does."""
    pasts = {each.id: _as_asked(each) for each in requests}
    for id, kind, person in await service.store.log.objections(list(pasts)):
        if kind == "held":
            pasts[id].held = True
        else:
            pasts[id].stopped_by = person
    return pasts.values()


def _as_asked(request: Request) -> Past:
    """A rule would have met the first arguments, and whoever changed them refused those."""
    if not request.changes:
        return Past(request)
    asked = replace(request.before_edit(0), reason="Its arguments were edited.", run=None)
    return Past(asked, stopped_by=request.edits[0].by)


def _refusal(past: Past, by: str, allowed: str) -> Refusal:
    request = past.request
    reason = request.detail if request.run == "unused" else request.reason
    return Refusal(
        id=request.id,
        code=request.code,
        at=request.created_at,
        tool=past.action.tool,
        args=_cut(json.dumps(past.action.args, ensure_ascii=False)),
        by=mask(by),
        by_name=None,
        reason=reason and _cut(mask(reason)),
        allowed=_cut(mask(allowed)),
    )


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
