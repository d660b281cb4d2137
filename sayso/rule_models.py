"""The HTTP API's models for rules. They are apart from the others so that asking does not load them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sayso.api_models import Input
from sayso.gate.asking import Ask, Name
from sayso.gate.policy.rules import RuleName

LARGEST_FILE = 8 * 1024 * 1024
APPROVALS_NEEDED = 5


class Scope(Input, frozen=True, kw_only=True):
    channel: Name | None = None
    tool: Name | None = None
    client: Name | None = None


class RuleView(Struct, frozen=True, kw_only=True):
    """`line` would set it, with names for ids. `value` is in words, which `seconds`, `people` and `to` repeat."""

    name: RuleName
    line: str
    value: str
    seconds: float | None
    people: tuple[str, ...]
    to: str | None
    because: str | None
    channel: str | None
    tool: str | None
    client: str | None
    command: str | None
    when: str | None
    default: bool


class Rules(Struct, frozen=True):
    """Every rule that is set, and the settings for the given scope when no `command:` or `when` applies."""

    rules: list[RuleView]
    in_force: list[RuleView]


class RuleFile(Input, frozen=True, kw_only=True):
    """`text` has one rule on each line. Without `allow_empty`, a file with none cannot remove the rules."""

    text: str
    dry_run: bool = False
    allow_empty: bool = False


class ChangeView(Struct, frozen=True):
    """`old` is null for a rule that is added, and `new` for one that is removed."""

    old: str | None
    new: str | None


class Reach(Struct, frozen=True, kw_only=True):
    """How many stored requests were read, from the newest back to `since`. `complete` is false if a bound ended it."""

    requests: int
    since: datetime | None
    complete: bool


class Refusal(Struct, frozen=True, kw_only=True):
    """A request that a person refused, and why it would be allowed. `args` is JSON, masked and perhaps cut short."""

    id: str
    code: str
    at: datetime
    tool: str
    args: str
    by: str
    by_name: str | None
    reason: str | None
    allowed: str


class Replayed(Reach, frozen=True, kw_only=True):
    """What the rules would have done in the last 30 days. `refusals` has the newest 1,000 at most."""

    allowed: int
    denied: int
    allowed_though_refused: int
    denied_though_approved: int
    with_secrets: Annotated[int, Meta(description="These were replayed with their secrets masked.")]
    refusals: list[Refusal]


class Applied(Struct, frozen=True, kw_only=True):
    rules: Annotated[int, Meta(description="How many the file has.")]
    changes: list[ChangeView]
    caveats: list[str]
    unchecked: Annotated[int, Meta(description="How many rules were not checked for caveats, because of a bound.")]
    replay: Replayed | None


class Trial(Input, frozen=True, kw_only=True):
    """`ask` is a body for `POST /v1/requests`, and `client` the name of the token that would send it."""

    ask: Ask
    client: Annotated[Name | None, Meta(description="By default, the caller's.")] = None


class Outcome(Struct, frozen=True, kw_only=True):
    """What would happen. `names` gives the names of the ids here, as far as they are known."""

    verdict: Literal["allow", "ask", "deny", "undeliverable"]
    reason: str
    decided_by_rules: tuple[str, ...]
    rules_in_force: tuple[str, ...]
    args: dict[str, Any]
    client: str
    channel: str | None
    approvers: tuple[str, ...]
    panels: Annotated[tuple[tuple[str, ...], ...], Meta(description="Each of these must reach the quorum.")]
    excluded: tuple[str, ...]
    quorum: int
    timeout_s: float | None
    names: dict[str, str]


class Enough(Input, frozen=True, kw_only=True):
    approvals: Annotated[int, Meta(ge=2, le=1_000_000)] = APPROVALS_NEEDED


class SuggestionView(Struct, frozen=True):
    line: str
    approvals: int
    people: int
    first: datetime
    last: datetime
    note: Annotated[str, Meta(description="What the rule allows beyond what people saw.")]


class Suggested(Reach, frozen=True, kw_only=True):
    """The most approved first, and 100 at most."""

    suggestions: list[SuggestionView]
