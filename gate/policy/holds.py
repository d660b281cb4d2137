"""How an objection holds a request that has not started, and how the hold is lifted or overridden."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from sayso.gate.policy.people import Person
from sayso.gate.request import Act, Hold, Request, Vote
from sayso.gate.transitions import Draft

_MOST_EACH = 5  # objections kept for each person; each one holds until its message is deleted


def place(draft: Draft, hold: Hold, person: Person) -> bool:
    """Hold the request, and withdraw the objector's own vote. False if that changes nothing."""
    request = draft.request
    own_vote = next((vote for vote in request.votes if vote.by in person.ids), None)
    # A reaction that was found by reading the thread has only a guess for its time.
    went_on = own_vote and own_vote.via != "reaction" and own_vote.at > hold.at
    if went_on or any(each.message == hold.message for each in request.holds):
        return False  # the objection arrived after a later yes from the same person, or is a repeat
    if own_vote and request.status == "pending":
        draft.move("withdrawn", votes=tuple(vote for vote in request.votes if vote is not own_vote)).credit(hold)
    theirs = [each for each in request.holds if each.by in person.ids]
    others = (each for each in request.holds if each.by not in person.ids)
    draft.move("held", holds=(*others, *[*theirs, hold][-_MOST_EACH:])).credit(hold).detail = hold.link
    draft.refer_to_people("Someone objected.")
    return True


def lift(draft: Draft, act: Act | Vote, which: Callable[[Hold], bool]) -> bool:
    request = draft.request
    kept = tuple(each for each in request.holds if not which(each))
    if not request.unstarted or len(kept) == len(request.holds):
        return False
    draft.move("lifted", holds=kept).credit(act)
    return True


def lift_own(draft: Draft, act: Act | Vote, person: Person) -> bool:
    """A yes lifts the holds that its writer placed before it."""
    return lift(draft, act, lambda hold: hold.by in person.ids and hold.at <= act.at)


def unseen(request: Request, person: Person, shown_at: datetime | None) -> list[Hold]:
    """The holds that this person has not seen. A hold is seen once it has blocked their yes and the bot has replied."""

    def is_seen(hold: Hold) -> bool:
        return shown_at is not None and any(each.by in person.ids and each.at <= shown_at for each in hold.turned_back)

    return [hold for hold in request.holds if not is_seen(hold)]


def turn_back(draft: Draft, vote: Vote) -> None:
    """Do not count this yes. The person is shown the objections, and their next yes counts."""
    act = Act(vote.by, vote.at, vote.via)

    def noted(hold: Hold) -> Hold:
        known = any(each.by == vote.by for each in hold.turned_back)
        return hold if known else replace(hold, turned_back=(*hold.turned_back, act))

    event = draft.move("refused", holds=tuple(map(noted, draft.request.holds))).credit(vote)
    event.detail = f"yes: on hold for {', '.join(draft.request.objectors)}"
