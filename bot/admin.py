"""Carries out `/sayso` commands, wherever they were typed."""

from xml.sax.saxutils import escape

from msgspec.structs import replace

from sayso.bot.slack.markup import mention
from sayso.bot.slack.places import Places
from sayso.gate.commands import EXAMPLES, parse
from sayso.gate.durations import describe_duration
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.gate import Gate
from sayso.gate.people import ADMINS
from sayso.gate.policy import DEFAULTS, Rule, applying

MAX_RULES = 1000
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


class Admin:
    def __init__(self, gate: Gate, places: Places) -> None:
        self._gate, self._places = gate, places

    async def in_slack(self, text: str, user: str, channel: str | None) -> str:
        """The reply, in mrkdwn, whatever happens."""
        try:
            person = await self._gate.directory.person(user)
            if person.barred:
                raise Refused(f"I can't act on that: {person.barred}.")
            if parse(text).verb in ("set", "unset") and not person.admin:
                raise Refused("Only an admin can change the rules. `/sayso rules` shows them.")
            return await self.run(text, by=user, via="slack", here=channel, markup=True)
        except SaysoError as error:
            return f"{escape(str(error))} Nothing was changed."

    async def run(
        self, text: str, *, via: str, by: str | None = None, here: str | None = None, markup: bool = False
    ) -> str:
        """For a caller who is known to be an admin. Raises `Refused` or `Unavailable`."""
        command = parse(text)
        if command.verb == "help":
            return HELP
        rule = await self._looked_up(command.rule)
        if command.verb == "rules":
            return self.overview(rule.channel or here, rule.tool, markup=markup)
        rules, removing = self._gate.rules, command.verb == "unset"
        if removing and rule not in rules:
            raise Refused(f"No `{rule.name}` rule is set for exactly that. `rules` lists those that are.")
        if rule not in rules and len(rules) >= MAX_RULES:
            raise Refused(f"There are already {MAX_RULES:,} rules, which is the limit.")
        value = "" if removing else f" {describe(rule, markup=False)}"
        await rules.change(
            rule,
            by=by,
            via=via,
            words=f"{command.verb} {rule.name}{value} {_scope(rule, markup=False)}",
            remove=removing,
        )
        now_is = "is unset" if removing else f"is now {describe(rule, markup=markup)}"
        return f"`{rule.name}` {now_is} {_scope(rule, markup=markup)}. This applies to new requests."

    def overview(self, channel: str | None, tool: str | None = None, *, markup: bool) -> str:
        """What applies in a channel and from which rule, then the rules that are narrower than that."""
        in_force = applying(self._gate.rules, channel, tool)
        lines = [f"Rules {_scope(Rule('timeout', channel, tool), markup=markup)}:"]
        for name, rule in (DEFAULTS | in_force).items():
            source = f"set {_scope(rule, markup=markup)}" if name in in_force else "default"
            lines.append(f"• `{name}`: {describe(rule, markup=markup)} ({source})")
        others = sorted(
            (
                rule
                for rule in self._gate.rules
                if not rule.matches(channel, tool) and channel in (None, rule.channel or channel)
            ),
            key=lambda rule: rule.scope,
        )
        if others:
            lines.append("Narrower rules:")
            lines += [
                f"• `{rule.name}`: {describe(rule, markup=markup)} {_scope(rule, markup=markup)}" for rule in others
            ]
        return "\n".join(lines)

    async def _looked_up(self, rule: Rule) -> Rule:
        people = self._gate.directory
        ids = tuple(dict.fromkeys([await people.resolve(name) for name in rule.people]))
        for id in ids:
            if await people.members(id) == {id} and (barred := (await people.person(id)).barred):
                raise Refused(f"{(await people.person(id)).name} cannot approve: {barred}.")
        channel = rule.channel and await self._places.existing(rule.channel, people)
        return replace(rule, people=ids, channel=channel)


def describe(rule: Rule, *, markup: bool) -> str:
    people = ", ".join(mention(id) if markup or id == ADMINS else id for id in rule.people)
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


def _scope(rule: Rule, *, markup: bool) -> str:
    tool = rule.tool and f"for `tool:{escape(rule.tool) if markup else rule.tool}`"
    channel = rule.channel and (f"in <#{rule.channel}>" if markup else f"in #{rule.channel}")
    return " ".join(filter(None, (tool, channel))) or "for the workspace"
