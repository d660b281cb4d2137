"""How a request's row changes when its asker has gone."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from sayso.gate import endings
from sayso.gate.request import Act, Request
from sayso.gate.transitions import Draft


@dataclass(slots=True)
class Withdrawal:
    reason: str
    act: Act | None = None  # a person's `stop`
    announce: bool = False
    departed_holders: set[str | None] = field(default_factory=set)  # these will not act on an approval
    any_holder: bool = False  # whoever collected the approval will not act on it

    def apply(self, draft: Draft) -> Request:
        """Deny a pending request as cancelled, or let its approval go unused."""
        request = draft.request
        never_used = request.state == "started" and (self.any_holder or request.holder in self.departed_holders)
        if request.status == "pending":
            event = draft.close("cancelled", self.reason)
        elif request.state == "approved" or never_used:
            event = draft.move("unused", detail=self.reason)
            event.detail = self.reason
        else:
            return request
        if self.act:
            event.credit(self.act)
        if self.announce:
            draft.announce("cancellation" if request.status == "pending" else "result")
        elif self.act and request.requester not in (None, self.act.by):
            endings.announce(draft, even_in_a_turn=True)  # a stopped turn does not reply
        elif not self.act and (never_used or (request.state == "approved" and not self.departed_holders)):
            endings.announce(draft)  # it was handed back, or its lease ran out
        return draft.request


def close_after_crash(
    draft: Draft,
    waiting: str = "Sayso restarted while this was waiting.",
    running: str = "Sayso stopped while this was running, so its result is unknown.",
) -> Request:
    """End a request that an earlier process left open."""
    if draft.request.run != "started":
        return Withdrawal(waiting, announce=True).apply(draft)
    draft.move("interrupted", detail=running)
    draft.announce("result")
    return draft.request


RESTORED = "Sayso was restored from a backup. This may have been decided and run since then: check before asking again."


def close_after_restore(draft: Draft) -> None:
    """End a request that was open in a restored backup. Its action may have run since the backup was made."""
    close_after_crash(draft, waiting=RESTORED, running=RESTORED)
    draft.request = replace(draft.request, restored=True)
