"""Stores a new request, or finds the one that its key already stands for."""

import json
from collections.abc import Callable

from msgspec.structs import replace

from sayso.gate.codes import Mint
from sayso.gate.errors import Conflict, KeyInUse, StoreError, Unavailable
from sayso.gate.ledger import Ledger
from sayso.gate.request import Request
from sayso.gate.store import Store
from sayso.gate.teardown import Teardown
from sayso.gate.transitions import Draft
from sayso.gate.waiters import Waiters

_ATTEMPTS = 12


class Filing:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        mint: Mint,
        waiters: Waiters,
        teardown: Teardown,
        approve_by_rule: Callable[[Draft], None],
    ) -> None:
        self._store, self._ledger, self._mint = store, ledger, mint
        self._waiters, self._teardown, self._approve_by_rule = waiters, teardown, approve_by_rule

    async def file(self, request: Request, problem: str | None) -> Request:
        """`problem` is why its card cannot be posted."""
        for attempt in range(_ATTEMPTS):
            draft = Draft(request, request.created_at, new=True)
            asked = draft.log("asked")
            asked.by, asked.via, asked.detail = request.requester, request.client, request.summary or request.question
            if problem:
                draft.close("undeliverable", problem)
            elif request.owner != "queue":  # a queued action has its listeners told first
                self._approve_by_rule(draft)
            try:
                await self._ledger.commit(draft)
                return draft.request
            except Conflict:  # its key or its code is taken, which is too rare to look first
                request = replace(request, code=self._mint.code(long=attempt >= 2))
            if same := await self._with_its_key(request):
                return same
            if request.owner in ("wait", "kept") and not self._waiters.waiting(request.id):
                raise Unavailable("The request was withdrawn before it was stored.")
        raise StoreError("No unused code could be found for this thread.")

    async def _with_its_key(self, request: Request) -> Request | None:
        found = await self._store.request_with_key(request.client, request.key) if request.key else None
        if found is None:
            return None
        await self._teardown.recorded(found.id)  # if its asker has gone, that frees the key
        found = await self._ledger.get(found.id)
        if not found.holds_key:
            return None
        if _identity(found) != _identity(request):
            raise KeyInUse(f"The key {request.key!r} already stands for another action, or for other terms.")
        return found


def _identity(request: Request) -> tuple[object, ...]:
    """What two asks must share to share a key. Or the second would get a yes on weaker terms than it asked for."""
    terms = request.terms
    what = request.tool, json.dumps(request.args, sort_keys=True), request.summary, request.question, request.choices
    who = terms.chosen and set(terms.approvers), set(terms.exclude), terms.quorum, terms.self_approval, terms.auto
    return what, who, request.channel, request.requester, set(request.authors)
