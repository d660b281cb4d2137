"""Takes a typed `edit` to the gate, and notes what to tell its writer."""

from sayso.bot.inbox.inbox import Inbox
from sayso.bot.inbox.response import Response
from sayso.gate.editing.values import NoChange, read_values
from sayso.gate.errors import Refused
from sayso.gate.gate import Gate
from sayso.gate.replies.editing import assignments
from sayso.gate.routing.actions import Amend, Tell
from sayso.gate.routing.incoming import Incoming


async def amend(gate: Gate, inbox: Inbox, message: Incoming, action: Amend, response: Response) -> bool:
    """Whether the request now has what its writer wants. An edit that works needs no reply: a new card shows it."""
    assert message.kind != "retraction"
    request = action.request
    inbox.require_read(gate.peek(request.id) or request)
    try:
        changes = read_values(request, assignments(action.text))
        result = await gate.edit(
            request.id, changes, by=message.user, code=action.code, via=message.kind, at=message.at, message=message.key
        )
    except Refused as error:
        response.tells.append(Tell("not-edited", (request,), str(error)))
        return isinstance(error, NoChange)
    request = await gate.get(request.id)
    if result == "forbidden":
        response.tells.append(Tell("cannot-edit", (request,)))
    elif result == "outdated":
        response.tells.append(Tell("outdated", (request,), "edit"))
    elif not request.edit_made_by(message.key):
        response.tells.append(Tell("late" if request.unanswered else "status", (request,)))
    response.changed |= result == "ok"
    return request.edit_made_by(message.key) is not None
