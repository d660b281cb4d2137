"""Ends a grant early when an admin limits grants, or when a no to an action under it comes from outside Slack."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from sayso.gate.errors import StoreError
from sayso.gate.ledger import Ledger
from sayso.gate.live_grants import LiveGrants
from sayso.gate.policy import grants
from sayso.gate.policy.action import Action
from sayso.gate.policy.people import Directory
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.policy.rules import DEFAULTS
from sayso.gate.request import Act, Request
from sayso.gate.store import RuleChange

log = logging.getLogger("sayso")

_AT_ONCE = 50  # in one commit. Thousands would hold up every answer


class GrantEnds:
    def __init__(self, directory: Directory, rules: Rulebook, ledger: Ledger, live: LiveGrants) -> None:
        self._directory, self._rules, self._ledger, self._live = directory, rules, ledger, live

    async def revoke(self, id: str, reason: str, act: Act | None) -> bool:
        self._live.stop_using(id)
        return await self._ledger.change(id, lambda draft: grants.revoke(draft, reason, act))

    async def after_a_no(self, request: Request, act: Act) -> None:
        """If the grant stayed, the asker could simply ask again. In Slack, the router does this."""
        is_for_a_grant = request.cardless and request.status == "pending"
        queued_under = [each.id for each in self._live.like(request)] if is_for_a_grant else []
        for id in (request.id, *request.under_grants, *queued_under):
            if self._live.is_usable(id, act.at):
                granting = await self._ledger.get(id)
                permissions = await self._directory.permissions(act.by, granting)
                if grants.may_revoke(granting, permissions, act.at):
                    await self.revoke(id, f"{permissions.person.name} objected.", act)

    def longest_s(self, request: Request) -> float:
        """The longest that a grant on this request may last, by today's rules. 0 if grants are off."""
        settings = self._rules.policy.judge(Action.stored(request)).settings
        return settings.get("grants", DEFAULTS["grants"]).seconds or 0

    async def after_rules_changed(self, changes: Sequence[RuleChange]) -> None:
        """Store the new end of each grant, so that its card and every list show it."""
        if not any(rule.name == "grants" for rule, _, _ in changes):
            return
        live = self._live.within(None, None)
        try:
            for start in range(0, len(live), _AT_ONCE):
                await asyncio.gather(*map(self._shorten, live[start : start + _AT_ONCE]))
        except StoreError as error:  # the rule is stored, and each use of a grant is checked against it
            log.error("The new end of a grant could not be stored: %s", error)

    async def _shorten(self, request: Request) -> None:
        await self._ledger.change(request.id, partial(grants.shorten, longest_s=self.longest_s(request)))
