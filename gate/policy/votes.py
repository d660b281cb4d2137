"""What one person's answer does to a request that has yet to start."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from sayso.gate import endings
from sayso.gate.asking import MAX_REPLY, Name
from sayso.gate.errors import Refused
from sayso.gate.policy import holds
from sayso.gate.policy.people import Permissions, Person
from sayso.gate.request import Act, Request, Result, Terms, Verdict, Via, Vote
from sayso.gate.transitions import Draft

_Reply = Annotated[str, Meta(max_length=MAX_REPLY)]


class _Said(Struct):
    by: Name
    via: Via = "relay"
    reason: _Reply | None = None
    answer: _Reply | None = None
    note: _Reply | None = None
    message: _Reply | None = None
    code: Name | None = None


def check(at: datetime | None, **said: object) -> None:
    """Refuse what could not be stored, or read back at the next start."""
    if at is not None and at.tzinfo is None:
        raise Refused("`at` needs a time zone.")
    try:
        msgspec.json.encode(msgspec.convert(said, _Said))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refused(f"Cannot count this answer: {error}".replace("`$.", "`")) from None


def fitting_answer(request: Request, verdict: Verdict, answer: str | None) -> str | None:
    """The answer to store. A yes to a question must have one, and nothing else has one."""
    if request.question is None and answer is not None:
        raise Refused("This request needs a yes or a no, not an answer.")
    if request.question is None or verdict == "no":
        return None
    if (picked := pick_choice(request, answer or "")) is None:
        raise Refused(f"This question needs an answer: {', '.join(request.choices) or 'any text'}.")
    return picked


def count(
    draft: Draft,
    vote: Vote,
    permissions: Permissions,
    *,
    reason: str | None,
    answer: str | None,
    refusal: str | None,
    shown_at: datetime | None,
    early: bool = False,
) -> Result:
    for void in permissions.void_votes:
        withdraw(draft, void.by, void.message)
    person = permissions.person
    vote = replace(vote, by=person.voter_id(draft.request))  # one vote, whichever id they use
    lifted = vote.verdict == "yes" and not (refusal or person.barred) and holds.lift_own(draft, vote, person)
    if refusal := refusal or permissions.why_cannot_vote(draft.request, vote.verdict, vote.at):
        if lifted:  # a requester may hold a request without being able to approve it
            return "lifted"
        draft.log("refused").credit(vote).detail = f"{vote.verdict}: {refusal}"
        return "forbidden"
    if early:
        draft.log("refused").credit(vote).detail = "yes: its files were not in the thread yet"
        return "lifted" if lifted else "early"
    if vote.verdict == "no":
        _deny(draft, vote, (reason or "").strip() or f"{person.name} said no.")
        if draft.request.requester not in person.ids:
            endings.announce(draft)
    elif draft.request.question is not None:
        draft.cast("answered", vote, answer=answer)
    elif not draft.request.takes_a_yes:
        return "lifted"
    else:
        if draft.request.terms.panels:
            vote = replace(vote, panels=permissions.panels(draft.request, vote.at))
        return _count_yes(draft, vote, person, shown_at)
    return "ok"


def _deny(draft: Draft, vote: Vote, reason: str) -> None:
    if draft.request.status == "pending":
        draft.cast("denied", vote, reason=reason)
    else:
        event = draft.move("unused", veto=vote, detail=reason).credit(vote)
        event.cause, event.detail = "person", reason


def _count_yes(draft: Draft, vote: Vote, person: Person, shown_at: datetime | None) -> Result:
    request = draft.request
    if request.status == "pending" and any(earlier.by == vote.by for earlier in request.votes):
        return "duplicate"
    if request.holds:
        if holds.unseen(request, person, shown_at):
            holds.turn_back(draft, vote)
            return "held"
        vote = replace(vote, over=request.objectors)
    # Earlier votes still count, except those of the objectors whom this yes overrides.
    votes = [*(each for each in request.votes if each.by not in (*vote.over, vote.by)), vote]
    if len(votes) < request.terms.quorum or short_panels(request.terms, votes):
        draft.cast("voted", vote)
        return "counted"
    draft.cast("approved" if request.status == "pending" else "voted", vote, holds=())
    return "ok"


def short_panels(terms: Terms, votes: Sequence[Vote]) -> list[tuple[str, ...]]:
    """The panels that have yet to reach the quorum."""
    return [panel for n, panel in enumerate(terms.panels) if sum(n in vote.panels for vote in votes) < terms.quorum]


def explain(draft: Draft, act: Act, person: Person, reason: str) -> bool:
    """Add the reason for this person's own no, which came without words."""
    no = draft.request.wordless_no
    if no is None or no.by not in person.ids:
        return False
    field = "detail" if draft.request.veto else "reason"
    draft.move("explained", explained=True, **{field: reason}).credit(act).detail = reason
    return True


def withdraw(draft: Draft, by: str, message: str | None) -> bool:
    request = draft.request
    vote = next((vote for vote in request.votes if (vote.by, vote.message) == (by, message)), None)
    if vote is None or request.status != "pending":
        return False
    event = draft.move("withdrawn", votes=tuple(other for other in request.votes if other is not vote))
    event.by, event.via, event.message = by, vote.via, message
    return True


def pick_choice(request: Request, typed: str) -> str | None:
    """The answer that `typed` gives: the text itself, or the choice that it names. None if it is no answer."""
    typed = typed.strip()
    if not request.choices:
        return typed or None
    by_name = {choice.strip().casefold(): choice for choice in request.choices}
    return by_name.get(typed.casefold()) or by_name.get(typed.rstrip(".!").strip("*_`\"'“”‘’").casefold())
