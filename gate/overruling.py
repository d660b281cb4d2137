"""What a change of rules does to an approval that has yet to be collected."""

from msgspec.structs import replace

from sayso.gate.policy.lines import cite
from sayso.gate.policy.policy import Ruling
from sayso.gate.request import Request
from sayso.gate.transitions import Draft
from sayso.gate.withdrawal import Withdrawal

_NOT_ALLOWED = "The rules changed before it started, and it now needs a person. Ask again."


def overrule(draft: Draft, ruling: Ruling) -> None:
    """Leave the approval unused if a rule now denies it, or if it had no person's yes and now needs one."""
    if ruling.verdict == "deny":
        Withdrawal(ruling.reason, announce=True).apply(draft)
        draft.request = replace(draft.request, overruled=True)
    elif draft.request.cause == "rule" and not _is_still_covered(draft.request, ruling):
        Withdrawal(_NOT_ALLOWED, announce=True).apply(draft)


def _is_still_covered(request: Request, ruling: Ruling) -> bool:
    if ruling.verdict == "allow":
        return True
    allow_the_rest = set(request.decided_by_rules) <= set(map(cite, ruling.decided_by))
    return bool(request.under_grants) and allow_the_rest and not ruling.people_only
