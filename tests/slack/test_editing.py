"""Editing a request in Slack, by typing and by form."""

import copy
import datetime as dt
import enum
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest

from sayso import Bot, Client, Refused
from sayso.gate.replies import plain, read
from sayso.gate.replies.editing import assignments
from tests.api.support import secret
from tests.slack.scenes import answer, outcome, submit
from tests.slack.test_copies import asked_in_a_dm, copy_for
from tests.support import both_transports, cards, closed, code, moving_clock, next_card, quiet, remarks, reply, said
from tests.team.support import at_rest, open_home

ARGS = {"order": 42, "amount": 500, "note": "broken"}
OPTIONS = {"editable": ["amount", "note"], "approvers": ["UALICE", "UCAROL"]}


async def refund(bots, bot, **options):
    return await bots.park(bot, "refund", ARGS, **OPTIONS | options)


async def edit(slack, bot, card, text="edit amount=50", user="UALICE"):
    before = len(cards(slack))
    await answer(slack, bot, user, card, text)
    return await next_card(slack, before)


async def form(slack, user, card):
    earlier = slack.modal(user)
    await slack.click(user, card, "Edit")
    return await slack.until(lambda: slack.modal(user) is not earlier and slack.modal(user))


@pytest.mark.parametrize(
    ("delivered", "codes", "values"),
    [
        ("edit amount=50", (), {"amount": "50"}),
        ("<@UBOT> Edit: amount = 50", (), {"amount": "50"}),
        ('edit k7q2 amount=50, note="a b=c"', ("K7Q2",), {"amount": "50", "note": "a b=c"}),
        ("K7Q2 edit note=“it’s &lt;b&gt; &amp; c” and n=1", ("K7Q2",), {"note": "it’s <b> & c", "n": "1"}),
        ("`edit amount=50`", (), {"amount": "50"}),
        ("edit `amount=50`", (), {"amount": "50"}),
        ("edit k7q2=1", (), {"k7q2": "1"}),
        ("edit cmd=`ls -l`\nto=<mailto:a@b.co|a@b.co>", (), {"cmd": "ls -l", "to": "a@b.co"}),
        ("edit url=<https://a.co/?x=1&amp;y=2> n=1,000", (), {"url": "https://a.co/?x=1&y=2", "n": "1,000"}),
        ('edit tags=["a b", "c"] note="" say="a \\"b\\""', (), {"tags": '["a b", "c"]', "note": "", "say": 'a "b"'}),
        *[(text, (), None) for text in ("edit", "edit amount to 50", "edit note=a b", "edit a=1 a=2", 'edit a="b')],
        ("edit a=", (), None),
    ],
)
def test_what_people_type_reads_like_the_clean_form(delivered, codes, values):
    reading = read(plain(delivered, "UBOT"))
    assert reading.codes == codes
    if values is None:
        with pytest.raises(Refused):
            assignments(reading.edit)
    else:
        assert assignments(reading.edit) == values


def test_other_talk_of_editing_is_no_command():
    assert {read(text).edit for text in ("edit the README", "editor=vim", "edited a=1", "edit: no, stop")} == {None}


async def test_a_typed_edit_replaces_the_card_and_only_a_yes_to_the_new_one_counts(slack, bot, bots):
    task, old = await refund(bots, bot, summary="Pay 500", schema={"properties": {"amount": {"maximum": 900}}})
    stale = old.snapshot()
    for user, text, told in [
        ("UALICE", "make it 50", "press *Edit* or reply `edit amount=…`"),
        ("UALICE", "edit amount=$50", "amount must be a number"),
        ("UALICE", "edit amount=901", "amount must be at most 900"),
        ("UALICE", "edit order=1", "You can edit: amount, note"),
        ("UALICE", "edit amount 50", "`edit amount=…`"),
        ("UBOB", "edit amount=50", "Only an approver can edit"),
    ]:
        await answer(slack, bot, user, old, text)
        assert told in remarks(slack)[-1]
    new = await edit(slack, bot, old)
    assert (new.thread_ts, code(new) == code(old), "On hold" in new.text_content) == (old.ts, False, False)
    assert "amount: 500 → 50" in new.text_content
    assert ("amount=50 " in new.text, "Pay 500" in new.text) == (True, False)
    await closed(slack, old, "its new card")

    before = len(remarks(slack))
    await slack.click("UCAROL", stale, "Approve")
    await slack.react("UCAROL", old, "white_check_mark")
    for text in (f"yes {code(old)}", f"yes {code(old)} for 10m", f"edit {code(old)} amount=5"):
        await answer(slack, bot, "UCAROL", old, text)
    assert [f"which is now *{code(new)}*" in each for each in remarks(slack)[before:]] == [True] * 5
    await answer(slack, bot, "UCAROL", old, "yes")
    assert "Nothing is decided yet" in remarks(slack)[-1]
    await slack.delete(old)
    await quiet(slack, bot)
    assert not task.done()
    await slack.click("UCAROL", new, "Approve")
    assert (await outcome(task)).changes == {"amount": 50}


async def test_a_bare_yes_counts_from_the_editor_or_once_the_new_card_has_been_up_a_while(slack, bot, bots):
    task, old = await refund(bots, bot, quorum=2)
    await answer(slack, bot, "UCAROL", old, "yes")
    new = await edit(slack, bot, old)
    assert "0 of 2" in new.text_content
    await answer(slack, bot, "UALICE", old, "yes")
    await answer(slack, bot, "UCAROL", old, "yes", ts=f"{float(new.ts) - 0.000001:.6f}")
    assert "Your yes did not count" in remarks(slack)[-1]
    with moving_clock() as clock:
        clock.tick(11)
        await answer(slack, bot, "UCAROL", old, "yes")
        assert await outcome(task)


async def test_what_cannot_be_edited_is_held_and_several_need_a_code(slack, bot, bots):
    _, fixed = await bots.park(bot)
    assert "Edit" not in str(fixed.buttons)
    await answer(slack, bot, "UALICE", fixed, "edit name=users")
    assert "cannot be edited" in remarks(slack)[-1]
    assert ("On hold" in fixed.text_content, bot.gate.pending()[0].args) == (True, {"name": "orders"})
    _, second = await refund(bots, bot, thread=fixed.ts)
    await answer(slack, bot, "UALICE", fixed, "edit amount=50")
    assert f"`edit {code(second)} amount=…`" in remarks(slack)[-1]
    assert "amount: 500 → 50" in (await edit(slack, bot, fixed, f"edit {code(second)} amount=50")).text_content


async def test_a_no_counts_whichever_version_it_was_aimed_at(slack, bot, bots):
    for say_no in (
        lambda old, stale: slack.click("UCAROL", stale, "Deny"),
        lambda old, stale: slack.react("UCAROL", old, "x"),
        lambda old, stale: reply(slack, "UCAROL", old, f"no {code(old)}"),
        lambda old, stale: reply(slack, "UCAROL", old, "no", ts=f"{float(old.ts) + 0.000001:.6f}"),
        lambda old, stale: reply(slack, "UCAROL", old, "stop", ts=f"{float(old.ts) + 0.000001:.6f}"),
    ):
        task, old = await refund(bots, bot)
        stale = old.snapshot()
        new = await edit(slack, bot, old)
        await say_no(old, stale)
        assert (await outcome(task)).status == "denied"
        await closed(slack, new, "Nothing ran")


async def test_a_no_counts_before_the_new_card_is_up_and_a_yes_does_not(slack, bot, bots):
    task, old = await refund(bots, bot)
    slack.fail("chat.postMessage", "ratelimited", retry_after=1)
    await reply(slack, "UALICE", old, "edit amount=50")
    await slack.until(lambda: bot.gate.pending()[0].edits)
    await reply(slack, "UALICE", old, "yes")
    await reply(slack, "UCAROL", old, "no")
    assert ((await outcome(task)).by, cards(slack)) == ("UCAROL", [old])
    await closed(slack, await next_card(slack, 1), "Denied")


@pytest.mark.parametrize("missed", ["reaction", "typed"])
async def test_a_no_to_the_old_card_is_read_back_after_downtime(slack, bots, missed):
    bot = await bots.start()
    old = await submit(slack, bot, editable=["env"], approvers=OPTIONS["approvers"])
    new = await edit(slack, bot, old, "edit env=staging")
    await bots.stop(bot)
    if missed == "reaction":
        await slack.react("UCAROL", old, "x", deliver=False)
    else:
        await reply(slack, "UCAROL", old, "no", deliver=False, ts=f"{float(old.ts) + 0.000001:.6f}")
    await reply(slack, "UALICE", old, f"yes {code(new)}", deliver=False)
    await bots.start()
    await closed(slack, new, "denied by <@UCAROL>")
    assert len(cards(slack)) == 2


async def test_a_form_does_not_overtake_a_no_that_was_missed(slack, bot, bots):
    task, card = await refund(bots, bot)
    await form(slack, "UALICE", card)
    await reply(slack, "UCAROL", card, "no", deliver=False)
    bot.service.inbox.note_gap()
    assert "Nothing was changed" in str(await slack.submit("UALICE", {"amount": "50"}))
    assert (await outcome(task)).by == "UCAROL"


@both_transports
async def test_the_form_checks_its_fields_hides_secrets_and_is_a_yes(slack, bot, bots):
    args = ARGS | {"password": "hunter2hunter2"}
    task, old = await bots.park(bot, "refund", args, **OPTIONS | {"editable": ["amount", "note", "password"]})
    assert "You cannot edit" in (await form(slack, "UBOB", old)).text_content
    await form(slack, "UCAROL", old)
    blocks = (await form(slack, "UALICE", old)).blocks
    assert [each["element"].get("initial_value") for each in blocks if "element" in each] == ["500", "broken", None]
    assert "hunter2" not in str(blocks)
    for values, field, problem in [
        ({"amount": "1,000"}, "amount", "no commas"),
        ({"password": "[masked]"}, "password", "hidden value"),
        ({}, "amount", "already"),
    ]:
        assert problem in (await slack.submit("UALICE", values))["errors"][field]
    assert not await slack.submit("UALICE", {"amount": "50", "note": "50"})
    decision = await outcome(task)
    assert (decision.granted, decision.by, decision.changes) == (True, "UALICE", {"amount": 50, "note": "50"})
    await closed(slack, await next_card(slack, 1), "amount: 500 → 50")
    await closed(slack, old, "its new card")
    assert "Nothing was changed" in str(await slack.submit("UCAROL", {"amount": "5"}))


async def test_a_form_on_an_older_version_is_refused_and_rules_decide_again(slack, bot, bots):
    for rule in ("deny tool:refund when args.amount > 999", "set channel #deploys tool:refund when args.amount < 9"):
        await slack.command("UALICE", "COPS", rule)
    task, old = await refund(bots, bot)
    await form(slack, "UCAROL", old)
    await edit(slack, bot, old)
    assert "edited it first" in str(await slack.submit("UCAROL", {"amount": "60"}))
    await answer(slack, bot, "UALICE", old, "edit amount=5")
    assert "another channel" in remarks(slack)[-1]
    last = await edit(slack, bot, old, "edit amount=1000")
    await closed(slack, last, "Denied by the rule")
    assert (await outcome(task)).cause == "rule"


async def test_the_queue_runs_the_edited_action(slack, bots):
    async def agent(turn):
        await turn.queue(pay, {"amount": 500})

    bot = Bot(agent)

    @bot.action(editable=["amount", "currency"])
    def pay(amount: float, currency: Literal["EUR", "USD"] = "EUR"):
        return f"Paid {amount!r} {currency}"

    with pytest.raises(Refused, match="does not take"):
        bot.action(name="other", editable=["amont"])(pay)
    await bots.start(bot)
    await slack.say("UBOB", "COPS", "<@UBOT> pay")
    old = await next_card(slack)
    await answer(slack, bot, "UALICE", old, "edit currency=GBP")
    assert "must be one of" in remarks(slack)[-1]
    await slack.click("UALICE", await edit(slack, bot, old, "edit amount=49.5 currency=USD"), "Approve")
    await said(slack, "Paid 49.5 USD")


class Speed(enum.Enum):
    SLOW, FAST = "slow", "fast"


async def test_guard_gives_back_the_types_that_it_was_given(slack, bots):
    bot = await bots.start(env={"SAYSO_TOKENS": f"ci:ask:{secret('ci')}"})
    names = ["amount", "day", "speed", "file", "ids", "until", "blob"]
    sayso = Client(bot.url, secret("ci"))

    @sayso.guard(channel="COPS", editable=names)
    async def pay(amount, /, day, speed: Speed, *, file, ids, until: dt.datetime | None = None, blob=b"x", pad=""):
        return [amount, day, speed, file, ids, until]

    task = bots.spawn(pay(Decimal(500), dt.date(2030, 1, 1), Speed.SLOW, file=Path("a"), ids=(1,), pad="x" * 300))
    old = await next_card(slack)
    for text, told in [
        ("amount=$50", "must be a number"),
        ("amount=NaN", "must be a number"),
        ("day=tomorrow", "must be a date"),
        ("until=soon", "must be a date and time"),
        ("speed=warp", "must be one of"),
        ('ids=["a"]', "has a part that"),
        ("blob=y", "cannot be edited"),
    ]:
        await answer(slack, bot, "UALICE", old, f"edit {text}")
        assert told in remarks(slack)[-1]
    text = "edit amount=49.90 day=2030-02-03 speed=fast file=b/c ids=[2, 3] until=2030-02-03T04:05:00Z"
    new = await edit(slack, bot, old, text)
    assert (await sayso.page()).requests[0].args["amount"] == "49.90"
    await slack.click("UALICE", new, "Approve")
    until = dt.datetime(2030, 2, 3, 4, 5, tzinfo=dt.UTC)
    assert await outcome(task) == [Decimal("49.90"), dt.date(2030, 2, 3), Speed.FAST, Path("b/c"), (2, 3), until]


async def test_a_copy_in_a_dm_is_replaced_too(slack, bot):
    await asked_in_a_dm(slack, bot, editable=["env"], approvers=OPTIONS["approvers"])
    alices, carols = [await copy_for(slack, bot, user) for user in OPTIONS["approvers"]]
    await answer(slack, bot, "UALICE", alices, "edit env=staging")
    new = await copy_for(slack, bot, "UCAROL", 1)
    await closed(slack, carols, "its new card")
    await slack.react("UCAROL", carols, "white_check_mark")
    await said(slack, "Your yes did not count")
    await slack.react("UCAROL", carols, "x")
    await closed(slack, new, "denied by <@UCAROL>")


async def test_home_takes_an_edit_and_a_yes_only_for_the_version_that_it_showed(slack, bot, bots):
    task, _ = await refund(bots, bot, quorum=2)
    stale = copy.deepcopy(await open_home(slack, bot, "UCAROL"))
    await form(slack, "UALICE", await open_home(slack, bot, "UALICE"))
    await slack.submit("UALICE", {"amount": "50"})
    await next_card(slack, 1)
    await at_rest(slack, bot)
    assert "amount: 500 → 50" in slack.home("UCAROL").text_content
    with moving_clock() as clock:
        clock.tick(10)
        await slack.click("UCAROL", stale, "Approve")
        await said(slack, "Your yes did not count")
        await at_rest(slack, bot)
        clock.tick(10)
        await slack.click("UCAROL", slack.home("UCAROL"), "Approve")
        assert (await outcome(task)).changes == {"amount": 50}


async def test_an_edit_keeps_secrets_and_attachments_and_gets_a_new_file_for_a_long_value(slack, bot, bots):
    args = {"amount": 500, "pin": "swordfish", "note": "pin swordfish", "script": "echo hello\n" * 900}
    options = {"editable": ["amount", "note", "script"], "secret": ["pin"], "attachments": {"plan.txt": "a plan"}}
    task, old = await bots.park(bot, "refund", args, **OPTIONS | options)
    await slack.until(lambda: "Approve" in str(old.buttons))
    assert "swordfish" not in str((await form(slack, "UALICE", old)).wire)
    new = await edit(slack, bot, old, 'edit amount=50 note="none"')
    await slack.until(lambda: "Approve" in str(new.buttons))
    assert ("plan.txt" in new.text_content, f"{code(new)}.txt" in new.text_content) == (True, True)
    await slack.click("UCAROL", new, "Approve")
    assert (await outcome(task)).changes == {"amount": 50, "note": "none"}
    await quiet(slack, bot)
    assert "swordfish" not in str([each.to_wire() for each in slack.all_messages()])
    assert "swordfish" not in str(await bot.service.store.log.page())


async def test_an_edit_that_does_not_go_through_holds_the_request(slack, bot, bots):
    task, card = await refund(bots, bot)
    typo = await answer(slack, bot, "UALICE", card, "edit amount=$50")
    await slack.edit(typo, "edit amount=50")
    await slack.click("UCAROL", card, "Approve")
    await quiet(slack, bot)
    assert (task.done(), "On hold" in card.text_content) == (False, True)
    assert any("new message" in each for each in remarks(slack))
    await refund(bots, bot, thread=card.ts)
    await answer(slack, bot, "UCAROL", card, "edit amount=5")
    assert ["UCAROL" in each.objectors for each in bot.gate.pending()] == [True, True]


async def test_a_no_stops_every_request_that_has_had_its_code(slack, bot, bots, monkeypatch):
    _, old = await refund(bots, bot)
    await slack.click("UALICE", await edit(slack, bot, old), "Deny")
    await slack.until(lambda: not bot.gate.pending())
    monkeypatch.setattr("sayso.gate.codes.Mint.code", lambda self, long: code(old))
    task, _ = await refund(bots, bot, thread=old.ts)
    await reply(slack, "UCAROL", old, f"no {code(old)}")
    assert (await outcome(task)).by == "UCAROL"


@pytest.mark.parametrize("slow", ["chat.postMessage", "files.completeUploadExternal"])
@pytest.mark.parametrize("by", ["form", "rule"])
async def test_an_edited_action_starts_only_once_its_thread_shows_it(slack, bot, bots, by, slow):
    if by == "rule":
        await slack.command("UALICE", "COPS", "allow tool:refund when args.amount < 100")
    task, old = await bots.park(bot, "refund", ARGS | {"note": "two\nlines"}, editable=["amount", "note"])
    await form(slack, "UALICE", old)
    held, note = slack.hold(slow, after=False), "long\n" * 599 + "end"
    if by == "form":
        await slack.submit("UALICE", {"amount": "50", "note": note})
    else:
        await bot.gate.edit(bot.gate.pending()[0].id, {"amount": 50, "note": note}, by="UALICE")
    await held.reached()
    await slack.until(lambda: "waits until this thread shows all of the edit" in cards(slack)[-1].text_content)
    assert not task.done()
    held.release()
    assert (await outcome(task)).changes == {"amount": 50, "note": note}
    assert [file.content.strip() for each in old.replies for file in each.files] == [note]


async def test_an_edit_whose_card_slack_refuses_does_not_run(slack, bot, bots):
    task, old = await refund(bots, bot)
    await form(slack, "UALICE", old)
    slack.fail("chat.postMessage", "restricted_action")
    await slack.submit("UALICE", {"amount": "50"})
    assert not await outcome(task)
    await closed(slack, old, "did not run")
