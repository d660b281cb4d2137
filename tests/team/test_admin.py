"""One parser behind `/sayso`, `sayso admin` and `POST /v1/admin`; and the manual's examples."""

import re
import shlex

import pytest

from sayso import Refused
from sayso.bot.rules.overview import HELP
from sayso.cli.admin import as_one_line
from sayso.gate.policy.commands import parse
from sayso.gate.policy.rules import DEFAULTS, VERDICTS, Rule
from sayso.gate.store import RuleChange
from tests.api.support import secret
from tests.cli.terminal import finish, run, started
from tests.docs import examples
from tests.slack.scenes import answer
from tests.support import cards, closed, need, said
from tests.team.support import events, rule

WORDS = [
    "timeout 1h30m",
    "meeting-timeout 90s #ops",
    "approvers @sre, alice@example.com UBOB #deploys",
    "quorum 2 tool:drop_*",
    "Self Approval OFF",
    "remind 5 min",
    "escalate 10m @alice",
    "auto-approve on tool:read_*",
    "retention 365 days",
]


async def admin(http, text):
    return await http.post("/v1/admin", {"text": text}, who="root")


async def test_every_rule_reads_the_same_from_slack_and_over_http(slack, bot, http):
    await rule(slack, *WORDS)
    from_slack = (await http.get("/v1/rules", who="auditor")).json["rules"]
    for each in from_slack:
        scope = f"{'#' + each['channel'] if each['channel'] else ''} {'tool:' + each['tool'] if each['tool'] else ''}"
        assert "is unset" in (await admin(http, f"unset {each['name']} {scope}")).json["text"]
    assert list(bot.gate.rules) == []
    for words in WORDS:
        await admin(http, f"set {words}")
    assert (await http.get("/v1/rules", who="auditor")).json["rules"] == from_slack
    assert {each["name"]: each["value"] for each in from_slack}["approvers"] == "SSRE, UALICE, UBOB"
    assert [(each.by, each.via) for each in await events(bot, "rule")][8:10] == [
        ("UALICE", "slack"),
        (None, "api:root"),
    ]


async def test_the_rules_in_force_name_their_source(slack, http):
    await rule(slack, "timeout 1h", "timeout 5m #ops tool:drop_*")
    for query, seconds, channel in [("", 3600, None), ("?channel=%23ops&tool=DROP_table", 300, "COPS")]:
        in_force = {
            each["name"]: each for each in (await http.get(f"/v1/rules{query}", who="auditor")).json["in_force"]
        }
        assert (in_force["timeout"]["seconds"], in_force["timeout"]["channel"]) == (seconds, channel)
        assert (in_force["timeout"]["default"], in_force["quorum"]["default"]) == (False, True)


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("set timeout 30", "Example: `set timeout 30m`"),
        ("set timout 30m", "Did you mean `timeout`"),
        ("set approvers @nobody", "no person or group"),
        ("set quorum 2 #nowhere", "no channel #nowhere"),
        ("set timeout 5m " + "x" * 2000, "over 2,000"),
    ],
)
async def test_a_wrong_command_changes_nothing(bot, http, words, why):
    assert (await admin(http, words)).is_problem(422, why)
    assert (list(bot.gate.rules), await events(bot, "rule")) == ([], [])


async def test_a_rule_that_another_overrules_says_so(slack, http):
    await rule(slack, "quorum 2", "self-approval off")
    for words in ("quorum 1 #ops", "self-approval on tool:x", "auto-approve on tool:x"):
        assert "for the workspace still holds" in (await admin(http, f"set {words}")).json["text"]
    assert "still holds" not in (await admin(http, "set quorum 3 #ops")).json["text"]


async def test_a_deleted_channels_rule_can_be_unset(slack, bot, http):
    await rule(slack, "timeout 5m #deploys")
    del slack.channels["CDEPLOYS"]
    await admin(http, "unset timeout #CDEPLOYS")
    assert list(bot.gate.rules) == []


async def test_the_command_prints_names_and_fails_with_one_line(shell):
    done = await run("sayso admin set approvers @sre '#ops' && sayso admin rules && sayso admin set quorum -1")
    assert "is now @sre in #ops" in done.out
    assert "`unset`:\n• `set approvers @sre #ops`" in done.out
    assert (done.status, done.err) == (1, "sayso: A quorum is a number from 1 to 50. Example: `set quorum 2`.\n")


async def test_the_manuals_slash_commands_work(slack, bot):
    pages = ("docs/policy.md", "docs/commands.md", "docs/conditions.md")
    lines = list(dict.fromkeys(line for page in pages for line in "".join(examples(page, "text")).splitlines()))
    replies = [await slack.command("UALICE", "COPS", line.removeprefix("/sayso ")) for line in lines]
    assert len(await events(bot, "rule")) == len([line for line in lines if line != "/sayso rules"]) > 0
    assert not [each for each in replies if "Nothing was changed" in each]


@pytest.mark.parametrize("goes_to", ["CDEPLOYS", "COPS"])
async def test_two_of_sre_and_never_the_author_whichever_channel_the_job_names(slack, bot, shell, goes_to):
    set_up, job = examples("docs/policy.md", "sh")
    assert (await run(f"set -e; {set_up}")).status == 0
    await rule(slack, "approvers @alice #ops", "quorum 1 #ops", "self-approval on #ops", "allow tool:* #ops")
    if goes_to == "COPS":
        await slack.command("UALICE", "COPS", "unset channel client:ci")
    job = job.replace("--requester", "--channel '#ops' --requester")
    async with started(job, env={"SAYSO_TOKEN": secret("ci"), "AUTHOR_EMAIL": "bob@example.com"}) as process:
        [card] = await slack.until(lambda: cards(slack), timeout=60)
        assert card.channel == goes_to
        for user in ("UBOB", "UALICE", "UCAROL"):
            await answer(slack, bot, user, card, "yes")
        await said(slack, "self-approval is off")
        assert (process.returncode, "1 of 2: <@UCAROL>" in card.text_content) == (None, True)
        await answer(slack, bot, "UDAVE", card, "yes")
        assert (await finish(process))[:2] == (0, "Deploying.\n")
    unnamed = await run(job, env={"SAYSO_TOKEN": secret("ci"), "AUTHOR_EMAIL": ""})
    assert (unnamed.status != 0, unnamed.out, len(cards(slack))) == (True, "", 1)


async def test_the_manuals_relay_approves_and_ends_its_meeting(slack, bot, shell):
    need("curl")
    ask, relay = examples("docs/meetings.md", "sh")
    async with started(ask, env={"SAYSO_TOKEN": secret("ci")}) as process:
        [card] = await slack.until(lambda: cards(slack), timeout=60)
        # The example's clock has whole seconds.
        done = await run(f"sleep 1; sh -c {shlex.quote(relay)}", env={"RELAY_TOKEN": secret("bridge")})
        assert '"taken":true' in done.out
        await closed(slack, card, "approved")
        assert (await finish(process)).status == 0


async def test_the_command_takes_a_rule_whose_quotes_the_shell_has_removed(bot, shell, tmp_path):
    done = await run(
        """sayso admin deny command:"rm -rf *" because "Don't, when in doubt." when 'args.cwd != "&lt;"' """
        """&& sayso admin allow tool:refund when args.amount > 100""",
        cwd=tmp_path,  # the shell makes a file named 100
    )
    assert list(bot.gate.rules) == [
        Rule("deny", command="rm -rf *", because="Don't, when in doubt.", when='args.cwd != "&lt;"')
    ]
    assert (done.status, "The shell may have taken a `>`" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("""'deny command:"rm *" #ops'""", 'deny command:"rm *" #ops'),
        ("""deny 'command:"rm *" client:ci'""", 'deny command:"rm *" client:ci'),
        ("""ask command:'git commit -m "a b"' client:ci""", r'ask command:"git commit -m \"a b\"" client:ci'),
        ("""ask command:'echo when done'""", 'ask command:"echo when done"'),
        ("""allow tool:x when args.n '<' 100""", "allow tool:x when args.n < 100"),
        ("""deny 'command:rm tool:bash'""", None),
        ("""deny tool:x because 'No. when args.n > 1'""", None),
        ("""allow tool:x when args.role != "client" """, None),
    ],
)
def test_words_from_a_shell_mean_one_rule_or_are_refused(typed, meant):
    if meant:
        assert parse(as_one_line(tuple(shlex.split(typed)))) == parse(meant)
    else:
        with pytest.raises(Refused, match="Put the whole rule in single quotes"):
            as_one_line(tuple(shlex.split(typed)))


LINES = [
    "allow tool:refund when args.amount < 100 && args.to in ['@bob', '#ops']",
    'deny tool:drop_* because "<!channel> *Ask* @sre in #ops, & use `migrate`." when args.sql.matches(r"[`;]")',
    'ask command:"curl https://example.com/*" client:ci #ops',
    "set approvers @sre @alice tool:refund when args.amount > 1000",
    "set escalate 10m carol",
    "set channel #deploys #ops",
    "set grants off",
]


async def test_each_listed_rule_is_text_and_can_be_pasted_after_unset(slack, bot, http):
    for each in LINES:
        assert "is now" in await slack.command("UALICE", "COPS", each)
    from_slack = set(bot.gate.rules)
    listed = (await slack.command("UBOB", "COPS", "rules")).partition("`unset`:\n")[2].splitlines()
    assert [each.count("`") for each in listed] == [2] * len(LINES)
    assert not [each for each in slack.ephemerals if "<!channel>" in each.text]
    for each in listed:
        assert "is unset" in await slack.command("UALICE", "COPS", f"unset {each.replace('`', '')}")
    assert list(bot.gate.rules) == []
    for each in LINES:
        await admin(http, each)
    assert set(bot.gate.rules) == from_slack


async def test_a_condition_with_other_spacing_or_quotes_is_the_same_rule(slack, bot):
    await rule(slack, 'quorum 2 #ops when args.env == "prod"', "quorum 3 #ops when (args.env==‘prod’)")
    assert [each.count for each in bot.gate.rules] == [3]
    told = await slack.command("UALICE", "COPS", "unset quorum #ops when args.env == 'pro d'")
    assert 'Did you mean `set quorum 3 #COPS when args.env == "prod"`?' in told
    await slack.command("UALICE", "COPS", "unset quorum #ops when args . env=='prod'")
    assert list(bot.gate.rules) == []


async def test_only_an_admin_sets_a_verdict_and_each_try_is_audited(slack, bot):
    words = "allow tool:x when args.n < 1"
    assert "Only an admin" in await slack.command("UBOB", "COPS", words)
    assert list(bot.gate.rules) == []
    for each in (words, f"unset {words}"):
        await slack.command("UALICE", "COPS", each)
    assert [each.detail for each in await events(bot, "refused")] == [f"{words}: you are not an admin"]
    assert [each.detail for each in await events(bot, "rule")] == [words, f"unset {words}"]


async def test_the_list_marks_overruled_rules_and_fits_in_slack_at_the_limit(slack, bot, http, monkeypatch):
    monkeypatch.setattr("sayso.bot.admin.MAX_RULES", 42)
    long = [Rule("allow", tool=f"b{n}", when=f'args.a == "{"<" * 40 * n}"') for n in range(40)]
    rules = [Rule("deny", tool="a*"), Rule("allow", tool="ab"), *long]
    await bot.gate.rules.change_all([RuleChange(each, "", False) for each in rules], by=None, via="typed")
    listed = await slack.command("UBOB", "COPS", "rules")
    assert ("• `allow tool:ab`\n    Overruled by `deny tool:a*`." in listed, listed.count("Overruled")) == (True, 1)
    assert f"and {42 - listed.partition('`unset`')[2].count('•')} more" in listed
    assert "allow tool:b39" in await slack.command("UBOB", "COPS", "rules tool:b39")
    assert max(len(each.text) for each in slack.ephemerals) < 4000
    assert (await admin(http, "rules")).json["text"].count("• `allow") == 41
    assert (await admin(http, "deny tool:c")).is_problem(422, "already 42 rules")


def test_each_example_in_the_help_is_a_command():
    assert {parse(each).rule.name for each in re.findall("• `(.*)`", HELP)} == {*DEFAULTS, *VERDICTS}
