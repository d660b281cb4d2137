"""The row for an edited message."""

from sayso.gate.routing.actions import Action, Decide, Routed, Tell, Withdraw
from sayso.gate.routing.answers import ambiguous, bare_no, by_code, objected_to, to_all
from sayso.gate.routing.controls import control_word
from sayso.gate.routing.grants import revoke
from sayso.gate.routing.reply import Reply, reach_of_a_no

_SEND_IT_ANEW = "An edited message changes no value. Send that as a new message."


def edit(reply: Reply) -> Routed:
    """An edit never approves, answers or reaches the agent. An edit into a no, a `stop` or an objection acts as one."""
    message, reading = reply.message, reply.reading
    if not (message.edited and message.retracts):
        return None
    voted = [each for each in reply.shown if each.vote_cast_by(message.retracts)]
    held = [each for each in reach_of_a_no(reply) if any(hold.message == message.retracts for hold in each.holds)]
    if reading.verdict == "no" and (voted or held) and not (reading.codes or reading.all):
        # Like any bare no, it also stops the approvals that wait here.
        meant = [*(voted or held), *(each for each in reply.approved if each not in (voted or held))]
        stopped = [reply.answer(each, "no") for each in meant if each.unstarted and each.question is None]
        return [*stopped, *(Tell("started", (each,)) for each in voted if each.has_started)]
    if reading.kind == "objection":
        named = [each for each in reach_of_a_no(reply) if each.has_one_of(reading.codes)]
        meant = named or [each for each in voted if each.unstarted] or held or objected_to(reply)
        editable = [each for each in meant if reading.edit and each.editable and each.status == "pending"]
        return [
            *(Tell("not-edited", (each,), _SEND_IT_ANEW) for each in editable[:1]),
            *(Withdraw(each) for each in (*voted, *held) if each.unstarted and each not in meant),
            *reply.hold(meant),
        ]
    # An approval is kept if the edited message is still a yes to it.
    stand = [
        each for each in voted if reading.kind in ("yes", "agreement") and each.code in (reading.codes or each.code)
    ]
    gone = (each for each in voted if each.status == "pending" or (each.unstarted and each not in stand))
    # An edit into a yes must not lift a hold: that could start an action.
    lifted = () if reading.kind in ("yes", "agreement") else held
    withdrawals = [Withdraw(each) for each in (*gone, *lifted)]
    if reading.stops:
        rows = (revoke, control_word, by_code, to_all, bare_no, ambiguous)
        actions = next((actions for row in rows if (actions := row(reply)) is not None), [])
        return [Tell("edited", reply.live)] if any(map(says_yes, actions)) else [*withdrawals, *actions]
    asks = reply.only and reply.only.question is not None and reply.heard and reply.may_approve(reply.only)
    if reply.live and (asks or reading.verdict == "yes") and (withdrawals or not voted):
        return [*withdrawals, Tell("edited", reply.live)]
    return [*withdrawals]


def says_yes(action: Action) -> bool:
    return isinstance(action, Decide) and action.verdict == "yes"
