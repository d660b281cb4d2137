"""Sayso with one safeguard taken out, to show that the checker would notice."""

from contextlib import contextmanager
from datetime import UTC, datetime
from unittest.mock import patch

from msgspec.structs import replace

from sayso.bot.inbox.inbox import Inbox
from sayso.gate import clock, ledger, live_grants
from sayso.gate.answers import DirectAnswers
from sayso.gate.approvals import Approvals
from sayso.gate.gate import Gate
from sayso.gate.ledger import Ledger
from sayso.gate.policy import grants, holds, policy
from sayso.gate.policy.people import Permissions
from sayso.gate.request import Decision, Request
from sayso.gate.routing import reply, table
from sayso.gate.routing.actions import Decide, ToAgent
from sayso.gate.transitions import Draft
from sayso.storage import requests


def route_removal():
    """A request that ends takes its whole thread's route with it."""

    def remove(self, request):
        if request.status == "pending" and request.card:
            self._ids.pop(("thread", request.channel, request.thread), None)
        honest(self, request)

    honest = ledger._Routes.remove
    return patch.object(ledger._Routes, "remove", remove)


@contextmanager
def guarded_close():
    """A close neither waits for a write in flight nor checks that the row is as it was read."""

    async def change(self, id, step):
        draft = Draft(await self.get(id), clock.now())
        result = step(draft)
        if draft.events:
            await self._store.save(draft, lambda committed: committed and self._remember(draft.request))
        return result

    async def change_or_close(self, id, step):
        request = await self.get(id)
        return await (change if request.status == "pending" and request.card else honest)(self, id, step)

    honest, guard = Ledger.change, "AND version = ? AND status = ?"
    assert guard in requests._UPDATE.text
    unguarded = requests._UPDATE._replace(text=requests._UPDATE.text.replace(guard, "AND ? NOTNULL AND ? NOTNULL"))
    with patch.object(Ledger, "change", change_or_close), patch.object(requests, "_UPDATE", unguarded):
        yield


def collect_once():
    """Whoever comes for an approval gets it."""
    return patch.object(Request, "granted_to", lambda self, holder: self.run == "started")


def timestamp_check():
    """A message acts on whatever card is up when it arrives, even one posted after it was typed."""
    return patch.object(reply, "moment", lambda card: datetime.fromtimestamp(0, UTC))


def approver_check():
    """Any full member may approve."""
    return patch.object(Permissions, "why_not_an_approver", lambda self, request, at: self.person.barred)


def late_no():
    """A no changes nothing once the request is approved."""
    return patch.object(Gate, "decide", only_while_pending)


async def only_while_pending(gate, id, verdict, *, honest=Gate.decide, **said):
    return await honest(gate, id, verdict, **said) if (await gate.get(id)).status == "pending" else "duplicate"


@contextmanager
def eager_start():
    """An approval is collected at once, whatever has been said since the yes."""
    always = {name: getattr(DirectAnswers, name) for name in ("is_caught_up", "wait_until_caught_up")}
    with patch.multiple(Inbox, **always):
        yield


def unseen_hold():
    """A yes passes a hold that its writer has not been shown."""
    return patch.object(holds, "unseen", lambda request, person, shown_at: [])


def undecided_allows():
    """A condition that cannot be evaluated counts as true for `allow`, and as false for a stricter rule."""

    def meets_condition(self, rule):
        holds = honest(self, rule)
        return holds if isinstance(holds, bool) else rule.name == "allow"

    honest = policy.Action.meets_condition
    return patch.object(policy.Action, "meets_condition", meets_condition)


def allow_beats_deny():
    """A `deny` counts only where no rule allows."""

    def decide(ruling, ranked, action):
        honest(ruling, {**ranked, "deny": []}, action)
        if ruling.verdict != "allow":
            honest(ruling, ranked, action)

    honest = policy._decide
    return patch.object(policy, "_decide", decide)


def expired_grant():
    """A grant lasts as long as the rules let it, whatever length its giver named."""
    honest = grants.give
    return patch.object(grants, "give", lambda draft, vote, seconds, who: honest(draft, vote, 10**6, who))


def revoked_grant():
    """A grant stays live when it is revoked."""
    return patch.object(Gate, "revoke", lambda self, id, *_, **__: self.get(id))


def grant_elsewhere():
    """A grant covers its whole channel."""
    return patch.object(live_grants, "likeness", lambda request: (request.channel, request.tool, request.requester))


def grant_past_a_hold():
    """A grant approves while another request in its thread is on hold."""
    return patch.object(Approvals, "_has_hold", lambda self, request: False)


def outdated_yes():
    """A yes counts whichever version of an edited request its giver saw."""
    return patch.object(Request, "is_version", lambda self, code: True)


def unapplied_edit():
    """An asker is not told what an approver changed."""
    return patch.object(Request, "changes", {})


def edit_past_the_rules():
    """The rules judge an edited request by the arguments that it was first asked with."""
    honest = policy.Action.stored
    return patch.object(policy.Action, "stored", lambda request: honest(request.before_edit(0)))


def anyone_answers():
    """Any full member may answer a question."""

    def why_cannot_vote(self, request, verdict, at):
        return honest(self, request, verdict, at) if request.question is None else self.person.barred

    honest = Permissions.why_cannot_vote
    return patch.object(Permissions, "why_cannot_vote", why_cannot_vote)


def misplaced_answer():
    """An answer goes to the oldest question in its thread, whichever it names."""

    def answer_question(self, request, text):
        return honest(self, next((each for each in self.live if each.question), request), text)

    honest = reply.Reply.answer_question
    return patch.object(reply.Reply, "answer_question", answer_question)


def answer_approves():
    """An answer to a question is taken as a yes to the action beside it."""

    def answer_question(self, request, text):
        action = next((each for each in self.live if not each.question), None)
        return Decide(action, "yes") if action else honest(self, request, text)

    honest = reply.Reply.answer_question
    return patch.object(reply.Reply, "answer_question", answer_question)


def altered_answer():
    """An asker gets its answer in lower case."""

    def of(request, *, granted):
        return replace(honest(request, granted=granted), answer=request.answer and request.answer.lower())

    honest = Decision.of
    return patch.object(Decision, "of", of)


def repeated_answer():
    """An answer also reaches the agent as a message."""

    def row(each):
        actions = table.answers.answer_by_code(each)
        return actions and [*actions, ToAgent()]

    return patch.object(table, "_TABLE", (row, *table._TABLE))


MUTANTS = {
    each.__name__: each
    for each in (
        route_removal,
        guarded_close,
        collect_once,
        timestamp_check,
        approver_check,
        late_no,
        eager_start,
        unseen_hold,
        undecided_allows,
        allow_beats_deny,
        expired_grant,
        revoked_grant,
        grant_elsewhere,
        grant_past_a_hold,
        outdated_yes,
        unapplied_edit,
        edit_past_the_rules,
        anyone_answers,
        misplaced_answer,
        answer_approves,
        altered_answer,
        repeated_answer,
    )
}
