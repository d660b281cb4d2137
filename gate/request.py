"""A request, and what its asker is told."""

import json
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from sayso.gate.errors import SaysoError

Status = Literal["pending", "approved", "denied", "answered"]
Cause = Literal["person", "rule", "expired", "cancelled", "undeliverable"]
Run = Literal["started", "succeeded", "failed", "interrupted", "unused"]
Verdict = Literal["yes", "no"]
Via = Literal["typed", "button", "reaction", "relay", "speech"]
OwnerKind = Literal["wait", "kept", "lease", "queue", "nobody"]  # kept: a wait that survives a restart
Result = Literal["ok", "counted", "duplicate", "unknown", "forbidden", "held", "lifted", "outdated", "early"]
EditResult = Literal["ok", "duplicate", "unknown", "forbidden", "outdated"]

MAX_FILE_BEFORE = 128 * 1024
GRANT_S = 3600.0  # the longest grant, unless an admin sets another length
MOST_EDITS = 10  # of one request


class Vote(Struct, frozen=True, omit_defaults=True, gc=False):
    by: str
    verdict: Verdict
    at: datetime
    via: Via
    message: str | None = None
    note: str | None = None
    over: tuple[str, ...] = ()  # the people whose objections this yes overrode
    panels: tuple[int, ...] = ()  # which of `Terms.panels` the voter is in


class Act(Struct, frozen=True, gc=False):
    """Something other than a vote that a person did: who, when, how, and by which message."""

    by: str
    at: datetime
    via: str
    message: str | None = None


class Hold(Act, frozen=True, gc=False):
    """An objection. While it is in place, each other person's first yes does not count."""

    link: str | None = None  # to the objector's words
    turned_back: tuple[Act, ...] = ()  # the first yeses that did not count


class Grant(Struct, frozen=True, omit_defaults=True, gc=False):
    """A yes that also covers later requests like the one that it approved."""

    by: str
    at: datetime
    until: datetime
    message: str | None = None
    revoked: bool = False  # then `until` is when
    revoked_by: str | None = None


class Copy(Struct, frozen=True, omit_defaults=True, gc=False):
    """A copy of a card, in the bot's DM with someone who may answer it and cannot see its conversation."""

    person: str
    channel: str
    due: int = 0  # how many edits the request had when its latest message was asked for
    cards: tuple[tuple[int, str], ...] = ()  # each message that was posted, after the number of edits that it shows
    failed: bool = False
    deleted: bool = False  # its latest message is gone. A no beside it still counts

    @property
    def thread(self) -> str | None:
        return self.cards[0][1] if self.cards else None

    @property
    def card(self) -> str | None:
        return self.cards[-1][1] if self.cards else None


class StandIn(Struct, frozen=True, gc=False):
    """`by` is notified in place of someone who is `away`. It gives no right, and takes none."""

    away: str
    by: str


class File(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A file for the card's thread. Its text is stored apart from the request."""

    name: str
    size: int = 0
    digest: str = ""  # of an attachment's text. Empty for the file that holds what is too long for the card
    to: str | None = None  # the channel of a copy of the card, if it is for that copy's thread
    masked: bool = False  # a guess masked something in it
    id: str | None = None  # Slack's, once it is uploaded
    message: str | None = None  # the message that shares it, once people can read it
    url: str | None = None
    lost: bool = False  # it is for a copy, and Slack refused it or no longer shows it


class Terms(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The policy that applied when the request was made. A group's members are looked up when someone answers."""

    approvers: tuple[str, ...]
    within: tuple[str, ...] = ()  # when set, an approver must also be one of these
    chosen: bool = False  # the caller named the approvers
    exclude: tuple[str, ...] = ()
    quorum: int = 1
    own_quorum: int = 0  # the quorum that the caller named, if any
    # When several `approvers` rules hold at once: the people of each. Every panel must reach the quorum.
    panels: tuple[tuple[str, ...], ...] = ()
    self_approval: bool = True
    auto: bool = False  # an `auto-approve` rule covers it
    people_only: bool = False  # no grant covers it, and it gives none
    grant_s: float | None = GRANT_S  # the longest grant that a yes can give; None if grants are off
    timeout_s: float | None = None
    remind_s: float | None = None
    escalate_s: float | None = None
    escalate_to: tuple[str, ...] = ()


class Edit(Act, frozen=True, kw_only=True, gc=False):
    """An approver's change to the arguments. Its fields are those of the version that it replaced."""

    code: str
    card: str | None
    terms: Terms
    was_json: str  # the values that it changed


class FileBefore(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What the asker found where its action will write. With no `size`, there was no file."""

    is_known: bool = True  # false if it could not look
    size: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    text: Annotated[str, Meta(max_length=MAX_FILE_BEFORE)] | None = None  # none if it is too large, or is not text


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """An action to approve or a question to answer, and what has happened to it.

    It is a frozen snapshot: get it again to see later changes. `status` is the decision, and `run` is what happened to
    the action after an approval.
    """

    id: str
    """Unique. Ids sort in the order of submission."""
    code: str
    """The short code that people type, as in `yes K7Q2`. No other in its thread or meeting has it."""
    tool: str
    args_json: str
    summary: str = ""
    question: str | None = None
    choices: tuple[str, ...] = ()
    shell: str | None = None
    """The name of the argument that is a command line, if one is."""
    # Those in its command line, as a grant would cover them. None with no line; empty if they cannot be listed.
    programs: tuple[str, ...] | None = None
    secret: tuple[str, ...] = ()
    """The names of the arguments that are never shown."""
    links: tuple[tuple[str, str], ...] = ()
    """Each link's label and URL."""
    files: tuple[File, ...] = ()
    file_before: FileBefore | None = None
    asked_elsewhere: bool = False  # a yes from outside Sayso could also run it, so we never say that nothing ran
    auto_approvable: bool = False
    editable: tuple[str, ...] = ()
    """The arguments that an approver may change."""
    schema_json: str | None = None  # what edited arguments must meet
    own_approvers: tuple[str, ...] = ()  # as the caller named them, if an edit may need its terms worked out again
    edits: tuple[Edit, ...] = ()
    """Oldest first. `args`, `code` and `terms` are those after the last."""
    terms: Terms
    """Who may answer, and by when. Fixed when the request was made, or last edited."""
    rules_in_force: tuple[str, ...] = ()
    """The admins' rules that gave it those terms."""
    why_asked: tuple[str, ...] = ()
    """Why it went to a person, if a rule had a part in that."""

    channel: str | None = None
    thread: str | None = None
    thread_name: str | None = None  # the caller's own name for the thread
    card: str | None = None  # the message of its latest card, once one is posted
    cardless: bool = False  # it gets no card, because a rule or a grant decides it
    asked_in: str | None = None  # the channel that its asker named, if a rule sent the card to another
    # The default channel, if the asker named none and a rule sent the card to another. Its rules still apply.
    default_channel: str | None = None
    copies: tuple[Copy, ...] = ()
    stand_ins: tuple[StandIn, ...] = ()
    meeting: str | None = None
    meeting_ended_at: datetime | None = None

    requester: str | None = None
    steered_by: tuple[str, ...] = ()  # other people whose messages the turn had read
    owner: OwnerKind = "nobody"
    from_turn: bool = False
    origin: tuple[str, str] | None = None  # the channel and thread of its turn, if it is queued or asks elsewhere
    client: str | None = None
    key: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    """The asker's own names and values."""
    traceparent: str | None = None
    pickup_s: float | None = None  # how long an approval can be collected, if the asker chose that
    lease_s: float | None = None
    reports: bool = False  # the action runs in this process, and will report a result
    will_report: bool = False  # it runs in another process, which renews its lease until it reports a result
    lost_touch: bool = False  # that process stopped renewing. A result that comes later still counts

    status: Status = "pending"
    """`pending`, and then `approved`, `denied` or `answered`."""
    cause: Cause | None = None
    """Why it closed. None while it is pending."""
    by: str | None = None
    """The person who decided, or whose grant did."""
    reason: str | None = None
    """Why it was decided so. Never empty on a denial."""
    decided_by_rules: tuple[str, ...] = ()
    """The rules that allowed or denied it."""
    under_grants: tuple[str, ...] = ()
    """The ids of the requests whose grants approved it."""
    grant: Grant | None = None
    """The grant that its own approval gave."""
    answer: str | None = None
    votes: tuple[Vote, ...] = ()
    holds: tuple[Hold, ...] = ()
    """The objections that are still in place."""
    explained: bool = False  # the reason was added after a no that came without words
    veto: Vote | None = None
    """A no that came after the approval, and before the action started."""
    overruled: bool = False
    """A `deny` rule came after the approval, and before the action started. `detail` names it."""
    paused: bool = False  # its approval has had to wait for a paused turn
    run: Run | None = None
    """After approval: `started`, then `succeeded`, `failed` or `interrupted`. `unused` if it never started."""
    bypassed: bool = False
    """Its asker reported that the action ran without this approval. `detail` says how."""
    holder: str | None = None
    detail: str | None = None

    created_at: datetime
    expires_at: datetime | None = None
    closed_at: datetime | None = None
    expired_unread: bool = False  # its thread could not be read before it expired, so an answer may have been missed
    restored: bool = False  # it was open in a backup that was restored
    reminded: bool = False
    escalated: bool = False
    extended_by: str | None = None  # the last message that extended it, so that a replay does not
    version: int = 0

    @property
    def args(self) -> dict[str, Any]:
        """The action's arguments. Each call returns a new copy, so nobody can change what the card showed."""
        args: dict[str, Any] = json.loads(self.args_json)
        return args

    @property
    def changes(self) -> dict[str, Any]:
        """The new value of each argument that approvers have changed."""
        if not self.edits:
            return {}
        asked = self.before_edit(0).args
        return {name: value for name, value in self.args.items() if json.dumps(value) != json.dumps(asked[name])}

    def before_edit(self, number: int) -> Self:
        """The request with the arguments, code, card and terms that it had then. 0 gives what was first asked."""
        if not (undone := self.edits[number:]):
            return self
        args, first = self.args, undone[0]
        for edit in reversed(undone):
            args |= json.loads(edit.was_json)
        fields = {"code": first.code, "card": first.card, "terms": first.terms, "edits": self.edits[:number]}
        return replace(self, args_json=json.dumps(args), **fields)

    @property
    def editors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(edit.by for edit in self.edits))

    @property
    def codes(self) -> tuple[str, ...]:
        """Every code that it has had, oldest first."""
        return *(edit.code for edit in self.edits), self.code

    @property
    def replaced_cards(self) -> tuple[str, ...]:
        return tuple(edit.card for edit in self.edits if edit.card) if self.edits else ()

    @property
    def cards(self) -> tuple[str, ...]:
        """Every card that it has had, oldest first."""
        return tuple(dict.fromkeys(filter(None, (*self.replaced_cards, self.card))))

    @property
    def first_card(self) -> str | None:
        """A no counts from this card on, whatever edits have followed."""
        return next(iter(self.replaced_cards), self.card)

    @property
    def awaits_card(self) -> bool:
        """Whether no card shows its present version."""
        return self.card is None or self.card in self.replaced_cards

    def is_version(self, code: str | None) -> bool:
        """Whether someone who saw this code saw the present version. Until an edit, no code is needed."""
        return not self.edits if code is None else code.upper() == self.code

    def has_one_of(self, codes: tuple[str, ...]) -> bool:
        return any(code in codes for code in self.codes)

    def edit_made_by(self, message: str | None) -> Edit | None:
        return next((edit for edit in self.edits if message is not None and edit.message == message), None)

    @property
    def attachments(self) -> tuple[File, ...]:
        """The `name` and `size` of each. `gate.attachment` gives the text."""
        return tuple(each for each in self.files if each.digest and each.to is None)

    @property
    def state(self) -> str:
        """`run` if it is set, and otherwise `status`."""
        return self.run or self.status

    @property
    def unstarted(self) -> bool:
        """Whether a no or a `stop` can still keep it from running."""
        return self.status == "pending" or (self.status == "approved" and self.run is None)

    @property
    def has_started(self) -> bool:
        return self.run not in (None, "unused")

    @property
    def may_run_anyway(self) -> bool:
        """Whether it may have run even though it was not granted."""
        return self.asked_elsewhere or self.bypassed or self.restored

    @property
    def is_running(self) -> bool:
        """Whether it has started, and Sayso will learn how it ends. After a plain `ask` it may never learn."""
        watched = self.will_report and not (self.cardless or self.lost_touch)
        return self.run == "started" and (self.reports or watched)

    @property
    def unfinished(self) -> bool:
        """Whether the gate still has something to do about it."""
        return self.unstarted or self.is_running

    @property
    def unanswered(self) -> bool:
        """Whether it closed with nobody having decided."""
        return self.cause in ("expired", "cancelled", "undeliverable")

    @property
    def is_summarised(self) -> bool:
        """Whether a rule or a grant decided it, so that a running summary shows it in place of a card."""
        return self.cardless and self.cause == "rule"

    @property
    def holds_key(self) -> bool:
        """Whether a new ask with the same `key` gets this request."""
        return self.key is not None and not self.unanswered and (self.run != "unused" or self.veto is not None)

    @property
    def authors(self) -> tuple[str, ...]:
        """The people who may not approve it, because of `self-approval off`. They may still deny it."""
        if self.terms.self_approval or self.question is not None or self.requester is None:
            return ()
        return self.requester, *self.steered_by, *self.editors

    @property
    def objectors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(hold.by for hold in self.holds))

    @property
    def takes_a_yes(self) -> bool:
        """Whether a yes can still count: it is pending, or was approved and then put on hold before it started."""
        return self.status == "pending" or (self.unstarted and bool(self.holds))

    @property
    def wordless_no(self) -> Vote | None:
        """The click or reaction that denied it, if that person has not added a reason yet."""
        no = self.veto or (self.votes[-1] if (self.status, self.cause) == ("denied", "person") else None)
        return no if no and no.via in ("button", "reaction") and not self.explained else None

    @property
    def threads(self) -> list[tuple[str | None, str | None]]:
        """The channel and thread of its turn, and then its card's if they differ."""
        here = self.channel, self.thread
        return [self.origin, here] if self.origin and self.origin != here else [here]

    @property
    def escalates_at(self) -> datetime | None:
        return None if self.terms.escalate_s is None else self.created_at + timedelta(seconds=self.terms.escalate_s)

    @property
    def shown_copy(self) -> Copy | None:
        """The copy that is in place of its card, if `reach.seen_in` gave this request."""
        return self.copy_in(self.channel)

    def copy_in(self, channel: str | None) -> Copy | None:
        return next((each for each in self.copies if each.channel == channel), None) if self.copies else None

    def grants_at(self, at: datetime) -> bool:
        """Whether it has a grant that is live then. A no that stopped its action ends the grant too."""
        return self.grant is not None and at < self.grant.until and not (self.grant.revoked or self.veto)

    def overdue(self, at: datetime) -> bool:
        return self.expires_at is not None and at >= self.expires_at

    def vote_cast_by(self, message: str) -> Vote | None:
        return next((vote for vote in (self.veto, *self.votes) if vote and vote.message == message), None)

    def granted_to(self, holder: str) -> bool:
        return self.run == "started" and self.holder == holder


class Decision(Struct, frozen=True, kw_only=True):
    """The result of asking. It is true only if this caller may run the action now, or got its answer.

    Test the decision itself, as in `if decision:`. Do not test `status`, which is also `approved` when another caller
    took the approval.
    """

    id: str
    """The request's id. Empty if the request was never stored."""
    status: Status
    cause: Cause | None
    """Why it closed: `person`, `rule`, `expired`, `cancelled` or `undeliverable`."""
    by: str | None = None
    """The person who decided, or whose grant did."""
    reason: str | None = None
    """Why, in words that you can show to a person or a model. Never empty on a denial."""
    answer: str | None = None
    """The answer to a question."""
    granted: bool = False
    """Whether this caller got the approval. Each approval is granted once."""
    changes: dict[str, Any] = {}
    """The new value of each `editable` argument that an approver changed. Run the action with these."""

    def __hash__(self) -> int:
        return hash((self.id, self.status, self.granted))

    def __bool__(self) -> bool:
        return self.granted or self.status == "answered"

    @classmethod
    def of(cls, request: Request, *, granted: bool) -> Self:
        if request.veto:
            return cls(id=request.id, status="denied", cause="person", by=request.veto.by, reason=request.detail)
        if request.overruled:
            return cls(id=request.id, status="denied", cause="rule", reason=request.detail)
        reason = request.reason
        if request.status == "approved" and not granted:
            reason = (request.run == "unused" and request.detail) or SPENT
        return cls(
            id=request.id,
            status=request.status,
            cause=request.cause,
            by=request.by,
            reason=reason,
            answer=request.answer,
            granted=granted,
            changes=request.changes if granted else {},
        )

    @classmethod
    def failure(cls, reason: str, *, id: str = "", cause: Cause = "undeliverable") -> Self:
        """A denial that does not come from a stored request."""
        return cls(id=id, status="denied", cause=cause, reason=reason)


SPENT = "The approval was collected by another caller, or has lapsed."


class Denied(SaysoError):
    """Raised by `approved` and by guarded functions when the action may not run.

    Its text is the reason, and `decision` is the whole `Decision`.
    """

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.reason or "Denied."
