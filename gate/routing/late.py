"""The rows for what is said once a request has closed."""

from datetime import timedelta

from sayso.gate.request import Request
from sayso.gate.routing.actions import Action, Explain, Routed, Tell
from sayso.gate.routing.doubt import DOUBT_AFTER_CLOSE
from sayso.gate.routing.reply import REASON_LABEL, Reply, closed_at, posted_at, reach_of_a_no
from sayso.gate.routing.to_agent import is_for_the_agent, to_agent

JUST_CLOSED = timedelta(minutes=1)  # an agreement or an objection this soon after a close was meant for that card
TIME_TO_EXPLAIN = timedelta(minutes=5)


def reason_for_a_click(reply: Reply) -> Routed:
    """After pressing Deny: `reason: wrong table` or, with nothing else waiting, `no, wrong table`."""
    reading, person = reply.reading, reply.scene.person
    labelled = REASON_LABEL.match(reply.message.text)
    if reply.refusal or not (labelled or (reading.reason and (reading.codes or not reach_of_a_no(reply)))):
        return None
    named = (each for each in reply.shown if each.code in (reading.codes or each.code))
    theirs = [(no.at, each) for each in named if (no := each.wordless_no) and no.by in person.ids]
    if not theirs or len(reading.codes) > 1:
        return None
    clicked_at, last = max(theirs, key=lambda pair: pair[0])
    if labelled:
        return [Explain(last, labelled[1])]
    if reply.message.at > clicked_at + TIME_TO_EXPLAIN or any(at > clicked_at for at in reply.turns):
        return None
    explained: list[Action] = [Explain(last, reading.reason or "")]
    return to_agent(reply, explained) if last.from_turn else explained  # the agent heard the no without its reason


def objection_too_late(reply: Reply) -> Routed:
    """An objection just after the action started. Tell the person, who may think that they stopped it."""
    last = max(reply.shown, key=closed_at, default=None)
    if reply.reading.kind != "objection" or reply.live or not (last and last.has_started and _is_recent(reply, last)):
        return None
    told: list[Action] = [Tell("started", (last,))]
    return to_agent(reply, told) if is_for_the_agent(reply) and reply.message.kind != "reaction" else told


def too_late(reply: Reply) -> Routed:
    """An answer that came after the request closed. The agent gets it too, and may ask again."""
    if (reply.reading.verdict == "no" or reply.reading.halts) and (started := last_started(reply)):
        told: list[Action] = [Tell("started", tuple(started))]
        return told if reply.was_live else to_agent(reply, told)
    if not (reply.reading.kind in ("yes", "no", "agreement") and reply.shown):
        return None
    last = max(reply.was_live or reply.shown, key=closed_at)
    if reply.reading.kind == "agreement" and not (last.unanswered and _is_recent(reply, last)):
        return None
    if reply.was_live and not last.unanswered:
        return [Tell("status", tuple(reply.was_live))]  # someone else's answer got there first
    if last.unanswered and all(at < closed_at(last) for at in reply.turns):
        return to_agent(reply, [Tell("late", (last,))], late_for=last)
    if reply.heard and not reply.scene.has_agent and not (reply.refusal or reply.scene.person.barred):
        return [Tell("status", (last,))]
    return to_agent(reply, [])


def under_a_summary(reply: Reply) -> Routed:
    """A no or a `stop` where only rules have decided. Its writer may think that it stopped something."""
    if not (reply.scene.summarised and reply.heard) or reply.refusal or reply.scene.person.barred:
        return None
    if reply.acted or (reply.scene.has_agent and is_for_the_agent(reply)):
        return None
    return [Tell("ruled")]


def _is_recent(reply: Reply, closed: Request) -> bool:
    return reply.message.at < closed_at(closed) + JUST_CLOSED


def is_running(reply: Reply, request: Request) -> bool:
    """A plain `ask` reports no result, so a turn's action is taken to be over once the turn is."""
    since = reply.scene.turn_since
    in_this_turn = since is not None and since < posted_at(request)
    return request.run == "started" and (request.reports or in_this_turn or request.client is not None)


def last_started(reply: Reply) -> list[Request]:
    """The request that closed last, if its action has started and a no or a `stop` probably means it."""
    last = max(reply.shown, key=closed_at, default=None)
    if last is None or not last.has_started:
        return []
    just_now = reply.message.at < closed_at(last) + DOUBT_AFTER_CLOSE
    return [last] if just_now or is_running(reply, last) or not reply.scene.has_agent else []
