"""`sayso rules`, against a running server."""

import asyncio
import json
from datetime import timedelta

import pytest
from click.testing import CliRunner

from sayso.bot.api import limits
from sayso.cli import sayso as command
from tests.api.support import ENV, Http, secret
from tests.cli.terminal import run
from tests.docs import examples
from tests.support import next_card, reply
from tests.team.support import events

RULES = """\
deny tool:drop_* because "Use a migration."
allow tool:refund when args.amount < 100
set approvers @sre bob@example.com tool:refund when args.amount > 1000
allow command:read-only
set channel #deploys client:other
set timeout 90 min #ops
"""


@pytest.fixture
def rules(http):
    async def run(*arguments, typed=None, who="root"):
        env = {"SAYSO_URL": http.url, "SAYSO_TOKEN": secret(who)}
        return await asyncio.to_thread(CliRunner().invoke, command, ["rules", *arguments], input=typed, env=env)

    return run


async def test_a_file_is_applied_audited_and_exported_with_ids(rules, bot, http):
    assert "No rule is set" in (await rules()).stderr
    applied = (await rules("apply", "-", typed=RULES.encode("utf-16"))).stdout
    assert "+ set channel #deploys client:other\n" in applied
    assert applied.endswith("Applied 6 rules: 6 added, 0 changed, 0 removed.\n")
    assert "set approvers @sre @bob tool:refund" in (await rules(who="auditor")).stdout
    listed = (await http.get("/v1/rules", who="auditor")).json["rules"]
    for scope, value in [("client", "other"), ("command", "read-only"), ("when", "args.amount < 100")]:
        assert value in [each[scope] for each in listed]

    exported, before = (await rules("export", who="auditor")).stdout, set(bot.gate.rules)
    assert "# SSRE is @sre, UBOB is @bob\nset approvers @SSRE @UBOB tool:refund" in exported
    assert (await rules("apply", "-", typed=exported)).stdout.endswith("Applied 6 rules: no difference.\n")
    assert [each.via for each in await events(bot, "rule")] == ["api:root"] * 6

    changed = (await rules("apply", "-", typed="set timeout 5m #ops\nset remind 10m")).stdout
    assert "- set timeout 1 hour and 30 minutes #ops\n+ set timeout 5 minutes #ops\n" in changed
    assert "\n! set remind 10 minutes: " in changed
    assert "history is deleted" in (await rules("apply", "-", "--dry-run", typed="set retention 7 days")).stdout
    assert changed.endswith("1 added, 1 changed, 5 removed.\n")
    assert "unset allow command:read-only" in [each.detail for each in await events(bot, "rule")]
    await rules("apply", "-", typed=exported)
    assert set(bot.gate.rules) == before
    assert (await rules("export")).stdout == exported


async def test_an_id_never_means_a_channel_or_a_person_with_that_name(bots, slack):
    slack.add_channel("CDECOY", "cops")
    slack.add_user("UDECOY", "ubob")
    bot = await bots.start(env=ENV)
    await Http(bot.url).post("/v1/rules/apply", {"text": "set approvers @UBOB #COPS"}, who="root")
    assert [(rule.people, rule.channel) for rule in bot.gate.rules] == [(("UBOB",), "COPS")]


async def test_a_bad_or_empty_file_changes_nothing(rules, bot):
    await rules("apply", "-", typed=RULES)
    bad = await rules("apply", "-", typed="allow tool:a\nset approvers @nobody\n" + "set quorum 2 #nowhere\n" * 30)
    assert (bad.exit_code, bad.stdout) == (1, "")
    assert [each.split(": ")[1] for each in bad.stderr.splitlines()[:-1]] == [f"Line {n}" for n in range(2, 33)]
    assert "--allow-empty" in (await rules("apply", "-", typed="# nothing\n")).stderr
    assert "role admin" in (await rules("apply", "-", typed="allow tool:*", who="auditor")).stderr
    assert len(bot.gate.rules) == 6
    assert "6 removed" in (await rules("apply", "-", "--allow-empty", typed="")).stdout


async def test_a_file_may_be_larger_than_other_bodies_and_looks_a_channel_up_once(rules, bot, slack):
    text = "".join(f"# {'x' * 10_000}\nask tool:t{number} #ops\n" for number in range(200))
    assert "200 added" in (await rules("apply", "-", typed=text)).stdout
    assert sum(call.method == "conversations.info" for call in slack.calls) < 5


async def test_only_an_admin_sees_a_secret_in_a_rule(rules, http):
    line = 'deny command:"mysql -phunter2"'
    shown = [await rules("apply", "-", typed=line), await rules("--json"), await rules("export", who="auditor")]
    assert not [each for each in shown if "hunter2" in each.output]
    assert "role admin" in str(shown[-1].exception)
    assert (await rules("export")).stdout == f"{line}\n"


async def test_a_dry_run_takes_an_edit_as_a_no_to_what_was_asked(rules, bot, http, slack):
    path = await http.ask(tool="refund", args={"amount": 5}, editable=["amount"])
    await reply(slack, "UALICE", await next_card(slack), "edit amount=4")
    await next_card(slack, 1)
    assert await http.decide(path) == "outdated"
    assert await http.decide(path, code=(await http.get(path)).json["code"]) == "ok"
    waited = (await http.post(f"{path}/wait", {"holder": "h"})).json
    assert (waited["granted"], waited["changes"], waited["edits"][0]["by"]) == (True, {"amount": 4}, "UALICE")
    shown = (await rules("apply", "-", "--dry-run", typed=RULES)).stdout
    assert 'refund {"amount": 5}' in shown
    assert "No from @alice (UALICE): Its arguments were edited." in shown


async def test_a_dry_run_replays_what_people_refused_and_changes_nothing(rules, bot, http, slack, monkeypatch):
    async def refund(amount, *verdicts, **more):
        path = await http.ask(tool="refund", args={"amount": amount, **more})
        for verdict in verdicts:
            await http.decide(path, verdict, reason="not this one" if verdict == "no" else None)
        return path.rpartition("/")[2]

    monkeypatch.setattr(limits, "HISTORY_BATCH", 2)
    stopped = await refund(4)
    await reply(slack, "UALICE", await next_card(slack), "stop")
    await slack.until(lambda: not bot.gate.pending())
    denied, vetoed = await refund(1, "no", password="hunter2"), await refund(2, "yes", "no")
    await refund(3, "yes"), await refund(500, "no"), await http.decide(await http.ask(tool="drop_table"))

    shown = (await rules("apply", "-", "--dry-run", typed=RULES)).stdout
    assert "Of 6 requests in the last 30 days, these rules would have allowed 4, denied 1 and asked about 1." in shown
    assert "denied 1 that a person approved" in shown
    assert [each.split()[3] for each in shown.splitlines() if " refund {" in each] == [vetoed, denied, stopped]
    assert shown.count("No from @alice (UALICE): not this one") == 2
    assert "hunter2" not in shown

    async def replay(text):
        return json.loads((await rules("apply", "-", "--dry-run", "--json", typed=text)).stdout)["replay"]

    assert (await replay(RULES))["with_secrets"] == 1
    later = (await bot.gate.get(denied)).created_at + timedelta(days=30)
    monkeypatch.setattr("sayso.bot.api.history.now", lambda: later)
    assert (await replay(RULES))["requests"] == 5
    monkeypatch.setattr(limits, "HISTORY", 3)
    assert "stopped at its limit" in (await rules("apply", "-", "--dry-run", typed=RULES)).stdout
    assert (list(bot.gate.rules), await events(bot, "rule")) == ([], [])


async def test_a_dry_run_says_the_same_of_a_right_and_a_wrong_guess_at_a_secret(rules, http):
    await http.ask(args={"password": "hunter2"})
    line = 'allow tool:deploy when args.password.startsWith("{}") || args.missing > 1'
    right, wrong = [
        (await rules("apply", "-", "--dry-run", typed=line.format(each))).stdout for each in ("hunt", "zzzz")
    ]
    assert "args.missing" in wrong.split("\n! ")[1]
    assert right.replace("hunt", "zzzz") == wrong


async def test_a_trial_stores_nothing_and_agrees_with_a_real_ask(rules, bot, http):
    await rules("apply", "-", typed=RULES)
    cases = [
        ("allow", "ci", "refund", {"amount": 50}, None),
        ("ask", "ci", "refund", {"amount": "50"}, None),
        ("ask", "other", "refund", {"amount": 5000}, None),
        ("deny", "ci", "drop_table", {}, None),
        ("allow", "ci", "Bash", {"line": "ls | wc -l"}, "line"),
        ("ask", "ci", "Bash", {"line": "ls > x"}, "line"),
    ]
    tried = []
    for verdict, client, tool, args, shell in cases:
        flags = ["--args", json.dumps(args), "--client", client, *(["--shell", shell] if shell else [])]
        done = await rules("test", tool, *flags, "--json", "--expect", verdict, who="auditor")
        assert done.exit_code == 0, done.output
        tried.append(json.loads(done.stdout))
    assert await bot.service.store.page() == []
    for (verdict, client, tool, args, shell), trial in zip(cases, tried, strict=True):
        real = (await http.get(await http.ask(client, tool=tool, args=args, shell=shell), who=client)).json
        assert real["status"] == {"allow": "approved", "ask": "pending", "deny": "denied"}[verdict]
        same = ["channel", "quorum", "approvers" if verdict == "ask" else "reason"]
        assert [trial[each] for each in same] == [real[each] for each in same]


async def test_a_trial_says_how_it_read_each_value_and_when_text_gets_another_answer(rules):
    await rules("apply", "-", typed=RULES)
    small = await rules("test", "refund", "--arg", "amount=50", "--arg", "note=007")
    for part in ("allowed", "allow tool:refund when", "amount = 50 (a number)", 'note = "007" (text)'):
        assert part in small.stdout
    assert "sends every value as text, and gets another answer: a person is asked" in small.stderr
    large = await rules("test", "refund", "--arg", "amount=5000", "--expect", "allow")
    for part in ("@sre (SSRE), @bob (UBOB)", "#ops (COPS)", "1 hour and 30 minutes"):
        assert part in large.stdout
    assert (large.exit_code, large.stderr) == (1, "sayso: Expected allow, but the verdict is ask.\n")
    assert "command:read-only" in (await rules("test", "--command", "true")).stdout
    assert "undeliverable" in (await rules("test", "x", "--channel", "#nowhere")).stdout
    for wrong in ([], ["x", "--shell", "missing"], ["--command", "ls", "--arg", "command=x"], ["x", "--arg", "a"]):
        assert (await rules("test", *wrong)).exit_code == 2


async def test_suggestions_can_be_applied_and_leave_out_what_was_once_held(rules, bot, http, slack):
    assert "# Nothing to suggest" in (await rules("suggest")).stdout
    held = await http.ask(tool="restart")
    card = await next_card(slack)
    await reply(slack, "UALICE", card, "hold off")
    await slack.until(lambda: bot.gate.pending()[0].holds)
    await http.decide(held)
    assert (await http.get(held)).json["status"] == "approved"
    for tool in ("restart", "search") * 2:
        await http.decide(await http.ask(tool=tool))
    suggested = (await rules("suggest", "--approvals", "2", who="auditor")).stdout
    assert "# Approved 2 times by 1 person" in suggested
    assert (await rules("apply", "-", typed=suggested)).stdout.startswith("+ allow tool:search client:ci\nApplied 1 ")


@pytest.mark.usefixtures("shell")
async def test_the_manuals_examples_run(bot, tmp_path):
    done = await run("set -e\n" + "".join(examples("docs/rules-as-code.md", "sh")), cwd=tmp_path)
    assert done.status == 0, done.err
    assert (len(bot.gate.rules), done.out.count("a person is asked")) == (1, 1)


async def test_a_file_and_a_command_are_audited_in_the_same_words(rules, bot, slack):
    await slack.command("UALICE", "COPS", "set approvers @sre tool:a #ops")
    await slack.command("UALICE", "COPS", "unset approvers tool:a #ops")
    await rules("apply", "-", typed="set approvers @sre tool:a #ops")
    await rules("apply", "-", "--allow-empty", typed="")
    line = "set approvers @SSRE tool:a #COPS"
    assert [each.detail for each in await events(bot, "rule")] == [line, f"unset {line}"] * 2


async def test_only_an_admin_sees_a_secret_in_the_list_of_rules(bot, slack):
    token = "xoxb-1234567890-abcdefghijkl"
    await slack.command("UALICE", "COPS", f'deny tool:a when args.token == "{token}"')
    await slack.command("UALICE", "COPS", f'set quorum 1 command:"deploy {token}"')
    shown = [await slack.command(user, "COPS", "rules") for user in ("UALICE", "UBOB")]
    assert [(each.count(token), each.count("[masked]")) for each in shown] == [(2, 0), (0, 2)]
