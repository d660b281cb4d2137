"""What the gate asks of a database."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from sayso.gate.events import Event
from sayso.gate.policy.rules import Rule
from sayso.gate.request import Request
from sayso.gate.transitions import Draft

# Called once a write has committed (True) or failed (False), whether or not anyone still awaits it.
Settled = Callable[[bool], None]


class RuleChange(NamedTuple):
    rule: Rule
    words: str  # for the audit trail
    remove: bool = False


class Store(Protocol):
    """Failures raise `StoreError`. A write that has begun continues even if its caller is cancelled."""

    def save(self, draft: Draft, settled: Settled) -> Awaitable[None]:
        """Write the row and its events together.

        Raises `Conflict` if the row has changed, or its code or key is taken.
        """

    async def save_attachments(self, request: Request, contents: Mapping[str, bytes]) -> None: ...

    def save_rules(
        self, changes: Sequence[RuleChange], events: Sequence[Event], settled: Settled
    ) -> Awaitable[None]: ...

    @property
    def is_down(self) -> bool:
        """Whether a write would fail now."""

    async def confirm(self) -> None:
        """Return only while this process still owns the database."""

    async def request(self, id: str) -> Request | None: ...

    async def request_with_key(self, client: str | None, key: str) -> Request | None: ...

    async def attachment(self, request: str, digest: str) -> bytes: ...

    async def unfinished(self) -> list[Request]: ...

    async def with_grants(self, at: datetime) -> list[Request]:
        """The requests whose grants last past that time."""

    async def rules(self) -> list[Rule]: ...
