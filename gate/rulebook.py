"""The rules in force. Every change is stored, with its audit event, before it applies."""

from collections.abc import Iterator

from sayso.gate.deadlines import now
from sayso.gate.events import Event
from sayso.gate.policy import Rule
from sayso.gate.store import Store


class Rulebook:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rules: dict[tuple[str, str, str], Rule] = {}

    def __iter__(self) -> Iterator[Rule]:
        return iter(list(self._rules.values()))

    def __len__(self) -> int:
        return len(self._rules)

    def __contains__(self, rule: Rule) -> bool:
        return rule.scope in self._rules

    async def load(self) -> None:
        self._rules = {rule.scope: rule for rule in await self._store.rules()}

    async def change(self, rule: Rule, *, by: str | None, via: str, words: str, remove: bool = False) -> None:
        def settled(committed: bool) -> None:
            if committed and remove:
                self._rules.pop(rule.scope, None)
            elif committed:
                self._rules[rule.scope] = rule

        event = Event(at=now(), kind="rule", by=by, via=via, channel=rule.channel, tool=rule.tool, detail=words)
        await self._store.save_rule(rule, event, settled, remove=remove)
