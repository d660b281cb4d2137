"""A rule as a line of text: how it is read, in the forms that people type and Slack delivers, and how it is written."""

import json
import re
import shlex
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sayso import Refused
from sayso.gate.commands.patterns import CommandPattern
from sayso.gate.policy.commands import Command, parse
from sayso.gate.policy.lines import line
from sayso.gate.policy.rules import VERDICTS, Rule
from tests.properties import times_the_examples

SMALL = Rule("allow", tool="refund", when="args.amount < 100")
DROP = Rule("deny", tool="drop_*", because="Use a migration.", when='args.name.startsWith("prod_")')
PUSH = Rule("ask", command="git push *")


def denial(**fields):
    return Rule("deny", tool="x", **fields)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("/sayso allow tool:shop_search_* client:Support", Rule("allow", tool="shop_search_*", client="support")),
        ("allow tool:refund when args.amount < 100", SMALL),
        ("\ufeffSet ALLOW for Tool: refund WHEN args.amount\u00a0< 100\r\n", SMALL),
        ("```\nallow tool:refund when args.amount < 100\n```", SMALL),
        ("allow `tool:refund` when `args.amount < 100`", SMALL),
        ("allow tool:refund\nwhen args.amount &lt; 100 // small ones", SMALL),
        ('deny tool:drop_* because "Use a migration." when args.name.startsWith("prod_")', DROP),
        ("deny because “Use a migration.” tool:drop_* when args.name.startsWith(“prod_”)", DROP),
        ('deny tool:drop_* because Use a migration. when args.name.startsWith("prod_”)', DROP),
        ("allow command:READ-ONLY", Rule("allow", command="read-only")),
        ("allow command:read_only, client:ci", Rule("allow", command="read-only", client="ci")),
        ('allow command:"pytest *" client:laptop', Rule("allow", command="pytest *", client="laptop")),
        *((f"ask command:{each}", PUSH) for each in ('"git  push *"', " ‘git push *’", "`git push *`", "'git push *'")),
        ('ask `command:"git push *"`', PUSH),
        ("ask command:“git commit -m ‘a b’”", Rule("ask", command="git commit -m 'a b'")),
        ('ask command:"echo when tool:x because a,b"', Rule("ask", command="echo when tool:x because a,b")),
        ('deny tool:x because "Ask #ops, when \\"sure\\""', denial(because='Ask #ops, when "sure"')),
        ("deny tool:x because ‘Don’t’", denial(because="Don't")),
        ('deny tool:x when args.a in ["#1, `“x”`", "&lt;"]', denial(when='args.a in ["#1, `“x”`", "&lt;"]')),
        ('deny tool:x because "a &amp; <http://b|b>"', denial(because="a &amp; <http://b|b>")),
        ('deny tool:x when args.a == r"\\" || args.b == "//"', denial(when='args.a == r"\\" || args.b == "//"')),
        ("deny tool:when #when", Rule("deny", "#when", "when")),
        ("deny when args.force", Rule("deny", when="args.force")),
        ("set approvers @fin when args.n > 9", Rule("approvers", people=("@fin",), when="args.n > 9")),
        ("set grants 30m command:git", Rule("grants", command="git", seconds=1800)),
        ("set grants off", Rule("grants")),
        ("set timeout=5m", Rule("timeout", seconds=300)),
        ("set channel #approvals client:ci", Rule("channel", client="ci", to="#approvals")),
        *(
            (f"set channel {each}", Rule("channel", "#ops", to="#a"))
            for each in ("#a #ops", "to #a in #ops", "for #ops to #a", "a #ops")
        ),
        *(
            (f"set escalate {each}", Rule("escalate", seconds=600, people=("carol",)))
            for each in ("10m carol", "carol 10 min", "to carol after 9 min 60 SECONDS")
        ),
    ],
)
def test_a_rule_reads_as_people_type_it(text, rule):
    assert parse(text) == Command("set", rule)


@pytest.mark.parametrize(
    ("delivered", "typed"),
    [
        ("ask tool:x when <http://args.id|args.id> &lt; 3 &amp;&amp; args.n &gt; 1", "args.id < 3 && args.n > 1"),
        ("ask tool:x when <http://args.name|args.name>.contains(“<http://a.io|a.io>”)", 'args.name.contains("a.io")'),
        ('ask tool:x when args.u == "<https://a.io/?b&amp;c>"', 'args.u == "https://a.io/?b&c"'),
        ('ask tool:x when args.to == "<mailto:a@b.io|a@b.io>"', 'args.to == "a@b.io"'),
        ('ask tool:x when args.to in ["<#C1|ops>", "<@U1|bo>", "<!here>"]', 'args.to in ["#ops", "@bo", "@here"]'),
        ('ask tool:x when args.to == "&lt;@U1&gt; &amp;lt;"', 'args.to == "<@U1> &lt;"'),
        ('ask command:"./<http://deploy.sh|deploy.sh> *"', "./deploy.sh *"),
        ("ask command:<http://deploy.sh|deploy.sh>", "deploy.sh"),
        ('ask tool:x because "Ask <!subteam^S1|@sre> in <#C1|ops> &gt; <@U1>"', "Ask @sre in #ops > @U1"),
    ],
)
def test_what_slack_did_to_free_text_is_undone(delivered, typed):
    rule = parse(delivered, from_slack=True).rule
    assert (rule.when or rule.command or rule.because) == typed


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("unset allow tool:refund when args.amount < 100", SMALL),
        (f"unset • `{line(DROP)}`", replace(DROP, because=None)),
        ("unset set approvers @Mary Ann tool:x #ops", Rule("approvers", "#ops", "x")),
        ("unset set channel #a #ops", Rule("channel", "#ops")),
        ("unset channel #ops", Rule("channel", "#ops")),
        ("unset channel", Rule("channel")),
    ],
)
def test_unset_takes_a_name_and_scope_or_a_whole_line(text, rule):
    assert parse(text) == Command("unset", rule)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("allow client:ci", "needs a `tool:` or a `command:`"),
        ("deny", "`deny tool:*`"),
        ('ask because "x"', "`ask tool:*`"),
        ("alow tool:x", "Did you mean `allow`"),
        ("timeout 5m", "Did you mean `set timeout`"),
        ("allow refund", "as in `tool:refund`"),
        ("allow read-only", "Write `command:read-only`"),
        ("allow tools:x", "Did you mean `tool:`"),
        ("allow tool:a,b", "one tool pattern"),
        ("allow tool:x @bob", "when requester =="),
        ("allow tool:x client:ci-*", "exact name of one token"),
        ("allow tool: client:ci", "one name after `tool:`"),
        ("allow tool:x args.n < 1", "Put `when` before"),
        ("allow tool:x if args.n < 1", "starts with `when`"),
        ("allow tool:x when", "needs a condition"),
        ("allow tool:x when args.n = 1", "At character 8 of the condition"),
        ("allow tool:x when args.n < 1 #ops", "Put `#channel` before"),
        ('deny tool:x when args.n < 1 because "no"', "Put `because` before"),
        ('deny tool:x when args.n == "a\nb"', "line break"),
        ('deny tool:x when args.n == "a\u202eb"', "invisible"),
        ('deny tool:x when args.to == "<#C1|>"', "replaced a #name"),
        ("deny command:rm -rf *", "several words in quotes"),
        ('deny command:"rm -rf *', "one pair of quotes"),
        ('deny command:"echo "a b""', "one pair of quotes"),
        ('deny command:"a | b"', "one command"),
        ("deny command:a command:b", "one `command:`"),
        ("deny because not here tool:x", "one pair of quotes"),
        pytest.param(f'deny tool:x because "{"x" * 501}"', "at most 500", id="long reason"),
        pytest.param(f"deny tool:x when {'x' * 20_000}", "over 20,000", id="long"),
        ('set quorum 2 because "x"', "only with `allow`"),
        ("set retention 9d when args.n > 1", "whole workspace"),
        ("set channel client:ci", "needs the #channel"),
        ("set channel in #ops", "needs the #channel"),
        ("set channel <@UBOB|bob>", "needs the #channel"),
        ("set timeout 30 min ops", "write `#ops` or `tool:ops`"),
        ("deny command:rm,dd", "several words in quotes"),
        pytest.param(f"deny tool:x when {'„' * 2001}", "at most 2,000", id="long condition"),
        ("set channel off", "`unset channel`"),
        ("set grants on", "a length of time, or `off`"),
        ("set escalate @carol", "needs a time"),
        ("set escalate 10 carol", "Give a unit"),
        ("set remind 5m <@UBOB|bob>", "takes no people"),
        ("set quorum 2 of @sre", "takes no people"),
        ("set approvers 2 of @sre", "`set quorum`"),
        ("set approvers <!here>", "`@here` is not a group"),
        ("rules when args.n > 1", "takes only"),
    ],
)
def test_a_bad_rule_is_told_why(text, cause):
    with pytest.raises(Refused, match=re.escape(cause)):
        parse(text, from_slack=True)


AWKWARD = [*"\"'`\\“”‘’#,<>&*? é", " when ", " because ", "tool:a", "command:", "&lt;", "<@U1>", "<http://a|a>", "//"]
TEXT = st.lists(st.sampled_from([*AWKWARD, "\\u0041", "word"]), min_size=1, max_size=6).map("".join)
PEOPLE = st.lists(st.sampled_from(["UBOB", "SSRE", "W012AB"]), min_size=1, unique=True).map(tuple)
SECONDS = st.integers(1, 30 * 86400).map(float)
SCOPE = {
    "channel": st.none() | st.just("COPS"),
    "tool": st.none() | st.from_regex(r"[a-z*?][a-z_.:/*?\[\]&<é-]{0,8}", fullmatch=True),
    "client": st.none() | st.sampled_from(["ci", "a.b@c-d"]),
    "command": st.none()
    | st.just("read-only")
    | TEXT.map(lambda text: CommandPattern(f"a {shlex.quote(text)} *").text),
    "when": st.none() | TEXT.map(lambda text: f"args.a == {json.dumps(text, ensure_ascii=False)} && args.n<1"),
}


def rules(*names, **value):
    return st.builds(Rule, st.sampled_from(names), **SCOPE, **value)


RULES = st.one_of(
    rules(*VERDICTS, because=st.none() | TEXT.map(lambda text: " ".join(text.split()) or None)).filter(
        lambda rule: rule.tool or rule.command
    ),
    rules("timeout", "meeting-timeout", "remind", "grants", seconds=st.none() | SECONDS),
    rules("approvers", people=PEOPLE),
    rules("escalate", people=PEOPLE, seconds=SECONDS),
    rules("quorum", count=st.integers(1, 50)),
    rules("self-approval", "auto-approve", on=st.booleans()),
    rules("channel", to=st.just("CDEPLOYS")),
    st.builds(Rule, st.just("retention"), seconds=st.integers(86400, 3650 * 86400).map(float)),
)


@times_the_examples(2)
@given(RULES)
def test_a_rules_line_gives_the_rule_back(rule):
    as_typed = replace(rule, channel=rule.channel and f"#{rule.channel}", to=rule.to and f"#{rule.to}")
    assert parse(line(rule)).rule == parse(escape(line(rule)), from_slack=True).rule == as_typed
    assert parse(f"unset {line(rule)}").rule.key == as_typed.key


@times_the_examples(2)
@given(st.lists(st.sampled_from([*AWKWARD, "deny ", "set ", "unset ", "channel ", "=", "args.a", "\n"]), max_size=9))
def test_any_text_is_refused_or_gives_a_rule_that_can_be_written(pieces):
    for text in ("".join(pieces), f"deny tool:x {''.join(pieces)}", f"set {''.join(pieces)}"):
        with suppress(Refused):
            assert line(parse(text, from_slack=True).rule).isprintable()
