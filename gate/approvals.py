"""Decides a request with no person's answer: by an admin's rule, or by a grant that covers it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from sayso.gate.answers import Answers
from sayso.gate.clock import now
from sayso.gate.ledger import Ledger
from sayso.gate.live_grants import LiveGrants
from sayso.gate.policy.grants import not_covered, why_no_grant
from sayso.gate.policy.lines import cite
from sayso.gate.policy.people import Directory
from sayso.gate.policy.policy import Ruling
from sayso.gate.policy.rules import DEFAULTS
from sayso.gate.request import Request
from sayso.gate.transitions import Draft

_CATCH_UP_S = 3.0  # if a `revoke` may still be unread after this long, a person is asked
BEHIND = "An earlier action here still waits for a person, and no rule or grant passes it."
_HELD = "Someone has objected in this thread, so a person must answer."
_ENDED = "The grant that covered this has just ended."
_UNREAD = "A grant covers this, but I could not check this thread for a `revoke`."


class Cover(NamedTuple):
    """The grants that together cover a request, and the name of each giver."""

    granting: Sequence[Request] = ()
    names: Sequence[str] = ()


class Approvals:
    def __init__(self, directory: Directory, ledger: Ledger, grants: LiveGrants, answers: Answers) -> None:
        self._directory, self._ledger, self._grants, self._answers = directory, ledger, grants, answers

    async def find_cover(self, request: Request, ruling: Ruling) -> Cover:
        """The look-ups that a transaction cannot make. `decide` checks the grants again."""
        candidates = self._grants.like(request) if ruling.verdict == "ask" and not request.edits else []
        if not candidates or ruling.people_only or why_no_grant(request):  # the rules may be newer than its terms
            return Cover()
        granting, names, left = [], [], ruling.uncovered
        for each in reversed(candidates):
            assert each.grant
            rest = not_covered(each, left)
            if (request.programs and len(rest) == len(left)) or not self._is_live(each, ruling):
                continue
            permissions = await self._directory.permissions(each.grant.by, request)
            if not permissions.why_cannot_vote(request, "yes", request.created_at):
                granting.append(each)
                names.append(permissions.person.name)
                if not (left := rest):
                    await self._catch_up(granting)
                    return Cover(granting, names)
        return Cover()

    def would_decide(self, request: Request, ruling: Ruling, cover: Cover) -> bool:
        """Whether the request needs no person, as things stand at this instant."""
        if ruling.verdict == "deny":
            return True
        return (ruling.verdict == "allow" or bool(cover.granting)) and not self._obstacle(request, ruling, cover)

    def why_asked(self, request: Request, ruling: Ruling, cover: Cover) -> tuple[str, ...]:
        """For the card of a request that needs a person."""
        obstacle = (ruling.verdict == "allow" or cover.granting) and self._obstacle(request, ruling, cover)
        return (obstacle,) if obstacle else tuple(ruling.why_asked)

    def _obstacle(self, request: Request, ruling: Ruling, cover: Cover) -> str | None:
        """What keeps a rule or a grant that covers the request from approving it now."""
        if request.holds or (cover.granting and self._has_hold(request)):
            return _HELD
        if request.owner != "queue" and self.overtakes(request):  # a queued action is checked at its turn
            return BEHIND
        if not all(self._is_live(each, ruling) for each in cover.granting):
            return _ENDED
        return None if all(map(self._answers.is_grant_caught_up, cover.granting)) else _UNREAD

    def overtakes(self, request: Request) -> bool:
        """Whether it would pass an earlier request in its thread's queue that waits for a person."""
        here = self._ledger.pending(channel=request.channel, thread=request.thread) if request.thread else []
        earlier = (other for other in here if other.id < request.id and not other.cardless)
        return any("queue" in (other.owner, request.owner) for other in earlier)

    def decide(self, draft: Draft, ruling: Ruling, cover: Cover) -> None:
        """Close the request, for which `would_decide` has just been true."""
        rules = tuple(map(cite, ruling.decided_by))
        if ruling.verdict != "ask":
            draft.close_by_rule(ruling.reason, approved=ruling.verdict == "allow", decided_by_rules=rules)
            return
        grants = " and ".join(f"{name}'s grant on {each.code}" for each, name in zip(*cover, strict=True))
        reason = f"Approved under {grants}." + (f" {ruling.reason}" if rules else "")
        giver, ids = cover.granting[0].grant, tuple(each.id for each in cover.granting)
        assert giver
        event = draft.close_by_rule(reason, approved=True, decided_by_rules=rules, under_grants=ids, by=giver.by)
        event.by, event.via, event.message = giver.by, "grant", giver.message

    def _is_live(self, granting: Request, ruling: Ruling) -> bool:
        """An admin who shortens grants also shortens those that were already given."""
        assert granting.grant
        longest = timedelta(seconds=ruling.settings.get("grants", DEFAULTS["grants"]).seconds or 0)
        return self._grants.is_usable(granting.id, at := now()) and at < granting.grant.at + longest

    def _has_hold(self, request: Request) -> bool:
        return any(each.holds for place in request.threads for each in self._ledger.unstarted(*place))

    async def _catch_up(self, granting: Sequence[Request]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_S):
                for each in granting:
                    if not self._answers.is_grant_caught_up(each):
                        await self._answers.wait_until_grant_caught_up(each)
