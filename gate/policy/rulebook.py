"""The rules in force. Every change is stored, with its audit event, before it applies."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from sayso.gate.clock import now
from sayso.gate.errors import Refused
from sayso.gate.events import Event
from sayso.gate.policy.action import Action, condition_of, pattern_of
from sayso.gate.policy.difference import Change, difference
from sayso.gate.policy.lines import cite
from sayso.gate.policy.policy import Policy, Ruling
from sayso.gate.policy.rules import Rule, RuleName
from sayso.gate.policy.scopes import meaning
from sayso.gate.store import RuleChange, Store
from sayso.gate.tasks import yielding

LARGE = 10_000  # characters of arguments. Judging more than this could hold up the event loop


class Rulebook:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.after_change: Callable[[Sequence[RuleChange]], Awaitable[None]] | None = None
        self._rules: dict[tuple[str, ...], Rule] = {}
        self._policy: Policy | None = None
        self._changing = asyncio.Lock()
        self._settled = asyncio.Event()  # of the latest write
        self._settled.set()

    def __iter__(self) -> Iterator[Rule]:
        return iter(list(self._rules.values()))

    def __len__(self) -> int:
        return len(self._rules)

    def __contains__(self, rule: object) -> bool:
        return isinstance(rule, Rule) and rule.key in self._rules

    @property
    def policy(self) -> Policy:
        if self._policy is None:
            self._policy = Policy(self._rules.values())
        return self._policy

    def applying(self, channel: str | None, tool: str | None, client: str | None = None) -> dict[RuleName, Rule]:
        return self.policy.applying(channel, tool, client)

    async def judge(self, action: Action, size: int) -> Ruling:
        policy = self.policy
        return await asyncio.to_thread(policy.judge, action) if size > LARGE else policy.judge(action)

    async def load(self) -> None:
        self._rules, self._policy = {rule.key: rule for rule in await self._store.rules()}, None
        for rule in self:  # compiled now, so that no ask and no command waits for that
            if rule.when:
                condition_of(rule.when)
                meaning(rule.when)
            if rule.command:
                with suppress(Refused):  # if another version stored it, the server must still start
                    pattern_of(rule.command)

    async def change(self, rule: Rule, *, by: str | None, via: str, remove: bool = False) -> None:
        change = Change(self._rules.get(rule.key, rule), None) if remove else Change(None, rule)
        await self.change_all([_to_store(change)], by=by, via=via)

    async def change_all(self, changes: Sequence[RuleChange], *, by: str | None, via: str) -> None:
        """Make all of these changes, or none. Each is to a different rule."""
        async with self._changing:
            await self._save(changes, by, via)

    async def replace_all(self, rules: Iterable[Rule], *, by: str | None, via: str) -> list[Change]:
        """Make these the only rules, in one transaction. Any other change comes wholly before or after."""
        async with self._changing:
            await self._settled.wait()  # a write goes on even if its caller was cancelled
            changes = difference(self, rules)
            if changes:
                await self._save([_to_store(each) async for each in yielding(changes)], by, via)
            return changes

    async def _save(self, changes: Sequence[RuleChange], by: str | None, via: str) -> None:
        done = asyncio.Event()

        def settled(committed: bool) -> None:
            for rule, _, remove in changes if committed else ():
                self._policy = None
                if remove:
                    self._rules.pop(rule.key, None)
                else:
                    self._rules[rule.key] = rule
            done.set()

        events = [
            Event(at=now(), kind="rule", by=by, via=via, channel=rule.channel, tool=rule.tool, detail=words)
            for rule, words, _ in changes
        ]
        saving = self._store.save_rules(changes, events, settled)
        self._settled = done
        await saving
        if self.after_change:
            await self.after_change(changes)


def _to_store(change: Change) -> RuleChange:
    """Its words, for the audit trail, are a command that would make the change."""
    words = cite(change.rule)
    return RuleChange(change.rule, words if change.new else f"unset {words}", not change.new)
