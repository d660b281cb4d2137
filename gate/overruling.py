"""What a change of rules, or the end of a grant, does to an approval that has yet to be collected."""

from collections.abc import Sequence

from msgspec.structs import replace

from sayso.gate.clock import now
from sayso.gate.live_grants import LiveGrants
from sayso.gate.policy.grants import not_covered
from sayso.gate.policy.policy import Ruling
from sayso.gate.request import Request
from sayso.gate.transitions import Draft
from sayso.gate.withdrawal import Withdrawal

_GRANT_ENDED = "The grant that approved it ended before it started. Ask again."
_NOT_ALLOWED = "The rules changed before it started, and it now needs a person. Ask again."


def overrule(draft: Draft, ruling: Ruling | None, grants: LiveGrants) -> None:
    """Leave the approval unused if a rule now denies it, or if it had no person's yes and now needs one."""
    request = draft.request
    granting = [grants[id] for id in request.under_grants if grants.is_usable(id, now())]
    if ruling and ruling.verdict == "deny":
        Withdrawal(ruling.reason, announce=True).apply(draft)
        draft.request = replace(draft.request, overruled=True)
    elif len(granting) < len(request.under_grants):
        Withdrawal(_GRANT_ENDED, announce=True).apply(draft)
    elif ruling and request.cause == "rule" and not _needs_no_person(ruling, granting):
        Withdrawal(_NOT_ALLOWED, announce=True).apply(draft)


def _needs_no_person(ruling: Ruling, granting: Sequence[Request]) -> bool:
    if ruling.verdict == "allow":
        return True
    left = ruling.uncovered
    for each in granting:
        left = not_covered(each, left)
    return bool(granting) and not left and not ruling.people_only
