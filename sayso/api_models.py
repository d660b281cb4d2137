"""The HTTP API's models. The server validates with them, the client decodes with them, and OpenAPI lists them."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from sayso.gate.asking import FRESH_S, MAX_TEXT, Name
from sayso.gate.request import Cause, Result, Run, Status, Verdict, Via

LONGEST_POLL_S = 60
LARGEST_PAGE = 200
LARGEST_AUDIT_PAGE = 500

Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Time = Annotated[datetime, Meta(tz=True)]
Timeout = Annotated[float | None, Meta(description="The time that it was given, before any extension.")]
RulesInForce = Annotated[tuple[str, ...], Meta(description="The rules that set its terms.")]
WhyAsked = Annotated[tuple[str, ...], Meta(description="Why it went to a person, if a rule had a part in that.")]
DecidedByRules = Annotated[tuple[str, ...], Meta(description="The rules that allowed or denied it.")]
UnderGrants = Annotated[tuple[str, ...], Meta(description="The ids of the requests whose grants approved it.")]


class Input(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a caller sends. A misspelt field must not pass for an absent one."""


class Wait(Input, frozen=True, kw_only=True):
    """`holder` is random for each asker, and the same each time that it polls.

    An approval that comes more than `fresh_s` into a poll ends it as pending, and the next poll collects it.
    """

    holder: Name
    seconds: Annotated[float, Meta(ge=0, le=LONGEST_POLL_S)] = 25
    fresh_s: Annotated[float, Meta(ge=0, le=FRESH_S)] = FRESH_S
    collect: Annotated[bool, Meta(description="If false, only renew the lease, and reply at once.")] = True


class Cancel(Input, frozen=True, kw_only=True):
    """A `holder` withdraws only itself if others share the key, and hands back an approval that it has not used."""

    holder: Name | None = None
    reason: Text = ""
    keep: Annotated[bool, Meta(description="End only this `holder`'s polls, and leave the request open.")] = False

    def __post_init__(self) -> None:
        if self.keep and self.holder is None:
            raise ValueError("`keep` needs a `holder`.")


class Report(Input, frozen=True, kw_only=True):
    """`ok` is null when the action was interrupted. With a `holder`, it counts only if that holder was granted."""

    ok: bool | None
    detail: Text = ""
    output: Annotated[Text, Meta(description="The end of what the action printed, to post in the thread.")] = ""
    bypass: Annotated[Text, Meta(description="How the action came to run, in case it was not granted.")] = ""
    holder: Name | None = None


class Relayed(Input, frozen=True, kw_only=True):
    """A person's `verdict`, or their `answer` to a question. `by` is an id or an email.

    A yes with `grant_s` also approves later requests like this one for that many seconds, as far as the rules allow.
    Once a request has been edited, a yes needs the `code` of the version that the person saw.
    """

    by: Name
    verdict: Verdict | None = None
    reason: Text | None = None
    answer: Text | None = None
    note: Text | None = None
    grant_s: float | None = None
    code: Name | None = None

    def __post_init__(self) -> None:
        if self.verdict is None and self.answer is None:
            raise ValueError("Give a `verdict`, or an `answer` to a question.")
        if self.verdict == "no" and self.answer is not None:
            raise ValueError("A no cannot carry an `answer`; give a `reason`.")


class Revocation(Input, frozen=True, kw_only=True):
    """`by` is the id or email of the person who ends the grant."""

    by: Name


class Filter(Input, frozen=True, kw_only=True):
    status: Status | None = None
    code: Name | None = None
    requester: Name | None = None
    before: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=LARGEST_PAGE)] = 50


class AuditFilter(Input, frozen=True, kw_only=True):
    """`person` is who acted: an id, a handle or an email. `request` is an id or a code."""

    since: Time | None = None
    until: Time | None = None
    person: Name | None = None
    tool: Name | None = None
    channel: Name | None = None
    request: Name | None = None
    after: Annotated[int, Meta(ge=0, le=2**53)] = 0
    limit: Annotated[int, Meta(ge=1, le=LARGEST_AUDIT_PAGE)] = 100


class Words(Input, frozen=True, kw_only=True):
    """What would follow `/sayso`."""

    text: str


class VoteView(Struct, frozen=True):
    by: str
    verdict: Verdict
    at: datetime
    via: Via
    message: str | None
    note: str | None = None
    over: Annotated[tuple[str, ...], Meta(description="The people whose objections it was given over.")] = ()


class HoldView(Struct, frozen=True):
    by: str
    at: datetime
    link: Annotated[str | None, Meta(description="The objector's words in Slack.")]


class GrantView(Struct, frozen=True):
    """A yes that also covers later requests like the one that it approved."""

    by: str
    at: datetime
    until: Annotated[datetime, Meta(description="When it ends, or when it was revoked.")]
    programs: Annotated[tuple[str, ...], Meta(description="What it covers, if it is for a command line.")] = ()
    revoked: bool = False
    revoked_by: str | None = None


class EditView(Struct, frozen=True):
    by: str
    at: datetime
    code: Annotated[str, Meta(description="The code of the version that it replaced.")]


class RequestView(Struct, frozen=True, kw_only=True):
    """A request, with its secrets masked."""

    id: str
    code: str
    tool: str
    args: dict[str, Any]
    shell: Annotated[str | None, Meta(description="The argument that is a command line.")] = None
    summary: str
    question: str | None
    choices: tuple[str, ...]
    editable: tuple[str, ...] = ()
    edits: tuple[EditView, ...] = ()
    links: dict[str, str] = {}
    attachments: Annotated[dict[str, int], Meta(description="The size of each, in bytes, by its name.")] = {}
    secret: tuple[str, ...] = ()

    channel: str | None
    thread: str | None
    meeting: str | None
    link: Annotated[str | None, Meta(description="The card in Slack, once it is posted.")]

    requester: str | None
    client: Annotated[str | None, Meta(description="The name of the token that asked.")]
    key: Annotated[str | None, Meta(description="Shown only to the token that asked.")]
    metadata: dict[str, str] = {}
    traceparent: str | None = None
    lease_s: float | None
    approvers: tuple[str, ...]
    exclude: tuple[str, ...]
    quorum: int
    self_approval: bool = True
    timeout_s: Timeout = None
    rules_in_force: RulesInForce = ()
    why_asked: WhyAsked = ()

    status: Status
    cause: Cause | None
    by: Annotated[str | None, Meta(description="The person who decided or, if the cause is `rule`, whose grant did.")]
    reason: str | None
    decided_by_rules: DecidedByRules = ()
    under_grants: UnderGrants = ()
    grant: GrantView | None = None
    answer: str | None
    votes: tuple[VoteView, ...]
    holds: tuple[HoldView, ...] = ()
    run: Run | None
    bypassed: Annotated[bool, Meta(description="Its asker reported that the action ran without this approval.")] = False
    detail: str | None

    created_at: datetime
    expires_at: datetime | None
    closed_at: datetime | None
    collectable_until: Annotated[datetime | None, Meta(description="When an uncollected approval lapses.")] = None
    seconds_left: Annotated[float | None, Meta(description="Until a pending request expires, by the server's clock.")]


class Waited(RequestView, frozen=True, kw_only=True):
    """The request. Act only if `granted` is true."""

    granted: bool
    changes: Annotated[dict[str, Any], Meta(description="With `granted`: the edited arguments, to act with.")] = {}


class Brief(Struct, frozen=True, kw_only=True):
    """The part of a `RequestView` that a POST gives back under `Prefer: return=minimal`."""

    id: str
    code: str
    status: Status
    run: Run | None
    seconds_left: float | None


class BriefWaited(Brief, frozen=True, kw_only=True):
    """The same for a `Waited`. It adds the fields of a `Decision`."""

    cause: Cause | None
    by: str | None
    reason: str | None
    answer: str | None
    granted: bool
    changes: dict[str, Any] = {}


class Page(Struct, frozen=True):
    """Newest first. Pass `next` as `before` until it is null."""

    requests: list[RequestView]
    next: str | None


class _EventFields(Struct, frozen=True, kw_only=True):
    seq: int
    at: datetime
    kind: str
    request: str | None
    tool: str | None
    channel: str | None
    thread: str | None
    by: str | None
    via: str | None
    message: str | None
    given_at: Annotated[datetime | None, Meta(description="When the person acted; `at` is when it was recorded.")]
    cause: Cause | None
    detail: str | None


class EventView(_EventFields, frozen=True, kw_only=True):
    """One entry of the event log, with its secrets masked."""

    metadata: dict[str, str] = {}
    traceparent: str | None = None


class AuditEntry(_EventFields, frozen=True, kw_only=True):
    """An event, and its request as that stands now. Names are as last listed, and null if unknown."""

    by_name: str | None = None
    channel_name: str | None = None
    link: Annotated[str | None, Meta(description="The typed message in Slack, or else the card.")] = None
    code: str | None = None
    summary: str | None = None
    args: dict[str, Any] | None = None
    requester: str | None = None
    requester_name: str | None = None
    client: str | None = None
    outcome: str | None = None
    decided_by: tuple[str, ...] = ()
    decided_by_names: tuple[str, ...] = ()
    decided_by_rules: DecidedByRules = ()
    under_grants: UnderGrants = ()
    granted_by: Annotated[str | None, Meta(description="Who gave the first of `under_grants`.")] = None
    granted_by_name: str | None = None
    grant: GrantView | None = None
    rules_in_force: RulesInForce = ()
    why_asked: WhyAsked = ()
    approvers: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    quorum: int | None = None
    self_approval: bool | None = None
    timeout_s: Timeout = None
    metadata: dict[str, str] = {}  # last, since this order is also that of a CSV export's columns
    traceparent: str | None = None


class AuditPage(Struct, frozen=True):
    """Oldest first. Pass `next` as `after` until it is null."""

    events: list[AuditEntry]
    next: int | None


class Decided(Struct, frozen=True, omit_defaults=True):
    """After `held`, show the person the `holds`. Their next yes counts.

    For a yes with `grant_s` that counted, it has either `grant_until` or `no_grant`, which says why not.
    """

    result: Result
    holds: tuple[HoldView, ...] = ()
    grant_until: datetime | None = None
    no_grant: str | None = None


class Said(Struct, frozen=True):
    text: str


class Problem(Struct, frozen=True, kw_only=True):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
