"""Who is told when an action fails, or never runs. Editing its card would notify nobody."""

from sayso.gate.request import Request
from sayso.gate.transitions import Draft


def people_to_tell(request: Request) -> list[str]:
    """The requester or, if there is none, those who approved it and now believe that it is done."""
    if request.bypassed:  # they believe that they stopped it
        return [vote.by for vote in (*request.votes, request.veto) if vote and vote.verdict == "no"]
    if request.requester:
        return [request.requester]
    if request.status != "approved" or request.veto:
        return []
    return [vote.by for vote in request.votes] or list(request.editors)  # a rule may have allowed an edit


def announce(draft: Draft, *, even_in_a_turn: bool = False) -> None:
    """Post a notice of the bad ending that the draft has just made, if anyone needs one."""
    request = draft.request
    if request.from_turn and request.owner != "queue" and not even_in_a_turn:  # the turn's reply tells of it
        return
    if request.cardless:  # what rules and grants decide is shown in a summary, which notifies nobody
        return
    if people_to_tell(request):
        draft.announce("ending", request.origin if request.requester else None)
