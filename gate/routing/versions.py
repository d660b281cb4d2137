"""The row for `edit amount=50`, and which version of an edited request a message is about."""

from dataclasses import replace

from sayso.gate.request import Request
from sayso.gate.routing.actions import Action, Amend, Decide, Routed, Tell
from sayso.gate.routing.answers import objected_to
from sayso.gate.routing.reply import Reply, posted_at, was_retracted
from sayso.gate.routing.to_agent import also_to_turn


def edit_command(reply: Reply) -> Routed:
    message, reading = reply.message, reply.reading
    if reading.edit is None:
        return None
    if any(each.edit_made_by(message.key) for each in reply.scene.requests):
        return []
    actions = [each for each in (*reply.live, *reply.approved) if each.question is None]
    if not actions:
        closed = not reply.live and [each for each in reply.shown if each.editable][-1:]
        return [Tell("status", tuple(closed))] if closed and not reply.during_turn else None
    if barred := reply.refusal or reply.scene.person.barred:
        return [Tell("barred", reply.live, barred)]
    if was_retracted(message, reply.scene.marks):
        return []
    meant = [each for each in actions if each.has_one_of(reading.codes) or not reading.codes]
    meant = [each for each in meant if each.status == "pending"] or meant
    if not meant:
        return [Tell("unknown", reply.live, ", ".join(reading.codes)), *reply.hold(actions)]
    if len(meant) > 1 and (editable := tuple(each for each in meant if each.editable and each.status == "pending")):
        return [Tell("edit-which", editable), *reply.hold(meant)]
    request = meant[0]
    if request.editable and request.status == "pending":
        return [Amend(request, reading.edit, code_seen(reply, request))]
    # Its writer does not want it to run as it is.
    return also_to_turn(reply, [Tell("not-editable", (request,)), *reply.hold(objected_to(reply))])


def with_code_seen(reply: Reply, action: Action) -> Action:
    if isinstance(action, Decide) and action.request.edits:
        return replace(action, code=code_seen(reply, action.request))
    return action


def code_seen(reply: Reply, request: Request) -> str | None:
    """The code of the version that the writer had before them. None if it is one that has been replaced."""
    message = reply.message
    if message.kind == "button":
        return message.code
    if message.kind == "reaction":
        return request.code if message.ts == request.card and not request.awaits_card else None
    if request.has_one_of(reply.reading.codes):
        return request.code if request.code in reply.reading.codes else None
    return None if request.awaits_card or message.at <= posted_at(request) else request.code
