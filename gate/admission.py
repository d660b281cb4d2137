"""Checks an ask, applies the rules to it, and stores it as a request. If its key is in use, finds that request."""

import asyncio
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from sayso.gate.approvals import BEHIND, Approvals, Cover
from sayso.gate.arguments import freeze_args, freeze_schema
from sayso.gate.asking import Ask, fingerprint
from sayso.gate.clock import now
from sayso.gate.codes import Mint
from sayso.gate.errors import Conflict, KeyInUse, Refused, StoreError, Unavailable
from sayso.gate.evidence import clean_links
from sayso.gate.files import pack
from sayso.gate.ledger import Ledger
from sayso.gate.masking.declared import scrubbed
from sayso.gate.policy.action import Action
from sayso.gate.policy.grants import programs_of
from sayso.gate.policy.lines import cite
from sayso.gate.policy.people import Directory, Place
from sayso.gate.policy.policy import Policy, Ruling
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.policy.terms import requester_of, settle_terms
from sayso.gate.request import OwnerKind, Request, Terms
from sayso.gate.store import Store
from sayso.gate.transitions import Draft
from sayso.gate.waits import Waits

MAX_UNFINISHED = 200_000
_ATTEMPTS = 12


class Prepared(NamedTuple):
    """A request that is ready to store, and what the rules and grants say of it."""

    request: Request
    policy: Policy  # the rules that gave the ruling
    ruling: Ruling
    cover: Cover
    problem: str | None  # why its card cannot be posted, if that is already known


class Admission:
    def __init__(
        self, directory: Directory, rules: Rulebook, approvals: Approvals, store: Store, ledger: Ledger, waits: Waits
    ) -> None:
        self._directory, self._rules, self._approvals = directory, rules, approvals
        self._store, self._ledger, self._waits = store, ledger, waits
        self._mint = Mint()

    def continue_after(self, id: str) -> None:
        """Make later ids sort after this one, even if the clock has gone back."""
        self._mint.follow(id)

    def code_after(self, request: Request) -> str:
        """A code for its next version."""
        while (code := self._code()) in request.codes:
            pass
        return code

    def _code(self, *, long: bool = False) -> str:
        """The database keeps present codes apart. It does not know those that edits have replaced."""
        code = self._mint.code(long=long)
        while self._ledger.is_replaced_code(code):
            code = self._mint.code(long=True)
        return code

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
        preview: bool = False,
    ) -> Prepared:
        """Unless it is a `preview`, this stores the attachments, so that no stored request lacks them."""
        if len(self._ledger) >= MAX_UNFINISHED:
            raise Unavailable(f"{MAX_UNFINISHED:,} requests are already waiting, which is the limit.")
        args_json, refusal = freeze_args(ask.args), None
        try:
            named = await self._directory.place(ask, client)
        except Refused as error:  # no matter, if a rule says where its card goes
            named, refusal = Place(), error
        requester = ask.requester and await requester_of(ask.requester, self._directory)
        action = Action.asked(ask, client=client, requester=requester, channel=named.channel, from_turn=from_turn)
        policy = self._rules.policy
        ruling = await self._rules.judge(action, len(args_json))
        if refusal and not ruling.channel:
            raise refusal
        place = await self._redirected(ask, client, named, ruling.channel) if ruling.channel else named
        if ruling.channel and named.channel and named.thread and not named.thread_name:
            origin = origin or (named.channel, named.thread)
        asked_in = (named.channel or origin[0]) if origin else named.channel if ask.channel else None
        terms = await settle_terms(ask, action, ruling, place, steered_by, self._directory)
        files, contents = await asyncio.to_thread(pack, ask.attachments) if ask.attachments else ((), {})
        created_at = now()
        request = Request(
            id=self._mint.id(created_at),
            code=self._code(),
            tool=action.tool,
            args_json=args_json,
            summary=ask.summary,
            question=ask.question,
            choices=ask.choices,
            shell=ask.shell,
            file_before=ask.file_before,
            asked_elsewhere=ask.asked_elsewhere,
            programs=programs_of(action),
            secret=ask.secret,
            links=clean_links(ask.links) if ask.links else (),
            files=files,
            auto_approvable=ask.auto_approvable,
            editable=tuple(dict.fromkeys(ask.editable)),
            schema_json=freeze_schema(ask.schema) if ask.editable and ask.schema else None,
            own_approvers=(ask.editable and ask.approvers) or (),
            terms=_shared(terms),
            why_asked=tuple(ruling.why_asked),
            rules_in_force=tuple(map(cite, ruling.in_force)),
            channel=place.channel,
            thread=place.thread,
            thread_name=place.thread_name,
            meeting=place.meeting,
            asked_in=asked_in if ruling.channel else None,
            default_channel=named.channel if ruling.channel and not asked_in else None,
            requester=requester,
            steered_by=steered_by,
            owner=owner,
            from_turn=from_turn,
            origin=origin,
            client=client,
            key=ask.key,
            metadata=tuple(ask.metadata.items()),
            traceparent=ask.traceparent,
            pickup_s=ask.pickup_s,
            lease_s=ask.lease_s,
            reports=reports,
            will_report=ask.will_report,
            created_at=created_at,
            expires_at=None if terms.timeout_s is None else created_at + timedelta(seconds=terms.timeout_s),
        )
        if request.secret:
            request = scrubbed(request)
        if contents and not preview:
            await self._store.save_attachments(request, contents)
        return Prepared(request, policy, ruling, await self._approvals.find_cover(request, ruling), place.problem)

    async def _redirected(self, ask: Ask, client: str | None, named: Place, channel: str) -> Place:
        """Cards that would have shared a thread where they were asked share one in the rule's channel."""
        thread = named.thread_name or (named.thread and f"from {named.channel} {named.thread}")
        if named.channel is None and ask.thread:
            thread = f"from {ask.thread}"
        return await self._directory.place(replace(ask, channel=channel, thread=thread, meeting=None), client)

    def draft(self, prepared: Prepared) -> Draft:
        """The transaction that would store the request, and decide it if it needs no person."""
        request, policy, ruling, cover, problem = prepared
        needs_no_person = not problem and self._approvals.would_decide(request, ruling, cover)
        if needs_no_person:
            request = replace(request, cardless=True, why_asked=(), file_before=None)
        elif (why := self._approvals.why_asked(request, ruling, cover)) != request.why_asked:
            request = replace(request, why_asked=why)
        draft = Draft(request, request.created_at, new=True)
        asked = draft.log("asked")
        asked.by, asked.via, asked.detail = request.requester, request.client, request.summary or request.question
        if problem:
            draft.close("undeliverable", problem)
        elif needs_no_person and request.owner != "queue":  # a queued action's listeners run first
            self._approvals.decide(draft, ruling, cover)
            if policy is self._rules.policy:  # if the rules have changed since, a later collection applies the new ones
                self._waits.collect_at_once(draft)
        return draft

    async def store(self, prepared: Prepared) -> Request:
        for attempt in range(_ATTEMPTS):
            request, draft = prepared.request, self.draft(prepared)
            try:
                await self._ledger.commit(draft)
                return draft.request
            except Conflict:  # its key or its code is taken: too rare to be worth checking beforehand
                prepared = prepared._replace(request=replace(request, code=self._code(long=attempt >= 2)))
            if same := await self._with_its_key(request):
                return same
            if request.owner in ("wait", "kept") and not self._waits.is_waited_for(request.id):
                raise Unavailable("The request was withdrawn before it was stored.")
        raise StoreError("No unused code could be found for this thread.")

    async def apply_rules(self, id: str) -> None:
        """Decide a queued action by today's rules and grants. If they no longer decide it, it gets its card."""
        request = await self._ledger.get(id)
        ruling, judged = await self._rules.judge(Action.stored(request), len(request.args_json)), request.code
        cover = await self._approvals.find_cover(request, ruling)

        def step(draft: Draft) -> None:
            request = draft.request
            if request.status != "pending" or self._waits.apply_withdrawal(draft) or request.overdue(draft.now):
                return
            if request.code != judged:  # it has been edited meanwhile, and that applied the rules again
                return
            if not self._approvals.would_decide(request, ruling, cover):
                draft.refer_to_people(*self._approvals.why_asked(request, ruling, cover))
            elif ruling.verdict != "deny" and self._approvals.overtakes(request):
                draft.refer_to_people(BEHIND)
            else:
                self._approvals.decide(draft, ruling, cover)
                self._waits.collect_at_once(draft)

        await self._ledger.change(id, step)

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


@lru_cache(maxsize=256)
def _shared(terms: Terms) -> Terms:
    """Reuse one object for equal terms. Most requests have the same terms, so this saves memory."""
    return terms


def _identity(request: Request) -> tuple[object, ...]:
    """What two asks with one key must share. Otherwise the second could get a yes on weaker terms."""
    request = request.before_edit(0)
    terms = request.terms
    what = fingerprint(request), request.summary, request.choices
    who = terms.chosen and set(terms.approvers), set(terms.exclude), terms.quorum, terms.self_approval, terms.auto
    evidence = set(request.secret), set(request.links), {(each.name, each.digest) for each in request.attachments}
    # A caller that did not say `editable` would not apply the changes.
    return what, evidence, who, set(request.editable), request.channel, request.requester, set(request.authors)
