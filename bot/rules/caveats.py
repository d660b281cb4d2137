"""Says where a rule cannot work, so that an admin does not rely on it."""

import asyncio
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from sayso.bot.rules.wording import Wording
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.turns.registry import Registry
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.policy.action import Action, condition_of, pattern_of
from sayso.gate.policy.conditions import Undecided
from sayso.gate.policy.conflicts import Conflicts
from sayso.gate.policy.people import ADMINS, Directory
from sayso.gate.policy.rules import DEFAULTS, Rule, RuleName
from sayso.gate.policy.scopes import compared_with, includes
from sayso.gate.policy.terms import count_able
from sayso.gate.request import Request
from sayso.storage.store import SqlStore

_MOST = 4
_MANY = 500  # rules. Indexing more could hold up the event loop
_RECENT = 500  # requests that show what each tool's asks look like
_FRESH_S = 5
_MOST_TRIED = 3
_MOST_LOOKED_UP = 20
_SLACK_WITHIN_S = 10
_USER = re.compile(r"[UW][A-Z0-9]{2,}")


class Caveats:
    def __init__(
        self, directory: Directory, channels: Channels, store: SqlStore, registry: Registry, clients: Collection[str]
    ) -> None:
        """`clients` are the names of the tokens that may ask."""
        self._directory, self._channels, self._store, self._registry = directory, channels, store, registry
        self._clients = clients
        self._rules: tuple[Rule, ...] = ()
        self._prepared: Conflicts | None = None
        self._conflicts = Conflicts(())
        self._recent: list[Action] = []
        self._fresh_until = 0.0

    def conflicts(self, rules: Collection[Rule]) -> Conflicts:
        """What was learned is kept while the rules stay the same, as they do for each line of a file."""
        if (listed := tuple(rules)) is not self._rules and listed != self._rules:
            self._conflicts, self._fresh_until = Conflicts(listed), 0.0
        self._rules = listed  # given the same tuple again, nothing is copied or compared
        return self._conflicts

    async def of(self, rule: Rule, rules: Collection[Rule], wording: Wording, *, removed: bool = False) -> list[str]:
        await asyncio.sleep(0)  # a caller with 10,000 rules must not hold up the server
        conflicts, found = self.conflicts(rules), []
        if conflicts is not self._prepared and len(rules) > _MANY:
            await asyncio.to_thread(conflicts.prepare)
            self._prepared = conflicts
        if not removed:
            found += [*_never_holds(rule, wording), *self._unknown_clients(rule, wording)]
            found += islice(_overruled(rule, conflicts, wording), _MOST + 1)
        found += _too_late(rule, conflicts, wording)
        try:
            async with asyncio.timeout(_SLACK_WITHIN_S):
                found[:0] = await self._too_few_people(rule, conflicts, wording)
                if not removed:
                    found[:0] = [*await self._not_in_slack(rule, wording), *await self._unlike_asks(rule, wording)]
        except (SaysoError, TimeoutError):
            found.append("I could not finish checking that it can work. Set it again to check.")
        found = list(dict.fromkeys(found))
        return found if len(found) <= _MOST else [*found[: _MOST - 1], f"{found[_MOST - 1]} `rules` lists more."]

    def _unknown_clients(self, rule: Rule, wording: Wording) -> Iterator[str]:
        unknown = [name for name in compared_with(rule.when or "", "client") if name and name not in self._clients]
        if rule.client and rule.client not in map(str.casefold, self._clients):
            unknown.append(rule.client)
        known = f"They are {wording.code(', '.join(sorted(self._clients)))}." if self._clients else "It has none."
        for name in unknown:
            yield f"{wording.code(name)} is not the name of a token in SAYSO_TOKENS that may ask. {known}"

    async def _too_few_people(self, rule: Rule, conflicts: Conflicts, wording: Wording) -> list[str]:
        found = []
        for terms in conflicts.meetings(rule, ("approvers", "quorum", "self-approval")):
            needed = terms["quorum"].count + (not terms["self-approval"].on)
            if terms["approvers"].people != (ADMINS,):
                people = await self._directory.everyone(terms["approvers"].people)
            elif needed > 1 and (admins := await self._directory.admins()).fresh:
                people = set(admins.ids)
            else:
                continue
            if (able := await count_able(people, set(), needed, self._directory)) < needed:
                found.append(_shortage(terms, able, wording))
        return found

    async def _not_in_slack(self, rule: Rule, wording: Wording) -> list[str]:
        found = []
        if rule.to and (cure := await self._channels.why_cannot_post(rule.to)):
            found.append(f"I cannot post in {wording.channel(rule.to)}, so these requests will fail. {cure}")
        for name in compared_with(rule.when or "", "requester")[:_MOST_LOOKED_UP]:
            id = ""
            with suppress(Refused):
                id = await self._directory.resolve(name)
            if id != name or not _USER.fullmatch(id):
                cure = f'Write `"{id}"`.' if _USER.fullmatch(id) else "A profile's ⋮ menu has Copy member ID."
                found.append(f"`requester` is one person's Slack id, so it is never {wording.code(name)}. {cure}")
        return found

    async def _unlike_asks(self, rule: Rule, wording: Wording) -> list[str]:
        """What the latest requests and the registered actions say about the rule."""
        needs_a_mark, found = rule.name == "auto-approve" and rule.on, []
        if not (needs_a_mark or rule.when):
            return []
        latest = [action for action in await self._latest() if rule.matches(action.channel, action.tool, action.client)]
        marked = (name for name, action in self._registry.actions.items() if action.auto_approvable)
        if needs_a_mark and not any(rule.matches(rule.channel, name) for name in marked):
            if not any(action.auto_approvable for action in latest):
                allow = replace(rule, name="allow", tool=rule.tool or (None if rule.command else "NAME"))
                found.append(
                    "It approves only what the asker marks `auto_approvable`, and no action or recent request that it"
                    f" matches has that mark. To approve without one, use {wording.whole(allow)}."
                )
        if rule.when and latest and (why := await asyncio.to_thread(_why_never_checked, rule, latest[:_MOST_TRIED])):
            found.append(f"It could not be checked on the latest request that it matches: {wording.prose(why)}.")
        return found

    async def _latest(self) -> list[Action]:
        """The latest action of each kind, newest first."""
        if time.monotonic() > self._fresh_until:
            kinds: dict[tuple[object, ...], Request] = {}
            for each in await self._store.page(limit=_RECENT):
                kinds.setdefault((each.channel, each.tool, each.client, each.auto_approvable, each.terms.auto), each)
            self._recent, self._fresh_until = list(map(Action.stored, kinds.values())), time.monotonic() + _FRESH_S
        return self._recent


def _why_never_checked(rule: Rule, actions: list[Action]) -> str | None:
    # Copies, also because an action has one budget for all its conditions.
    results = [each.meets_condition(rule) for each in map(Action.masked, actions) if each.has_command(rule)]
    undecided = [each for each in results if isinstance(each, Undecided)]
    return undecided[0].why if undecided and len(undecided) == len(results) else None


def _never_holds(rule: Rule, wording: Wording) -> Iterator[str]:
    if rule.name == "allow" and rule.command and (why := pattern_of(rule.command).never_allows):
        yield f"It allows nothing, because {wording.prose(why)}."
    if rule.tool and (sign := re.search(r"[|{^$\\]", rule.tool)):
        yield f"In a tool pattern only `*` and `?` are special, so it matches only names that have `{sign[0]}` in them."
    if rule.when and not isinstance(condition := condition_of(rule.when), Undecided):
        without_arguments = Action("", {}, requester="").meets_condition(rule)
        if not condition.names and without_arguments is False:
            yield "Its condition is never true."
        if isinstance(without_arguments, Undecided) and rule.name != "allow" and not (rule.tool or rule.command):
            yield (
                "It is checked for every tool, and a request that lacks its fields always goes to a person."
                " Add a `tool:`, or test for the field with `has(…)`."
            )


def _overruled(rule: Rule, conflicts: Conflicts, wording: Wording) -> Iterator[str]:
    for other in conflicts.overruling(rule):
        if includes(other, rule):
            yield f"{wording.whole(other)} still holds, and overrules it everywhere."
        elif rule.name not in ("ask", "grants"):  # nobody expects these two to hold against a stricter rule
            yield f"{wording.whole(other)} still holds, and wins where both match."
    for other in conflicts.cancelled_by(rule):
        yield f"It overrules {wording.whole(other)}, which now has no effect."


def _too_late(rule: Rule, conflicts: Conflicts, wording: Wording) -> Iterator[str]:
    for in_force in conflicts.meetings(rule, ("timeout", "remind", "escalate", "meeting-timeout")):
        timeout = in_force.pop("timeout")
        for name, timer in in_force.items():
            if rule.name in ("timeout", name) and timer is not DEFAULTS[name] and timer.seconds and timeout.seconds:
                if name != "meeting-timeout" and timer.seconds >= timeout.seconds:
                    yield f"{wording.whole(timer)} will not fire within {wording.whole(timeout)}."
                elif timer.seconds > timeout.seconds:
                    yield f"{wording.whole(timeout)} ends a request before {wording.whole(timer)} does."


def _shortage(terms: Mapping[RuleName, Rule], able: int, wording: Wording) -> str:
    approvers, quorum = terms["approvers"], terms["quorum"]
    count = {0: "nobody", 1: "only 1 person"}.get(able, f"only {able} people")
    who = f"The approvers {wording.scope(approvers)} ({wording.value(approvers)}) include {count} who can approve"
    unless = " unless they name other approvers" if approvers is DEFAULTS["approvers"] else ""
    cure = f"will be refused{unless}. Add people with `set approvers`."
    if not able:
        return f"{who}, so these requests {cure}"
    if able < quorum.count:
        return f"{who}, so {wording.whole(quorum)} cannot be reached. These requests {cure}"
    return f"{who}, so with {wording.whole(terms['self-approval'])} their own requests {cure}"
