"""One parser behind `/sayso`, `sayso admin` and `POST /v1/admin`; and the manual's examples."""

import shlex

import pytest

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
    assert "Narrower rules:\n• `approvers`: @sre in #ops" in done.out
    assert (done.status, done.err) == (1, "sayso: A quorum is a number from 1 to 50. Example: `set quorum 2`.\n")


async def test_the_manuals_slash_commands_work(slack, bot):
    lines = [line for block in examples("docs/policy.md", "text") for line in block.splitlines()]
    replies = [await slack.command("UALICE", "COPS", line.removeprefix("/sayso ")) for line in lines]
    assert len(await events(bot, "rule")) == len(lines) - 1 > 0
    assert not [each for each in replies if "Nothing was changed" in each]


async def test_two_of_sre_and_never_the_author_from_a_ci_job(slack, bot, shell):
    set_up, job = examples("docs/policy.md", "sh")
    assert (await run(f"set -e; {set_up}")).status == 0
    async with started(job, env={"SAYSO_TOKEN": secret("ci"), "AUTHOR_EMAIL": "bob@example.com"}) as process:
        [card] = await slack.until(lambda: cards(slack), timeout=60)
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


@pytest.mark.parametrize(
    ("before", "words", "caveat"),
    [
        (["auto-approve on tool:*"], "set auto-approve off #deploys", "`auto-approve` on for `tool:*` still holds"),
        (["timeout 1h tool:*_prod"], "set timeout 5m tool:drop*", "`timeout` 1 hour for `tool:*_prod` still holds"),
        (["quorum 2 #ops"], "set auto-approve on", "`quorum` 2 in <#COPS> still holds"),
        (["auto-approve on tool:read_db*"], "set auto-approve off tool:read_db", None),
        (["timeout 1h tool:refund*", "timeout 5m tool:drop_x", "timeout 2h #ops"], "set timeout 5m tool:drop*", None),
        ([], "set escalate 30m @carol", "will not fire within `timeout` 15 minutes for the workspace"),
        (["timeout 5m #ops"], "set remind 5m", "will not fire within `timeout` 5 minutes in <#COPS>"),
        (["remind 10m #ops"], "set timeout 5m", "`remind` 10 minutes in <#COPS> will not fire"),
        (["timeout 1h", "remind 30m"], "unset timeout", "will not fire within `timeout` 15 minutes"),
        (["remind 10m", "remind 1m #ops"], "set timeout 5m #ops", None),
        (["timeout never"], "set remind 1 day", None),
    ],
)
async def test_an_admin_is_told_where_a_rule_will_have_no_effect(slack, bot, before, words, caveat):
    await rule(slack, *before)
    told = await slack.command("UALICE", "COPS", words)
    assert caveat in told if caveat else told.endswith("This applies to new requests.")
