"""What a message does. Pure: the caller gathers the scene, and carries out the actions."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from sayso.gate.policy import holds
from sayso.gate.policy.people import Person
from sayso.gate.policy.votes import pick_choice
from sayso.gate.replies import Reading, coded_answer
from sayso.gate.request import Request, Verdict
from sayso.gate.routing.incoming import Incoming, Mark, moment

DOUBT_AFTER_CLOSE = timedelta(seconds=10)
DOUBT_AFTER_OWN_CLOSE = timedelta(seconds=2)
TIME_TO_READ = timedelta(seconds=5)  # `yes all` leaves out a card that is newer than this
ONE_BATCH = timedelta(seconds=2)  # unless it came this soon after the oldest, and that one is as new
ASKED_JUST_NOW = timedelta(seconds=30)  # an agreement this soon after the bot's question is the answer to it
_REASON = re.compile(r"reason\s*:\s*(\S.*)", re.IGNORECASE | re.DOTALL)
JUST_CLOSED = timedelta(minutes=1)  # an agreement or an objection this soon after a close was meant for that card
TIME_TO_EXPLAIN = timedelta(minutes=5)
BY_APP = "an app posted that in your name"


@dataclass(frozen=True, slots=True)
class Scene:
    person: Person
    requests: tuple[Request, ...] = ()  # the unstarted, the lately closed and the named, oldest first
    marks: tuple[Mark, ...] = ()
    turn_since: datetime | None = None  # when the message that started the running turn was typed
    asked_from: tuple[Request, ...] = ()  # unfinished requests of this thread's turns, wherever their cards are
    cannot_approve: Mapping[str, str] = field(default_factory=dict)  # by request: why this person's yes would not count
    cannot_deny: frozenset[str] = frozenset()
    undisturbed: bool = False  # nobody else has spoken in the thread since the message that opened it
    below: Request | None = None  # see `Incoming.below`
    huddle: bool = False
    has_agent: bool = True


@dataclass(frozen=True, slots=True)
class Decide:
    request: Request
    verdict: Verdict
    reason: str | None = None
    answer: str | None = None
    refusal: str | None = None
    note: str | None = None
    shown_at: datetime | None = None  # when the bot last asked this person about a request here


@dataclass(frozen=True, slots=True)
class Object:
    """Put these on hold."""

    requests: tuple[Request, ...]
    is_no: bool = False  # it is a no that does not say what it is for, so it always gets a reply


@dataclass(frozen=True, slots=True)
class Lift:
    """Lift this person's holds on a request that they cannot answer from here."""

    request: Request


@dataclass(frozen=True, slots=True)
class Explain:
    request: Request
    reason: str


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Take back the vote or the hold that came of the message before it was edited."""

    request: Request


@dataclass(frozen=True, slots=True)
class Control:
    word: str
    requests: tuple[Request, ...]
    length: str = ""


Topic = Literal[
    "status",  # how these stand, since the message changed nothing
    "late",  # it closed unanswered before this
    "started",  # it had started before this no
    "left",  # these still wait, though the message decided others
    "unknown",  # no request has the code in `detail`
    "which",
    "all",  # `yes all` may have been meant for someone else
    "hint",
    "mention",  # a question in a huddle's chat needs a mention or its code
    "elsewhere",  # the answer belongs in its card's thread
    "halt",  # how to stop or pause the turn
    "choose",
    "barred",
    "edited",
    "dropped",  # the agent will not get this message, for the reason in `detail`
    "no-agent",
]


@dataclass(frozen=True, slots=True)
class Tell:
    topic: Topic
    requests: tuple[Request, ...] = ()
    detail: str = ""
    by_code: bool = False  # other requests are live too, so a bare yes would not do
    repeat: bool = False  # this person has had this hint for these cards


@dataclass(frozen=True, slots=True)
class ToAgent:
    """To the running turn's mailbox or, with none, a fresh turn."""

    late_for: Request | None = None


Action = Decide | Object | Lift | Explain | Withdraw | Control | Tell | ToAgent
Routed = list[Action] | None  # None when the row does not fit


def shown_before(at: datetime, requests: Iterable[Request]) -> list[Request]:
    """Those whose cards were up by then. Nothing that happened `at` that time bears on any other."""
    return [each for each in requests if each.card and moment(each.card) < at]


def was_retracted(message: Incoming, marks: Iterable[Mark]) -> bool:
    since = (mark for mark in marks if mark.at >= message.at)  # a reaction can be removed, and then added again
    return any(mark.kind in ("retracted", "deleted") and mark.about == message.source for mark in since)


def shown_at(message: Incoming, marks: Iterable[Mark]) -> datetime | None:
    """When the bot last asked the writer about a request, before they wrote this."""
    asked = (mark.at for mark in marks if (mark.kind, mark.person) == ("named", message.user))
    return max((at for at in asked if at < message.at), default=None)


def is_reason(text: str) -> bool:
    return _REASON.match(text) is not None


def hint_key(topic: Topic, request: Request) -> str:
    return f"{topic}:{request.id}"


class _Reply:
    """A message, and the thread as its writer saw it."""

    def __init__(self, message: Incoming, reading: Reading, scene: Scene) -> None:
        self.message, self.reading, self.scene = message, reading, scene
        self.shown = shown_before(message.at, scene.requests)
        self.live = tuple(each for each in self.shown if _is_live(each, message.at))
        self.was_live = [each for each in self.shown if _is_live(each, message.at) or message.at < _live_until(each)]
        shown = {each.id for each in self.shown}
        # With no card here to see: it went to another channel, or a rule has approved before it was posted.
        unseen = (each for each in scene.asked_from if each.id not in shown)
        self.elsewhere = [each for each in unseen if len(each.threads) > 1 or each.cause == "rule"]
        self.approved = tuple(
            each for each in (*self.shown, *self.elsewhere) if each.state == "approved" and each not in self.live
        )
        # Not empty on a second pass: after a crash, or when a no has already acted ahead of its turn.
        self.acted = {each.id for each in (*scene.requests, *scene.asked_from) if each.vote_cast_by(message.key)}
        self.refusal = BY_APP if message.by_app else None
        self.heard = message.mention or not scene.huddle  # people talk among themselves in a huddle's chat
        self.during_turn = scene.turn_since is not None and scene.turn_since < message.at

    @property
    def only(self) -> Request | None:
        """The live request, if no other was live when the message was typed."""
        return self.live[0] if len(self.live) == len(self.was_live) == 1 else None

    @cached_property
    def turns(self) -> list[datetime]:
        return [mark.at for mark in self.scene.marks if mark.kind == "turn" and mark.at < self.message.at]

    def marked(self, kind: str, about: str) -> Mark | None:
        return next((mark for mark in self.scene.marks if (mark.kind, mark.about) == (kind, about)), None)

    def may_approve(self, request: Request) -> bool:
        return request.id not in self.scene.cannot_approve

    def holds(self, request: Request) -> bool:
        return self.scene.person.among(request.objectors)

    def would_be_turned_back(self, request: Request) -> bool:
        """Whether a yes would only bring up someone else's objection, so that there is no need to ask about it."""
        person = self.scene.person
        return not self.holds(request) and bool(holds.unseen(request, person, shown_at(self.message, self.scene.marks)))

    def hold(self, requests: Iterable[Request]) -> list[Action]:
        """Those of them that are actions, and that this person could deny."""
        theirs = tuple(each for each in requests if each.question is None and each.id not in self.scene.cannot_deny)
        taken_back = was_retracted(self.message, self.scene.marks)
        return [Object(theirs, self.reading.verdict == "no")] if theirs and not (self.refusal or taken_back) else []

    def ask(self, requests: tuple[Request, ...]) -> Tell:
        return Tell("which", requests, by_code=len(self.live) > len(requests))

    def hint(self, topic: Topic, requests: tuple[Request, ...]) -> Tell:
        """A person gets each hint once for a card."""
        hinted = {mark.about for mark in self.scene.marks if (mark.kind, mark.person) == ("hinted", self.message.user)}
        repeat = all(hint_key(topic, each) in hinted for each in requests)
        return Tell(topic, requests, by_code=len(self.live) > len(requests), repeat=repeat)

    def answer(self, request: Request, verdict: Verdict) -> Action:
        is_choice = bool(self.reading.codes and pick_choice(request, "no"))
        if request.question is not None and (verdict == "yes" or is_choice):
            return self.answer_question(request, verdict)
        to_all = f"{self.scene.person.name} said no to all." if self.reading.all and verdict == "no" else None
        shown = shown_at(self.message, self.scene.marks) if request.holds else None
        return Decide(request, verdict, self.reading.reason or to_all, None, self.refusal, self.reading.note, shown)

    def answer_question(self, request: Request, text: str) -> Action:
        if (answer := pick_choice(request, text)) is None:
            return Tell("choose", (request,))
        return Decide(request, "yes", answer=answer, refusal=self.refusal)


def route(message: Incoming, reading: Reading, scene: Scene) -> list[Action]:
    """The actions of the first row of the routing table that fits."""
    reply = _Reply(message, reading, scene)
    actions = next(actions for row in _TABLE if (actions := row(reply)) is not None)
    if any(map(_says_yes, actions)) and was_retracted(message, scene.marks):
        return [Tell("edited", reply.live)]
    return actions


def _says_yes(action: Action) -> bool:
    return isinstance(action, Decide) and action.verdict == "yes"


# The rows, in the order in which they are tried


def _from_a_bot(reply: _Reply) -> Routed:
    return [] if reply.scene.person.bot else None


def _click(reply: _Reply) -> Routed:
    message = reply.message
    if message.kind != "button" or message.verdict is None:
        return None
    # Only a held card's button asks for a confirmation, so a double click on an older drawing passes no hold.
    [request], shown = reply.scene.requests, shown_at(message, reply.scene.marks) if message.confirmed else None
    return [Decide(request, message.verdict, answer=message.text or None, shown_at=shown)]


def _reaction(reply: _Reply) -> Routed:
    """An emoji means the same as when it is typed, and is plainly about its card."""
    if reply.message.kind != "reaction":
        return None
    [request], kind = reply.scene.requests, reply.reading.kind
    if kind == "objection":
        return reply.hold([request]) if request.unstarted else _objection_too_late(reply) or []
    if kind == "no":
        in_progress = request.state in ("approved", "started")
        return [] if request.cause in ("person", "rule") and not in_progress else [Decide(request, "no")]
    if kind != "yes" or request.question is not None:
        return [reply.hint("hint", reply.live)] if reply.live and _wants_their_answer(reply, request) else []
    if reply.message.untimed and request.holds and request.unstarted:  # it may have come before the objection
        return [Tell("status", (request,))]
    done = request.cause in ("person", "rule") and not request.takes_a_yes  # people tick what is done
    return [] if done or was_retracted(reply.message, reply.scene.marks) else [reply.answer(request, "yes")]


def _repeat(reply: _Reply) -> Routed:
    if not reply.acted or reply.reading.codes or reply.reading.all:
        return None
    # A no that acted ahead of its turn still stops what an earlier yes has approved since.
    return [reply.answer(each, "no") for each in reply.approved if reply.reading.verdict == "no"]


def _edit(reply: _Reply) -> Routed:
    """An edit never approves, answers or reaches the agent. An edit into a no, a `stop` or an objection acts as one."""
    message, reading = reply.message, reply.reading
    if not (message.edited and message.retracts):
        return None
    voted = [each for each in reply.shown if each.vote_cast_by(message.retracts)]
    held = [each for each in _reach_of_a_no(reply) if any(hold.message == message.retracts for hold in each.holds)]
    if reading.verdict == "no" and (voted or held) and not (reading.codes or reading.all):
        stopped = [reply.answer(each, "no") for each in voted or held if each.unstarted and each.question is None]
        return stopped or [Tell("started", (each,)) for each in voted if _has_started(each)]
    if reading.kind == "objection":
        named = [each for each in _reach_of_a_no(reply) if each.code in reading.codes]
        meant = named or [each for each in voted if each.unstarted] or held or _objected_to(reply)
        return [
            *(Withdraw(each) for each in (*voted, *held) if each.unstarted and each not in meant),
            *reply.hold(meant),
        ]
    # An approval stands if the new words are still a yes to it.
    stand = [
        each for each in voted if reading.kind in ("yes", "agreement") and each.code in (reading.codes or each.code)
    ]
    gone = (each for each in voted if each.status == "pending" or (each.unstarted and each not in stand))
    lifted = () if reading.kind in ("yes", "agreement") else held  # lifting a hold can start an action, as a yes would
    withdrawals = [Withdraw(each) for each in (*gone, *lifted)]
    if reading.stops:
        rows = (_control, _by_code, _to_all, _bare_no, _ambiguous)
        actions = next((actions for row in rows if (actions := row(reply)) is not None), [])
        return [Tell("edited", reply.live)] if any(map(_says_yes, actions)) else [*withdrawals, *actions]
    asks = reply.only and reply.only.question is not None and reply.heard and reply.may_approve(reply.only)
    if reply.live and (asks or reading.verdict == "yes") and (withdrawals or not voted):
        return [*withdrawals, Tell("edited", reply.live)]
    return [*withdrawals]


def _outside_its_thread(reply: _Reply) -> Routed:
    """An answer in the channel just below a card, or under the file that holds its text."""
    card = reply.scene.below
    if card is None or reply.shown or not card.unstarted:
        return None
    agrees = reply.reading.kind in ("yes", "agreement")
    may = card.takes_a_yes and reply.may_approve(card) if agrees else card.id not in reply.scene.cannot_deny
    return [Tell("elsewhere", (card,))] if may else None


def _choice(reply: _Reply) -> Routed:
    """Ahead of the control words, since a choice such as `Stop` or `Allow all` is no command."""
    only = reply.only
    if not (only and only.choices and reply.may_approve(only)) or reply.acted:
        return None
    if (reply.reading.all or not reply.reading.verdict) and pick_choice(only, reply.message.text):
        return [reply.answer_question(only, reply.message.text)]
    return None


def _control(reply: _Reply) -> Routed:
    reading, scene = reply.reading, reply.scene
    cancels_turn = reading.cancels and reply.during_turn and not (reply.live or reply.approved)
    word = "stop" if cancels_turn else reading.control
    if not (word and (reply.shown or scene.asked_from or reply.turns or reply.during_turn)):
        return None
    if barred := reply.refusal or scene.person.barred:
        return [Tell("barred", reply.live, barred)]
    pending = tuple(each for each in reply.live if each.status == "pending")
    if reading.codes:
        named, problems = _named(reply, reading.codes, pending)
        return [*problems] or [Control(word, named, reading.length)]
    if word == "extend":
        return [Control("extend", pending, reading.length)]
    started = [each for each in reply.shown if _is_running(reply, each)]
    last = [] if reply.live or reply.during_turn else _last_started(reply)
    about = {each.id: each for each in (*reply.live, *reply.approved, *started, *scene.asked_from, *last)}
    return [Control(word, tuple(about.values()))]


def _reason_for_a_click(reply: _Reply) -> Routed:
    """After pressing Deny: `reason: wrong table` or, with nothing else waiting, `no, wrong table`."""
    reading, person = reply.reading, reply.scene.person
    labelled = _REASON.match(reply.message.text)
    if reply.refusal or not (labelled or (reading.reason and (reading.codes or not _reach_of_a_no(reply)))):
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
    return _to_agent(reply, explained) if last.from_turn else explained  # the agent heard the no without its reason


def _answer_by_code(reply: _Reply) -> Routed:
    """`K7Q2: no, use staging` is a whole answer to a question, unless it has to be one of some choices."""
    code, text = coded_answer(reply.message.text) or ("", "")
    if reply.acted or len(reply.reading.codes) > 1:
        return None
    for each in reply.live:
        if each.question is not None and each.code == code and not (each.choices and reply.reading.verdict):
            return [reply.answer_question(each, text)]
    return None


def _by_code(reply: _Reply) -> Routed:
    reading = reply.reading
    if not (reading.verdict and reading.codes):
        return None
    known = (*reply.shown, *reply.elsewhere)
    codes = [code for code in reading.codes if not any(each.code == code and each.id in reply.acted for each in known)]
    if reading.verdict == "yes" and (lifts := [each for each in _lifts(reply) if each.request.code in codes]):
        return [*lifts]
    named, problems = _named(reply, codes, _reach_of_a_no(reply) if reading.verdict == "no" else reply.live)
    left = tuple(each for each in reply.live if named and each.code in reading.mentioned)
    return [*(reply.answer(each, reading.verdict) for each in named), *problems, *_left(left)]


def _to_all(reply: _Reply) -> Routed:
    reading = reply.reading
    if not (reading.all and reading.verdict):
        return None
    if reading.verdict == "no":
        spared = tuple(each for each in reply.live if each.code in reading.mentioned)
        reach = [each for each in _reach_of_a_no(reply) if each not in spared]
        if reach or reply.acted:
            return [*(reply.answer(each, "no") for each in reach), *_left(spared if reach else ())]
        return None
    actions = tuple(each for each in reply.live if each.question is None)
    if not (seen := _there_to_be_read(actions, reply.message.at)):
        return [] if reply.acted else None
    replaced = reply.message.at < _posted_at(seen[0]) + TIME_TO_READ and _has_rival(reply, seen[-1], agent_too=False)
    if (replaced or _after_a_remark(reply, seen)) and not reply.acted and any(_could_count(reply, r) for r in seen):
        return [Tell("all", seen)]
    decisions = [reply.answer(each, "yes") for each in seen if each.id not in reply.acted]
    return [*decisions, *_left(tuple(each for each in reply.live if each not in seen))]


def _no_to_a_person(reply: _Reply) -> Routed:
    """`no, it is the copy`, from a requester who has just been asked something, may not be about the card."""
    only, message, marks = reply.only, reply.message, reply.scene.marks
    if not (only and reply.reading.reason and not reply.may_approve(only)):
        return None
    own = [mark.at for mark in marks if mark.kind == "remark" and mark.person == message.user]
    since = max([_posted_at(only), *own, *(hold.at for hold in only.holds if hold.by == message.user)])
    if any(mark.kind == "question" and mark.person != message.user and since < mark.at for mark in marks):
        return _also_to_turn(reply, reply.hold([only, *reply.approved]))
    return None


def _bare_no(reply: _Reply) -> Routed:
    """It may be for an approval that has yet to start, and a wrong start cannot be undone, so it stops those too."""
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


def _objection(reply: _Reply) -> Routed:
    only = reply.only
    answers = only and only.question is not None and reply.may_approve(only) and _asked_since_the_approvals(reply)
    if reply.reading.kind != "objection" or answers:
        return None
    return _also_to_turn(reply, reply.hold(_objected_to(reply)))


def _bare_yes(reply: _Reply) -> Routed:
    only = reply.only
    if reply.reading.verdict != "yes":
        return None
    if not reply.live:
        return [*_lifts(reply)] or None
    if not (only and only.question is None):
        return None
    doubtful = _has_rival(reply, only, agent_too=True) or _after_a_remark(reply, (only,))
    return None if doubtful and _could_count(reply, only) else [reply.answer(only, "yes")]


def _answer_to_question(reply: _Reply) -> Routed:
    only, message = reply.only, reply.message
    if not (only and only.question is not None and message.text and reply.may_approve(only)):
        return None
    if message.to_other and len(message.text.split()) > 1:  # `@carol` alone may well be the answer
        return None
    if not reply.heard:
        return [reply.hint("mention", (only,))]
    if reply.reading.verdict == "yes" and _has_rival(reply, only, agent_too=False):
        return None
    return [reply.answer_question(only, message.text)]


def _agreement(reply: _Reply) -> Routed:
    """`sounds good` is a yes only when the card is all that it can be about, or the bot has just asked."""
    only, reading = reply.only, reply.reading
    if reading.kind != "agreement" or not (theirs := _theirs_to_approve(reply)):
        return None
    if only and not (reading.codes and only.code not in reading.codes):
        named_at = _named_at(reply, only)
        asked = named_at and reply.message.at < named_at + ASKED_JUST_NOW
        alone = reply.scene.undisturbed and len(reply.shown) == 1 and not reply.scene.huddle  # people talk aloud there
        contested = any(by not in reply.scene.person.ids for by in only.objectors)  # it may agree with the objector
        doubtful = contested or _after_a_remark(reply, (only,)) or _has_rival(reply, only, agent_too=True)
        if (asked or alone) and not doubtful:
            return [reply.answer(only, "yes")]
    return [reply.ask(tuple(each for each in theirs if each.code in reading.codes) or theirs)]


def _ambiguous(reply: _Reply) -> Routed:
    """A bare no among several holds them, so that nobody's yes gets in before its writer has said which."""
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


def _acknowledgement(reply: _Reply) -> Routed:
    if reply.reading.kind == "acknowledgement" and (theirs := _theirs_to_approve(reply)):
        hint: list[Action] = [reply.hint("hint", theirs)]
        says_more = len(reply.message.text.split()) > 2  # `ok, also send me the receipt`
        return _to_agent(reply, hint) if says_more and _is_for_the_agent(reply) else hint
    return None


def _call_to_halt(reply: _Reply) -> Routed:
    """`wait` or `stop counting`, with no card to hold. The agent may not look at its mailbox for a long time."""
    if reply.reading.halts and reply.during_turn and reply.heard and not reply.message.to_other:
        actions = _to_agent(reply, [])
        return [Tell("halt"), *actions] if ToAgent() in actions else actions
    return None


def _objection_too_late(reply: _Reply) -> Routed:
    """Just after the start, its writer could believe that they had held it."""
    last = max(reply.shown, key=_closed_at, default=None)
    if reply.reading.kind != "objection" or reply.live or not (last and _has_started(last) and _is_recent(reply, last)):
        return None
    told: list[Action] = [Tell("started", (last,))]
    return _to_agent(reply, told) if _is_for_the_agent(reply) and reply.message.kind != "reaction" else told


def _too_late(reply: _Reply) -> Routed:
    """An answer with nothing left to answer. The agent hears of it too, and may ask again."""
    if (reply.reading.verdict == "no" or reply.reading.halts) and (started := _last_started(reply)):
        told: list[Action] = [Tell("started", tuple(started))]
        return told if reply.was_live else _to_agent(reply, told)
    if not (reply.reading.kind in ("yes", "no", "agreement") and reply.shown):
        return None
    last = max(reply.was_live or reply.shown, key=_closed_at)
    if reply.reading.kind == "agreement" and not (last.unanswered and _is_recent(reply, last)):
        return None
    if reply.was_live and not last.unanswered:
        return [Tell("status", tuple(reply.was_live))]  # someone else's answer got there first
    if last.unanswered and all(at < _closed_at(last) for at in reply.turns):
        return _to_agent(reply, [Tell("late", (last,))], late_for=last)
    if reply.heard and not reply.scene.has_agent and not (reply.refusal or reply.scene.person.barred):
        return [Tell("status", (last,))]
    return _to_agent(reply, [])


def _conversation(reply: _Reply) -> Routed:
    return _to_agent(reply, []) if _is_for_the_agent(reply) else []


_TABLE: tuple[Callable[[_Reply], Routed], ...] = (
    _from_a_bot,
    _click,
    _reaction,
    _repeat,
    _edit,
    _outside_its_thread,
    _choice,
    _control,
    _reason_for_a_click,
    _answer_by_code,
    _by_code,
    _to_all,
    _no_to_a_person,
    _bare_no,
    _objection,
    _bare_yes,
    _answer_to_question,
    _agreement,
    _ambiguous,
    _acknowledgement,
    _call_to_halt,
    _objection_too_late,
    _too_late,
    _conversation,
)


# What the rows share


def _to_agent(reply: _Reply, told: list[Action], late_for: Request | None = None) -> list[Action]:
    message = reply.message
    if not reply.heard or reply.marked("deleted", message.key):
        return told
    if barred := reply.refusal or reply.scene.person.barred:
        return told or [Tell("barred", detail=barred)]
    if not reply.scene.has_agent:
        return told or [Tell("no-agent")]
    if reply.marked("retracted", message.key):
        return told or [Tell("dropped", detail="edited")]
    if (stop := reply.marked("stopped", message.thread)) and message.at < stop.at:
        return told or [Tell("dropped", detail="stopped")]
    return [*told, ToAgent(late_for)]


def _also_to_turn(reply: _Reply, held: list[Action]) -> Routed:
    """The agent gets an objection as it would any remark, and a running turn even one that is said to a colleague."""
    if not held:
        return None
    return _to_agent(reply, held) if reply.during_turn or _is_for_the_agent(reply) else held


def _is_for_the_agent(reply: _Reply) -> bool:
    message = reply.message
    return message.direct or message.mention or (bool(reply.turns or reply.during_turn) and not message.to_other)


def _objected_to(reply: _Reply) -> list[Request]:
    reach = _reach_of_a_no(reply)
    return [each for each in reach if each.code in reply.reading.codes] or list(reach)


def _lifts(reply: _Reply) -> list[Lift]:
    return [Lift(each) for each in reply.elsewhere if reply.holds(each) and not reply.refusal]


def _theirs_to_approve(reply: _Reply) -> tuple[Request, ...]:
    return tuple(each for each in reply.live if each.question is None and _wants_their_answer(reply, each))


def _wants_their_answer(reply: _Reply, request: Request) -> bool:
    has_voted = request.status == "pending" and reply.scene.person.among([vote.by for vote in request.votes])
    return reply.holds(request) or (reply.may_approve(request) and not has_voted)


def _could_count(reply: _Reply, request: Request) -> bool:
    """Whether a yes would change anything. One that would only be refused is not worth asking about."""
    permitted = reply.may_approve(request) or reply.holds(request)
    return permitted and not (reply.refusal or reply.would_be_turned_back(request))


def _asked_since_the_approvals(reply: _Reply) -> bool:
    return all(_closed_at(each) < _posted_at(reply.live[0]) for each in reply.approved)


def _named(reply: _Reply, codes: Iterable[str], reach: tuple[Request, ...]) -> tuple[tuple[Request, ...], list[Tell]]:
    found, closed, unknown = [], [], []
    for code in codes:
        known = (*reply.shown, *(reply.elsewhere if reply.reading.verdict == "no" else ()))
        matches = [each for each in known if each.code == code]
        if len(matches) != 1:  # two threads of one DM can share a code
            unknown.append(code)
        elif matches[0] in reach:
            found.append(matches[0])
        else:
            closed.append(matches[0])
    too_late = reply.reading.verdict == "no" and all(map(_has_started, closed))
    problems = [Tell("started" if too_late else "status", tuple(closed))] if closed else []
    return tuple(found), problems + ([Tell("unknown", reply.live, ", ".join(unknown))] if unknown else [])


def _reach_of_a_no(reply: _Reply) -> tuple[Request, ...]:
    return *reply.approved, *reply.live, *(each for each in reply.elsewhere if each.status == "pending")


def _left(requests: tuple[Request, ...]) -> list[Tell]:
    return [Tell("left", requests)] if requests else []


def _there_to_be_read(requests: tuple[Request, ...], at: datetime) -> tuple[Request, ...]:
    """Those that `yes all` can mean: not a card that appeared while its writer was typing."""
    oldest = min(map(_posted_at, requests), default=at)
    latest = at - TIME_TO_READ if oldest <= at - TIME_TO_READ else oldest + ONE_BATCH
    return tuple(each for each in requests if _posted_at(each) <= latest)


def _is_recent(reply: _Reply, closed: Request) -> bool:
    return reply.message.at < _closed_at(closed) + JUST_CLOSED


def _has_started(request: Request) -> bool:
    return request.run not in (None, "unused")


def _is_running(reply: _Reply, request: Request) -> bool:
    """A plain `ask` reports no result, so a turn's action is taken to be over once the turn is."""
    since = reply.scene.turn_since
    in_this_turn = since is not None and since < _posted_at(request)
    return request.run == "started" and (request.reports or in_this_turn or request.client is not None)


def _last_started(reply: _Reply) -> list[Request]:
    """The last request to close, if a no or a `stop` is likely to be for its action, which has started."""
    last = max(reply.shown, key=_closed_at, default=None)
    if last is None or not _has_started(last):
        return []
    just_now = reply.message.at < _closed_at(last) + DOUBT_AFTER_CLOSE
    return [last] if just_now or _is_running(reply, last) or not reply.scene.has_agent else []


def _named_at(reply: _Reply, request: Request) -> datetime | None:
    """When the bot last asked this person whether they mean this request."""
    marks = (mark for mark in reply.scene.marks if (mark.kind, mark.about) == ("named", request.id))
    times = (mark.at for mark in marks if mark.person == reply.message.user and mark.at < reply.message.at)
    return max(times, default=None)


def _after_a_remark(reply: _Reply, requests: tuple[Request, ...]) -> bool:
    """Whether a yes may be an answer to another person, who has spoken since the card or since the bot last asked."""
    message, named_at = reply.message, _named_at(reply, requests[-1])
    since, kinds = (named_at, ("remark",)) if named_at else (min(map(_posted_at, requests)), ("remark", "unread"))
    remarks = (mark for mark in reply.scene.marks if mark.kind in kinds and mark.person != message.user)
    return any(since < mark.at < message.at for mark in remarks)


def _has_rival(reply: _Reply, request: Request, *, agent_too: bool) -> bool:
    """Whether a bare yes may be for a request that has just closed, or for something that the agent said."""
    message = reply.message
    spoken = (mark.at for mark in reply.scene.marks if agent_too and mark.kind == "agent")
    rivals = [at for at in spoken if _posted_at(request) < at < message.at]
    for other in reply.shown:
        window = DOUBT_AFTER_OWN_CLOSE if other.by == message.user else DOUBT_AFTER_CLOSE
        ever_open = other.closed_at != other.created_at
        if other.id != request.id and other not in reply.live and ever_open and message.at < _closed_at(other) + window:
            rivals.append(_closed_at(other))
    named_at = _named_at(reply, request)
    return any(named_at is None or named_at < at for at in rivals)


def _posted_at(request: Request) -> datetime:
    assert request.card
    return moment(request.card)


def _closed_at(request: Request) -> datetime:
    """When it closed, as the people in the thread saw it: a deciding answer may have been read late."""
    if request.cause == "person":
        return request.votes[-1].at
    return request.closed_at or request.expires_at or request.created_at


def _is_live(request: Request, at: datetime) -> bool:
    return not request.overdue(at) if request.status == "pending" else request.takes_a_yes


def _live_until(request: Request) -> datetime:
    return min(_closed_at(request), request.expires_at or _closed_at(request))
