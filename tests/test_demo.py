"""The demo, as a newcomer meets it. Set SCREENSHOTS to a folder to keep pictures."""

import asyncio
import os
import re
import sys

import pytest
from playwright.async_api import async_playwright, expect

from sayso.demo import _SUGGESTIONS
from sayso.demo.stage import open_stage
from tests.cli.terminal import finish, started
from tests.support import cards, closed, kill, need, next_card, remarks, reply, said


async def sayso(*arguments):
    return await asyncio.create_subprocess_exec(
        sys.executable, "-m", "sayso", *arguments, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE
    )


@pytest.fixture
async def stage():
    async with open_stage(port=0) as stage:
        yield stage


async def test_the_tour_plays_a_yes_a_no_an_expiry_a_teardown_a_rule_an_edit_and_a_grant(monkeypatch):
    monkeypatch.setenv("SAYSO_DATABASE", "/no/such/folder/sayso.db")  # the demo reads no settings
    process = await sayso("demo", "--tour")
    out, errors = (stream.decode() for stream in await process.communicate())
    assert (process.returncode, errors) == (0, "")
    assert re.findall(r"In the database, (.*)\.", out) == [
        "orders is gone",
        "customers is still there",
        "logs is still there",
        "sessions is still there",
        "$390 is refunded",
    ]
    assert re.findall(r"card now reads: (\w+)", out)[:4] == ["Succeeded", "Denied", "Expired", "Cancelled"]
    refunds = out.partition("5. A rule")[2]
    assert refunds.count("Approval needed") == 2  # the second replaces the first
    assert "amount: 250 → 150" in refunds
    assert "3 allowed by rules, 1 approved under a grant" in refunds


async def test_on_the_page_a_typed_yes_drops_the_table_and_a_click_runs_the_printed_command():
    chromium = need("chromium")
    process = await sayso("demo", "--no-browser")
    try:
        url = (await process.stdout.readline()).decode().split()[-1]
        *_, command = (await process.stdout.readuntil(b"echo hello")).decode().splitlines()
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=chromium)
            page = await browser.new_page(viewport={"width": 1280, "height": 1040})
            expect.set_options(timeout=20_000)
            await page.goto(url)
            await page.get_by_role("button", name="Ask for something risky").click()
            await page.get_by_label("Message", exact=True).press("Enter")
            await expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()
            await picture(page, "asked")
            await page.get_by_label("Reply", exact=True).fill("yes")
            await page.get_by_label("Reply", exact=True).press("Enter")
            await expect(page.get_by_text("Dropped")).to_contain_text("Tables: customers (120), logs (5,000), sessions")
            await expect(page.get_by_role("button", name="Approve", exact=True)).to_have_count(0)
            await page.get_by_label("Reply", exact=True).fill("fix the migration")
            await page.get_by_label("Reply", exact=True).press("Enter")
            await expect(page.get_by_role("button", name="Deny", exact=True)).to_be_visible()
            await picture(page, "approved")
            async with started(command) as asking:  # its card must be where the page is
                await page.locator("#messages").get_by_role("button", name="Approve", exact=True).click()
                assert (await finish(asking))[:2] == (0, "hello\n")
            await page.get_by_role("button", name="Ask as Bob, in a DM").click()
            await expect(page.get_by_label("Message", exact=True)).to_have_value("drop sessions")
            await page.get_by_label("Message", exact=True).press("Enter")
            await expect(page.get_by_text("by direct message")).to_contain_text("I am asking @Alice")
            await browser.close()
        process.terminate()
        assert await process.wait() == 0
    finally:
        await kill(process)


async def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")


async def test_the_agent_asks_which_table(stage):
    slack = stage.slack
    await slack.say("UALICE", "COPS", "<@UBOT> drop a table")
    await slack.click("UALICE", await next_card(slack), "logs")
    await slack.click("UALICE", await next_card(slack, 1), "Approve")
    await said(slack, "Dropped `logs`")
    assert "logs" not in stage.shop.tables()


async def test_the_agent_claims_only_the_drop_that_happened(stage):
    slack = stage.slack
    await slack.say("UALICE", "COPS", "<@UBOT> please drop the widgets table, not orders")
    await said(slack, "There is no table called `widgets`.")
    for before in range(2):
        await slack.say("UALICE", "COPS", "<@UBOT> drop orders")
        await next_card(slack, before)
    first, second = cards(slack)
    await slack.click("UALICE", first, "Approve")
    await said(slack, "Dropped `orders`")
    await slack.click("UALICE", second, "Approve")
    await said(slack, "There is no table called `orders`.")
    await closed(slack, second, "Approved but not run")
    assert sum("Dropped" in each for each in remarks(slack)) == 1


async def test_the_migration_shows_its_evidence_and_fails_until_it_is_fixed(stage):
    slack = stage.slack
    for before, (job, shown, heading, remark) in enumerate(
        [
            ("migrate", "$ python migrate.py --db-password '[masked]'", "Failed", "Cannot add a NOT NULL column"),
            ("fix the migration", "+ │ change =", "Succeeded", "Fixed `migrate.py`"),
            ("migrate", "www.sqlite.org\n:paperclip: `migrate.py`", "Succeeded", "Migrated"),
        ]
    ):
        await slack.say("UBOB", "COPS", f"<@UBOT> {job}")
        card = await next_card(slack, before)
        await slack.until(lambda card=card: "Approve" in card.buttons)
        assert shown in card.text_content
        await slack.click("UALICE", card, "Approve")
        await closed(slack, card, heading)
        await said(slack, remark)


async def test_the_agent_says_why_a_quorum_is_out_of_reach(stage):
    await stage.slack.command("UALICE", "COPS", "set quorum 2")
    await stage.slack.say("UALICE", "COPS", "<@UBOT> drop orders")
    assert "quorum" in await said(stage.slack, "I cannot ask under these rules.")


async def test_the_suggestions_allow_small_refunds_list_what_waits_and_name_a_stand_in(stage):
    slack, suggested = stage.slack, {each["label"]: each["text"] for each in _SUGGESTIONS}

    async def command(label):
        return await slack.command("UALICE", "COPS", suggested[label].removeprefix("/sayso "))

    assert "is now a rule" in await command("Let small refunds through")
    await command("Let Carol approve")
    await slack.say("UALICE", "COPS", suggested["Correct a refund"].replace("@sayso", "<@UBOT>"))
    card = await next_card(slack)
    assert "order=103" in await command("See what waits")
    assert "You are away" in await command("Then go away")
    await slack.click("UALICE", card, "Deny")
    await slack.click("UALICE", await next_card(slack, 1), "Approve")
    assert "Order 103 got nothing" in await said(slack, "Refunded 4 of 5 orders, $240 in all.")
    assert (stage.shop.refunded(), cards(slack)[1].notified) == (240, {"UCAROL"})


async def test_the_agent_queues_two_actions(stage):
    slack = stage.slack
    await slack.say("UALICE", "COPS", "<@UBOT> clean up")
    await next_card(slack, 1)
    await reply(slack, "UALICE", cards(slack)[1], "yes all")
    await said(slack, "Deleted 310 rows from sessions.")
    assert stage.shop.tables() == {"customers": 120, "logs": 0, "orders": 840, "sessions": 0}


async def test_the_agent_can_be_steered(stage, monkeypatch):
    monkeypatch.setattr("sayso.demo.agent.PACE_S", 0.01)
    slack = stage.slack
    held = slack.hold("chat.postMessage")
    root = await slack.say("UALICE", "COPS", "<@UBOT> count")
    await held.reached()
    await reply(slack, "UALICE", root, "pause")
    await reply(slack, "UALICE", root, "skip logs")
    held.release()
    await said(slack, "Paused")
    await reply(slack, "UALICE", root, "resume")
    await said(slack, "That makes 1,270 rows.")
