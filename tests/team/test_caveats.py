"""A rule that cannot work is said to be so when it is set."""

from itertools import product

from sayso import Bot
from sayso.bot.admin import IDS
from sayso.gate.policy.conflicts import Conflicts
from sayso.gate.policy.rules import Rule
from sayso.gate.policy.scopes import includes, overlap
from sayso.gate.store import RuleChange
from tests.team.support import rule

SRE, BOB = "approvers @sre", "approvers @bob"
# The rules that are there already, a command, and a part of its warning, if it gets one.
CASES = [
    ([], "set quorum 2", "`quorum` 2 for the workspace cannot be reached"),
    ([SRE], "set quorum 3", None),
    ([SRE], "set quorum 4 client:ci", "include only 3 people"),
    ([SRE, "quorum 2 tool:drop_*"], f"set {BOB} #ops", "`quorum` 2 for `tool:drop_*` cannot be reached"),
    ([SRE, "quorum 2 tool:drop_*"], f"set {BOB} tool:refund", None),
    ([SRE, "quorum 2"], "unset approvers", "unless they name other approvers"),
    ([SRE, "quorum 2"], "set approvers @bob bob@example.com", "only 1 person"),
    ([SRE, "quorum 2"], f"set {BOB} tool:x when args.n > 9", "only 1 person"),
    ([f"{SRE} tool:x when args.n > 9"], "set quorum 2 tool:x when args.n > 99", None),
    ([f"{SRE} tool:x when args.n > 99"], "set quorum 2 tool:x when args.n > 9", "cannot be reached"),
    ([BOB], "set self-approval off", "their own requests will be refused"),
    ([SRE], "set self-approval off", None),
    ([SRE, "self-approval off"], f"set {BOB} client:ci", "their own requests"),
    ([SRE, "self-approval off"], "set quorum 3", "their own requests"),
    ([], "set approvers @leavers", "include nobody who can approve"),
    ([SRE, "quorum 2"], "allow tool:x", "`quorum` 2 for the workspace still holds, and overrules it everywhere"),
    ([SRE, "quorum 2 #ops"], "allow tool:x", "wins where both match"),
    ([SRE, "allow tool:x"], "set quorum 2", "It overrules `allow tool:x`"),
    ([SRE, "quorum 2 tool:x when args.n > 1000"], "allow tool:x when args.n < 100", None),
    ([SRE, "quorum 2 tool:bash"], "allow command:read-only", "`quorum` 2 for `tool:bash` still holds"),
    (["deny tool:drop_*"], "allow tool:drop_x*", "overrules it everywhere"),
    (["deny tool:drop_x*"], "allow tool:drop_*", "wins where both match"),
    (["deny tool:drop_*"], "ask tool:drop_x", "overrules it everywhere"),
    (["deny tool:x client:ci"], "allow tool:x client:root", None),
    (["deny tool:x when args.n > 5"], "allow tool:x when args.n >= 9", "overrules it everywhere"),
    (['ask command:"git *"'], 'allow command:"git push *"', "overrules it everywhere"),
    (['ask command:"git push *"'], 'allow command:"git *"', "wins where both match"),
    (['ask command:"git push *"'], 'allow command:"git diff *"', None),
    (['ask command:"git push *"', "deny tool:drop_*"], "allow command:read-only", None),
    (['ask command:"cat *"'], "allow command:read-only", "wins where both match"),
    (['deny command:"rm *"'], "allow tool:refund", None),
    (["allow tool:x"], "ask tool:*", "It overrules `allow tool:x`"),
    (["allow tool:*"], "deny tool:x", None),
    (["ask tool:x"], "set grants 5m tool:x", "overrules it everywhere"),
    (["channel #deploys"], "allow tool:x #ops", "`channel` <#CDEPLOYS> for the workspace still holds"),
    (["channel #deploys"], "deny tool:x #ops", None),
    ([], 'allow command:"sudo *"', "It allows nothing"),
    ([], 'deny command:"sudo *"', None),
    ([], "deny tool:drop|truncate", "only names that have `|`"),
    ([], "allow tool:x when 1 > 2", "never true"),
    ([], "deny when args.force", "checked for every tool"),
    ([], "deny when has(args.force)", None),
    ([], "allow tool:x client:CI", None),
    ([], "allow tool:x client:cii", "`cii` is not the name of a token"),
    ([], "allow tool:x client:auditor", "`auditor` is not the name of a token"),
    ([], 'deny tool:x when client in ["ci", "CI"]', "`CI` is not the name of a token"),
    ([], 'allow tool:x when requester == "UBOB"', None),
    ([], 'deny tool:x when requester == "@bob"', 'never `@bob`. Write `"UBOB"`'),
    ([], 'deny tool:x when requester in ["UBOB", "SSRE"]', "never `SSRE`"),
    ([], 'deny tool:x when "U0NOBODY" != requester', "never `U0NOBODY`"),
    ([], "set channel #deploys", None),
    ([], "set channel #locked", "Invite @sayso"),
    ([], "set channel <#COLD>", "Unarchive it"),
    ([], "set auto-approve on tool:x", "use `allow tool:x`"),
    (["auto-approve on tool:*"], "set auto-approve off #deploys", "`auto-approve` on for `tool:*` still holds"),
    (["quorum 2 #ops"], "set auto-approve on", "`quorum` 2 in <#COPS> still holds"),
    (["auto-approve on tool:read_db*"], "set auto-approve off tool:read_db", None),
    (["timeout 1h tool:*_prod"], "set timeout 5m tool:drop*", "`timeout` 1 hour for `tool:*_prod` still holds"),
    (["timeout 1h tool:refund*", "timeout 5m tool:drop_x", "timeout 2h #ops"], "set timeout 5m tool:drop*", None),
    (["timeout 1h client:ci"], "set timeout 5m #ops client:root", None),
    ([], "set escalate 30m @carol", "will not fire within `timeout` 15 minutes for the workspace"),
    (["timeout 5m #ops"], "set remind 5m", "will not fire within `timeout` 5 minutes in <#COPS>"),
    (["timeout 5m client:ci"], "set remind 5m", "will not fire within `timeout` 5 minutes for `client:ci`"),
    (["remind 10m #ops"], "set timeout 5m", "`remind` 10 minutes in <#COPS> will not fire"),
    (["timeout 1h", "remind 30m"], "unset timeout", "will not fire within `timeout` 15 minutes"),
    (["remind 10m", "remind 1m #ops"], "set timeout 5m #ops", None),
    (["timeout never"], "set remind 1 day", None),
    ([], "set meeting-timeout 20m", "ends a request before `meeting-timeout` 20 minutes"),
]


async def test_an_admin_is_told_where_a_rule_cannot_work(slack, bot):
    slack.add_group("SLEAVERS", "leavers", ["UGONE"])
    slack.add_channel("COLD", "old")
    slack.archive("COLD")
    wrong = {}
    for before, words, warning in CASES:
        await rule(slack, *before)
        told = await slack.command("UALICE", "COPS", words)
        if not (warning in told if warning else "This applies to new requests" in told and "Warning" not in told):
            wrong[(*before, words)] = told
        await bot.gate.rules.change_all([RuleChange(each, "", True) for each in bot.gate.rules], by=None, via="typed")
    assert wrong == {}


async def test_registered_actions_and_recent_requests_show_whether_a_rule_can_work(slack, bots):
    app = Bot()
    app.action(lambda: None, name="registered", auto_approvable=True)
    bot = await bots.start(app)
    await bot.gate.submit("marked", {}, channel="COPS", auto_approvable=True)
    await bot.gate.submit("plain", {"amount": 5}, channel="COPS")
    for words, warning in [
        ("set auto-approve on tool:reg*", ""),
        ("set auto-approve on tool:marked", ""),
        ("set auto-approve on tool:plain", "has that mark"),
        ("allow tool:plain when args.amount < 1", ""),
        ("allow tool:plain when args.ammount < 1", "could not be checked on the latest request"),
    ]:
        told = (await slack.command("UALICE", "COPS", words)).partition("Warning:")[2]
        assert warning in told if warning else not told, words


async def test_a_rule_is_checked_among_rules_that_are_not_stored(bot):
    allow = Rule("allow", tool="x")
    assert await bot.service.admin.caveats(allow, [allow, Rule("deny", tool="*")], IDS) == [
        "`deny tool:*` still holds, and overrules it everywhere."
    ]
    assert await bot.service.admin.caveats(allow, {allow}, IDS) == []


def test_the_index_misses_no_rule_and_an_including_scope_matches_all_that_the_other_does():
    tools = [None, "a", "a*", "ab", "ab*", "*b", "a?", "b*"]
    scopes = list(product([None, "C1", "C2"], tools, [None, "ci"]))
    asks = list(product(["C1", "C2", "C3"], ["a", "aa", "ab", "abb", "aba", "b", "ba", "c", "cb"], ["ci", "x"]))
    denials = {rule: {ask for ask in asks if rule.matches(*ask)} for rule in (Rule("deny", *each) for each in scopes)}
    conflicts = Conflicts(denials)
    for narrow, matched in denials.items():
        allow = Rule("allow", narrow.channel, narrow.tool, narrow.client)
        assert set(conflicts.overruling(allow)) == {each for each in denials if overlap(each, allow)}
        assert [each for each in denials if includes(each, allow) != (matched <= denials[each])] == []


def test_an_overruled_rule_is_found_among_one_for_each_of_many_customers():
    denials = [Rule("deny", tool="x", when=f"args.customer == {n}") for n in range(400)]
    found = [Conflicts(denials).cancelling(Rule("allow", tool="x", when=f"args.customer=={n}")) for n in (399, 400)]
    assert found == [denials[399], None]


def test_a_conflict_is_found_among_many_rules_for_tools_and_for_commands():
    denials = [Rule("deny", command=f"tool{n} purge *") for n in range(400)]
    denials += [Rule("deny", tool=f"app{n}_*") for n in range(500)]
    allowed = Rule("allow", tool="bash", command="tool399 purge cache")
    assert Conflicts(denials).cancelling(allowed) == denials[399]
