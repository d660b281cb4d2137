"""Carries out `/sayso` commands, wherever they were typed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from xml.sax.saxutils import escape

from sayso.bot.slack.messages.markup import mention
from sayso.gate.clock import describe_duration, now
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.policy.commands import EXAMPLES, Command, parse
from sayso.gate.policy.conflicts import overruling, too_late
from sayso.gate.policy.lookup import looked_up
from sayso.gate.policy.people import ADMINS
from sayso.gate.policy.rules import DEFAULTS, MAX_RULES, Rule
from sayso.storage.log import EventLog

_MOST_IN_SLACK = 25
_MOST_CAVEATS = 4
HELP = "\n".join(
    [
        "Answer a card in its thread with `yes`, or `no` and a reason.",
        "In a thread you can also say `status`, `stop`, `pause`, `resume` or `extend 30m`.",
        "`/sayso rules` shows what applies here. Admins can change it:",
        *(f"• `/sayso set {name} {example}`" for name, example in EXAMPLES.items()),
        "• `/sayso unset RULE`",
        "Add `#channel` or `tool:PATTERN` to narrow a rule. Rules apply to new requests.",
    ]
)


@dataclass(frozen=True, slots=True)
class Wording:
    """Rules in Slack's markup, or in plain text with whatever `names` are known."""

    markup: bool = False
    names: Mapping[str, str] = field(default_factory=dict)

    def value(self, rule: Rule) -> str:
        people = ", ".join(map(self._person, rule.people))
        match rule.name:
            case "approvers":
                return people
            case "quorum":
                return str(rule.count)
            case "self-approval" | "auto-approve":
                return "on" if rule.on else "off"
            case _ if rule.seconds is None:
                return "never" if rule.name.endswith("timeout") else "off"
            case "escalate":
                return f"after {describe_duration(rule.seconds)} to {people}"
            case _:
                return describe_duration(rule.seconds)

    def scope(self, rule: Rule) -> str:
        tool = rule.tool and f"for `tool:{escape(rule.tool) if self.markup else rule.tool}`"
        channel = rule.channel and f"in {self._channel(rule.channel)}"
        return " ".join(filter(None, (tool, channel))) or "for the workspace"

    def whole(self, rule: Rule) -> str:
        return f"`{rule.name}` {self.value(rule)} {self.scope(rule)}"

    def _channel(self, id: str) -> str:
        return f"<#{id}>" if self.markup else f"#{self.names.get(id, id)}"

    def _person(self, id: str) -> str:
        if self.markup or id == ADMINS:
            return mention(id)
        return f"@{self.names[id]}" if id in self.names else id


IDS, MARKUP = Wording(), Wording(markup=True)


class Admin:
    def __init__(self, gate: Gate, log: EventLog) -> None:
        self._gate, self._log = gate, log

    async def in_slack(self, text: str, user: str, channel: str | None) -> str:
        """The reply, in mrkdwn, whatever happens."""
        try:
            changes = parse(text, from_slack=True).verb in ("set", "unset")
            await self.admit(user, change=text if changes else None, via="slack")
            command = await self.check(text, from_slack=True)
            return await self.carry_out(command, MARKUP, by=user, via="slack", here=channel)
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
        rule = await looked_up(command.rule, self._gate.directory, rules if command.verb == "unset" else ())
        if command.verb == "unset" and rule not in rules:
            raise Refused(f"No `{rule.name}` rule is set for exactly that. `rules` lists those that are.")
        if command.verb == "set" and rule not in rules and len(rules) >= MAX_RULES:
            raise Refused(f"There are already {MAX_RULES:,} rules, which is the limit.")
        return Command(command.verb, rule)

    async def carry_out(
        self, command: Command, wording: Wording, *, via: str, by: str | None = None, here: str | None = None
    ) -> str:
        """A checked command, from a caller who is known to be allowed it."""
        rule, removing = command.rule, command.verb == "unset"
        if command.verb == "help":
            return HELP
        if command.verb == "rules":
            return self.overview(rule.channel or here, rule.tool, wording)
        words = f"{command.verb} {rule.name}{'' if removing else ' ' + IDS.value(rule)} {IDS.scope(rule)}"
        await self._gate.rules.change(rule, by=by, via=via, words=words, remove=removing)
        now_is = "is unset" if removing else f"is now {wording.value(rule)}"
        reply = f"`{rule.name}` {now_is} {wording.scope(rule)}."
        if rule.name == "retention":
            return reply if removing or not rule.seconds else f"{reply} Older history is deleted within the hour."
        caveats = await self.caveats(rule, self._gate.rules, wording)
        return " But ".join([f"{reply} This applies to new requests.", *caveats])

    def overview(self, channel: str | None, tool: str | None, wording: Wording) -> str:
        """What applies in a channel and from which rule, then the rules that are narrower than that."""
        in_force = self._gate.rules.applying(channel, tool)
        lines = [f"Rules {wording.scope(Rule('timeout', channel, tool))}:"]
        for name, rule in (DEFAULTS | in_force).items():
            source = f"set {wording.scope(rule)}" if name in in_force else "default"
            lines.append(f"• `{name}`: {wording.value(rule)} ({source})")
        others = [
            f"• `{rule.name}`: {wording.value(rule)} {wording.scope(rule)}"
            for rule in sorted(self._gate.rules, key=lambda rule: rule.key)
            if not rule.matches(channel, tool) and channel in (None, rule.channel or channel)
        ]
        if wording.markup and len(others) > _MOST_IN_SLACK:
            others[_MOST_IN_SLACK:] = [f"and {len(others) - _MOST_IN_SLACK} more, which `sayso admin rules` lists"]
        return "\n".join([*lines, "Narrower rules:", *others] if others else lines)

    async def caveats(self, rule: Rule, rules: Collection[Rule], wording: Wording) -> list[str]:
        """Sentences that say where `rule` will not work among `rules`, so that the admin does not rely on it."""
        late = (
            f"{wording.whole(timer)} will not fire within {wording.whole(timeout)}."
            for timer, timeout in too_late(rules, rule)
        )
        beaten = (f"{wording.whole(each)} still holds." for each in overruling(rules if rule in rules else (), rule))
        return list(islice(chain(late, beaten), _MOST_CAVEATS))
