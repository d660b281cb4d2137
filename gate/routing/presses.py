"""The rows for a click or a reaction, which name their request by its card."""

from sayso.gate.routing.actions import Decide, Routed, Tell
from sayso.gate.routing.late import objection_too_late
from sayso.gate.routing.reply import Reply, shown_at, wants_their_answer, was_retracted


def click(reply: Reply) -> Routed:
    message = reply.message
    if message.kind != "button" or message.verdict is None:
        return None
    # Only a held card's button asks for confirmation, so a click on an older version of the card cannot override a
    # hold.
    [request], shown = reply.scene.requests, shown_at(message, reply.scene.marks) if message.confirmed else None
    return [Decide(request, message.verdict, answer=message.text or None, shown_at=shown, grant_s=message.grant_s)]


def reaction(reply: Reply) -> Routed:
    """A reaction means the same as the typed emoji, and is clearly about its card."""
    if reply.message.kind != "reaction":
        return None
    [request], kind = reply.scene.requests, reply.reading.kind
    if kind == "objection":
        return reply.hold([request]) if request.unstarted else objection_too_late(reply) or []
    if kind == "no":
        in_progress = request.state in ("approved", "started")
        return [] if request.cause in ("person", "rule") and not in_progress else [Decide(request, "no")]
    if kind != "yes" or request.question is not None:
        return [reply.hint("hint", reply.live)] if reply.live and wants_their_answer(reply, request) else []
    if reply.message.untimed and request.holds and request.unstarted:  # it may have come before the objection
        return [Tell("status", (request,))]
    done = request.cause in ("person", "rule") and not request.takes_a_yes  # people add a tick to mean "done"
    return [] if done or was_retracted(reply.message, reply.scene.marks) else [reply.answer(request, "yes")]
