"""A request's files go in its card's thread, each once, and a yes waits for them."""

import re

import pytest

from sayso.gate.clock import now
from tests.api.support import ENV, Http
from tests.gate.support import set_rules
from tests.slack.scenes import answer, calls, outcome, row, state, submit
from tests.support import cards, closed, code, next_card, quiet, remarks, reply, said
from tests.team.support import speak

PLAN = {"plan.txt": "- aws_db_instance.main\n"}
DIFF = "--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-old\n+new\n"
COMPLETE = "files.completeUploadExternal"


def shares(slack):
    return [message for message in slack.all_messages() if message.files]


async def approvable(slack, card):
    await slack.until(lambda: "Approve" in card.buttons)


async def test_no_yes_counts_by_any_route_until_every_file_is_in_the_thread(slack, bots):
    bot = await bots.start(env=ENV)
    slack.hold_shares()
    card = await submit(slack, bot, attachments={**PLAN, "change": DIFF, "none.txt": ""})
    await slack.until(lambda: len(calls(slack, COMPLETE)) == 2)
    id = (await row(bot, card)).id
    assert card.buttons == ["Deny"]
    assert "on its way" in card.text_content
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "it came before its files were in the thread")
    await slack.react("UALICE", card, "white_check_mark")
    await slack.until(lambda: sum("before its files" in each for each in remarks(slack)) == 2)
    assert await Http(bot.url).decide(f"/v1/requests/{id}") == "early"
    before = now()

    slack.release_shares()
    await approvable(slack, card)
    assert await bot.gate.decide(id, "yes", by="UALICE", via="typed", at=before) == "early"  # as if it were read late
    plan, diff = (message.files[0] for message in shares(slack))
    assert {message.thread_ts for message in shares(slack)} == {card.ts}
    assert (plan.content, plan.title, diff.filetype) == (PLAN["plan.txt"], f"{code(card)} · plan.txt", "diff")
    assert plan.permalink in str(card.blocks)
    assert "empty" in card.text_content
    assert await state(bot, card) == "pending"
    await answer(slack, bot, "UALICE", card, "yes")
    assert await state(bot, card) == "approved"


@pytest.mark.parametrize("route", ["speech", "reaction"])
async def test_a_yes_from_before_the_files_does_not_count_when_it_is_heard_after_them(slack, bots, route):
    bot = await bots.start(env=ENV)
    slack.hold_shares()
    card = await submit(slack, bot, attachments=PLAN, meeting="standup")
    await slack.until(lambda: calls(slack, COMPLETE))
    before = now()
    await slack.react("UALICE", card, "white_check_mark", deliver=False)
    slack.release_shares()
    await approvable(slack, card)
    if route == "speech":
        await speak(Http(bot.url), "UALICE", "Sayso, yes", at=before)
    else:
        bot.service.inbox.note_gap()
    await quiet(slack, bot)
    assert (await state(bot, card), "before its files" in remarks(slack)[-1]) == ("pending", True)


@pytest.mark.parametrize("gone", ["file", "card"])
async def test_an_approval_that_waits_ends_with_its_file_or_its_card(slack, bot, gone):
    card = await submit(slack, bot, attachments=PLAN, requester="UBOB")
    await approvable(slack, card)
    await answer(slack, bot, "UALICE", card, "yes")
    await answer(slack, bot, "UBOB", card, "wait")
    await slack.delete(card if gone == "card" else shares(slack)[0])
    await quiet(slack, bot)
    assert all(each in remarks(slack)[-1] for each in ("<@UBOB>", "was deleted"))
    assert await state(bot, card) == "unused"


async def test_a_no_counts_while_the_files_are_on_their_way(slack, bot, bots):
    slack.hold_shares()
    task, card = await bots.park(bot, attachments=PLAN)
    await slack.click("UALICE", card, "Deny")
    assert (await outcome(task)).cause == "person"
    await closed(slack, card, "not shared")
    await quiet(slack, bot)


async def test_its_own_files_do_not_make_an_agreement_doubtful(slack, bot, bots):
    task, card = await bots.park(bot, attachments=PLAN)
    await approvable(slack, card)
    await reply(slack, "UALICE", card, "sounds good")
    assert await outcome(task)


async def test_only_what_is_long_goes_in_a_file_uncut_and_masked(slack, bot, bots):
    rows = [f"DELETE FROM orders WHERE id = {number};" for number in range(5000)]
    root = await slack.say("UBOB", "COPS", "clean up")
    args = {"script": "\n".join([*rows, "password=hunter2hunter2"]), "env": "prod"}
    task, card = await bots.park(bot, "sql", args, thread=root.ts, summary="Clean up")
    await approvable(slack, card)
    [file] = root.replies[1].files
    assert root.replies[0] is card
    assert all(each in card.text_content for each in ('env: "prod"', "Clean up", "`script`", file.name))
    assert re.findall(r"DELETE.*", file.content) == rows
    assert "hunter2" not in file.content
    await reply(slack, "UALICE", card, "yes")
    assert await outcome(task)

    _, card = await bots.park(bot, summary=(summary := "é" * 3000))
    await approvable(slack, card)
    assert 'name: "orders"' in card.text_content
    assert card.replies[0].files[0].content == summary + "\n"


async def test_a_large_file_reads_as_plain_masked_text(slack, bot, bots):
    line = '\x1b[31m-\x1b[0m resource "a" {\u202e\r\n'
    text = "\ufeff" + line * 2000 + "api_key = k9-very-private\r\nlogin opensesame\r\n"
    _, card = await bots.park(
        bot, "t", {"word": "opensesame"}, secret="word", attachments={"p": text.encode("utf-16-le")}
    )
    await approvable(slack, card)
    expected = '- resource "a" {⟨U+202E⟩\n' * 2000 + "api_key = [masked]\nlogin [masked]\n"
    assert card.replies[0].files[0].content == expected


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("files.getUploadURLExternal", {"drop": True, "after": True}),
        ("upload_url", {"status": 500, "after": True}),
        (COMPLETE, {"drop": True, "after": True}),
        (COMPLETE, {"status": 500}),
        (COMPLETE, {"retry_after": 0}),
    ],
)
async def test_an_uncertain_send_leaves_one_copy(slack, bot, method, fault):
    slack.share_delay = 0.1
    slack.fail(method, **fault)
    await approvable(slack, await submit(slack, bot, attachments=PLAN))
    await quiet(slack, bot)
    assert len(shares(slack)) == 1


@pytest.mark.parametrize("when", ["uploading", "before completing", "before the share", "after the share"])
async def test_a_restart_leaves_one_copy(slack, bot, bots, when):
    slack.hold_shares()
    if when == "uploading":
        slack.fail("upload_url", status=500, times=None)
    elif when == "before completing":
        slack.fail(COMPLETE, "service_unavailable", times=None)
    card = await submit(slack, bot, attachments=PLAN)
    await slack.until(lambda: calls(slack, "upload_url" if when == "uploading" else COMPLETE))
    await bots.stop(bot)
    if when != "before the share":
        slack.heal()
    tried = len(calls(slack, COMPLETE))
    bot = await bots.start()
    if when == "before the share":
        await slack.until(lambda: len(calls(slack, COMPLETE)) > tried)
        slack.release_shares()
    await approvable(slack, card)
    await quiet(slack, bot)
    assert len(shares(slack)) == 1


@pytest.mark.parametrize(
    ("method", "cure"),
    [("files.getUploadURLExternal", "reinstall"), (COMPLETE, "reinstall"), (None, "never showed it")],
)
async def test_a_file_that_cannot_be_shared_closes_the_request(slack, bots, method, cure):
    bot = await bots.start(card_s=0.3)
    slack.fail(method, "missing_scope") if method else slack.hold_shares()
    decision = await bot.ask("sql", {"script": "x" * 10_000}, channel="COPS")
    assert (decision.cause, cure in decision.reason) == ("undeliverable", True)
    await closed(slack, await next_card(slack), cure)


@pytest.mark.parametrize("how", ["its message", "the file", "while down"])
async def test_a_deleted_file_leaves_no_card_to_approve(slack, bot, bots, how):
    card = await submit(slack, bot, attachments=PLAN)
    await approvable(slack, card)
    [share] = shares(slack)
    if how == "the file":
        await slack.delete_file(share)
    elif how == "its message":
        await slack.delete(share)
    else:
        await bots.stop(bot)
        await slack.delete(share, deliver=False)
        await reply(slack, "UALICE", card, "yes", deliver=False)
        bot = await bots.start()
    await closed(slack, card, "plan.txt was deleted")
    assert (await row(bot, card)).cause == "undeliverable"


async def test_what_a_rule_decides_uploads_nothing(slack, bot):
    await set_rules(bot.gate, "allow tool:sql")
    assert await bot.ask("sql", {"script": "x" * 10_000}, attachments=PLAN, channel="COPS")
    await quiet(slack, bot)
    assert (cards(slack), calls(slack, "files.getUploadURLExternal")) == ([], [])
