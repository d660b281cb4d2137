"""The routing table. The first row that fits a message says what it does."""

from collections.abc import Callable

from sayso.gate.replies import Reading
from sayso.gate.routing import answers, controls, edits, grants, late, presses, to_agent, versions
from sayso.gate.routing.actions import Action, Routed, Tell
from sayso.gate.routing.edits import says_yes
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import Reply, Scene, was_retracted


def route(message: Incoming, reading: Reading, scene: Scene) -> list[Action]:
    """The actions of the first row of the routing table that fits."""
    reply = Reply(message, reading, scene)
    if grants.is_only_an_objection(reply):
        reply = Reply(message, Reading("objection", reading.codes), scene)
    actions = next(actions for row in _TABLE if (actions := row(reply)) is not None)
    if any(map(says_yes, actions)) and was_retracted(message, scene.marks):
        return [Tell("edited", reply.live)]
    return grants.with_grants_ended(reply, [versions.with_code_seen(reply, each) for each in actions])


def _from_a_bot(reply: Reply) -> Routed:
    return [] if reply.scene.person.bot else None


_TABLE: tuple[Callable[[Reply], Routed], ...] = (
    _from_a_bot,  # nothing
    presses.click,  # decides its card's request
    presses.reaction,  # means what the emoji would if typed
    answers.repeat,  # a message that has already been counted does nothing more
    edits.edit,  # takes back what it said, and can deny, stop or hold
    answers.outside_its_thread,  # is pointed to the card
    answers.choice,  # answers the one question
    versions.edit_command,  # `edit amount=50`
    grants.revoke,  # ends grants
    controls.control_word,  # stops, pauses, resumes, lists or extends
    late.reason_for_a_click,  # adds a reason to a Deny
    answers.answer_by_code,  # `K7Q2: staging`
    answers.by_code,  # `yes K7Q2`
    answers.to_all,  # `no all`
    answers.no_to_a_person,  # a requester's `no, …` to a colleague's question only holds
    answers.bare_no,  # denies the one request, and stops approvals that wait
    answers.objection,  # holds
    answers.bare_yes,  # approves the one request, unless it is doubtful
    answers.answer_to_question,  # any text, for the one question
    answers.agreement,  # approves, or is asked about
    answers.ambiguous,  # any other yes or no is asked which
    answers.acknowledgement,  # one hint
    to_agent.call_to_halt,  # `wait`, during a turn with no card
    late.objection_too_late,  # is told that the action has started
    late.too_late,  # is told how the request ended
    late.under_a_summary,  # is told that rules decided, and that nothing waits
    to_agent.conversation,  # reaches the agent if it is for the bot, and otherwise does nothing
)
