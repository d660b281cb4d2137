"""What a message does. Pure: the caller gathers the scene, and carries out the actions."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sayso.gate.incoming import Incoming, Mark, moment
from sayso.gate.people import Person
from sayso.gate.replies import Reading, coded_answer
from sayso.gate.request import Request, Verdict
from sayso.gate.votes import pick_choice

DOUBT_AFTER_CLOSE = timedelta(seconds=10)
DOUBT_AFTER_OWN_CLOSE = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class Scene:
    person: Person
    requests: tuple[Request, ...] = ()  # the live, the lately closed and the named, oldest first
    marks: tuple[Mark, ...] = ()
    turn_since: datetime | None = None  # when the message that started the running turn was typed
    objection: str | None = None  # to this person's yes, when one request is live
    huddle: bool = False
    has_agent: bool = True


@dataclass(frozen=True, slots=True)
class Decide:
    request: Request
    verdict: Verdict
    reason: str | None = None
    answer: str | None = None
    objection: str | None = None


@dataclass(frozen=True, slots=True)
class Control:
    word: str
    requests: tuple[Request, ...]
    length: str = ""


@dataclass(frozen=True, slots=True)
class Tell:
    topic: Literal["status", "late", "unknown", "which", "hint", "choose", "barred", "edited", "no-agent"]
    requests: tuple[Request, ...] = ()
    detail: str = ""


@dataclass(frozen=True, slots=True)
class ToAgent:
    """To the running turn's mailbox or, with none, a fresh turn."""

    late_for: Request | None = None


Action = Decide | Control | Tell | ToAgent
BY_APP = "an app posted that in your name"


def shown_before(at: datetime, requests: Iterable[Request]) -> list[Request]:
    """Those whose cards were up by then. Nothing that happened `at` that time bears on any other."""
    return [each for each in requests if each.card and moment(each.card) < at]


def was_retracted(message: Incoming, marks: Iterable[Mark]) -> bool:
    return any(mark.kind == "retracted" and mark.about == message.source for mark in marks)


def route(message: Incoming, reading: Reading, scene: Scene) -> list[Action]:
    """The first row of the routing table that fits. Edits and repeats never get this far."""
    acted = {each.id for each in scene.requests if any(vote.message == message.key for vote in each.votes)}
    if scene.person.bot or (acted and not (reading.codes or reading.all)):
        return []  # `acted`: a crash came between the decision and the closing of its inbox row
    shown = shown_before(message.at, scene.requests)
    live = tuple(each for each in shown if _is_live(each, message.at))
    was_live = [each for each in shown if _is_live(each, message.at) or message.at < _live_until(each)]
    objection = BY_APP if message.by_app else None
    heard = _is_heard(message, scene)

    if reading.verdict == "yes" and live and was_retracted(message, scene.marks):
        return [Tell("edited", live)]

    if len(live) == len(was_live) == 1 and live[0].choices and heard and not (acted or scene.objection):
        if not reading.verdict or reading.all:  # a choice such as `Stop` or `Allow all` is no command
            if choice := pick_choice(live[0], message.text):
                return [Decide(live[0], "yes", answer=choice, objection=objection)]

    if reading.control and (live or _turn_was_running(message, scene)):
        if barred := objection or scene.person.barred:
            return [Tell("barred", live, barred)]
        named, problems = _named(reading.codes, shown, live) if reading.codes else (live, [])
        return [*problems] or [Control(reading.control, named, reading.length)]

    if (coded := coded_answer(message.text)) and not acted and len(reading.codes) < 2:
        for each in live:
            # `K7Q2: no, use staging` is a whole answer, unless it has to be one of some choices.
            if each.question is not None and each.code == coded[0] and not (each.choices and reading.verdict):
                return [_answer_question(each, coded[1], objection)]

    if reading.verdict and (reading.codes or (reading.all and live)):
        everything = tuple(each for each in live if each.question is None or reading.verdict == "no")
        fresh = [code for code in reading.codes if not any(r.code == code and r.id in acted for r in shown)]
        named, problems = _named(fresh, shown, live) if reading.codes else (everything, [])
        decisions = [_answer(each, reading, reading.verdict, objection) for each in named]
        return [*decisions, *problems] or ([] if acted else [Tell("which", live)])
    if acted:
        return []

    if len(live) == len(was_live) == 1:
        only = live[0]
        if only.question is None and reading.verdict == "no":
            return [Decide(only, "no", reading.reason, objection=objection)]
        if only.question is None and reading.verdict == "yes":
            objection = objection or scene.objection
            if objection or not _doubtful(message, only, shown, scene.marks):
                return [Decide(only, "yes", objection=objection)]
        elif only.question is not None and heard and message.text and not scene.objection:
            aside = message.to_other and len(message.text.split()) > 1  # `@carol` alone may well be the answer
            named_to = tuple(mark for mark in scene.marks if mark.kind == "named")  # only a fresh close casts doubt
            if not aside and not (reading.verdict == "yes" and _doubtful(message, only, shown, named_to)):
                return [_answer_question(only, message.text, objection)]

    if reading.verdict and live:
        if len(live) == 1 and live[0].question is not None and scene.objection:
            return [Tell("barred", live, scene.objection)]
        return [Tell("which", live)]
    if reading.kind == "unclear" and any(each.question is None for each in live):
        return [Tell("hint", live)]
    return _for_agent(message, reading, scene, shown, was_live)


def _for_agent(
    message: Incoming, reading: Reading, scene: Scene, shown: list[Request], was_live: list[Request]
) -> list[Action]:
    turns = [mark.at for mark in scene.marks if mark.kind == "turn" and mark.at < message.at]
    answers_a_card = bool(reading.verdict and shown)
    converses = (turns or _turn_was_running(message, scene)) and not message.to_other
    if not (message.direct or message.mention or converses or answers_a_card):
        return []
    last = max(was_live or shown, key=_closed_at) if answers_a_card else None
    if last and was_live and not last.unanswered:
        return [Tell("status", tuple(was_live))]  # someone else's answer got there first
    late = last if last and last.unanswered and all(at < _closed_at(last) for at in turns) else None
    actions: list[Action] = [Tell("late", (late,))] if late else []
    if not _is_heard(message, scene):
        return actions
    if barred := (BY_APP if message.by_app else scene.person.barred):
        return actions or [Tell("barred", detail=barred)]
    if not scene.has_agent:
        return actions or [Tell("status", (last,)) if last else Tell("no-agent")]
    return [*actions, ToAgent(late)]


def _is_heard(message: Incoming, scene: Scene) -> bool:
    """People talk among themselves in a huddle's chat."""
    return message.mention or not scene.huddle


def _turn_was_running(message: Incoming, scene: Scene) -> bool:
    return scene.turn_since is not None and scene.turn_since < message.at


def _named(
    codes: Iterable[str], shown: list[Request], live: tuple[Request, ...]
) -> tuple[tuple[Request, ...], list[Tell]]:
    found, closed, unknown = [], [], []
    for code in codes:
        matches = [each for each in shown if each.code == code]
        if len(matches) != 1:  # two threads of one DM can share a code
            unknown.append(code)
        elif matches[0] in live:
            found.append(matches[0])
        else:
            closed.append(matches[0])
    problems = [Tell("status", tuple(closed))] if closed else []
    return tuple(found), problems + ([Tell("unknown", live, ", ".join(unknown))] if unknown else [])


def _answer(request: Request, reading: Reading, verdict: Verdict, objection: str | None) -> Action:
    if request.question is not None and (verdict == "yes" or (reading.codes and pick_choice(request, "no"))):
        return _answer_question(request, verdict, objection)
    return Decide(request, verdict, reading.reason, objection=objection)


def _answer_question(request: Request, text: str, objection: str | None) -> Action:
    if (answer := pick_choice(request, text)) is None:
        return Tell("choose", (request,))
    return Decide(request, "yes", answer=answer, objection=objection)


def _doubtful(message: Incoming, request: Request, shown: list[Request], marks: tuple[Mark, ...]) -> bool:
    """Whether a bare yes may have been meant for something else."""
    assert request.card
    since_card = [mark for mark in marks if moment(request.card) < mark.at < message.at]
    rivals = [mark.at for mark in since_card if mark.kind == "agent"]
    for other in shown:
        window = DOUBT_AFTER_OWN_CLOSE if other.by == message.user else DOUBT_AFTER_CLOSE
        ever_open = other.closed_at != other.created_at
        if other is not request and ever_open and message.at < _closed_at(other) + window:
            rivals.append(_closed_at(other))
    for mark in since_card:
        if (mark.kind, mark.person, mark.about) == ("named", message.user, request.id):
            if all(at <= mark.at for at in rivals):
                return False
    return bool(rivals) or any(mark.kind == "remark" and mark.person != message.user for mark in since_card)


def _closed_at(request: Request) -> datetime:
    """When it closed, as the people in the thread saw it: a deciding answer may have been read late."""
    if request.cause == "person":
        return request.votes[-1].at
    return request.closed_at or request.expires_at or request.created_at


def _is_live(request: Request, at: datetime) -> bool:
    return request.status == "pending" and not request.overdue(at)


def _live_until(request: Request) -> datetime:
    return min(_closed_at(request), request.expires_at or _closed_at(request))
