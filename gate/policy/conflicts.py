"""Finds the rules that keep another rule from working."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import get_args

from sayso.gate.policy.policy import tightens
from sayso.gate.policy.rules import DEFAULTS, Rule, RuleName, fixed_start, narrowness, rank, tier
from sayso.gate.policy.scopes import Family, equality, family, includes, may_meet, overlap, program_of

# With these bounds, checking every line of a large file takes time in proportion to its length.
_MOST_COMPARED = 300
_MOST_MEETINGS = 30
_FAMILIES = get_args(Family)
_BEATEN_BY: dict[RuleName, tuple[RuleName, ...]] = {
    "allow": ("deny", "ask", "quorum"),
    "auto-approve": ("deny", "ask", "quorum"),
    "grants": ("deny", "ask", "quorum"),
    "ask": ("deny",),
}


class Conflicts:
    """A set of rules, indexed by scope. It never changes."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._named: dict[RuleName, list[Rule]] = {}
        for rule in rules:
            self._named.setdefault(rule.name, []).append(rule)
        self._indexes: dict[RuleName, list[tuple[Family, _Index]]] = {}

    def prepare(self) -> None:
        """Build every index now. Otherwise each is built when it is first needed."""
        for name in self._named:
            self._indexed(name)

    def overruling(self, rule: Rule) -> Iterator[Rule]:
        """The rules that override this one, in all or part of its scope."""
        for name in (*_BEATEN_BY.get(rule.name, ()), *([rule.name] if rule.name in DEFAULTS else [])):
            yield from (other for other in self._near(rule, name, lambda other: _beats(other, rule)))
        if rule.channel and rule.name != "channel" and not tightens(rule):
            redirects = list(self._near(rule, "channel"))
            if not any(rule.channel in (each.channel, each.to) for each in redirects):
                yield from redirects  # the rules of the channel that the card goes to hold instead

    def cancelling(self, rule: Rule) -> Rule | None:
        """A rule that leaves this one with no effect at all."""
        return next((other for other in self.overruling(rule) if includes(other, rule)), None)

    def cancelled_by(self, rule: Rule) -> Iterator[Rule]:
        """The rules of other names that this one leaves with no effect."""
        for name, stronger in _BEATEN_BY.items():
            if rule.name in stronger:
                yield from self._near(rule, name, lambda other: _beats(rule, other) and includes(rule, other))

    def meetings(self, changed: Rule, names: Sequence[RuleName]) -> Iterator[dict[RuleName, Rule]]:
        """The settings with these names that hold together, in each place where setting or unsetting one matters."""
        if changed.name not in names:
            return
        others = (other for name in names if name != changed.name for other in self._near(changed, name))
        seen = []
        for other in islice(chain([changed], others), _MOST_MEETINGS):
            place = _shared_scope(changed, other)
            in_force = {name: self._in_force(place, name, other) for name in names}
            holds = in_force[changed.name]
            if in_force not in seen and (holds is DEFAULTS[holds.name] or rank(holds) <= rank(changed)):
                seen.append(in_force)
                yield in_force

    def _in_force(self, place: Rule, name: RuleName, other: Rule) -> Rule:
        holding = self._near(place, name, lambda each: (each is other) or includes(each, place))
        return max(holding, key=rank, default=DEFAULTS[name])

    def _near(self, rule: Rule, name: RuleName, wanted: Callable[[Rule], bool] = bool) -> Iterator[Rule]:
        for kin, index in self._indexed(name):
            if may_meet(kin, family(rule)):
                candidates = islice(index.candidates(rule), _MOST_COMPARED)
                yield from (each for each in candidates if wanted(each) and overlap(each, rule))

    def _indexed(self, name: RuleName) -> "list[tuple[Family, _Index]]":
        if name not in self._indexes:
            families = groupby(sorted(self._named.get(name, ()), key=_order), family)
            self._indexes[name] = [(kin, _Index(list(rules))) for kin, rules in families]
        return self._indexes[name]


class _Index:
    """The rules of one name and one family."""

    def __init__(self, rules: list[Rule]) -> None:
        self._by_start: dict[str, list[Rule]] = {}
        self._by_scope: dict[tuple[int, object], list[Rule]] = {}
        # A long list of rules often has one for each customer or table.
        subjects = Counter(filter(None, (equality(rule)[0] for rule in rules)))
        self._subject = max(subjects, key=subjects.__getitem__, default=None)
        for rule in rules:
            self._by_start.setdefault(fixed_start(rule.tool), []).append(rule)
            for scope in self._exact_scopes(rule):
                self._by_scope.setdefault(scope, []).append(rule)
        self._starts = sorted(self._by_start)

    def candidates(self, rule: Rule) -> Iterator[Rule]:
        """They include all that overlap the rule. The scope that leaves the fewest picks them."""
        start = fixed_start(rule.tool)
        starts = [start[:length] for length in range(len(start) + 1)]
        if start != rule.tool:
            first, end = bisect_left(self._starts, start + "\0"), bisect_left(self._starts, start + "\U0010ffff")
            starts += self._starts[first : min(end, first + _MOST_COMPARED)]
        choices = [[self._by_start[each] for each in starts if each in self._by_start]]
        for kind, value in self._exact_scopes(rule):
            if value is not None:
                choices.append([self._by_scope.get((kind, each), []) for each in (None, value)])
        return chain.from_iterable(min(choices, key=lambda lists: sum(map(len, lists))))

    def _exact_scopes(self, rule: Rule) -> Iterator[tuple[int, object]]:
        subject, value = equality(rule)
        return enumerate((rule.channel, rule.client, program_of(rule), value if subject == self._subject else None))


def _order(rule: Rule) -> tuple[int, bool]:
    """Those that reach furthest are compared first."""
    return _FAMILIES.index(family(rule)), rule.is_conditional


def _beats(other: Rule, rule: Rule) -> bool:
    if other.name == rule.name:
        order = tier if rule.is_conditional else rank  # conditions in one tier both hold
        return other.value != rule.value and order(other) > order(rule)
    lets_through = rule.name in ("allow", "ask") or rule.on or bool(rule.seconds)
    return lets_through and (other.name != "quorum" or other.count > 1)


def _shared_scope(one: Rule, other: Rule) -> Rule:
    return Rule(
        one.name,
        channel=one.channel or other.channel,
        tool=max(one.tool, other.tool, key=narrowness),
        client=one.client or other.client,
        command=one.command or other.command,
        when=one.when or other.when,
    )
