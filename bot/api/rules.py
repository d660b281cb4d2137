"""Reading, changing and trying the admins' rules."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from aiohttp import web

from sayso.api_models import Said, Words
from sayso.bot.admin import IDS, Wording
from sayso.bot.api import history, limits
from sayso.bot.api.endpoints import Call, Endpoints
from sayso.bot.api.problems import Rejected, problem
from sayso.bot.api.views import explained
from sayso.gate.arguments import expand_arguments
from sayso.gate.errors import Refused
from sayso.gate.masking import mask, shown_args
from sayso.gate.policy.difference import Change, difference, order
from sayso.gate.policy.files import BadLines, NoRules, exported, ids_in, read_rules
from sayso.gate.policy.lines import line
from sayso.gate.policy.rules import DEFAULTS, VERDICTS, Rule
from sayso.gate.tasks import yielding
from sayso.rule_models import Applied, ChangeView, Enough, Outcome, RuleFile, Rules, RuleView, Scope, Suggested, Trial

endpoints = Endpoints()

Names = Mapping[str, str]
_NO_RULE = "No rule allows or denies it."
_DELETES = "Once this is applied, older history is deleted within the hour."


@endpoints.add("GET /v1/rules", roles=["read"], query=Scope, replies={200: Rules})
async def list_rules(call: Call, query: Scope) -> Rules:
    """List the rules, and say which of them apply."""
    gate = call.service.gate
    channel = query.channel and await call.service.channels.existing(query.channel, gate.directory)
    in_force, rules = gate.rules.applying(channel, query.tool, query.client), sorted(gate.rules, key=order)
    names = await _names(call, rules)
    return Rules(
        [_view(rule, names, default=False) async for rule in yielding(rules)],
        [_view(rule, names, default=name not in in_force) for name, rule in (DEFAULTS | in_force).items()],
    )


@endpoints.add("POST /v1/admin", roles=["admin"], body=Words, replies={200: Said})
async def run_command(call: Call, body: Words) -> Said:
    """Run a `/sayso` command. The audit trail records the token's name."""
    admin = call.service.admin
    command = await admin.check(body.text)
    wording = Wording(names=await _names(call, [command.rule, *call.service.gate.rules]))
    return Said(await admin.carry_out(command, wording, via=f"api:{call.caller.name}"))


@endpoints.add("GET /v1/rules/export", roles=["read"], replies={200: Said})
async def export_rules(call: Call) -> Said:
    """Get the rules as a file. It is not masked, so it needs the role `admin` if a rule seems to hold a secret."""
    rules = sorted(call.service.gate.rules, key=order)
    names, lines = await _names(call, rules), list[str]()
    async for rule in yielding(rules):
        lines += exported(rule, names)
        if "admin" not in call.caller.roles and mask(lines[-1]) != lines[-1]:
            raise Rejected(403, "A rule seems to hold a secret, so only a token with the role admin can export them.")
    return Said("".join(f"{each}\n" for each in lines))


@endpoints.add("POST /v1/rules/apply", roles=["admin"], body=RuleFile, replies={200: Applied})
async def apply_rules(call: Call, body: RuleFile) -> Applied | web.Response:
    """Replace all rules with those of a file, or change nothing. An error's `detail` has a line for each bad line.

    With `dry_run`, change nothing, and replay the last 30 days.
    """
    gate = call.service.gate
    async with call.api.open_calls.holding(call.caller.name, "long calls about rules", limits.RULE_JOBS):
        try:
            rules = await read_rules(body.text, gate.directory, gate.rules, allow_empty=body.allow_empty)
        except BadLines as error:
            return problem(422, str(error), longest=limits.BAD_LINES_CHARACTERS)
        except NoRules as error:
            raise Refused(f"{error} If you mean that, add --allow-empty, or `allow_empty` over HTTP.") from None
        # What can fail comes before the change, so that an error means that nothing changed.
        names = await _names(call, [*rules, *gate.rules])
        changes = difference(gate.rules, rules)
        caveats, unchecked = await _caveats(call, rules, changes, names)
        if not body.dry_run:
            changes = await gate.rules.replace_all(rules, by=None, via=f"api:{call.caller.name}")
        return Applied(
            rules=len(rules),
            changes=[
                ChangeView(_shown(old, names) if old else None, _shown(new, names) if new else None)
                async for old, new in yielding(changes)
            ],
            caveats=caveats,
            unchecked=unchecked,
            replay=await history.replay(call.service, rules) if body.dry_run else None,
        )


@endpoints.add("POST /v1/rules/test", roles=["read"], body=Trial, replies={200: Outcome})
async def try_rules(call: Call, body: Trial) -> Outcome:
    """Say what would happen to a request now, and why. Nothing is stored or posted."""
    expand_arguments(body.ask.args)  # refuses what is nested too deep
    client = body.client or call.caller.name
    request = await explained(call, await call.service.gate.preview(body.ask, client=client))
    terms, is_asked = request.terms, request.status == "pending"
    excluded = (*terms.exclude, *request.authors)
    panels = (id for panel in terms.panels for id in panel)
    ids = {*terms.approvers, *panels, *excluded, request.channel}
    decided = "allow" if request.status == "approved" else "deny" if request.cause == "rule" else "undeliverable"
    return Outcome(
        verdict="ask" if is_asked else decided,  # type: ignore[arg-type]
        reason=mask(request.reason or " ".join(request.why_asked) or _NO_RULE),
        decided_by_rules=tuple(map(mask, request.decided_by_rules)),
        rules_in_force=tuple(map(mask, request.rules_in_force)),
        args=shown_args(request),
        client=client,
        channel=request.channel,
        approvers=terms.approvers if is_asked else (),
        panels=terms.panels if is_asked else (),
        excluded=excluded,
        quorum=terms.quorum,
        timeout_s=terms.timeout_s,
        names={id: name for id, name in (await call.service.names.of(ids)).items() if id in ids},
    )


@endpoints.add("GET /v1/rules/suggestions", roles=["read"], query=Enough, replies={200: Suggested})
async def suggest_rules(call: Call, query: Enough) -> Suggested:
    """List rules for what people have approved that many times, and have never denied, stopped or held."""
    async with call.api.open_calls.holding(call.caller.name, "long calls about rules", limits.RULE_JOBS):
        return await history.suggest(call.service, query.approvals)


async def _caveats(call: Call, rules: Sequence[Rule], changes: list[Change], names: Names) -> tuple[list[str], int]:
    """Also says how many rules were left. Each is compared with all the others, so a large file cannot be finished."""
    clock, changed = asyncio.get_running_loop().time, {each.new for each in changes}
    deadline, wording = clock() + limits.CAVEATS_S, Wording(names=names)
    found = [f"{line(each)}: {_DELETES}" for each in changed if each and each.name == "retention" and each.seconds]
    async for done, rule in yielding(enumerate(sorted(rules, key=lambda rule: rule not in changed))):
        if len(found) >= limits.CAVEATS or clock() > deadline:
            return found, len(rules) - done
        caveats = await call.service.admin.caveats(rule, rules, wording)
        found += [f"{_shown(rule, names)}: {mask(each.strip())}" for each in caveats]
    return found, 0


async def _names(call: Call, rules: Iterable[Rule]) -> Names:
    return await call.service.names.of(id for rule in rules for id in ids_in(rule))


def _shown(rule: Rule, names: Names) -> str:
    return mask(line(rule, lambda id: names.get(id, id)))


def _view(rule: Rule, names: Names, *, default: bool) -> RuleView:
    return RuleView(
        name=rule.name,
        line=_shown(rule, names),
        value=rule.name if rule.name in VERDICTS else IDS.value(rule),
        seconds=rule.seconds,
        people=rule.people,
        to=rule.to,
        because=rule.because and mask(rule.because),
        channel=rule.channel,
        tool=rule.tool,
        client=rule.client,
        command=rule.command and mask(rule.command),
        when=rule.when and mask(rule.when),
        default=default,
    )
