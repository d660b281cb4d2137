"""`/sayso`."""

import pytest

from sayso.bot.slack.events import listener
from tests.slack.scenes import row
from tests.support import both_transports


async def minutes_allowed(bots, bot, **options):
    request = await row(bot, (await bots.park(bot, **options))[1])
    return request.expires_at and (request.expires_at - request.created_at).total_seconds() / 60


@both_transports
async def test_a_timeout_applies_to_new_requests_until_it_is_unset(slack, bot, bots):
    _, earlier = await bots.park(bot)
    deadline = (await row(bot, earlier)).expires_at
    assert "is now 30 minutes for the workspace" in await slack.command("UALICE", "COPS", "Set Timeout 30 min")
    assert (await minutes_allowed(bots, bot), (await row(bot, earlier)).expires_at) == (30, deadline)
    assert "is unset" in await slack.command("UALICE", "COPS", "unset timeout")
    assert await minutes_allowed(bots, bot) == 15
    assert [event.by for event in await bot.service.store.log.page() if event.kind == "rule"] == ["UALICE"] * 2


async def test_a_channels_rule_holds_only_there_and_outlasts_a_restart(slack, bot, bots):
    await slack.command("UALICE", "CGENERAL", "set timeout never <#COPS|ops>")
    await bots.stop(bot)
    bot = await bots.start()
    assert (await minutes_allowed(bots, bot), await minutes_allowed(bots, bot, channel="CDEPLOYS")) == (None, 15)
    assert "`timeout`: never (set in <#COPS>)" in await slack.command("UBOB", "COPS", "rules")
    assert "`timeout`: 15 minutes (default)" in await slack.command("UBOB", "CDEPLOYS", "rules")


@pytest.mark.parametrize("text", ["help", ""])
async def test_help_shows_how_to_answer_and_to_set_a_rule(slack, bot, text):
    assert "/sayso set timeout" in await slack.command("UBOB", "COPS", text)


@pytest.mark.parametrize(
    ("user", "text", "why"),
    [
        ("UBOB", "set timeout 30m", "Only an admin"),
        ("UGUEST", "rules", "guests cannot"),
        ("UALICE", "set timeout soon", "Example: `set timeout"),
        ("UALICE", "set timeout 30m #nowhere", "no channel #nowhere"),
        ("UALICE", "unset timeout", "No `timeout` rule is set"),
        ("UALICE", "set approvers <@UGUEST>", "cannot approve"),
    ],
)
async def test_a_refused_command_says_why_and_changes_nothing(slack, bot, user, text, why):
    assert why in await slack.command(user, "COPS", text)
    assert list(bot.gate.rules) == []


async def test_a_slow_command_is_acknowledged_and_answered_later(slack, bot, bots, monkeypatch):
    monkeypatch.setattr(listener, "_ACK_WITHIN_S", 0.05)
    hold = slack.hold("users.info")
    shown = bots.spawn(slack.command("UALICE", "COPS", "set timeout 1h"))
    await slack.until(lambda: any(each.kind == "slash_commands" and each.acked for each in slack.acks))
    hold.release()
    assert "is now 1 hour" in await shown
