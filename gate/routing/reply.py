"""A message together with its thread, as its writer saw it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from sayso.gate.policy import holds
from sayso.gate.policy.people import Permissions, Person
from sayso.gate.policy.votes import pick_choice
from sayso.gate.replies import Reading
from sayso.gate.request import Request, Verdict
from sayso.gate.routing.actions import Action, Decide, Object, Tell, Topic, hint_key
from sayso.gate.routing.incoming import Incoming, Mark, moment

BY_APP = "an app posted that in your name"
REASON_LABEL = re.compile(r"reason\s*:\s*(\S.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Scene:
    person: Person
    requests: tuple[Request, ...] = ()  # unstarted, recently closed or named in the message; oldest first
    marks: tuple[Mark, ...] = ()
    turn_since: datetime | None = None  # when the message that started the running turn was typed
    asked_from: tuple[Request, ...] = ()  # unfinished requests of this thread's turns, wherever their cards are
    permissions: Mapping[str, Permissions] = field(default_factory=dict)  # this person's, by unstarted request
    cannot_approve: Mapping[str, str] = field(default_factory=dict)  # by request: why this person's yes would not count
    cannot_deny: frozenset[str] = frozenset()
    granting: tuple[Request, ...] = ()  # those with a live grant that the message could end or list
    cannot_revoke: frozenset[str] = frozenset()
    undisturbed: bool = False  # nobody else has spoken in the thread since the message that opened it
    summarised: bool = False  # rules or grants have decided requests here. Looked up only for a no or a `stop`
    below: Request | None = None  # see `Incoming.below`
    huddle: bool = False
    has_agent: bool = True


class Reply:
    """A message, and the thread as its writer saw it."""

    def __init__(self, message: Incoming, reading: Reading, scene: Scene) -> None:
        self.message, self.reading, self.scene = message, reading, scene
        self.shown = shown_before(message.at, scene.requests)
        self.live = tuple(each for each in self.shown if _is_live(each, message.at))
        self.was_live = [each for each in self.shown if _is_live(each, message.at) or message.at < _live_until(each)]
        shown = {each.id for each in self.shown}
        # Requests with no card here: it is in another channel, or a rule or a grant decides them.
        unseen = (each for each in scene.asked_from if each.id not in shown)
        self.elsewhere = [each for each in unseen if len(each.threads) > 1 or each.cardless or each.cause == "rule"]
        self.approved = tuple(
            each for each in (*self.shown, *self.elsewhere) if each.state == "approved" and each not in self.live
        )
        # Not empty when a message is handled again: after a crash, or because a no is first handled early.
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
        """Whether someone else's hold would block a yes. If so, there is no need to ask what the yes means."""
        person = self.scene.person
        return not self.holds(request) and bool(holds.unseen(request, person, shown_at(self.message, self.scene.marks)))

    def hold(self, requests: Iterable[Request]) -> list[Action]:
        """Put on hold those requests that are actions, and that this person may deny."""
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
            return self.answer_question(request, self.message.text if self.reading.grant_s else verdict)
        to_all = f"{self.scene.person.name} said no to all." if self.reading.all and verdict == "no" else None
        shown = shown_at(self.message, self.scene.marks) if request.holds else None
        reason, note, grant_s = self.reading.reason or to_all, self.reading.note, self.reading.grant_s
        return Decide(request, verdict, reason, None, self.refusal, note, shown, grant_s)

    def answer_question(self, request: Request, text: str) -> Action:
        if (answer := pick_choice(request, text)) is None:
            return Tell("choose", (request,))
        return Decide(request, "yes", answer=answer, refusal=self.refusal)


def shown_before(at: datetime, requests: Iterable[Request]) -> list[Request]:
    """The requests whose cards were posted before `at`. A message from that time cannot be about any other."""
    return [each for each in requests if each.first_card and moment(each.first_card) < at]


def was_retracted(message: Incoming, marks: Iterable[Mark]) -> bool:
    since = (mark for mark in marks if mark.at >= message.at)  # a reaction can be removed, and then added again
    return any(mark.kind in ("retracted", "deleted") and mark.about == message.source for mark in since)


def shown_at(message: Incoming, marks: Iterable[Mark]) -> datetime | None:
    """When the bot last asked the writer about a request, before they wrote this."""
    asked = (mark.at for mark in marks if (mark.kind, mark.person) == ("named", message.user))
    return max((at for at in asked if at < message.at), default=None)


def is_reason(text: str) -> bool:
    return REASON_LABEL.match(text) is not None


def reach_of_a_no(reply: Reply) -> tuple[Request, ...]:
    return *reply.approved, *reply.live, *(each for each in reply.elsewhere if each.status == "pending")


def wants_their_answer(reply: Reply, request: Request) -> bool:
    has_voted = request.status == "pending" and reply.scene.person.among([vote.by for vote in request.votes])
    return reply.holds(request) or (reply.may_approve(request) and not has_voted)


def posted_at(request: Request) -> datetime:
    assert request.card
    return moment(request.card)


def closed_at(request: Request) -> datetime:
    """When it closed, as the people in the thread saw it: a deciding answer may have been read late."""
    if request.cause == "person":
        return request.votes[-1].at
    return request.closed_at or request.expires_at or request.created_at


def _is_live(request: Request, at: datetime) -> bool:
    return not request.overdue(at) if request.status == "pending" else request.takes_a_yes


def _live_until(request: Request) -> datetime:
    return min(closed_at(request), request.expires_at or closed_at(request))
