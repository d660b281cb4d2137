"""The row for `stop`, `pause`, `resume`, `status` and `extend`."""

from sayso.gate.routing.actions import Action, Control, Revoke, Routed, Tell
from sayso.gate.routing.answers import by_their_codes
from sayso.gate.routing.late import is_running, last_started
from sayso.gate.routing.reply import Reply


def control_word(reply: Reply) -> Routed:
    reading, scene = reply.reading, reply.scene
    cancels_turn = reading.cancels and reply.during_turn and not (reply.live or reply.approved)
    word = "stop" if cancels_turn else reading.control
    if not (word and (reply.shown or scene.asked_from or reply.turns or reply.during_turn or scene.granting)):
        return None
    if barred := reply.refusal or scene.person.barred:
        return [Tell("barred", reply.live, barred)]
    pending = tuple(each for each in reply.live if each.status == "pending")
    if reading.codes:
        named, problems = by_their_codes(reply, reading.codes, pending)
        return [*problems] or [Control(word, named, reading.length)]
    if word == "extend":
        return [Control("extend", pending, reading.length)]
    started = [each for each in reply.shown if is_running(reply, each)]
    last = [] if reply.live or reply.during_turn else last_started(reply)
    about = {each.id: each for each in (*reply.live, *reply.approved, *started, *scene.asked_from, *last)}
    control: Action = Control(word, tuple(about.values()))
    if scene.granting and word == "stop":
        return [Revoke(scene.granting, "stop"), control]
    return [control, Tell("grants", scene.granting)] if scene.granting and word == "status" else [control]
