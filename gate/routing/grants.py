"""The row for `revoke`, and the other messages that end a grant."""

from sayso.gate.policy.grants import likeness
from sayso.gate.request import Request
from sayso.gate.routing.actions import Action, Amend, Decide, Explain, Object, Revoke, Routed, Tell
from sayso.gate.routing.reply import Reply, reach_of_a_no


def is_only_an_objection(reply: Reply) -> bool:
    """With no grant to end, `revoke` may take back a yes, or be a task for the agent."""
    if reply.reading.control != "revoke" or reply.message.kind == "button" or _named(reply):
        return False
    return bool(reach_of_a_no(reply)) or not (reply.shown or reply.scene.granting)


def revoke(reply: Reply) -> Routed:
    if reply.reading.control != "revoke":
        return None
    named = _named(reply)
    if barred := reply.refusal or reply.scene.person.barred:
        return [Tell("barred", named, barred)]
    return [Revoke(named, "revoke")] if named else [Tell("nothing-to-revoke", reply.scene.granting)]


def with_grants_ended(reply: Reply, actions: list[Action]) -> list[Action]:
    """Adds the end of a grant whose message was edited, or of those that a no or an objection may be about."""
    message, scene = reply.message, reply.scene
    if not scene.granting or scene.person.bot:
        return actions
    edited = tuple(each for each in scene.granting if message.edited and was_given_by(each, message.retracts))
    ended: list[Action] = [Revoke(edited, "edit")] if edited else []
    objects = message.verdict == "no" or reply.reading.kind in ("no", "objection")
    if objects and not (reply.refusal or reply.acted):
        effects = [each for each in actions if _takes_effect(reply, each)]
        meant = _behind_a_denial(scene.granting, effects) if effects else _named(reply) or scene.granting
        if theirs := tuple(each for each in meant if each not in edited and each.id not in scene.cannot_revoke):
            ended.append(Revoke(theirs, "objection"))
    return [*ended, *actions]


def was_given_by(granting: Request, message: str | None) -> bool:
    return granting.grant is not None and message is not None and granting.grant.message == message


def _named(reply: Reply) -> tuple[Request, ...]:
    codes = reply.reading.codes
    return tuple(each for each in reply.scene.granting if each.code in codes or not codes)


def _behind_a_denial(granting: tuple[Request, ...], actions: list[Action]) -> tuple[Request, ...]:
    """The grants that cover what is being denied. If they stayed, its asker could simply ask again."""
    denied = [each.request for each in actions if isinstance(each, Decide) and each.request.cardless]
    used = {id for each in denied for id in each.under_grants}
    queued = {likeness(each) for each in denied if each.status == "pending"}
    return tuple(each for each in granting if each.id in used or likeness(each) in queued)


def _takes_effect(reply: Reply, action: Action) -> bool:
    """Whether the message has found a request to be about."""
    match action:
        case Decide(request):
            return request.unstarted and request.id not in reply.scene.cannot_deny
        case Tell(topic):
            return topic in ("choose", "mention", "which", "edit-which")
    return isinstance(action, Object | Amend | Explain | Revoke)
