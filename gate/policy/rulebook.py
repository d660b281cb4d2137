"""The rules in force. Every change is stored, with its audit event, before it applies."""

from collections.abc import Iterator
from functools import lru_cache, partial

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.policy.rules import Rule, applying
from sayso.gate.store import Store


class Rulebook:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rules: dict[tuple[str, str, str], Rule] = {}
        # Cached, so that many rules do not slow down an ask.
        self.applying = lru_cache(maxsize=1024)(partial(applying, self))

    def __iter__(self) -> Iterator[Rule]:
        return iter(list(self._rules.values()))

    def __len__(self) -> int:
        return len(self._rules)

    def __contains__(self, rule: Rule) -> bool:
        return rule.scope in self._rules

    async def load(self) -> None:
        self._rules = {rule.scope: rule for rule in await self._store.rules()}
        self.applying.cache_clear()

    async def change(self, rule: Rule, *, by: str | None, via: str, words: str, remove: bool = False) -> None:
        def settled(committed: bool) -> None:
            if committed and remove:
                self._rules.pop(rule.scope, None)
            elif committed:
                self._rules[rule.scope] = rule
            self.applying.cache_clear()

        event = Event(at=now(), kind="rule", by=by, via=via, channel=rule.channel, tool=rule.tool, detail=words)
        await self._store.save_rule(rule, event, settled, remove=remove)
