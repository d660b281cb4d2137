"""The one evaluator: what a set of rules says about an action. It is pure, so it also serves tests and replays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from sayso.gate.commands.line import SimpleCommand
from sayso.gate.masking.invisible import visible_name
from sayso.gate.policy.action import Action, covers
from sayso.gate.policy.by_value import ByValue
from sayso.gate.policy.conditions import Undecided
from sayso.gate.policy.lines import cite
from sayso.gate.policy.rules import DEFAULTS, VERDICTS, Rule, RuleName, fixed_start, rank, tier
from sayso.gate.policy.settings import choose, strictest

_Ranked = dict[RuleName, list[Rule]]  # by name, the highest first
_NOT_TERMS = {*VERDICTS, "channel", "retention"}
_MOST_REASONS = 3
_MOST_UNINDEXED = 2


@dataclass(slots=True)
class Ruling:
    verdict: Literal["allow", "ask", "deny"] = "ask"
    # The rules that allow or deny. With `ask`, those that allow a part of the command line.
    decided_by: Sequence[Rule] = ()
    settings: dict[RuleName, Rule] = field(default_factory=dict)  # those that an admin has set
    in_force: list[Rule] = field(default_factory=list)  # the rules from which the settings come
    panels: tuple[tuple[str, ...], ...] = ()  # see `Terms.panels`
    channel: str | None = None  # where a rule sends the card
    people_only: bool = False  # no grant may approve it either
    why_asked: list[str] = field(default_factory=list)  # sentences for the card
    uncovered: Sequence[SimpleCommand] = ()  # the commands in its line that no rule allows

    @property
    def reason(self) -> str:
        """Why it was allowed or denied."""
        first = self.decided_by[0]
        if first.name == "auto-approve":
            return f"Approved by an admin's auto-approve rule: {cite(first)}"
        if self.verdict == "deny" and first.because:
            return f"{first.because} (Denied by the rule: {cite(first, because=False)})"
        rules = "rules" if len(self.decided_by) > 1 else "rule"
        done = "Denied" if self.verdict == "deny" else "Allowed"
        return f"{done} by the {rules}: {'; '.join(map(cite, self.decided_by))}"

    def say(self, why: str) -> None:
        if len(self.why_asked) < _MOST_REASONS:
            self.why_asked.append(why)


class Policy:
    """A set of rules. It never changes: a change makes a new one."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        # Indexed by how the tool pattern starts, and then cached, so that other tools' rules do not slow an ask.
        self._by_prefix: dict[str, list[Rule]] = {}
        for rule in rules:
            self._by_prefix.setdefault(fixed_start(rule.tool), []).append(rule)
        self._prefix_lengths = sorted(set(map(len, self._by_prefix)))
        self._ranked = lru_cache(maxsize=4096)(self._find)
        self._indexes = lru_cache(maxsize=1024)(self._index)

    def applying(self, channel: str | None, tool: str | None, client: str | None = None) -> dict[RuleName, Rule]:
        """The admins' settings that apply here when no `command:` or `when` does. A missing name means the default."""
        ranked = self._ranked(channel, tool, client)
        plain = (rule for name in DEFAULTS for rule in reversed(ranked.get(name, ())) if not rule.is_conditional)
        return {rule.name: rule for rule in plain}

    def judge(self, action: Action) -> Ruling:
        ruling, ranked = Ruling(), self._for(action, action.channel)
        if action.likely_line:
            ruling.uncovered = action.likely_line.commands
        if "channel" in ranked and not (action.is_question and action.from_turn):  # that is for the turn's own thread
            ranked = self._redirect(ruling, ranked, action)
        if "approvers" in ranked:
            _settle(ruling, "approvers", ranked["approvers"], action)
            if "channel" not in ruling.settings and any(map(_holds_in_any_channel, ruling.in_force)):
                ranked = _by_name(rule for rules in ranked.values() for rule in rules if not _widens_a_channel(rule))
        for name, rules in ranked.items():
            if name not in _NOT_TERMS and name != "approvers":
                _settle(ruling, name, rules, action)
        _decide(ruling, ranked, action)
        return ruling

    def _for(self, action: Action, channel: str | None) -> _Ranked:
        ranked = self._ranked(channel, action.tool, action.client)
        for name in VERDICTS:
            if len(ranked.get(name, ())) > _MOST_UNINDEXED:
                ranked = ranked | {name: self._indexes(channel, action.tool, action.client, name).for_args(action.args)}
        return ranked

    def _index(self, channel: str | None, tool: str, client: str | None, name: RuleName) -> ByValue:
        return ByValue(self._ranked(channel, tool, client)[name])

    def _find(self, channel: str | None, tool: str | None, client: str | None) -> _Ranked:
        matching = self._matching(channel, tool, client)
        # A stray space or an invisible character must not get a tool past a rule that tightens.
        if tool and (plain := visible_name(tool)) != tool:
            missed = (rule for rule in self._matching(channel, plain, client) if tightens(rule))
            matching += [rule for rule in missed if not rule.matches(channel, tool, client)]
        return _by_name(sorted(matching, key=rank, reverse=True))

    def _matching(self, channel: str | None, tool: str | None, client: str | None) -> list[Rule]:
        name = (tool or "").casefold()
        near = (self._by_prefix.get(name[:length], ()) for length in self._prefix_lengths if length <= len(name))
        return [rule for rules in near for rule in rules if rule.matches(channel, tool, client)]

    def _redirect(self, ruling: Ruling, asked_in: _Ranked, action: Action) -> _Ranked:
        """Apply `set channel`, and give the rules that hold where the card goes."""
        _settle(ruling, "channel", asked_in["channel"], action)
        rule = ruling.settings.get("channel")
        if rule is None or rule.to == action.channel:
            return asked_in
        ruling.channel = rule.to
        there = [each for rules in self._for(action, rule.to).values() for each in rules]
        # The caller chose the first channel, so its rules can only tighten, unless the admin named it too.
        here = [each for rules in asked_in.values() for each in rules if each.channel]
        kept = [each for each in here if rule.channel or tightens(each)]
        return _by_name(sorted([*there, *kept], key=tier, reverse=True))


def _by_name(rules: Iterable[Rule]) -> _Ranked:
    ranked: _Ranked = {}
    for rule in rules:
        ranked.setdefault(rule.name, []).append(rule)
    return ranked


def tightens(rule: Rule) -> bool:
    turns_off = rule.name in ("self-approval", "auto-approve", "grants") and not (rule.on or rule.seconds)
    return turns_off or rule.name in ("ask", "deny", "quorum")


def _holds_in_any_channel(rule: Rule) -> bool:
    return rule.channel is None and bool(rule.client or rule.tool)


def _widens_a_channel(rule: Rule) -> bool:
    """Whether it would let a caller get past its client's or its tool's approvers, by naming this channel."""
    widens = (rule.name == "escalate" and bool(rule.people)) or (rule.name == "auto-approve" and rule.on)
    return widens and rule.channel is not None and not (rule.client or rule.tool)


def _settle(ruling: Ruling, name: RuleName, ranked: list[Rule], action: Action) -> None:
    if not ranked[0].is_conditional:
        ruling.settings[name] = ranked[0]
        ruling.in_force.append(ranked[0])
        return
    choice = choose(name, ranked, action)
    for rule, undecided in choice.undecided:
        _cannot_tell(ruling, rule, undecided)
    if choice.rules:
        ruling.settings[name] = strictest(choice.rules)
        ruling.in_force += [rule for rule in choice.rules if rule is not DEFAULTS[name]]
    if name == "approvers" and len(panels := {frozenset(rule.people): rule.people for rule in choice.rules}) > 1:
        ruling.panels = tuple(panels.values())


def _decide(ruling: Ruling, ranked: _Ranked, action: Action) -> None:
    """`deny` beats `ask`, which beats `allow`. With no match, a person is asked."""
    if denial := _first_to_hold(ruling, ranked.get("deny", ()), action):
        ruling.verdict, ruling.decided_by, ruling.why_asked = "deny", (denial,), []
        return
    if action.is_question:
        return
    if asks := _first_to_hold(ruling, ranked.get("ask", ()), action):
        ruling.people_only = True
        ruling.why_asked.insert(0, f"A rule says to ask: {cite(asks)}")
    quorum, auto = ruling.settings.get("quorum"), ruling.settings.get("auto-approve")
    has_quorum = quorum is not None and quorum.count > 1
    if auto and auto.on and action.auto_approvable and not (ruling.people_only or has_quorum):
        if not (action.own_quorum > 1 or _may_hide_a_match(ranked, action)):
            ruling.verdict, ruling.decided_by = "allow", (auto,)
            return
    allowed = not ruling.people_only and _allows(ruling, ranked.get("allow", ()), action)
    if allowed and quorum and has_quorum:
        ruling.say(f"A rule allows this, but a quorum always goes to people: {cite(quorum)}")
    elif allowed and action.names_people:
        ruling.say("A rule allows this, but a request that names its own approvers or quorum always goes to people.")
    elif allowed and _may_hide_a_match(ranked, action):
        ruling.say("A rule allows this, but its command may hide one that another rule denies or asks about.")
    elif allowed:
        ruling.verdict, ruling.why_asked = "allow", []
    ruling.people_only |= has_quorum or action.names_people or bool(ruling.panels)
    ruling.people_only |= ruling.verdict == "ask" and _may_hide_a_match(ranked, action)


def _first_to_hold(ruling: Ruling, rules: Iterable[Rule], action: Action) -> Rule | None:
    for rule in rules:
        holds = action.has_command(rule) and action.meets_condition(rule)
        if isinstance(holds, Undecided):
            _cannot_tell(ruling, rule, holds)
        elif holds:
            return rule
    return None


def _allows(ruling: Ruling, rules: Iterable[Rule], action: Action) -> bool:
    """Whether the rules allow all of the action. Several rules may each allow a part of a command line."""
    line, used = action.line, []
    left = list(line.commands) if line else []
    for rule in rules:
        rest = left if line and line.hidden else [command for command in left if not covers(rule, command)]
        is_about_it = (line.hidden or len(rest) < len(left)) if line else rule.command is None
        if not is_about_it:
            continue
        holds = action.meets_condition(rule)
        if isinstance(holds, Undecided):
            ruling.say(_unchecked(rule, holds))
        elif holds and line and line.hidden:
            ruling.say(f"No rule can allow this line, because it has {line.hidden}.")
            return False
        elif holds:
            used.append(rule)
            if not (left := rest):
                break
    ruling.decided_by = used
    if line:
        ruling.uncovered = left
    return bool(used) and not left


def _may_hide_a_match(ranked: _Ranked, action: Action) -> bool:
    stricter = (*ranked.get("deny", ()), *ranked.get("ask", ()))
    return any(rule.command for rule in stricter) and bool(action.likely_line and action.likely_line.hidden)


def _cannot_tell(ruling: Ruling, rule: Rule, undecided: Undecided) -> None:
    ruling.people_only = True
    ruling.say(_unchecked(rule, undecided))


def _unchecked(rule: Rule, undecided: Undecided) -> str:
    return f"A rule could not be checked, because {undecided.why}: {cite(rule)}"
