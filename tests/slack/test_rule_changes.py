"""The rules are applied again when an approval is collected, and after an edit."""

import pytest

from sayso import Client
from tests.api.support import ENV, secret
from tests.gate.support import set_rules
from tests.slack.scenes import answer, outcome, row, submit
from tests.support import closed, next_card, quiet, said

LISTING = 'allow command:"ls *" when args.key != "staging2"'


async def change(slack, *lines):
    for line in lines:
        await slack.command("UALICE", "COPS", line)


@pytest.mark.parametrize("size", [1, 20_000])
async def test_a_deny_rule_stops_an_approval_that_waits(slack, bots, size):
    bot = await bots.start(env=ENV)
    id = await Client(bot.url, secret("ci")).submit("deploy", {"plan": "x" * size}, pickup="3 days")
    card = await next_card(slack)
    await slack.until(lambda: "Approve" in card.buttons)
    await answer(slack, bot, "UALICE", card, "yes")
    await change(slack, 'deny tool:deploy because "Frozen."')
    await bots.stop(bot)
    bot = await bots.start(env=ENV)
    decision = await Client(bot.url, secret("ci")).wait(id)
    assert (decision.status, decision.cause, decision.reason[:7]) == ("denied", "rule", "Frozen.")
    await closed(slack, card, "rule denied it before it started")
    assert "<@UALICE>" in await said(slack, "Frozen.")


async def test_a_yes_does_not_pass_a_deny_rule_that_came_after_the_card(slack, bot, bots):
    task, card = await bots.park(bot)
    assert "stops waiting ones" in await slack.command("UALICE", "COPS", "deny tool:drop_*")
    await slack.click("UALICE", card, "Approve")
    assert ((decision := await outcome(task)).granted, decision.cause) == (False, "rule")


@pytest.mark.parametrize(
    ("approved_by", "lines", "starts"),
    [
        ("person", ["ask tool:deploy", "set approvers @carol", "deny tool:other"], True),
        ("person", ["deny tool:deploy", "unset deny tool:deploy"], True),
        ("rule", ["deny tool:other"], True),
        ("rule", ["unset allow tool:deploy"], False),
        ("rule", ["ask tool:deploy"], False),
        ("grant", ["deny tool:other"], True),
        ("grant", ["ask tool:deploy"], False),
    ],
)
async def test_what_no_person_approved_starts_only_while_it_needs_none(slack, bot, approved_by, lines, starts):
    if approved_by == "rule":
        await change(slack, "allow tool:deploy")
    else:
        await answer(slack, bot, "UALICE", card := await submit(slack, bot, thread="job"), "yes for 30m")
    asked = row(bot, card) if approved_by == "person" else bot.gate.submit("deploy", channel="COPS", thread="job")
    assert (request := await asked).state == "approved"
    await change(slack, *lines)
    assert (await bot.gate.wait(request.id)).granted == starts


async def test_an_edit_comes_under_the_default_channels_rules_wherever_its_card_was_sent(slack, bots):
    bot = await bots.start(env=ENV)
    await change(slack, "deny #ops when args.amount > 999", "set channel #general tool:refund")
    request = await bot.gate.submit("refund", {"amount": 5}, editable=["amount"])
    assert (await next_card(slack)).channel == "CGENERAL"
    await quiet(slack, bot)
    await bot.gate.edit(request.id, {"amount": 5000}, by="UALICE", approve=True)
    assert (await bot.gate.get(request.id)).status == "denied"


async def test_a_deny_rule_stops_an_allowed_ask_that_was_still_being_prepared(slack, bot, monkeypatch):
    await change(slack, "allow tool:deploy")
    resolve = bot.gate.directory.resolve

    async def slow(name):
        await set_rules(bot.gate, "deny tool:deploy")
        return await resolve(name)

    monkeypatch.setattr(bot.gate.directory, "resolve", slow)
    decision = await bot.ask("deploy", channel="COPS", exclude=["UBOB"])
    assert (decision.granted, decision.status, decision.cause) == (False, "denied", "rule")


@pytest.mark.parametrize(
    ("key", "lines", "starts"),
    [
        ("staging", [], True),  # this secret is masked in the request's record of the rule
        ("hunter2", ["allow command:read-only", f"unset {LISTING}"], True),
        ("hunter2", [f"unset {LISTING}"], False),
    ],
)
async def test_a_line_that_a_grant_covers_in_part_needs_any_rule_for_the_rest(slack, bot, key, lines, starts):
    await change(slack, LISTING)
    options = {"channel": "COPS", "thread": "job", "shell": "line", "secret": ["key"]}
    await bot.gate.submit("sh", {"line": "pytest", "key": "hunter2"}, **options)
    await quiet(slack, bot)
    await answer(slack, bot, "UALICE", await next_card(slack), "yes for 30m")
    request = await bot.gate.submit("sh", {"line": "ls && pytest", "key": key}, **options)
    assert request.state == "approved"
    await change(slack, *lines)
    assert (await bot.gate.wait(request.id)).granted == starts
