"""What allow, ask and deny rules, and settings with conditions, do to a request."""

import pytest

from sayso.gate.asking import make_ask
from sayso.gate.policy.action import Action
from sayso.gate.policy.people import ADMINS
from sayso.gate.policy.policy import Policy
from sayso.gate.policy.rules import Rule
from tests.gate.support import kinds, put_rules, rows

SMALL = Rule("allow", tool="refund", when="args.amount < 100")
READING = Rule("allow", command="read-only")
TEAM = Rule("approvers", people=("U1", "U2"))


def judge(rules, tool="refund", args=None, **facts):
    return Policy(rules).judge(Action(tool, args or {}, **facts))


def on_line(rules, line):
    return judge(rules, "Bash", {"command": line}, shell="command")


@pytest.mark.parametrize(
    ("rules", "args", "facts", "verdict", "why"),
    [
        ([], {"amount": 5}, {}, "ask", ""),
        ([SMALL], {"amount": 99.5}, {}, "allow", ""),
        ([SMALL], {"amount": 100}, {}, "ask", ""),
        ([SMALL], {"amount": "50"}, {}, "ask", "could not be checked"),
        ([SMALL], {}, {}, "ask", "could not be checked"),
        ([SMALL], {"amount": 5}, {"own_approvers": True}, "ask", "names its own"),
        ([SMALL], {"amount": 5}, {"own_quorum": 1}, "ask", "names its own"),
        ([SMALL], {"amount": 5}, {"is_question": True}, "ask", ""),
        ([SMALL, Rule("quorum", count=2)], {"amount": 5}, {}, "ask", "set quorum 2"),
        ([SMALL, Rule("ask", tool="ref*")], {"amount": 5}, {}, "ask", "says to ask: ask tool:ref*"),
        ([SMALL, Rule("ask", tool="*"), Rule("deny", client="ci")], {"amount": 5}, {"client": "CI"}, "deny", ""),
        ([SMALL, Rule("deny", client="ci")], {"amount": 5}, {}, "allow", ""),
        ([SMALL, Rule("deny", when="args.vip")], {"amount": 5}, {}, "ask", "deny when args.vip"),
        ([SMALL, Rule("ask", when="args.vip")], {"amount": 5}, {}, "ask", "ask when args.vip"),
        ([SMALL, Rule("quorum", count=2, when="args.vip")], {"amount": 5}, {}, "ask", "set quorum 2"),
        ([SMALL, Rule("deny", when="has(args.vip) && args.vip")], {"amount": 5}, {}, "allow", ""),
        ([Rule("allow", tool="refund", channel="C1")], {}, {"channel": "C2"}, "ask", ""),
        ([Rule("allow", tool="*", when="requester != 'U9'")], {}, {}, "ask", "could not be checked"),
        ([Rule("auto-approve", on=True)], {}, {}, "ask", ""),
        ([Rule("auto-approve", on=True)], {}, {"auto_approvable": True}, "allow", ""),
        ([Rule("auto-approve", on=True)], {}, {"auto_approvable": True, "own_quorum": 2}, "ask", ""),
        ([Rule("auto-approve", on=True), Rule("ask", tool="*")], {}, {"auto_approvable": True}, "ask", "says to"),
        ([Rule("auto-approve", on=True, when="args.x")], {}, {"auto_approvable": True}, "ask", "could not be"),
        ([READING], {"command": "ls"}, {}, "ask", ""),
    ],
)
def test_the_verdict(rules, args, facts, verdict, why):
    for order in (rules, rules[::-1]):
        ruling = judge(order, args=args, **facts)
        assert (ruling.verdict, bool(ruling.why_asked)) == (verdict, bool(why))
        assert why in " ".join(ruling.why_asked)


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("ls -la", "allow"),
        ("cd api && pytest -q | tail -5", "allow"),
        ("pytest; make deploy", "ask"),
        ("pytest > out.txt", "ask"),
        ("pytest $(cat list)", "ask"),
        ("cat .env", "ask"),
        ("ls && sudo rm -rf build", "deny"),
        ("", "ask"),
    ],
)
def test_rules_share_a_command_line(line, verdict):
    rules = [READING, Rule("allow", command="pytest *"), Rule("ask", command="cat .env"), Rule("deny", command="rm *")]
    assert on_line(rules, line).verdict == verdict


def test_allowing_a_whole_tool_allows_nothing_hidden():
    rules = [Rule("allow", tool="bash")]
    assert [on_line(rules, line).verdict for line in ("make", "$X build", "sh -c ls")] == ["allow", "ask", "ask"]


def test_leaving_out_the_shell_option_does_not_pass_a_command_rule():
    rules = [Rule("allow", tool="*"), Rule("deny", command="rm *")]
    verdicts = [judge(rules, "Bash", {"command": line}).verdict for line in ("rm x", "$(echo r)m x", "ls")]
    assert verdicts == ["deny", "ask", "allow"]


def approvers(people, **scope):
    return Rule("approvers", people=(people,), **scope)


@pytest.mark.parametrize(
    ("rules", "args", "panels"),
    [
        ([approvers("BIG", when="args.n > 1000")], {"n": 5000}, {"BIG"}),
        ([approvers("BIG", when="args.n > 1000")], {"n": 5}, {ADMINS}),
        ([approvers("BIG", when="args.n > 1000")], {"n": "50"}, {"BIG"}),
        ([approvers("SMALL", when="args.n < 100")], {"n": "5000"}, {ADMINS}),
        ([approvers("DEV", when="args.env == 'dev'"), approvers("SRE")], {}, {"DEV", "SRE"}),
        ([approvers("A", when="args.n > 10"), approvers("B", when="args.n > 1000")], {"n": 5000}, {"A", "B"}),
        ([approvers("BIG", when="args.n > 1000"), approvers("ALL", tool="refund")], {"n": 5000}, {"BIG"}),
        ([approvers("CI", client="ci"), approvers("ALL", tool="refund", channel="C1", when="true")], {}, {"CI"}),
        ([approvers("SRE", tool="r*"), approvers("ALL", channel="C1", when="args.n > 1")], {"n": 5}, {"SRE"}),
    ],
)
def test_who_must_say_yes(rules, args, panels):
    ruling = judge(rules, args=args, client="ci", channel="C1")
    people = ruling.settings["approvers"].people if "approvers" in ruling.settings else (ADMINS,)
    assert {panel for (panel,) in ruling.panels or [people]} == panels


@pytest.mark.parametrize(
    "rule", [Rule("escalate", "C1", seconds=60, people=("U9",)), Rule("auto-approve", "C1", on=True)]
)
def test_naming_a_channel_does_not_get_past_a_clients_approvers(rule):
    def holds(*others):
        return rule in judge([rule, *others], client="ci", channel="C1").in_force

    assert [holds(approvers("SRE", **scope)) for scope in ({"client": "ci"}, {"tool": "r*"}, {})] == [
        False,
        False,
        True,
    ]
    assert holds(approvers("SRE", client="ci"), Rule("channel", client="ci", to="C1"))


def test_a_rule_for_one_command_does_not_loosen_the_rest_of_the_line():
    rules = [approvers("DEV", command="make *"), approvers("SRE")]
    assert on_line(rules, "make | tail").settings["approvers"].people == ("DEV",)
    assert on_line(rules, "make; rm -rf /").panels == (("DEV",), ("SRE",))


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        (Rule("timeout"), Rule("timeout", seconds=60)),
        (Rule("quorum", count=1), Rule("quorum", count=3)),
        (Rule("self-approval", on=True), Rule("self-approval")),
        (Rule("grants", seconds=7200), Rule("grants")),
        (Rule("escalate", seconds=60, people=("U9",)), Rule("escalate")),
    ],
)
def test_a_setting_that_cannot_be_checked_takes_the_stricter_value(loose, strict):
    for plain, conditional in ((loose, strict), (strict, loose)):
        fields = {name: getattr(conditional, name) for name in ("seconds", "people", "count", "on")}
        ruling = judge([plain, Rule(plain.name, when="args.missing", **fields)])
        assert ruling.settings[plain.name].value == strict.value


def test_a_card_that_a_rule_sends_elsewhere_keeps_only_the_stricter_rules_of_the_named_channel():
    rules = [Rule("channel", client="ci", to="C9"), approvers("ALL", channel="C1"), Rule("allow", "C1", "*")]
    ruling = judge([*rules, Rule("quorum", "C1", count=2), Rule("timeout", "C9", seconds=5)], client="ci", channel="C1")
    assert (ruling.channel, set(ruling.settings)) == ("C9", {"channel", "quorum", "timeout"})
    assert judge(rules, client="ci", channel="C1").verdict == "ask"
    assert judge([*rules, Rule("deny", "C1")], client="ci", channel="C1").verdict == "deny"
    assert judge([*rules[1:], Rule("channel", "C1", to="C9")], channel="C1").verdict == "allow"


async def test_a_rule_decides_in_the_commit_that_stores_the_request(gate):
    await put_rules(gate, SMALL, Rule("deny", tool="drop_*", because="Use a migration."))
    allowed, denied = await gate.ask("refund", {"amount": 5}), await gate.ask("drop_table")
    assert (bool(allowed), allowed.cause, allowed.by) == (True, "rule", None)
    assert allowed.reason == "Allowed by the rule: allow tool:refund when args.amount < 100"
    assert (bool(denied), denied.status, denied.cause) == (False, "denied", "rule")
    assert denied.reason == "Use a migration. (Denied by the rule: deny tool:drop_*)"
    assert await kinds(gate, allowed.id) == ["asked", "approved", "collected"]
    assert len({event.at for event in await gate._store.log.page(request=allowed.id)}) == 1


async def test_a_condition_sees_what_a_card_would_mask(gate):
    await put_rules(gate, TEAM, Rule("deny", when="args.password == 'hunter2'"))
    assert (await gate.submit("login", {"password": "hunter2"})).status == "denied"


async def test_each_panel_must_say_yes(gate):
    await put_rules(gate, TEAM, approvers("DEV", when="args.env == 'dev'"))
    request = await gate.submit("deploy")
    results = [await gate.decide(request.id, "yes", by=by) for by in ("U9", "U1", "U2", "DEV")]
    assert results == ["forbidden", "counted", "counted", "ok"]


async def test_a_preview_gives_the_same_answer_and_stores_nothing(gate):
    await put_rules(gate, TEAM, SMALL)
    for amount in (5, 500, "5"):
        before, ask = await rows(gate), make_ask({}, tool="refund", args={"amount": amount})
        preview = await gate.preview(ask)
        assert await rows(gate) == before
        real, _ = await gate.file(ask)
        for name in ("status", "cause", "reason", "terms", "why_asked", "rules_in_force"):
            assert getattr(preview, name) == getattr(real, name)


async def test_a_queued_action_gets_its_card_if_the_rule_has_gone_by_its_turn(gate):
    await put_rules(gate, TEAM, SMALL)
    request, _ = await gate.file(make_ask({"thread": "t"}, tool="refund", args={"amount": 5}), queued=True)
    assert (request.status, request.cardless) == ("pending", True)
    await gate.rules.change(SMALL, by=None, via="test", remove=True)
    await gate.apply_rule(request.id)
    assert await kinds(gate, request.id) == ["asked", "referred"]
    assert await gate.decide(request.id, "yes", by="U1") == "ok"


@pytest.mark.parametrize(
    "args",
    [
        {"Command": "rm -rf x"},
        {"commandLine": "rm -rf x"},
        {"argv": ["rm", "-rf", "x"]},
        {"commands": ["ls", "rm -rf x"]},
        {"command": "ls \\", "cmd": "rm -rf x"},
        {"command": "rm", "args": ["-rf", "x"]},
    ],
)
def test_a_denied_command_is_found_in_each_usual_shape(args):
    assert judge([Rule("allow", tool="*"), Rule("deny", command="rm -rf *")], args=args).verdict == "deny"


@pytest.mark.parametrize(
    "when",
    ["tool == 'Drop_X'", "tool in ['drop_x']", "tool.startsWith('drop_')", "tool.matches('^drop')", "'CI' == client"],
)
def test_letter_case_gets_no_name_past_a_condition(when):
    denying, sparing = [Rule("deny", when=when)], [Rule("allow", tool="*", when=f"!({when})")]
    for tool in "drop_x", "DROP_X":
        assert [judge(rules, tool, client="ci").verdict for rules in (denying, sparing)] == ["deny", "ask"]
    assert judge(sparing, "look", client="other").verdict == "allow"


@pytest.mark.parametrize(
    "args",
    [{"id": value} for value in ("c3", "C3", "other", 3, 3.0, 1, 99, True, None, ["c3"])]
    + [{}, {"id": "c4", "n": 1}, {"id": "c4", "n": 9}, {"id": "other", "n": 7}, {"id": "other", "command": "$x"}],
)
@pytest.mark.parametrize("name", ["allow", "ask", "deny"])
@pytest.mark.parametrize("literal", ['"c{}"', "{}"])
def test_skipping_the_rules_for_other_values_changes_no_ruling(args, name, literal, monkeypatch):
    tests = [f"args.id == {literal.format(n)}" for n in range(10)]
    conditions = [f"{tests[0]} || args.n == 7", f"{tests[4]} && args.n < 5", *tests[1:4], *tests[5:]]
    rules = [Rule(name, tool="refund", when=each) for each in conditions]
    rules += [] if name == "allow" else [Rule("allow", tool="*"), Rule(name, command="rm *", when=tests[1])]
    indexed = judge(rules, args=args)
    monkeypatch.setattr("sayso.gate.policy.policy._MOST_UNINDEXED", len(rules))
    assert indexed == judge(rules, args=args)
