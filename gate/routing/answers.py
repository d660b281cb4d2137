"""The rows for a typed or spoken answer to a request that has yet to start."""

from collections.abc import Iterable
from datetime import timedelta

from sayso.gate.policy.votes import pick_choice
from sayso.gate.replies import coded_answer
from sayso.gate.request import Request
from sayso.gate.routing.actions import Action, Decide, Lift, Routed, Tell
from sayso.gate.routing.doubt import (
    TIME_TO_READ,
    after_a_remark,
    could_count,
    has_rival,
    last_asked_at,
    there_to_be_read,
    was_just_edited,
)
from sayso.gate.routing.reply import Reply, closed_at, posted_at, reach_of_a_no, wants_their_answer
from sayso.gate.routing.to_agent import also_to_turn, is_for_the_agent, to_agent

ASKED_JUST_NOW = timedelta(seconds=30)  # an agreement this soon after the bot's question is the answer to it


def repeat(reply: Reply) -> Routed:
    if not reply.acted or reply.reading.codes or reply.reading.all:
        return None
    # A no is handled early, and again in order. The second time, it stops what an earlier yes has since approved.
    return [reply.answer(each, "no") for each in reply.approved if reply.reading.verdict == "no"]


def outside_its_thread(reply: Reply) -> Routed:
    """An answer in the channel just below a card."""
    card = reply.scene.below
    if card is None or reply.shown or not card.unstarted:
        return None
    agrees = reply.reading.kind in ("yes", "agreement")
    may = card.takes_a_yes and reply.may_approve(card) if agrees else card.id not in reply.scene.cannot_deny
    return [Tell("elsewhere", (card,))] if may else None


def choice(reply: Reply) -> Routed:
    """This row comes before the control words, because a choice such as `Stop` or `Allow all` is not a command."""
    only = reply.only
    if not (only and only.choices and reply.may_approve(only)) or reply.acted:
        return None
    if (reply.reading.all or not reply.reading.verdict) and pick_choice(only, reply.message.text):
        return [reply.answer_question(only, reply.message.text)]
    return None


def answer_by_code(reply: Reply) -> Routed:
    """`K7Q2: no, use staging` is a whole answer to a question, unless it has to be one of some choices."""
    code, text = coded_answer(reply.message.text) or ("", "")
    if reply.acted or len(reply.reading.codes) > 1:
        return None
    for each in reply.live:
        if each.question is not None and each.code == code and not (each.choices and reply.reading.verdict):
            return [reply.answer_question(each, text)]
    closed = tuple(each for each in reply.shown if each.question is not None and each.code == code)
    if closed and not (reply.reading.verdict or any(each.code == code for each in reply.live)):
        return _not_an_answer(reply, closed)
    return None


def _not_an_answer(reply: Reply, named: tuple[Request, ...]) -> Routed:
    """Say how the named requests stand. An objection still holds the actions here, and the agent still hears it."""
    held = reply.hold(objected_to(reply)) if reply.reading.kind == "objection" else []
    told: list[Action] = [Tell("status", named), *held]
    return also_to_turn(reply, told) if reply.during_turn else told


def by_code(reply: Reply) -> Routed:
    reading = reply.reading
    if not (reading.verdict and reading.codes):
        return None
    known = (*reply.shown, *reply.elsewhere)
    if not (known or reply.turns or reply.message.top_level or is_for_the_agent(reply)):
        return None  # in other people's thread, it only looks like a code
    codes = [code for code in reading.codes if not any(code in each.codes and each.id in reply.acted for each in known)]
    if reading.verdict == "yes" and (
        lifts := [each for each in _lifts(reply) if each.request.has_one_of(tuple(codes))]
    ):
        return [*lifts]
    named, problems = by_their_codes(reply, codes, reach_of_a_no(reply) if reading.verdict == "no" else reply.live)
    left = tuple(each for each in reply.live if named and each.code in reading.mentioned)
    return [*(reply.answer(each, reading.verdict) for each in named), *problems, *_left(left)]


def to_all(reply: Reply) -> Routed:
    reading = reply.reading
    if not (reading.all and reading.verdict):
        return None
    if reading.verdict == "no":
        spared = tuple(each for each in reply.live if each.code in reading.mentioned)
        reach = [each for each in reach_of_a_no(reply) if each not in spared]
        if reach or reply.acted:
            return [*(reply.answer(each, "no") for each in reach), *_left(spared if reach else ())]
        return None
    actions = tuple(each for each in reply.live if each.question is None)
    if not (seen := there_to_be_read(actions, reply.message.at)):
        return [] if reply.acted else None
    replaced = reply.message.at < posted_at(seen[0]) + TIME_TO_READ and has_rival(reply, seen[-1], agent_too=False)
    replaced |= any(was_just_edited(reply, each, last_asked_at(reply, seen[-1])) for each in seen)
    if (replaced or after_a_remark(reply, seen)) and not reply.acted and any(could_count(reply, r) for r in seen):
        return [Tell("all", seen)]
    decisions = [reply.answer(each, "yes") for each in seen if each.id not in reply.acted]
    return [*decisions, *_left(tuple(each for each in reply.live if each not in seen))]


def no_to_a_person(reply: Reply) -> Routed:
    """`no, it is the copy`, from a requester who has just been asked something, may not be about the card."""
    only, message, marks = reply.only, reply.message, reply.scene.marks
    if not (only and reply.reading.reason and not reply.may_approve(only)):
        return None
    own = [mark.at for mark in marks if mark.kind == "remark" and mark.person == message.user]
    since = max([posted_at(only), *own, *(hold.at for hold in only.holds if hold.by == message.user)])
    if any(mark.kind == "question" and mark.person != message.user and since < mark.at for mark in marks):
        return also_to_turn(reply, reply.hold([only, *reply.approved]))
    return None


def bare_no(reply: Reply) -> Routed:
    """A no without a code. It also stops approved actions that have not started, because a start cannot be undone."""
    if reply.reading.verdict != "no":
        return None
    approved = (*reply.approved, *(each for each in reply.live if each.status == "approved"))
    pending = tuple(each for each in reply.live if each not in approved)
    alone = len(pending) == 1 == sum(each not in approved for each in reply.was_live)
    vetoes, only = [reply.answer(each, "no") for each in approved], pending[0] if alone else None
    if only and only.question is None:
        return [*vetoes, reply.answer(only, "no")]
    if only and reply.only and _asked_since_the_approvals(reply):
        declines = only.choices and not pick_choice(only, reply.message.text)
        return [Decide(only, "no", reply.reading.reason, refusal=reply.refusal)] if declines else None
    return [*vetoes, *(reply.hold(pending) or _left(pending))] if vetoes else None


def objection(reply: Reply) -> Routed:
    only = reply.only
    answers = only and only.question is not None and reply.may_approve(only) and _asked_since_the_approvals(reply)
    if reply.reading.kind != "objection" or answers:
        return None
    held = reply.hold(objected_to(reply))
    if held and reply.reading.wants_grant and (theirs := _theirs_to_approve(reply)):  # `yes, don't ask again`
        held.append(Tell("grant-how", theirs, "held"))
    return also_to_turn(reply, held)


def bare_yes(reply: Reply) -> Routed:
    only = reply.only
    if reply.reading.verdict != "yes":
        return None
    if not reply.live:
        held = tuple(each for each in reply.elsewhere if each.cardless and each.holds and reply.may_approve(each))
        return [*_lifts(reply)] or also_to_turn(reply, [Tell("status", held)] if held else [])
    if not (only and only.question is None):
        return None
    doubtful = has_rival(reply, only, agent_too=True) or after_a_remark(reply, (only,))
    return None if doubtful and could_count(reply, only) else [reply.answer(only, "yes")]


def answer_to_question(reply: Reply) -> Routed:
    only, message = reply.only, reply.message
    if not (only and only.question is not None and message.text and reply.may_approve(only)):
        return None
    if message.to_other and len(message.text.split()) > 1:  # `@carol` alone may well be the answer
        return None
    named = (*reply.reading.codes, *(coded_answer(message.text) or ())[:1])
    if others := tuple(each for each in reply.shown if each is not only and each.has_one_of(named)):
        return _not_an_answer(reply, others)
    if not reply.heard:
        return [reply.hint("mention", (only,))]
    if reply.reading.verdict == "yes" and has_rival(reply, only, agent_too=False):
        return None
    return [reply.answer_question(only, message.text)]


def agreement(reply: Reply) -> Routed:
    """`sounds good` is a yes only when the card is all that it can be about, or the bot has just asked."""
    only, reading = reply.only, reply.reading
    if reading.kind != "agreement" or not (theirs := _theirs_to_approve(reply)):
        return None
    if only and not (reading.codes and only.code not in reading.codes):
        named_at = last_asked_at(reply, only)
        asked = named_at and reply.message.at < named_at + ASKED_JUST_NOW
        alone = reply.scene.undisturbed and len(reply.shown) == 1 and not reply.scene.huddle  # people talk aloud there
        contested = any(by not in reply.scene.person.ids for by in only.objectors)  # it may agree with the objector
        doubtful = contested or after_a_remark(reply, (only,)) or has_rival(reply, only, agent_too=True)
        if (asked or alone) and not doubtful:
            return [reply.answer(only, "yes")]
    return [reply.ask(tuple(each for each in theirs if each.code in reading.codes) or theirs)]


def ambiguous(reply: Reply) -> Routed:
    """A bare no with several open requests holds them all, so that none is approved before its writer says which."""
    live, scene = reply.live, reply.scene
    if not (reply.reading.verdict and live):
        return None
    if reply.reading.verdict == "no":
        theirs = tuple(each for each in live if each.id not in scene.cannot_deny)
    else:
        theirs = tuple(each for each in live if reply.may_approve(each) or reply.holds(each))
    if not theirs:
        return [Tell("barred", live, scene.cannot_approve[live[0].id])]
    return (reply.hold(live) if reply.reading.verdict == "no" else []) or [reply.ask(theirs)]


def acknowledgement(reply: Reply) -> Routed:
    if reply.reading.kind == "acknowledgement" and (theirs := _theirs_to_approve(reply)):
        hint: list[Action] = [Tell("grant-how", theirs) if reply.reading.wants_grant else reply.hint("hint", theirs)]
        says_more = len(reply.message.text.split()) > 2  # `ok, also send me the receipt`
        return to_agent(reply, hint) if says_more and is_for_the_agent(reply) else hint
    return None


def objected_to(reply: Reply) -> list[Request]:
    reach = reach_of_a_no(reply)
    return [each for each in reach if each.has_one_of(reply.reading.codes)] or list(reach)


def by_their_codes(
    reply: Reply, codes: Iterable[str], reach: tuple[Request, ...]
) -> tuple[tuple[Request, ...], list[Tell]]:
    found, closed, unknown = [], [], []
    for code in codes:
        known = (*reply.shown, *(each for each in reply.elsewhere if each.cardless or reply.reading.verdict == "no"))
        matches = [each for each in known if code in each.codes]
        if reply.reading.verdict == "no" and (meant := [each for each in matches if each in reach]):
            found += meant
        elif len(matches) != 1:  # two threads of one DM can share a code, and so can a closed request's old version
            unknown.append(code)
        elif matches[0] in reach:
            found.append(matches[0])
        else:
            closed.append(matches[0])
    too_late = reply.reading.verdict == "no" and all(each.has_started for each in closed)
    problems = [Tell("started" if too_late else "status", tuple(closed))] if closed else []
    return tuple(found), problems + ([Tell("unknown", reply.live, ", ".join(unknown))] if unknown else [])


def _lifts(reply: Reply) -> list[Lift]:
    return [Lift(each) for each in reply.elsewhere if reply.holds(each) and not reply.refusal]


def _theirs_to_approve(reply: Reply) -> tuple[Request, ...]:
    return tuple(each for each in reply.live if each.question is None and wants_their_answer(reply, each))


def _asked_since_the_approvals(reply: Reply) -> bool:
    return all(closed_at(each) < posted_at(reply.live[0]) for each in reply.approved)


def _left(requests: tuple[Request, ...]) -> list[Tell]:
    return [Tell("left", requests)] if requests else []
