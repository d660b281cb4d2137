"""The arguments with which people approved one tool, and the conditions that keep a rule close to them."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from sayso.gate.masking import MASK

_MOST_NAMES = 20
_MOST_VALUES = 3
_LONGEST_VALUE = 100
_AMOUNT = re.compile(r"(?i)amount|price|total|cost|cents|usd|eur\b|quantity|qty|(?<![a-z])count|replicas|percent")
# Any value of one of these is any program, any file or any host.
_STEERS = re.compile(r"(?i)(?<![a-z])(?:command|cmd|argv|script|code|sql|statement|patch|\w*path|file|url|host)s?\Z")
_SQL = re.compile(r"(?is)\s*(?:select|with|insert|update|delete|drop|alter|create)\s.*\b(?:from|into|set|table)\b")
_FIELD = re.compile(r"(?!(?:in|true|false|null)\Z)[A-Za-z_]\w*", re.ASCII)


@dataclass(slots=True)
class _Seen:
    times: int = 0
    values: set[str] | None = field(default_factory=set)  # as JSON. None once they are too many, or not plain
    kinds: set[type] = field(default_factory=set)
    lowest: float = 0
    highest: float = 0
    is_code: bool = False

    def add(self, value: Any) -> None:
        self.times += 1
        self.kinds.add(float if type(value) is int else type(value))
        if type(value) in (int, float):
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        self.is_code |= isinstance(value, str) and bool(_SQL.match(value[:500]))
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, str | int | float) else MASK
        if self.values is not None:
            self.values.add(text)
            if len(self.values) > _MOST_VALUES or len(self.kinds) > 1 or len(text) > _LONGEST_VALUE or MASK in text:
                self.values = None


class SeenArguments:
    def __init__(self) -> None:
        self._calls = 0
        self._seen: dict[str, _Seen] = {}
        self._too_many = False

    def add(self, args: dict[str, Any]) -> None:
        self._calls += 1
        for name, value in args.items():
            if len(name) > _LONGEST_VALUE or (name not in self._seen and len(self._seen) == _MOST_NAMES):
                self._too_many = True
                return
            self._seen.setdefault(name, _Seen()).add(value)

    def conditions(self) -> list[str] | None:
        """None if an argument that needs a bound can have none."""
        needs_one = (
            self._seen[name].is_code or _AMOUNT.search(name) or _STEERS.search(name) for name in self.unbounded()
        )
        if self._too_many or any(needs_one):
            return None
        return list(filter(None, map(self._bound, sorted(self._seen))))

    def unbounded(self) -> list[str]:
        return [name for name in sorted(self._seen) if not self._bound(name)]

    def _bound(self, name: str) -> str | None:
        seen, quoted = self._seen[name], json.dumps(name, ensure_ascii=False)
        argument = f"args.{name}" if _FIELD.fullmatch(name) else f"args[{quoted}]"
        if _AMOUNT.search(name) and seen.kinds == {float}:
            bound = f"{argument} >= {seen.lowest} && {argument} <= {seen.highest}"
        elif seen.values and len(seen.values) == 1:
            bound = f"{argument} == {min(seen.values)}"
        elif seen.values:
            bound = f"{argument} in [{', '.join(sorted(seen.values))}]"
        else:
            return None
        return bound if seen.times == self._calls else f"(!({quoted} in args) || {bound})"
