"""Rules: how they are typed, which one wins, and what a caller can do to them."""

from contextlib import suppress
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso import Refused
from sayso.gate.answers import DirectAnswers
from sayso.gate.asking import Ask
from sayso.gate.clock import parse_duration
from sayso.gate.gate import Gate
from sayso.gate.policy.action import Action
from sayso.gate.policy.commands import EXAMPLES, parse
from sayso.gate.policy.people import ADMINS, Directory, Person, Place
from sayso.gate.policy.policy import Policy
from sayso.gate.policy.rules import Rule
from sayso.gate.policy.scopes import overlap
from tests.gate.support import submit
from tests.properties import times_the_examples


@pytest.mark.parametrize(
    ("seconds", "forms"),
    [
        (90, ["90s", "90 sec", "90 Seconds", "1.5m", "1m30s"]),
        (1800, ["30m", "30 min", "30mins", " 30  MINUTES ", "0.5h", "30\u00a0min"]),
        (5400, ["1h30m", "1h 30m", "1 hour 30 minutes", "1 hr, 30 min", "1 hour and 30 minutes"]),
        (7 * 86400, ["7d", "7 days", "1w", "1 week"]),
    ],
)
def test_durations_read_as_people_type_them(seconds, forms):
    assert {form: parse_duration(form) for form in forms} == dict.fromkeys(forms, seconds)


@pytest.mark.parametrize(
    "text", ["", "30", "1:30", "1h30", "1,5h", "-5m", "30 mni", "soon", "0s", "5ms", "31d", "2 months", "9" * 70 + "d"]
)
def test_an_unclear_or_impossible_duration_is_refused(text):
    with pytest.raises(Refused, match=r"Give a unit|out of range"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("/sayso SET Timeout to 30 min", Rule("timeout", seconds=1800)),
        ("`set timeout never`\r\n", Rule("timeout")),
        ("set meeting timeout “90s” in <#C1|ops>", Rule("meeting-timeout", "#C1", seconds=90)),
        ("set quorum 2 for tool: Drop_* #ops", Rule("quorum", "#ops", "drop_*", count=2)),
        ("set quorum 2 tool:<http://db.drop|db.drop>", Rule("quorum", tool="db.drop", count=2)),
        ("set self_approval OFF", Rule("self-approval")),
        ("set auto-approve on tool:'read_*'", Rule("auto-approve", tool="read_*", on=True)),
        ("set approvers <@U1|a>, <!subteam^S1|@sre> and @bo", Rule("approvers", people=("U1", "S1", "@bo"))),
        ("set approvers o'neil@example.com", Rule("approvers", people=("o'neil@example.com",))),
        ("set escalate after 10 min to <@U123>", Rule("escalate", seconds=600, people=("U123",))),
        ("set retention 1 year", Rule("retention", seconds=365 * 86400)),
        ("unset remind #ops", Rule("remind", "#ops")),
    ],
)
def test_commands_read_as_people_type_them(text, rule):
    assert parse(text).rule == rule


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sett timeout 5m", "Did you mean `set`"),
        ("set timout 5m", "Did you mean `timeout`"),
        ("set", "Name a rule"),
        ("set timeout 30", "Example: `set timeout 30m`"),
        ("set timeout 30m ops", "not a length of time"),
        ("set quorum 0", "from 1 to 50"),
        ("set quorum ²", "from 1 to 50"),
        ("set auto-approve tool:read_*", "needs a value"),
        ("set auto-approve on tool:a,b", "`on` or `off`"),
        ("set auto-approve on tool:", "one name"),
        ("set quorum 2 #a #b", "one name"),
        ("set escalate 10m", "people or groups"),
        ("set retention 1h", "at least 1 day"),
        ("set retention 9d #ops", "whole workspace"),
        ("set quorum 2 tool:a\u200bb", "invisible"),
        ("unset timeout 5m", "takes no value"),
        pytest.param("set " * 501, "2,000 characters", id="long"),
    ],
)
def test_a_bad_command_is_told_why(text, cause):
    with pytest.raises(Refused, match=cause):
        parse(text)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_in_an_error_is_a_valid_command(name):
    assert parse(f"set {name} {EXAMPLES[name]}").rule.name == name


WORDS = st.sampled_from(["#", "#a", "tool:", "tool:[", "<@", ">", "@a", "never", "on", "2", "1.", "h", "y", "9" * 30])


@times_the_examples(3)
@given(st.sampled_from(list(EXAMPLES)), st.lists(WORDS | st.text(max_size=5), max_size=5), st.sampled_from(["", " "]))
def test_any_command_is_parsed_or_refused(name, words, between):
    for text in (f"set {name} {between.join(words)}", between.join(words)):
        with suppress(Refused):
            rule = parse(text).rule
            assert rule.seconds is None or rule.seconds >= 1
            assert rule.matches("elsewhere", "tool") in (rule.channel is None, False)


def test_the_most_specific_rule_wins_in_any_order():
    scopes = [("C1", "d*"), (None, "drop_*"), (None, "d*"), ("C1", None), (None, None)]
    rules = [Rule("timeout", channel, tool) for channel, tool in scopes]
    elsewhere = [Rule("timeout", "C2", "drop_table"), Rule("timeout", "C1", "drop")]
    for best in range(len(rules)):
        for order in permutations(rules[best:]):
            assert Policy([*order, *elsewhere]).applying("C1", "Drop_Table") == {"timeout": rules[best]}


def test_an_exact_name_wins_and_then_the_pattern_with_most_literal_characters():
    rules = [Rule("timeout", tool=each) for each in ("read_db", "*read_db*", "read_*", "r??????", "********")]
    for best in range(len(rules)):
        for order in permutations(rules[best:]):
            assert Policy(order).applying("C1", "read_db") == {"timeout": rules[best]}


def test_a_bracket_in_a_pattern_is_a_letter():
    rule = parse("set quorum 2 tool:deploy[prod]*").rule
    assert [rule.matches("C1", tool) for tool in ("deploy[prod]", "deploy[prod]x", "deployp")] == [True, True, False]


def test_two_patterns_overlap_when_some_name_fits_both():
    def words(letters, longest):
        return ["".join(each) for size in range(1, longest + 1) for each in product(letters, repeat=size)]

    rules = [Rule("timeout", tool=pattern) for pattern in words("ab?*", 3)]
    names = {rule: {name for name in words("ab", 6) if rule.matches(None, name)} for rule in rules}
    assert [pair for pair in product(rules, rules) if overlap(*pair) == names[pair[0]].isdisjoint(names[pair[1]])] == []


def test_the_highest_quorum_and_any_self_approval_off_always_hold():
    broad = [Rule("quorum", count=3), Rule("self-approval", on=False)]
    narrow = [Rule("quorum", "C1", "x", count=1), Rule("self-approval", "C1", "x", on=True)]
    assert set(Policy(broad + narrow).applying("C1", "x").values()) == set(broad)


PEOPLE = ["U1", "U2", "U3", "U4"]
GROUPS = {"S1": {"U1", "U2"}, "S2": {"U2", "U3"}, ADMINS: {"U1", "U4"}}


class Team(Directory):
    async def members(self, id):
        return frozenset(GROUPS.get(id, {id}))

    async def person(self, id):
        return Person(id, id, admin=id in GROUPS[ADMINS])

    async def place(self, ask, client):
        return Place(channel="C1", meeting=ask.meeting)


def names(pool, least=1):
    return st.lists(st.sampled_from(pool), min_size=least, max_size=least + 2).map(tuple)


def rules_named(name, **values):
    scope = {"channel": st.sampled_from([None, "C1", "C2"]), "tool": st.sampled_from([None, "d*", "drop", "x"])}
    return st.builds(Rule, name=st.just(name), **scope, **values)


SECONDS = st.none() | st.sampled_from([30, 600, 9000])
RULES = st.lists(
    rules_named("timeout", seconds=SECONDS)
    | rules_named("meeting-timeout", seconds=SECONDS)
    | rules_named("approvers", people=names([*PEOPLE, "S1", "S2"]))
    | rules_named("quorum", count=st.integers(1, 2))
    | rules_named("self-approval", on=st.booleans())
    | rules_named("auto-approve", on=st.booleans()),
    min_size=3,
    max_size=8,
)
ASKS = st.builds(
    Ask,
    tool=st.sampled_from(["drop", "DROP"]),
    timeout_s=SECONDS,
    approvers=st.none() | names([*PEOPLE, *GROUPS]),
    exclude=st.just(()) | names(PEOPLE, 0),
    quorum=st.none() | st.integers(1, 2),
    auto_approvable=st.booleans(),
    meeting=st.sampled_from([None, "m1"]),
    requester=st.none() | st.sampled_from(PEOPLE),
)


@times_the_examples(3)
@given(RULES, ASKS)
async def test_a_caller_never_loosens_an_admins_rule(rules, ask):
    team, holds = Team(), Policy(rules).applying("C1", "drop")
    gate = Gate(None, team, DirectAnswers())
    gate.rules._rules = dict(enumerate(rules))
    try:
        request = await gate.preview(ask)
    except Refused:
        return
    terms = request.terms
    able = {
        id
        for id in PEOPLE
        if (await team.permissions(id, request)).why_cannot_vote(request, "yes", request.created_at) is None
    }
    assert len(able) >= terms.quorum >= holds.get("quorum", Rule("quorum")).count
    assert able.isdisjoint(ask.exclude)
    if "approvers" in holds:
        assert able <= await team.everyone(holds["approvers"].people)
    if "self-approval" in holds and not holds["self-approval"].on:
        assert ask.requester not in {*able, None}
    for name in ("timeout", "meeting-timeout") if ask.meeting else ("timeout",):
        if name in holds and holds[name].seconds:
            assert terms.timeout_s <= holds[name].seconds
    if terms.auto:
        assert (holds["auto-approve"].on, ask.auto_approvable, terms.quorum) == (True, True, 1)


async def test_each_change_to_a_rule_holds_for_the_next_ask(gate):
    timeouts = [(await submit(gate)).terms.timeout_s]
    for line in ("set timeout 1m", "set timeout 2m", "unset timeout"):
        await gate.rules.change(parse(line).rule, by="U1", via="typed", remove=line.startswith("unset"))
        timeouts.append((await submit(gate)).terms.timeout_s)
    assert timeouts == [900, 60, 120, 900]


def test_a_pattern_longer_than_any_tools_name_is_refused():
    with pytest.raises(Refused, match="at most 200"):
        parse(f"set quorum 2 tool:{'x' * 201}")


@pytest.mark.parametrize("name", [" {}", "{} ", "\u200b{}", "{}\ufeff", "{}\u3164", "{}\u2800"])
def test_a_stray_character_in_a_tools_name_passes_no_deny_and_meets_no_allow(name):
    policy = Policy([Rule("deny", tool="drop_table"), Rule("allow", tool="search")])
    assert [policy.judge(Action(name.format(tool), {})).verdict for tool in ("drop_table", "search")] == ["deny", "ask"]
