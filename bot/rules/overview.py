"""The replies to `/sayso help` and `/sayso rules`."""

from collections.abc import Collection, Mapping

from sayso.bot.rules.wording import Wording
from sayso.gate.policy.commands import EXAMPLES
from sayso.gate.policy.conflicts import Conflicts
from sayso.gate.policy.rules import DEFAULTS, Rule, RuleName
from sayso.gate.policy.scopes import overlap

_MOST_IN_SLACK = 25
_LONGEST_IN_SLACK = 3700  # Slack splits a message at 4,000 characters, and the last lines need room
_ORDER = {name: place for place, name in enumerate(("deny", "ask", "allow", *DEFAULTS))}
HELP = "\n".join(
    [
        "Answer a card in its thread with `yes`, `yes for 30m`, or `no` and a reason.",
        "In a thread you can also say `status`, `stop`, `pause`, `resume`, `revoke` or `extend 30m`.",
        "`/sayso pending` lists what waits for you.",
        "`/sayso away 3d @carol` has Carol notified in your place, until then or `/sayso back`.",
        "`/sayso rules` shows what applies here. Admins can say what needs a person:",
        "• `/sayso allow tool:refund when args.amount < 100`",
        "• `/sayso allow command:read-only`",
        '• `/sayso ask command:"git push *"`',
        '• `/sayso deny tool:drop_* because "Use a migration."`',
        "And how people are asked:",
        *(f"• `/sayso set {name} {example}`" for name, example in EXAMPLES.items()),
        'Narrow a rule with `#channel`, `tool:PATTERN`, `client:TOKEN`, `command:"…"` and, last, `when CONDITION`.',
        "`/sayso unset` and a line from `rules` removes that rule. Changes apply to new requests, and a `deny`"
        " also stops those that wait.",
    ]
)


def overview(
    place: Rule, in_force: Mapping[RuleName, Rule], rules: Collection[Rule], conflicts: Conflicts, wording: Wording
) -> str:
    """The settings that hold in a place and from which rule, then every rule that may apply there."""
    lines = [f"Rules {wording.scope(place)}:"]
    for name, rule in (DEFAULTS | dict(in_force)).items():
        source = f"set {wording.scope(rule)}" if name in in_force else "default"
        lines.append(f"• `{name}`: {wording.value(rule)} ({source})")
    listed = sorted((rule for rule in rules if _may_apply(rule, place)), key=lambda rule: (_ORDER[rule.name], rule.key))
    if listed:
        lines.append("To remove one of these rules, paste it after `unset`:")
    room, shown = _LONGEST_IN_SLACK - sum(len(each) + 1 for each in lines), 0
    for rule in listed[:_MOST_IN_SLACK] if wording.markup else listed:
        entry = f"• {wording.line(rule)}"
        if stronger := conflicts.cancelling(rule):
            entry += f"\n    Overruled by {wording.whole(stronger)}."
        if not wording.markup or len(entry) < room:
            lines.append(entry)
            room, shown = room - len(entry) - 1, shown + 1
    if shown < len(listed):
        lines.append(f"and {len(listed) - shown:,} more. Try `/sayso rules tool:NAME`, or `sayso admin rules` for all.")
    if elsewhere := len(rules) - len(listed):
        lines.append(f"Rules that apply only elsewhere: {elsewhere:,}.")
    return "\n".join(lines)


def _may_apply(rule: Rule, place: Rule) -> bool:
    return overlap(Rule(rule.name, rule.channel, rule.tool, rule.client), place)
