"""The rows, and the checks, for what reaches the agent."""

from sayso.gate.request import Request
from sayso.gate.routing.actions import Action, Routed, Tell, ToAgent
from sayso.gate.routing.reply import Reply


def call_to_halt(reply: Reply) -> Routed:
    """`wait` or `stop counting`, with no card to hold. The agent may not look at its mailbox for a long time."""
    if reply.reading.halts and reply.during_turn and reply.heard and not reply.message.to_other:
        actions = to_agent(reply, [])
        return [Tell("halt"), *actions] if ToAgent() in actions else actions
    return None


def conversation(reply: Reply) -> Routed:
    return to_agent(reply, []) if is_for_the_agent(reply) else []


def to_agent(reply: Reply, told: list[Action], late_for: Request | None = None) -> list[Action]:
    message = reply.message
    if not reply.heard or reply.marked("deleted", message.key):
        return told
    if barred := reply.refusal or reply.scene.person.barred:
        return told or [Tell("barred", detail=barred)]
    if not reply.scene.has_agent:
        return told or [Tell("no-agent")]
    if reply.marked("retracted", message.key):
        return told or [Tell("dropped-edited")]
    if (stop := reply.marked("stopped", message.thread)) and message.at < stop.at:
        return told or [Tell("dropped-stopped")]
    return [*told, ToAgent(late_for)]


def is_for_the_agent(reply: Reply) -> bool:
    message = reply.message
    return message.direct or message.mention or (bool(reply.turns or reply.during_turn) and not message.to_other)


def also_to_turn(reply: Reply, held: list[Action]) -> Routed:
    """Also pass an objection to the agent. A running turn gets it even if it was addressed to a colleague."""
    if not held:
        return None
    return to_agent(reply, held) if reply.during_turn or is_for_the_agent(reply) else held
