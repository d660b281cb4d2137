"""What happened, as people, Slack and askers saw it. Times are true times."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

NEVER = float("inf")
BOT, ADMIN, GUEST = "UBOT", "UALICE", "UGUEST"
MEMBERS = (ADMIN, "UBOB", "UCAROL", "UDAVE")
GROUP, IN_GROUP = "SSRE", ("UBOB", "UCAROL")
LONGEST_COMMIT_S, USUAL_COMMIT_S = 8, 0.4


class Broken(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


def require(holds, promise, case, complaint):
    if not holds:
        raise Broken(f"promise {promise}", f"{case} {complaint}")


@dataclass(eq=False)
class Message:
    channel: str
    thread: str
    ts: str
    user: str
    text: str
    blocks: list = field(default_factory=list)
    metadata: dict | None = None
    edited: str | None = None
    deleted: bool = False
    reactions: dict = field(default_factory=dict)
    successors: list = field(default_factory=list)  # of a request's first card: those that edits have brought

    @property
    def at(self):
        return float(self.ts)

    @property
    def buttons(self):
        rows = (block for block in self.blocks if block["type"] == "actions")
        return [{**each, "block_id": row.get("block_id", "")} for row in rows for each in row["elements"]]

    @property
    def heading(self):
        """A card's first line, or nothing."""
        first = self.blocks[0].get("text") if self.blocks else None
        return first["text"] if isinstance(first, dict) and "  ·  `" in first["text"] else ""

    @property
    def code(self):
        return self.heading.split("`")[1]

    @property
    def job(self):
        """The number of the ask that a card shows."""
        return job_in(str(self.blocks))


def job_in(text):
    return int(re.search(r"job: (\d+)", text)[1])


@dataclass(eq=False)
class Act:
    """Something that a person did, and what they meant by it."""

    via: str  # typed, edit, button, form or reaction
    user: str
    at: float
    message: Message  # what they typed, or the card that they pressed
    meaning: str  # yes, no, agreement, objection, stop, revoke, pause, resume, status, amend, answer, or remark
    names: str | None = None  # a code, or "all"
    mention: bool = False
    grant_s: float | None = None  # a yes that is also for later requests
    replicas: int | None = None  # the value that an amendment gives
    answer: str | None = None  # its words, less any code, or the choice that was pressed
    acked: float = NEVER
    retracted: float = NEVER
    retraction_acked: float = NEVER

    def __str__(self):
        return f"{self.user}'s {self.via} {self.meaning} at {self.at:.6f}"


@dataclass(eq=False)
class Ask:
    number: int
    owner: str  # turn, kept (a turn's that outlasts a restart), wait, queue or lease
    args: dict
    requester: str | None
    approvers: set  # the people who may approve
    quorum: int
    timeout: float
    since: float  # when its turn was called for, or else when it was asked
    asked: float
    tool: str
    channel: str
    thread: str | None
    client: str | None
    names_people: bool  # it gives its own approvers or quorum
    question: str | None = None
    choices: tuple = ()
    lease: float = NEVER
    holders: int = 1  # how many callers wait for it
    runs_s: float = 0  # the least that its action takes
    renewals: list = field(default_factory=list)
    gone: float = NEVER  # when its asker stopped waiting, without an answer
    waiting: bool = False  # its call has yet to return


@dataclass
class RuleSet:
    """The rules from when the admin sent one change, until the server confirmed the next."""

    rules: frozenset
    until: float = NEVER


class Record:
    def __init__(self, clock, verbose):
        self.counts, self.steps = Counter(), 0
        self.asks = []
        self.rule_sets = [RuleSet(frozenset())]
        self.messages, self.acts = defaultdict(list), defaultdict(list)  # by channel
        self.heard = []  # by the agent: (channel, thread, when typed, when heard)
        self.news = []  # for the checker: (kind, ...)
        self.starts, self.stops = [], []  # of the server
        self.reconnects = []  # of its socket
        self.withheld = {}  # by the time of an event: when the server first declined to acknowledge it
        self.jumps = []  # of the server's clock: (when, seconds)
        self.troubles = []  # (from, until): a call to Slack or the database failed or stalled
        self.throttles = []  # (method, from, until): a rate limit held calls back. It excuses only lateness
        self.reacted_to = set()  # (channel, ts) of each message that the bot answered with an emoji alone
        self.digest = hashlib.sha256()
        self._clock, self._verbose = clock, verbose

    @property
    def now(self):
        return self._clock.now

    @property
    def settled_at(self):
        """The earliest time at which the server can have settled on a write that is stored now."""
        return self.now - (LONGEST_COMMIT_S if self.troubled(self.now - LONGEST_COMMIT_S, self.now) else USUAL_COMMIT_S)

    def step(self, kind, detail=""):
        self.steps += 1
        self.counts[kind] += 1
        line = f"{self.now:.6f} {kind} {detail}"
        self.digest.update(line.encode())
        self.remark(line)

    def remark(self, line):
        if self._verbose:
            print(line)

    def trouble(self, seconds=0):
        self.troubles.append((self.now, self.now + seconds))

    def troubled(self, since, until):
        return any(start <= until and since <= end for start, end in self.troubles)

    def throttled(self, since, until, *methods):
        return any(start <= until and since <= end and each in methods for each, start, end in self.throttles)

    def skew(self, at):
        """How far ahead the server's clock was."""
        return sum(seconds for when, seconds in self.jumps if when <= at)

    def jumped_ahead(self, since, until):
        return sum(seconds for when, seconds in self.jumps if since <= when <= until and seconds > 0)
