"""The rules in force. Every change is stored, with its audit event, before it applies."""

from collections.abc import Iterator, Sequence

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.policy.action import condition_of
from sayso.gate.policy.policy import Policy
from sayso.gate.policy.rules import Rule, RuleName
from sayso.gate.store import RuleChange, Store


class Rulebook:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rules: dict[tuple[str, ...], Rule] = {}
        self._policy: Policy | None = None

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

    async def load(self) -> None:
        self._rules, self._policy = {rule.key: rule for rule in await self._store.rules()}, None
        for rule in self:
            if rule.when:
                condition_of(rule.when)  # now, so that no ask waits for it

    async def change(self, rule: Rule, *, by: str | None, via: str, words: str, remove: bool = False) -> None:
        await self.change_all([RuleChange(rule, words, remove)], by=by, via=via)

    async def change_all(self, changes: Sequence[RuleChange], *, by: str | None, via: str) -> None:
        """Make all of these changes, or none. Each is to a different rule."""

        def settled(committed: bool) -> None:
            for rule, _, remove in changes if committed else ():
                self._policy = None
                if remove:
                    self._rules.pop(rule.key, None)
                else:
                    self._rules[rule.key] = rule

        events = [
            Event(at=now(), kind="rule", by=by, via=via, channel=rule.channel, tool=rule.tool, detail=words)
            for rule, words, _ in changes
        ]
        await self._store.save_rules(changes, events, settled)
