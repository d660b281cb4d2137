"""What people send, in one shape, and what Sayso remembers of a thread."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from sayso.gate.request import Act, Request, Verdict

CLOCKS_DIFFER = timedelta(minutes=5)  # how far Sayso's clock is taken to be from Slack's, at most
_EPOCH = datetime.fromtimestamp(0, UTC)


def moment(ts: str) -> datetime:
    """The time in a Slack timestamp, to the microsecond."""
    return _EPOCH + timedelta(microseconds=int(Decimal(ts) * 1_000_000))


def began(request: Request) -> datetime:
    """When the request began, by Sayso's clock or Slack's, whichever is earlier. It is safer to stop too much."""
    return min(request.created_at, moment(request.first_card)) if request.first_card else request.created_at


class Incoming(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str  # the same however often it is delivered
    kind: Literal["typed", "speech", "button", "reaction", "retraction"]
    at: datetime
    user: str
    channel: str
    thread: str  # its thread's root, which may be itself
    ts: str = ""  # the message, or the card that was pressed or reacted to
    text: str = ""  # as typed, less the bot's mention; or a button's choice; or a reaction, as `:name:`
    direct: bool = False  # in a DM with the bot
    mention: bool = False
    to_other: bool = False  # opens by mentioning someone else
    by_app: bool = False  # posted by software, maybe in a person's name
    maybe_huddle: bool = False
    meeting: str | None = None  # where speech was spoken
    request: str | None = None  # what a button names
    verdict: Verdict | None = None
    grant_s: float | None = None  # what a button's yes grants
    code: str | None = None  # the version that a button was on, once its request has been edited
    confirmed: bool = False  # a click on a held card, whose Approve button asks first
    untimed: bool = False  # a reaction found by reading the thread, so `at` is a guess
    below: str | None = None  # the request whose card it may be meant for, though it is outside that thread
    retracts: str | None = None  # the `source` of what was edited, deleted or removed

    @property
    def source(self) -> str:
        """The id of this message in a vote or a hold. All of a person's tick reactions on one card share an id."""
        if self.kind != "reaction":
            return self.key
        return f"{self.channel}:{self.ts}:{self.user}{'' if self.verdict else self.text}"

    @property
    def act(self) -> Act:
        return Act(self.user, self.at, self.kind, self.source)

    @property
    def edited(self) -> bool:
        """Whether `text` is what its writer changed an earlier message into."""
        return self.kind == "typed" and self.retracts is not None

    @property
    def deleted(self) -> bool:
        return self.kind == "retraction" and not (self.verdict or self.text)

    @property
    def top_level(self) -> bool:
        return self.ts == self.thread


class Mark(Struct, frozen=True):
    """A record that something happened in a thread. It holds no message text."""

    kind: Literal[
        "remark",  # `person` said something other than an answer
        "question",  # that remark was a question
        "unread",  # the thread could not be read, so anyone may have spoken
        "hinted",  # `person` has had the hint `about`
        "agent",  # the agent spoke
        "named",  # the bot named the request `about` to `person`
        "turn",  # a turn started
        "retracted",  # the message `about` was edited, or the reaction removed
        "deleted",  # the message `about` was deleted
        "stopped",  # someone stopped the turn in the thread `about`
        "home",  # `person` opened App Home
    ]
    at: datetime
    person: str = ""
    about: str = ""
