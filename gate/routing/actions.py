"""What a message can do. The router chooses, and its caller carries them out."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sayso.gate.request import Request, Verdict


@dataclass(frozen=True, slots=True)
class Decide:
    request: Request
    verdict: Verdict
    reason: str | None = None
    answer: str | None = None
    refusal: str | None = None
    note: str | None = None
    shown_at: datetime | None = None  # when the bot last asked this person about a request here
    grant_s: float | None = None
    code: str | None = None  # of the version that the person saw


@dataclass(frozen=True, slots=True)
class Amend:
    """Edit its arguments."""

    request: Request
    text: str
    code: str | None


@dataclass(frozen=True, slots=True)
class Object:
    """Put these on hold."""

    requests: tuple[Request, ...]
    is_no: bool = False  # it is a no that names no request, so it always gets a reply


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
    """Take back the vote or the hold that the message made before it was edited."""

    request: Request


@dataclass(frozen=True, slots=True)
class Control:
    word: str
    requests: tuple[Request, ...]
    length: str = ""


@dataclass(frozen=True, slots=True)
class Revoke:
    """End the grants that these requests gave."""

    requests: tuple[Request, ...]
    why: Literal["revoke", "stop", "objection", "edit"]


# What the bot can tell a person. The words are in `bot/slack/messages/wording.py`.
Topic = Literal[
    # How to answer
    "which",
    "hint",
    "all",  # `yes all` may have been meant for someone else
    "left",  # these still wait, though the message decided others
    "edited",
    "mention",  # a question in a huddle's chat needs a mention or its code
    "choose",
    "elsewhere",  # the answer belongs in its card's thread
    # Holds
    "held",
    "lifted",
    "turned-back",
    # What came of it
    "done",
    "status",  # the state of these requests, because the message changed nothing
    "started",  # it had started before this no
    "late",  # it closed unanswered before this
    "explained",
    "taken-back",  # the yes that approved it was edited or deleted
    "card-deleted",
    # Refusals, for the reason, code or word in `detail`
    "barred",
    "refused",
    "unknown",
    "not-theirs",
    "spared",  # these were not theirs to stop
    "cannot-extend",
    # Edits to the arguments
    "outdated",  # it was for a version that has been replaced
    "not-edited",  # for the reason in `detail`
    "not-editable",
    "cannot-edit",
    "edit-which",
    # Grants
    "granted",
    "no-grant",  # the yes counted, but gave none, for the reason in `detail`
    "grant-again",  # the yes did not count, so the next one must give the time again
    "grant-how",
    "grants",  # these are live
    "revoked",  # `detail` is `Revoke.why`, or `card` if that was deleted
    "cannot-revoke",
    "nothing-to-revoke",
    # The agent
    "no-agent",
    "dropped-edited",
    "dropped-stopped",
    "halt",  # how to stop or pause the turn
    "pass-on",  # the turn reads its mailbox once its request is answered
    # Control words
    "stopped",
    "ruled",  # nothing waits, because rules decided everything here
    "nothing-to-stop",
    "fates",  # whether each had started before a `stop`
    "dropped-unread",
    "paused",
    "already-paused",
    "resumed",
    "not-paused",
    "no-turn",
    "turn",  # the turn for `person` is in the state `detail`
    "standing",
    "nothing-to-extend",
    "extend-which",
    "extend-how",
    "extended",
    "at-limit",
]


@dataclass(frozen=True, slots=True)
class Tell:
    topic: Topic
    requests: tuple[Request, ...] = ()
    detail: str = ""
    person: str = ""
    by_code: bool = False  # other requests are live too, so a bare yes would not do
    repeat: bool = False  # this person has had this hint for these cards
    may_stop: bool = False  # they may be advised to say `stop`
    grant_s: float | None = None  # the length that they asked for

    @property
    def names_a_request(self) -> bool:
        """Whether it asks the person about its last request, so that their next yes clearly means that one."""
        asks = self.topic in ("which", "hint", "grant-how")
        return self.topic in ("all", "turned-back") or (asks and len(self.requests) == 1)


@dataclass(frozen=True, slots=True)
class ToAgent:
    """To the running turn's mailbox or, with none, a fresh turn."""

    late_for: Request | None = None


Action = Decide | Amend | Object | Lift | Explain | Withdraw | Control | Revoke | Tell | ToAgent


Routed = list[Action] | None  # None when the row does not fit


def hint_key(topic: Topic, request: Request) -> str:
    return f"{topic}:{request.id}"
