"""What one person's answer does to a request that has yet to start."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sayso.gate.asking import MAX_REPLY, Name
from sayso.gate.errors import Refused
from sayso.gate.people import Standing
from sayso.gate.request import Request, Result, Verdict, Via, Vote
from sayso.gate.transitions import Draft

_Reply = Annotated[str, Meta(max_length=MAX_REPLY)]


class _Said(Struct):
    by: Name
    via: Via = "relay"
    reason: _Reply | None = None
    answer: _Reply | None = None
    message: _Reply | None = None


def check(at: datetime | None, **said: object) -> None:
    """Refuse what could not be stored, or read back at the next start."""
    if at is not None and at.tzinfo is None:
        raise Refused("`at` needs a time zone.")
    try:
        msgspec.json.encode(msgspec.convert(said, _Said))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refused(f"Cannot count this answer: {error}".replace("`$.", "`")) from None


def fitting_answer(request: Request, verdict: Verdict, answer: str | None) -> str | None:
    """The answer to store. Only a yes to a question has one, and it must."""
    if request.question is None and answer is not None:
        raise Refused("This request needs a yes or a no, not an answer.")
    if request.question is None or verdict == "no":
        return None
    if (picked := pick_choice(request, answer or "")) is None:
        raise Refused(f"This question needs an answer: {', '.join(request.choices) or 'any text'}.")
    return picked


def count(
    draft: Draft, vote: Vote, standing: Standing, *, reason: str | None, answer: str | None, objection: str | None
) -> Result:
    for void in standing.void_votes:
        withdraw(draft, void.by, void.message)
    request = draft.request
    vote = msgspec.structs.replace(vote, by=standing.person.voter_id(request))  # one vote, whichever id they use
    if objection := objection or standing.against_vote(request, vote.verdict, vote.at):
        draft.log("refused").credit(vote).detail = f"{vote.verdict}: {objection}"
        return "forbidden"
    if vote.verdict == "no":
        reason = (reason or "").strip() or f"{standing.person.name} said no."
        if request.status == "pending":
            draft.cast("denied", vote, reason=reason)
        else:
            event = draft.move("unused", veto=vote, detail=reason).credit(vote)
            event.cause, event.detail = "person", reason
    elif request.question is not None:
        draft.cast("answered", vote, answer=answer)
    elif request.votes and any(earlier.by == vote.by for earlier in request.votes):
        return "duplicate"
    elif len(request.votes) + 1 < request.terms.quorum:
        draft.cast("voted", vote)
        return "counted"
    else:
        draft.cast("approved", vote)
    return "ok"


def withdraw(draft: Draft, by: str, message: str | None) -> bool:
    request = draft.request
    vote = next((vote for vote in request.votes if (vote.by, vote.message) == (by, message)), None)
    if vote is None or request.status != "pending":
        return False
    event = draft.move("withdrawn", votes=tuple(other for other in request.votes if other is not vote))
    event.by, event.via, event.message = by, vote.via, message
    return True


def pick_choice(request: Request, typed: str) -> str | None:
    """The answer that `typed` gives: itself, or the choice that it names. None if it gives none."""
    typed = typed.strip()
    if not request.choices:
        return typed or None
    by_name = {choice.strip().casefold(): choice for choice in request.choices}
    return by_name.get(typed.casefold()) or by_name.get(typed.rstrip(".!").strip("*_`\"'“”‘’").casefold())
