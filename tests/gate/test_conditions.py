import json
import subprocess
import sys

import cel
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.gate.errors import Refused
from sayso.gate.policy.conditions import Condition, Facts, Undecided
from tests.docs import examples
from tests.gate.test_docs import table


def answer(source, requester="U1", **args):
    result = Condition(source).holds(Facts(args, "refund", "support", requester))
    return result.why if isinstance(result, Undecided) else result


@pytest.mark.parametrize(
    ("source", "a", "expected"),
    [
        ("args.a < 100", 99.5, True),
        ("100 > args.a", 100, False),
        ("args.a == 100.0", 100, True),
        ("args.a * 1.5 + 1 == 4", 2, True),
        ("args.a / 100 <= 100", 10099, False),
        ("-args.a % 3 == -1", 7, True),
        ("args.a > 1000", 10**400, True),
        ("args.a == 18446744073709551616", 2**64 + 1, False),
        ("args.a > 9007199254740992.0", 2**53 + 1, True),
        ("args.a + 1 > args.a", 2**63 - 1, True),
        ("args.a", True, True),
        ("!!args.a", False, False),
        ("args.a == null", None, True),
        ("args.a != null", [], True),
        ("args.a in [null, 1]", 2, False),
        ("null in args.a", [1], False),
        ("args.a in [100, '100']", "100", True),
        ("'k' in args.a", {"k": 1}, True),
        ("args.a == {'k': [1, 'x']}", {"k": [1.0, "x"]}, True),
        ("args.a == [1]", [1, 2], False),
        ("has(args.b) && args.b > 1000", 1, False),
        ("args.b > 1 || args.a == 1", 1, True),
        ("args.b > 1 && args.a == 2", 1, False),
        ("(has(args.b) ? args.b : args.a) < 5", 1, True),
        ("args.a > 1 ? false : true", 1, True),
        ("double(args.a) < 100", "99.5", True),
        ("int(args.a) == 7 && string(int(args.a)) == '7'", "07", True),
        ("type(args.a) == string", 5, False),
        ("size(args.a) == 1 && args.a.size() == 1", "é", True),
        ("args.a.lowerAscii().startsWith('prod_')", "PROD_x", True),
        ("args.a.endsWith('.py') && !args.a.contains('..')", "../x.py", False),
        (r"args.a.matches(r'^\d+$')", "12\n", False),
        (r'args.a.matches("^\\d+é$")', "12é", True),
        ("args.a.all(x, x.n < 5)", [{"n": 1}, {"n": 5}], False),
        ("args.a.exists(x, x.exists(x, x == 2))", [[1], [2]], True),
        ("args.a.exists_one(k, args.a[k] == 1)", {"x": 1, "y": 2}, True),
        ("args.a.filter(x, x > 1).map(x, x * 2) == [4, 6]", [1, 2, 3], True),
        ("args.a.map(x, x > 1)[1] && [args.a[0], 5].all(x, x < 6)", [1, 2], True),
        ("args['a'][0] + '!' == 'x!'", ["x"], True),
        ("duration(args.a) < duration('1h')", "30m", True),
        ("timestamp(args.a) - duration('1h') < timestamp('2027-01-01T00:00:00Z')", "2027-01-01T00:30:00Z", True),
        ("tool == 'refund' && client == 'support' && requester == 'U1' // a note", 0, True),
        ("args.a < 100", "50", "args.a is text, where the rule compares numbers"),
        ("100 > args.a", True, "args.a is true or false, where the rule compares numbers"),
        ("args.a != 100", "100", "args.a is text, where the rule compares numbers"),
        ("!(args.a == 1)", True, "args.a is true or false, where the rule compares numbers"),
        ("!(args.a in [100])", "100", "args.a is text, where the rule compares numbers"),
        ("!('x' in args.a)", "x", "args.a is text, where the rule needs a list or a map"),
        ("!(1 in args.a)", ["1"], "an item of args.a is text, where the rule compares numbers"),
        ("args.a != 'prod'", ["prod"], "args.a is a list, where the rule compares text"),
        ("args.a != 'prod'", None, "args.a is null, where the rule compares text"),
        ("args.a != [1, 2]", [0, "2"], "an item of args.a is text, where the rule compares numbers"),
        ("args.a[0] != args.a[1]", [1, "1"], "args.a[0] is a number, where the rule compares text"),
        ("args.a.all(x, x.n != 1)", [{"n": "1"}], "args.a[…].n is text, where the rule compares numbers"),
        ("args.a.filter(x, x == 1) == []", ["1"], "args.a[…] is text, where the rule compares numbers"),
        ("args.a != 1", float("nan"), "args.a is not a number, where the rule compares numbers"),
        ("!(double(args.a) > 100)", "NaN", "args.a is not something that double() can read"),
        ("double(args.a) < 100", "-1e999", "args.a is not something that double() can read"),
        *(
            ("duration(args.a) < duration('1h')", text, "args.a is not something that duration() can read")
            for text in ("soon", "1m30d", "1m 900h", "NaNh", "900h-900h")
        ),
        ("timestamp(args.a) == null", "2020-06-30T23:59:60Z", "args.a is not something that timestamp() can read"),
        ("args.a + 0.5 > args.a", 2**60, "args.a + 0.5 is too large to work out"),
        ("args.a * 2 < 9", "1", "args.a is text and 2 is a number, which `*` cannot combine"),
        ("1 / args.a < 9", 0, "the rule divides by args.a, and cannot"),
        ("args.a", "true", "args.a is text, where the rule needs true or false"),
        ("args.a.startsWith('x')", 5, "args.a is a number, where the rule needs text"),
        ("!has(args.a.b)", "b", "args.a is text, where the rule needs a map"),
        ("(args.b > 1 || true) && args.c > 1", 0, "args.c is missing"),
        ("args[args.a] == 1", "hunter2", "args[args.a] is missing"),
        ("args.a[-1] == 1", [1], "args.a[-1] is missing"),
        ("args.a.contains('x')", "\ud800", "the condition cannot read these arguments"),
    ],
)
def test_answers(source, a, expected, caplog, capfd):
    result = answer(source, a=a)
    assert (result, type(result)) == (expected, type(expected))
    assert (caplog.text, capfd.readouterr().err) == ("", "")


def test_a_missing_requester_is_undecided_and_that_is_no_bool():
    assert answer("requester != 'U2'", requester=None) == "requester is missing"
    with pytest.raises(TypeError):
        bool(Undecided("why"))


@pytest.mark.parametrize(
    ("source", "position", "words"),
    [
        ("", 1, "ends where a value"),
        ("args.a <", 9, "ends where a value"),
        ("(args.a < 1", 12, "`)`"),
        ("args.a == 'x", 11, "never closed"),
        ("amount < 100", 1, "`args.amount`"),
        ("args.env == prod", 13, '`"prod"`'),
        ("arg.a < 1", 1, "`args`"),
        ("args.a.all(x, true) && x", 24, "`x` is not known"),
        ("args.a = 1", 8, "`==`"),
        ("args.a and args.b", 8, "`&&`"),
        ("args.a OR args.b", 8, "`||`"),
        ("not args.a", 1, "`!`"),
        ("args.a not in [1]", 8, "`!(a in b)`"),
        ("args.a == True", 11, "`true`"),
        ("args.a < $100", 10, "number alone"),
        ("args.a < 1,500", 10, "`1500`"),
        ("args.a in [1,000]", 12, "`1000`"),
        ("args.a < 1e999", 10, "too large"),
        (r"args.a.matches('\d')", 16, "backslash"),
        ("args.a.startswith('x')", 8, "startsWith"),
        ("len(args.a) < 1", 1, "size("),
        ("guard(0, [])", 1, "no function"),
        ("args.a.contains()", 8, "not used that way"),
        ("has(requester)", 1, "needs a field"),
        ("args.a + 1", 1, "is a number"),
        ("args.a + args.b", 1, "never true or false"),
        ("args.a ? 1 : 'x'", 1, "never true or false"),
        ("(args.a < 1,500)", 11, "`1500`"),
        ("tool", 1, "is text"),
        ("true < 100", 6, "never be decided"),
        ("tool != 5", 6, "never be decided"),
        ("tool in [5]", 1, "is text"),
        ("1 < args.a < 5", 12, "`&&`"),
        ("'x' in tool", 5, "contains"),
        ("args.a == string", 11, "type("),
        ("args.a / 0 < 1", 8, "zero"),
        ("duration(args.a) < duration('soon')", 29, "duration()"),
        ("args.a.matches(args.b)", 16, "cost"),
        ("args.a.matches('(')", 16, "missing )"),
        ("args.a.matches('.{900}')", 16, "too costly"),
        pytest.param("true" + " " * 2000, 2001, "2,000 characters", id="long"),
        pytest.param("(" * 900 + "true" + ")" * 900, 22, "nested", id="brackets"),
        pytest.param("!" * 1900 + "true", 1880, "nested", id="signs"),
        pytest.param("1" + "+1" * 900 + "> 1", 42, "nested", id="sum"),
        pytest.param("args" + ".a" * 900, 46, "nested", id="fields"),
    ],
)
def test_refusals(source, position, words):
    with pytest.raises(Refused, match=f"^At character {position} of") as refused:
        Condition(source)
    assert words in str(refused.value)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("args.a > 1000", True),
        ("args.a <= -1.5", False),
        ("1000 <= args['a'].b", True),
        ("(1000 > args.a)", False),
        ("has(args.a) && args['a'] >= 1", True),
        ("!has(args.a) || args.a < 1", False),
        ("has(args.b) && args.a > 1", None),
        ("args.a > 1 && args.a < 5", None),
        ("args.a == 1", None),
        ("args.a > args.b", None),
        ("args.a > 'x'", None),
        ("size(args.a) > 1", None),
    ],
)
def test_a_plain_threshold_knows_its_answer_for_a_huge_number(source, expected):
    assert Condition(source).for_a_huge_number is expected


def test_names_are_the_variables_that_are_read():
    assert Condition("args.client.exists(tool, tool == requester)").names == {"args", "requester"}


VALUES = {
    "number": st.sampled_from([0, 1, 1.0, 100, 2**70]),
    "text": st.sampled_from(["", "1", "100", "true", "hunter2"]),
    "bool": st.booleans(),
    "null": st.none(),
    "list": st.sampled_from([[], [1], ["1"]]),
    "map": st.sampled_from([{}, {"1": 1}]),
}
COMPARED = ["args.a", "args['a']", "args.list[0]", "[args.a][0]", "(args.yes ? args.a : args.a)"]
FORMS = ["{0} {1} {2}", "{2} {1} {0}", "[{0}].all(x, x {1} {2})", "{0} in [{2}]", "[{0}] == [{2}]"]
FORMS += ["size([{0}].filter(x, x {1} {2})) == 0", "({0} {1} {2} ? false : true)"]


def formulas(literals):
    operators = st.sampled_from(["==", "!=", "<", "<=", ">", ">="])
    comparisons = st.builds(str.format, st.sampled_from(FORMS), st.sampled_from(COMPARED), operators, literals)
    return st.recursive(
        comparisons | st.sampled_from(["args.yes", "false"]),
        lambda inner: st.builds(str.format, st.sampled_from(["!({})", "({} && {})", "({} || {})"]), inner, inner),
        max_leaves=4,
    )


FORMULAS = {"number": formulas(st.sampled_from(["1", "100.0"])), "text": formulas(st.sampled_from(["'a'", "'true'"]))}


@given(st.sampled_from(list(FORMULAS)), st.data())
def test_changing_a_values_type_never_gives_a_new_answer(kind, data):
    source, right = data.draw(FORMULAS[kind]), data.draw(VALUES[kind])
    before = answer(source, a=right, list=[right], yes=True)
    assert isinstance(before, bool)
    for wrong in (data.draw(values) for other, values in VALUES.items() if other != kind):
        after = answer(source, a=wrong, list=[wrong], yes=True)
        assert after is before or (isinstance(after, str) and "hunter2" not in after)


def joined(forms, *parts):
    return st.builds(str.format, st.sampled_from(forms), *parts)


SUMS = st.recursive(
    st.sampled_from(["args.n", "2", "-3", "0x10", "size(args.l)", "args.l[1]"]),
    lambda inner: joined(["{} + {}", "{} - {}", "{} * {}", "{} % 3", "({})", "-({})"], inner, inner),
    max_leaves=4,
)
TESTS = st.recursive(
    joined(["{} < {}", "{} >= {}", "{} != {}", "{} in [{}, 2]", "args.l.exists(x, x + {} > {})"], SUMS, SUMS),
    lambda inner: joined(["{} && {}", "{} || {}", "!({})", "({}) == ({})", "({} ? {} : {})"], inner, inner, inner),
    max_leaves=4,
)


@given(TESTS, st.integers(-9, 9))
def test_with_the_right_types_the_answer_is_the_librarys_own(source, n):
    assert answer(source, n=n, l=[1, 2]) is cel.evaluate(source, {"args": {"n": n, "l": [1, 2]}})


@given(TESTS, st.integers(0, 60), st.integers(0, 3), st.text("\"'\\()[]{}.,:?!-=<&r1e \n\0é\ud800", max_size=3))
def test_a_mistyped_condition_is_refused_or_runs(source, at, removed, added):
    try:
        result = answer(source[:at] + added + source[at + removed :], n=1, l=[1, 2])
    except Refused as refused:
        result = str(refused)
    assert result != "the condition cannot read these arguments"


LARGE = {"list": [0] * 30_000, "text": "ab" * 90_000, "n": 1}


@pytest.mark.parametrize(
    "source",
    [
        "args.list.all(x, args.list.all(y, args.list.all(z, x == z)))",
        "args.list.all(x, args.list.all(y, y == 'a') || true)",
        "args.list.all(x, !args.text.contains('c'))",
        "args.list.all(x, !(1 in args.list))",
        "size(args.list.map(x, x)) > 0",
        "args.text.matches('a[ab]{500}c')",
        "size([args.text]" + ".map(x, x + x + x + x)" * 12 + ") > 0",
        "[args.n]" + ".map(x, [x, x, x, x, x, x])" * 12 + ".all(x, x == x)",
    ],
    ids=lambda source: source[:40],
)
def test_costly_work_is_undecided_and_leaves_room_for_other_conditions(source):
    facts = Facts(LARGE, "", "", None)
    assert "more work" in Condition(source).holds(facts).why
    assert Condition("args.n == 1").holds(facts) is True


def test_conditions_share_one_budget_and_each_ask_has_its_own():
    def answers(source):
        condition, facts = Condition(source), Facts(LARGE, "", "", None)
        return [condition.holds(facts) for _ in range(500)]

    assert answers("args.n == 1 && size(args.list) > 5 && args.text.startsWith('a')") == [True] * 500
    searched = answers("args.text.contains('c')")
    assert (searched[0], type(searched[-1])) == (False, Undecided)
    assert searched == answers("args.text.contains('c')")


@pytest.mark.parametrize("form", ["!({})", "args.l.all(x, {})", "({} == true)", "(false || {})"])
def test_the_deepest_condition_that_is_accepted_runs(form):
    source = "args.a"
    for _ in range(19):
        source = form.format(source)
    assert answer(source, a=True, l=[1]) is (form != "!({})")
    with pytest.raises(Refused, match="20 levels"):
        Condition(form.format(source))


def test_everyday_conditions_give_an_answer_or_say_why_not():
    for source, args, expected in [
        ("args.amount < 100", {"amount": 99.5}, True),
        ('args.amount < 100 && args.currency == "EUR"', {"amount": 20, "currency": "USD"}, False),
        ('args.env in ["dev", "staging"]', {"env": "dev"}, True),
        ("has(args.amount) && args.amount > 1000", {}, False),
        ("args.coupon == null", {"coupon": None}, True),
        ("double(args.amount) < 100", {"amount": "50"}, True),
        ('args.to.lowerAscii().endsWith("@example.com")', {"to": "Ann@Example.com"}, True),
        ('args.branch.matches(r"^fix/\\d+$")', {"branch": "fix/12"}, True),
        ("args.items.all(item, item.price < 50)", {"items": [{"price": 5}, {"price": 80}]}, False),
        ('duration(args.ttl) <= duration("1h")', {"ttl": "30m"}, True),
        ("args.amount < 100", {}, "args.amount is missing"),
        ("args.amount != 100", {"amount": "100"}, "args.amount is text, where the rule compares numbers"),
        ('args.env != "prod"', {"env": ["prod"]}, "args.env is a list, where the rule compares text"),
        (
            "args.amount < args.limit",
            {"amount": "1000", "limit": "200"},
            "args.amount is a number written as text, which needs double() to be compared",
        ),
        ("double(args.amount) < 100", {"amount": "NaN"}, "args.amount is not something that double() can read"),
    ]:
        assert answer(source, **args) == expected, source


def test_the_manuals_examples_give_what_it_says():
    [rule] = examples("docs/conditions.md", "text")
    assert [answer(rule.split(" when ")[1].strip(), amount=each) for each in (-1, 50, 100)] == [False, True, False]
    for source, args in table("docs/conditions.md", "| Condition |"):
        assert answer(source, **json.loads(args)) is True, source


def test_the_budget_is_enough_for_a_long_list():
    assert answer("args.l.all(x, x.price < 5)", l=[{"price": 1}] * 3000) is True
    assert answer("size(args.l.filter(x, x.price < 5)) > 0", l=[{"price": 1}] * 1000) is True


def test_the_libraries_load_only_when_a_condition_is_compiled():
    code = "import sys, sayso.gate.policy.conditions; sys.exit(bool({'cel', 're2'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_text_can_be_trimmed_and_put_in_upper_case():
    assert answer("args.a.trim().upperAscii() == 'SELECT é'", a=" select é\n") is True


@pytest.mark.parametrize(
    ("source", "advice"),
    [("args.a < '100'", "Write `100` with no quotes"), ("'1.5' >= args.a", "`1.5`"), ("args.dry-run", '["dry-run"]')],
)
def test_a_likely_slip_is_refused_with_its_cure(source, advice):
    with pytest.raises(Refused) as refused:
        Condition(source)
    assert advice in str(refused.value)
