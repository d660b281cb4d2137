"""Checks an ask and stores it as a request. If its key is already in use, finds that request instead."""

from datetime import timedelta
from functools import lru_cache

from msgspec.structs import replace

from sayso.gate.arguments import freeze_args
from sayso.gate.asking import Ask, fingerprint
from sayso.gate.clock import now
from sayso.gate.codes import Mint
from sayso.gate.errors import Conflict, KeyInUse, StoreError, Unavailable
from sayso.gate.ledger import Ledger
from sayso.gate.policy.people import Directory
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.policy.terms import settle_terms
from sayso.gate.request import OwnerKind, Request, Terms
from sayso.gate.store import Store
from sayso.gate.transitions import Draft
from sayso.gate.waits import Waits

MAX_UNFINISHED = 200_000
_ATTEMPTS = 12


class Admission:
    def __init__(self, directory: Directory, rules: Rulebook, store: Store, ledger: Ledger, waits: Waits) -> None:
        self._directory, self._rules, self._store, self._ledger, self._waits = directory, rules, store, ledger, waits
        self._mint = Mint()

    def continue_after(self, id: str) -> None:
        """Make later ids sort after this one, even if the clock has gone back."""
        self._mint.follow(id)

    async def prepare(
        self,
        ask: Ask,
        owner: OwnerKind,
        *,
        from_turn: bool,
        reports: bool,
        client: str | None = None,
        origin: tuple[str, str] | None = None,
        steered_by: tuple[str, ...] = (),
    ) -> tuple[Request, str | None]:
        """Returns the row to insert, and the reason why its card cannot be posted, if one is already known."""
        if len(self._ledger) >= MAX_UNFINISHED:
            raise Unavailable(f"{MAX_UNFINISHED:,} requests are already waiting, which is the limit.")
        args_json = freeze_args(ask.args)
        place = await self._directory.place(ask, client)
        requester, terms = await settle_terms(ask, place, self._rules, self._directory, steered_by, from_turn=from_turn)
        created_at = now()
        request = Request(
            id=self._mint.id(created_at),
            code=self._mint.code(),
            tool=ask.tool or "question",
            args_json=args_json,
            summary=ask.summary,
            question=ask.question,
            choices=ask.choices,
            terms=_shared(terms),
            channel=place.channel,
            thread=place.thread,
            thread_name=place.thread_name,
            meeting=place.meeting,
            requester=requester,
            steered_by=steered_by,
            owner=owner,
            from_turn=from_turn,
            origin=origin,
            client=client,
            key=ask.key,
            lease_s=ask.lease_s,
            reports=reports,
            created_at=created_at,
            expires_at=None if terms.timeout_s is None else created_at + timedelta(seconds=terms.timeout_s),
        )
        return request, place.problem

    async def store(self, request: Request, problem: str | None) -> Request:
        """`problem` is why its card cannot be posted."""
        for attempt in range(_ATTEMPTS):
            draft = Draft(request, request.created_at, new=True)
            asked = draft.log("asked")
            asked.by, asked.via, asked.detail = request.requester, request.client, request.summary or request.question
            if problem:
                draft.close("undeliverable", problem)
            elif request.owner != "queue":  # a queued action's listeners run before a rule may approve it
                self.approve_by_rule(draft)
            try:
                await self._ledger.commit(draft)
                return draft.request
            except Conflict:  # its key or its code is taken: too rare to be worth checking beforehand
                request = replace(request, code=self._mint.code(long=attempt >= 2))
            if same := await self._with_its_key(request):
                return same
            if request.owner in ("wait", "kept") and not self._waits.is_waited_for(request.id):
                raise Unavailable("The request was withdrawn before it was stored.")
        raise StoreError("No unused code could be found for this thread.")

    async def _with_its_key(self, request: Request) -> Request | None:
        found = await self._store.request_with_key(request.client, request.key) if request.key else None
        if found is None:
            return None
        await self._waits.store_withdrawal(found.id)  # if its asker has gone, that frees the key
        found = await self._ledger.get(found.id)
        if not found.holds_key:
            return None
        if _identity(found) != _identity(request):
            raise KeyInUse(f"The key {request.key!r} already stands for another action, or for other terms.")
        return found

    def approve_by_rule(self, draft: Draft) -> None:
        """Auto-approve if the terms allow it, unless that would overtake an earlier request in its queue."""
        request = draft.request
        if not request.terms.auto or request.holds:
            return
        here = self._ledger.pending(channel=request.channel, thread=request.thread) if request.thread else []
        if not any(other.id < request.id and "queue" in (other.owner, request.owner) for other in here):
            draft.close("rule", "Approved by an admin's auto-approve rule.")
            self._waits.collect_at_once(draft)


@lru_cache(maxsize=256)
def _shared(terms: Terms) -> Terms:
    """Reuse one object for equal terms. Most requests have the same terms, so this saves memory."""
    return terms


def _identity(request: Request) -> tuple[object, ...]:
    """What two asks with one key must share. Otherwise the second could get a yes on weaker terms."""
    terms = request.terms
    what = fingerprint(request), request.summary, request.choices
    who = terms.chosen and set(terms.approvers), set(terms.exclude), terms.quorum, terms.self_approval, terms.auto
    return what, who, request.channel, request.requester, set(request.authors)
