"""Carries out `/sayso` commands, wherever they were typed."""

import asyncio
from collections.abc import Collection
from xml.sax.saxutils import escape, unescape

from msgspec.structs import replace

from sayso.bot.rules.caveats import Caveats
from sayso.bot.rules.overview import HELP, overview
from sayso.bot.rules.wording import IDS, MARKUP, Wording, without_backticks
from sayso.gate.clock import now
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.policy.commands import Command, parse
from sayso.gate.policy.lookup import looked_up
from sayso.gate.policy.rules import MAX_RULES, VERDICTS, Rule
from sayso.gate.policy.scopes import meaning
from sayso.storage.log import EventLog

__all__ = ["IDS", "MARKUP", "Admin", "Wording"]

_LONGEST_AUDITED = 2000
_MASKED = Wording(markup=True, masks=True)  # any member can list the rules, and a rule may quote a secret


class Admin:
    def __init__(self, gate: Gate, log: EventLog, caveats: Caveats) -> None:
        self._gate, self._log, self._caveats = gate, log, caveats

    async def in_slack(self, text: str, user: str, channel: str | None) -> str:
        """The reply, in mrkdwn, whatever happens."""
        try:
            changes = parse(text, from_slack=True).verb in ("set", "unset")
            await self.admit(user, change=unescape(text)[:_LONGEST_AUDITED] if changes else None, via="slack")
            command = await self.check(text, from_slack=True)
            wording = MARKUP if (await self._gate.directory.person(user)).admin else _MASKED
            return await self.carry_out(command, wording, by=user, via="slack", here=channel)
        except SaysoError as error:
            return f"{escape(str(error))} Nothing was changed."

    async def admit(self, user: str, *, change: str | None, via: str) -> None:
        """`change` is what they want changed, if anything. Its refusal is audited."""
        person = await self._gate.directory.person(user)
        if change and (why := person.barred or (not person.admin and "you are not an admin")):
            await self._log.append([Event(at=now(), kind="refused", by=user, via=via, detail=f"{change}: {why}")])
        if person.barred:
            raise Refused(f"I can't act on that: {person.barred}.")
        if change and not person.admin:
            raise Refused("Only an admin can change the rules. `/sayso rules` shows them.")

    async def check(self, text: str, *, from_slack: bool = False) -> Command:
        """The command with its names looked up. Changes nothing. Raises `Refused` or `Unavailable`."""
        command, rules = parse(text, from_slack=from_slack), self._gate.rules
        rule = command.rule
        if rule.when:
            rule = await asyncio.to_thread(_as_stored, rule, list(rules))
        rule = await looked_up(rule, self._gate.directory, rules if command.verb == "unset" else ())
        if rule.when and rule not in rules:  # now that its channel is known
            rule = await asyncio.to_thread(_as_stored, rule, list(rules))
        if command.verb == "unset" and rule not in rules:
            alike = [each for each in rules if each.name == rule.name and rule.tool in (None, each.tool)]
            alike = [each for each in alike if rule.client in (None, each.client)]
            hint = f"Did you mean {IDS.line(alike[0])}?" if len(alike) == 1 else "`rules` lists those that are."
            raise Refused(f"No `{rule.name}` rule is set for exactly that. {hint}")
        if command.verb == "set" and rule not in rules and len(rules) >= MAX_RULES:
            raise Refused(f"There are already {MAX_RULES:,} rules, which is the limit.")
        return Command(command.verb, rule)

    async def carry_out(
        self, command: Command, wording: Wording, *, via: str, by: str | None = None, here: str | None = None
    ) -> str:
        """A checked command, from a caller who is known to be allowed it."""
        rule, removing = command.rule, command.verb == "unset"
        if command.verb == "help":
            return wording.prose(HELP)
        if command.verb == "rules":
            place, rules = replace(rule, channel=rule.channel or here), list(self._gate.rules)
            in_force = self._gate.rules.applying(place.channel, place.tool, place.client)
            return await asyncio.to_thread(overview, place, in_force, rules, self._caveats.conflicts(rules), wording)
        await self.change(command, by=by, via=via)
        if rule.name in VERDICTS:
            reply = f"{wording.line(rule)} {'is unset' if removing else 'is now a rule'}."
        else:
            now_is = "is unset" if removing else f"is now {wording.value(rule)}"
            reply = f"`{rule.name}` {now_is} {wording.scope(rule)}."
        if rule.name == "retention":
            return reply if removing or not rule.seconds else f"{reply} Older history is deleted within the hour."
        caveats = await self.caveats(rule, self._gate.rules, wording, removed=removing)
        waiting = ", and stops waiting ones even after a yes" if rule.name == "deny" and not removing else ""
        return "\nWarning: ".join([f"{reply} This applies to new requests{waiting}.", *caveats])

    async def change(self, command: Command, *, by: str | None, via: str) -> None:
        await self._gate.rules.change(command.rule, by=by, via=via, remove=command.verb == "unset")

    async def caveats(
        self, rule: Rule, rules: Collection[Rule], wording: Wording, *, removed: bool = False
    ) -> list[str]:
        """Sentences that say where `rule` cannot work among `rules`, or what its removal from them has broken."""
        return await self._caveats.of(rule, rules, wording, removed=removed)

    def overview(self, channel: str | None, tool: str | None, wording: Wording) -> str:
        rules = self._gate.rules
        place = Rule("timeout", channel, tool)
        return overview(place, rules.applying(channel, tool), rules, self._caveats.conflicts(rules), wording)


def _as_stored(typed: Rule, rules: list[Rule]) -> Rule:
    """A condition that is typed with other spacing or quotes still names the same rule."""
    scope = replace(typed, channel=typed.channel and typed.channel.removeprefix("#")).key
    alike = [rule.when for rule in rules if rule.when and rule.key[:-1] == scope[:-1]]
    if typed.when is None or typed.when in alike:
        return typed
    same = (when for when in alike if typed.when == without_backticks(when) or meaning(when) == meaning(typed.when))
    return replace(typed, when=next(same, typed.when))
