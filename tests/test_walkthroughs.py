"""docs/walkthroughs.md, run from its own text."""

import json
from pathlib import Path

import pytest

from tests.api.support import ENV, secret
from tests.cli.terminal import finish, run, started
from tests.docs import examples
from tests.gate.test_docs import table
from tests.slack.scenes import answer
from tests.support import cards, closed, code, next_card, reply, said

PAGE = "docs/walkthroughs.md"
TERRAFORM = """#!/bin/sh
case $1 in
    plan) echo "1 to destroy" > "${2#-out=}" ;;
    show) cat "$3" ;;
    apply) echo "Applied: $(cat "$2")" ;;
esac
"""


@pytest.fixture
async def bot(slack, bots, monkeypatch):
    slack.add_channel("CSUPPORT", "support")
    slack.add_group("SLEADS", "support-leads", ["UBOB", "UCAROL"])
    bot = await bots.start(env=ENV)
    monkeypatch.setenv("SAYSO_URL", bot.url)
    monkeypatch.setenv("SAYSO_TOKEN", secret("ci"))
    return bot


async def set_rules(slack, bot, number):
    lines = examples(PAGE, "text")[number].splitlines()
    for line in lines:
        await slack.command("UALICE", "COPS", line.removeprefix("/sayso "))
    assert len(list(bot.gate.rules)) == len(lines)


@pytest.mark.parametrize(
    ("typed", "replanned", "status", "printed"),
    [
        ("yes", False, 0, "Applied: 1 to destroy"),
        ("no, it drops the database", False, 10, "it drops the database"),
        ("yes", True, 12, "plan.out"),
    ],
)
async def test_only_the_plan_that_was_approved_is_applied(
    slack, bot, monkeypatch, tmp_path, typed, replanned, status, printed
):
    (tmp_path / "terraform").write_text(TERRAFORM)
    (tmp_path / "terraform").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    await set_rules(slack, bot, 0)
    async with started(examples(PAGE, "sh")[0], cwd=tmp_path) as job:
        card = await next_card(slack)
        await slack.until(lambda: "Approve" in card.buttons)
        [request] = bot.gate.pending()
        assert (card.channel, request.terms.approvers) == ("CDEPLOYS", ("SSRE",))
        assert await bot.gate.attachment(request.id, "plan.txt") == "1 to destroy\n"
        if replanned:
            (tmp_path / "plan.out").write_text("2 to destroy\n")
        await reply(slack, "UBOB", card, typed)
        done = await finish(job)
    assert (done.status, bool(done.out)) == (status, status == 0)
    assert printed in done.out + done.err
    if status == 0:
        await closed(slack, card, "succeeded")
        await said(slack, printed)


async def test_a_rule_and_a_grant_spare_a_coding_agent_its_cards(slack, bots, bot, monkeypatch, tmp_path):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    assert (await run(examples(PAGE, "sh")[1])).status == 0
    settings = json.loads((Path.home() / ".claude/settings.json").read_text())
    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    await set_rules(slack, bot, 1)
    for command, gets_card, typed, result in table(PAGE, "| The agent tries |"):
        before = len(cards(slack))
        call = {"hook_event_name": "PreToolUse", "session_id": "s1", "cwd": str(tmp_path), "tool_name": "Bash"}
        asking = bots.spawn(run(hook, json.dumps(call | {"tool_input": {"command": command}}).encode()))
        if typed:
            card = await next_card(slack, before)
            # No person is this quick: so soon after the last card, Sayso would ask what a bare yes means.
            await reply(slack, "UALICE", card, f"yes {code(card)}" if typed == "yes" else typed)
        output = json.loads((await asking).out)["hookSpecificOutput"]
        assert len(cards(slack)) - before == (gets_card == "yes"), command
        assert output["permissionDecision"] == ("allow" if result.startswith("runs") else "deny"), command
    assert "open a pull request" in output["permissionDecisionReason"]


@pytest.fixture
async def refund_tool(slack, bot):
    await set_rules(slack, bot, 2)
    exec(examples(PAGE, "python")[0], names := {})
    return names["refund_tool"]


async def test_a_refund_needs_as_many_yeses_as_its_amount_calls_for(slack, bots, bot, refund_tool):
    for amount, yeses, result in table(PAGE, "| Amount |"):
        before = len(cards(slack))
        refunding = bots.spawn(refund_tool(42, int(amount)))
        for lead in ("UBOB", "UCAROL")[: int(yeses)]:
            card = await next_card(slack, before)
            assert [each.code for each in bot.gate.pending()] == [code(card)]
            await answer(slack, bot, lead, card, "yes")
        told = f"Refunded {amount} on" if result.startswith("refunded") else "Not refunded: Send it to Finance."
        assert (await refunding).startswith(told)
        assert len(cards(slack)) - before == min(int(yeses), 1)


async def test_a_lead_lowers_a_refund(slack, bots, bot, refund_tool):
    refunding = bots.spawn(refund_tool(42, 400))
    await answer(slack, bot, "UBOB", await next_card(slack), "edit amount=250")
    await slack.click("UBOB", await next_card(slack, 1), "Approve")
    assert await refunding == "Refunded 250 on order 42."
