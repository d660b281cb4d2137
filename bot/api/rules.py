"""Reading and changing the admins' rules."""

from msgspec import Struct

from sayso.api_models import Input, Said, Words
from sayso.bot.admin import IDS, Wording
from sayso.bot.api.endpoints import Call, Endpoints
from sayso.gate.asking import Name
from sayso.gate.policy.rules import DEFAULTS, Rule, RuleName

endpoints = Endpoints()


class Scope(Input, frozen=True, kw_only=True):
    channel: Name | None = None
    tool: Name | None = None


class RuleView(Struct, frozen=True, kw_only=True):
    """`value` is in words. `seconds` and `people` repeat it, for the rules that have them."""

    name: RuleName
    value: str
    seconds: float | None
    people: tuple[str, ...]
    channel: str | None
    tool: str | None
    default: bool


class Rules(Struct, frozen=True):
    """Every rule that is set, and the rules that apply to the given `channel` and `tool`."""

    rules: list[RuleView]
    in_force: list[RuleView]


@endpoints.add("GET /v1/rules", roles=["read"], query=Scope, replies={200: Rules})
async def list_rules(call: Call, query: Scope) -> Rules:
    """List the rules, and say which of them apply."""
    gate = call.service.gate
    channel = query.channel and await call.service.channels.existing(query.channel, gate.directory)
    in_force = gate.rules.applying(channel, query.tool)
    return Rules(
        [_view(rule, default=False) for rule in sorted(gate.rules, key=lambda rule: rule.key)],
        [_view(rule, default=name not in in_force) for name, rule in (DEFAULTS | in_force).items()],
    )


@endpoints.add("POST /v1/admin", roles=["admin"], body=Words, replies={200: Said})
async def run_command(call: Call, body: Words) -> Said:
    """Run a `/sayso` command. The audit trail records the token's name."""
    admin = call.service.admin
    command = await admin.check(body.text)
    ids = (id for rule in (command.rule, *call.service.gate.rules) for id in (rule.channel, *rule.people))
    wording = Wording(names=await call.service.names.of(ids))
    return Said(await admin.carry_out(command, wording, via=f"api:{call.caller.name}"))


def _view(rule: Rule, *, default: bool) -> RuleView:
    return RuleView(
        name=rule.name,
        value=IDS.value(rule),
        seconds=rule.seconds,
        people=rule.people,
        channel=rule.channel,
        tool=rule.tool,
        default=default,
    )
