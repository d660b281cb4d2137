"""What `sayso rules suggest` makes of a history."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.gate.policy.commands import parse
from sayso.gate.policy.policy import Policy
from sayso.gate.policy.replay import Past
from sayso.gate.policy.suggestions import Suggestions
from sayso.gate.request import Request, Terms
from tests.properties import times_the_examples

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def call(tool, args=None, *, no=False, held=False, **fields):
    fields = {"client": "ci", "status": "approved", "cause": "person", "terms": Terms(approvers=("U1",))} | fields
    request = Request(id="1", code="A2B3", tool=tool, args_json=json.dumps(args or {}), created_at=NOW, **fields)
    return Past(request, stopped_by="U1" if no else None, held=held)


def bash(command, **more):
    return call("Bash", {"command": command}, shell="command", **more)


def five(tool, name, template):
    return [call(tool, {name: template.format(number)}) for number in range(5)]


def suggested(history, rules=()):
    suggestions = Suggestions(Policy(parse(each).rule for each in rules))
    for past in history:
        suggestions.add(past)
    return [each.line for each in suggestions.found(5) if each]


READS = [bash(each) for each in ("ls", "git status", "cat a | wc -l", "cd x && ls", "grep -r a .")]
TESTS = [bash(f"pytest -k t{number}") for number in range(5)]
READ_ONLY, PYTEST = "allow tool:bash command:read-only client:ci", 'allow tool:bash command:"pytest *" client:ci'


@pytest.mark.parametrize(
    ("history", "lines"),
    [
        (five("shop_search", "query", "red {}"), ["allow tool:shop_search client:ci"]),
        (READS + TESTS, [READ_ONLY, PYTEST]),
        ([*READS, bash("cd x && rm -rf y", no=True), bash("echo a > b", no=True)], [READ_ONLY]),
        ([*READS, *TESTS, bash("cat .env", no=True)], [PYTEST]),
        ([*READS, *TESTS, bash("pytest --lf > log", held=True)], [READ_ONLY]),
        ([bash("git push origin main")] * 5, ['allow tool:bash command:"git push origin main" client:ci']),
        ([call("deploy", {"env": "staging"})] * 5, ['allow tool:deploy client:ci when args.env == "staging"']),
        (
            [call("refund", {"order": 100 + n, "amount": 10 * n}) for n in range(5)],
            ["allow tool:refund client:ci when args.amount >= 0 && args.amount <= 40"],
        ),
        ([call("ping", client=None)] * 5, ['allow tool:ping when client == ""']),
    ],
)
def test_what_people_always_approved_is_suggested_narrowly(history, lines):
    assert suggested(history) == lines
    policy = Policy(parse(each).rule for each in lines)
    assert any(policy.judge(past.action).verdict == "allow" for past in history)
    assert all(policy.judge(past.action).verdict == "ask" for past in history if past.stopped_by or past.held)
    assert suggested(history, lines) == []


@pytest.mark.parametrize(
    "history",
    [
        [call("ping")] * 4,
        [call("ping")] * 4 + [call("ping", client="other")],
        [call("ping")] * 9 + [call("PING", no=True)],
        [call("ping")] * 9 + [call("ping", held=True)],
        [call("ping", cause="rule")] * 5,
        [call("ping", status="denied", cause="expired")] * 5,
        [call("ping", terms=Terms(approvers=("U1",), chosen=True))] * 5,
        *([call(tool)] * 5 for tool in ("*", "a?", "a b", 'a"', "a,b", "ask", "run", "Bash", "Write", "dropTable")),
        [call("remote", {"command": "ls"})] * 5,
        [bash(f"rm -r build{number}") for number in range(5)],
        *([bash(each)] * 5 for each in ("rm *", "sudo ls", "ls $(x)", "mysql -phunter2", "x " + "y" * 300)),
        five("refund", "amount", "{}"),
        five("fetch", "url", "https://example.com/{}"),
        five("warehouse", "query", "select {} from t"),
    ],
)
def test_nothing_is_suggested_without_evidence_or_a_narrow_line(history):
    assert suggested(history) == []


@pytest.mark.parametrize("rule", ["ask tool:ping", "deny tool:p*", "set quorum 2", "allow tool:*"])
def test_nothing_is_suggested_that_a_rule_settles(rule):
    assert suggested([call("ping")] * 5, [rule]) == []


@times_the_examples(0.5)
@given(st.text("ab *?'\"\\#“\n<&|", min_size=1, max_size=6))
def test_a_callers_text_never_widens_a_line(text):
    for approved, other in [
        (call(text), call("other")),
        (call("t", {text: 1}), call("t", {text: 2})),
        (bash(["tool", text]), bash(["tool", "other"])),
        (call("t", {"x": text}), call("t", {"x": "other"})),
    ]:
        for line in suggested([approved] * 5):
            policy = Policy([parse(line).rule])
            assert (policy.judge(approved.action).verdict, policy.judge(other.action).verdict) == ("allow", "ask")
