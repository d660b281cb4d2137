"""The web page in headless Chromium, against real Bolt. Set SCREENSHOTS to a folder to keep pictures."""

import os
import re
import time
from typing import Any

import pytest
import pytest_asyncio
from playwright.async_api import Page, async_playwright, expect
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox
from tests.support import need

from .conftest import EDIT, FORM, OVERFLOW, App, Json, actions, button, code, over_socket, section

HOSTILE = '<img src=x onerror="document.title=1"> & <!channel>'


# A browser is slow to start, so these tests share one, and with it an event loop.
pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=need("chromium")) as browser,
    ):
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def slack():
    async with Sandbox() as sandbox:
        yield sandbox


@pytest_asyncio.fixture(loop_scope="module")
async def page(request, browser, slack):
    page = await browser.new_page(**{"viewport": {"width": 1280, "height": 720}, **getattr(request, "param", {})})
    page.set_default_timeout(15_000)
    expect.set_options(timeout=15_000)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    await page.context.close()
    assert not errors


async def screenshot(page: Page, name: str) -> None:
    if folder := os.environ.get("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")


async def send(page: Page, box: str, text: str) -> None:
    await page.get_by_role("textbox", name=box, exact=True).fill(text)
    await page.keyboard.press("Enter")


def teach(app: App, client: AsyncWebClient) -> None:
    deadline = f"<!date^{int(time.time()) + 900}^{{date_short_pretty}} at {{time}}|soon>"
    card = [
        section("*Approval needed* for <@UALICE>: run `drop_table`"),
        code(f"name: orders\nnote: {HOSTILE}"),
        {"type": "markdown", "text": "**1,204 rows** will go. [Why](javascript:alert(1)\n- no backup"},
        {"type": "context", "elements": [{"type": "mrkdwn", "text": f"<!subteam^SSRE> _until {deadline}_"}]},
        actions(button("Approve", style="primary"), button("Deny", style="danger")),
    ]

    async def on_event(event: Json) -> None:
        if event["type"] == "app_mention":
            await client.chat_postMessage(channel="COPS", thread_ts=event["ts"], text="card", blocks=card)
        elif event["type"] == "app_home_opened":
            blocks = [section("*Waiting for you*\nNothing."), actions(button("Settings"))]
            await client.views_publish(user_id=event["user"], view={"type": "home", "blocks": blocks})

    app.on_event = on_event

    @app.bolt.action("approve")
    async def approve(ack: Any, body: Json) -> None:
        await ack()
        text, card = f"Approved by <@{body['user']['id']}>", body["message"]
        await client.chat_update(channel="COPS", ts=card["ts"], text=text)
        await client.files_upload_v2(channel="COPS", thread_ts=card["thread_ts"], filename="log", content=HOSTILE)

    @app.bolt.action("settings")
    async def settings(ack: Any, body: Json) -> None:
        await ack()
        await client.views_open(trigger_id=body["trigger_id"], view=FORM)

    @app.bolt.view("form")
    async def form(ack: Any, view: Json) -> None:
        valid = view["state"]["values"]["timeout"]["value"]["value"] == "5m"
        await (ack() if valid else ack(response_action="errors", errors={"timeout": "Not a duration"}))

    @app.bolt.command("/sayso")
    async def command(ack: Any, command: Json) -> None:
        await ack(f"You typed {command['text']}")


async def test_the_page_works_like_a_chat(slack: Sandbox, client: AsyncWebClient, page: Page) -> None:
    slack.suggestions = [{"label": "Drop a table", "text": "@sayso drop the orders table"}]
    async with over_socket(slack) as app:
        teach(app, client)
        await page.goto(slack.url)
        await expect(page.get_by_text("not Slack")).to_be_visible()
        await write_edit_and_delete(slack, page)
        await ask_and_approve(slack, app, page)
        await use_a_command_and_a_huddle(app, page)
        await use_home_and_a_modal(page)


async def write_edit_and_delete(slack: Sandbox, page: Page) -> None:
    await send(page, "Message", HOSTILE)
    row = page.locator("#messages .message")
    await expect(row.locator(".content")).to_have_text(HOSTILE)
    [message] = slack.messages("COPS")
    assert message.text.startswith("&lt;img")
    assert not message.notified
    await row.hover()
    await page.get_by_label("Edit message").click()
    await expect(page.get_by_label("New text")).to_have_value(HOSTILE)
    await page.get_by_label("New text").fill("*fixed*")
    await slack.react("UBOB", message, "eyes", deliver=False)
    await expect(row.locator(".reaction")).to_be_visible()
    await page.keyboard.press("Enter")
    await expect(row.locator(".content strong")).to_have_text("fixed")
    await row.hover()
    await page.get_by_label("Delete message").click()
    await expect(row).to_have_count(0)


async def ask_and_approve(slack: Sandbox, app: App, page: Page) -> None:
    await page.get_by_role("button", name="Drop a table").click()
    await page.keyboard.press("Enter")
    thread = page.locator("#thread")
    await expect(thread.locator("pre")).to_contain_text(HOSTILE)
    await expect(thread.locator(".context em")).to_contain_text("until to")
    await expect(thread.locator(".content :is(img, a)")).to_have_count(0)
    assert app.heard("app_mention")[0]["text"] == "<@UBOT> drop the orders table"
    await page.get_by_label("You are").select_option("UBOB")
    await send(page, "Reply", "looks right to me")
    card = thread.locator(".message").nth(1)
    await card.hover()
    await card.get_by_label("React with white_check_mark").click()
    await expect(card.locator(".reaction.mine")).to_be_visible()
    await screenshot(page, "card")
    await thread.get_by_role("button", name="Approve").click()
    await expect(thread).to_contain_text("Approved by @Bob")
    await thread.locator(".file a").click()
    await expect(page.locator("#viewer pre")).to_have_text(HOSTILE)
    file = await page.request.get(slack.url[:-1] + await page.get_by_text("Open as plain text").get_attribute("href"))
    await page.keyboard.press("Escape")
    await expect(page.locator("#viewer")).to_be_hidden()
    assert (await file.text(), file.headers["content-type"]) == (HOSTILE, "text/plain; charset=utf-8")


async def use_a_command_and_a_huddle(app: App, page: Page) -> None:
    await send(page, "Reply", "/sayso rules")
    await expect(page.get_by_role("alert")).to_contain_text("does not work in threads")
    await send(page, "Message", "/sayso rules #ops")
    await expect(page.locator(".ephemeral")).to_contain_text("You typed rules #ops")
    await page.get_by_role("button", name="Start huddle").click()
    await expect(page.locator("#thread-title")).to_have_text("Huddle chat")
    await expect(page.get_by_role("textbox", name="Reply")).to_be_empty()
    await screenshot(page, "huddle")
    await page.get_by_role("button", name="End huddle").click()
    await expect(page.locator("#messages")).to_contain_text("The huddle has ended")
    assert app.heard("huddle_thread")[0]["room"]["created_by"] == "UBOB"


async def use_home_and_a_modal(page: Page) -> None:
    await page.get_by_role("button", name="App Home").click()
    await page.get_by_role("button", name="Settings").click()
    await page.get_by_label("Timeout").fill("soon")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Not a duration")
    await screenshot(page, "modal")
    await page.get_by_label("Timeout").fill("5m")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("dialog")).to_be_hidden()


PHONE = {"viewport": {"width": 420, "height": 760}, "has_touch": True, "is_mobile": True}


@pytest.mark.parametrize("page", [PHONE, {"has_touch": True}], indirect=True, ids=["phone", "laptop"])
async def test_a_tap_presses_no_tool_that_was_hidden(slack: Sandbox, page: Page) -> None:
    messages = [await slack.say("UALICE", "COPS", f"message {number}", deliver=False) for number in range(3)]
    await page.goto(slack.url)
    row, other = page.locator(".message").last, page.locator(".message").first
    await row.tap(position={"x": 5, "y": 30})
    await expect(row.locator(".tools")).to_be_visible()
    boxes = [await each.bounding_box() for each in await row.locator(".tools button").all()]
    for box in filter(None, boxes):
        await other.tap(position={"x": 5, "y": 30})
        await expect(row.locator(".tools")).to_be_hidden()
        await page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] - 3)
        await expect(row.locator(".tools")).to_be_visible()
    await screenshot(page, f"touch-{(page.viewport_size or {}).get('width')}")
    await row.get_by_label("React with x").tap()
    await slack.until(lambda: "x" in messages[-1].reactions)
    assert ([each.reactions for each in messages], slack.all_messages()) == ([{}, {}, {"x": ["UALICE"]}], messages)


@pytest.mark.parametrize("where", ["tab=home", "channel=COPS"])
async def test_a_link_keeps_the_person_you_were(slack: Sandbox, client: AsyncWebClient, page: Page, where: str) -> None:
    target = await slack.say("UCAROL", "CDEPLOYS", "the card", deliver=False)
    url = (await client.chat_getPermalink(channel="CDEPLOYS", message_ts=target.ts))["permalink"]
    blocks = [section(f"<{url}|Open the card>"), actions(button("Open it") | {"url": url})]
    await client.views_publish(user_id="UBOB", view={"type": "home", "blocks": blocks})
    await client.chat_postMessage(channel="COPS", text="link", blocks=blocks)
    await page.goto(f"{slack.url}#user=UBOB&{where}")
    for control in (page.get_by_role("link", name="Open the card"), page.get_by_role("button", name="Open it")):
        async with page.context.expect_page() as opening:
            await control.click()
        opened = await opening.value
        await expect(opened.locator("#thread")).to_contain_text("the card")
        assert await opened.get_by_label("You are").input_value() == "UBOB"
        await opened.close()


SMALL = PHONE | {"viewport": {"width": 320, "height": 568}}
WIDE_AND_NARROW = pytest.mark.parametrize("page", [{}, SMALL], indirect=True, ids=["wide", "narrow"])
DIFF = "--- a/app.py\n+++ b/app.py\n@@ -1,2 +1,2 @@\n import os\n-retries = 3\n+retries = 5\n"


def answers(value):
    return actions(button("Approve", style="primary", value=value), button("Deny", style="danger", value=value))


async def post(slack, client, *blocks, channel="COPS", **options):
    posted = await client.chat_postMessage(channel=channel, text="card", blocks=blocks, **options)
    return next(each for each in slack.all_messages() if each.ts == posted["ts"])


async def picture(page, name):
    await screenshot(page, f"{name}-{page.viewport_size['width']}")
    sideways = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
    assert await page.evaluate(f"{sideways}.every(node => node.scrollWidth <= node.clientWidth)")


@pytest.mark.parametrize("page", [SMALL], indirect=True, ids=["narrow"])
async def test_a_phone_has_room_for_messages_under_any_number_of_chips(slack, client, page):
    slack.suggestions = [{"label": f"Ask for something risky {n}", "text": f"ask {n}"} for n in range(20)]
    await post(slack, client, section("*Approval needed*"), code("drop_table\n  name: orders"), answers("a"))
    await page.goto(slack.url)
    await page.get_by_role("button", name="risky 19").tap()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("ask 19")
    room = await page.locator("#messages").bounding_box()
    assert (room["width"], room["height"] > 300) == (320, True)
    await expect(page.get_by_role("button", name="App Home")).to_be_in_viewport(ratio=0.9)
    await picture(page, "chips")
    await page.get_by_role("button", name="Try").tap()
    await expect(page.locator("#suggestions")).to_be_hidden()


@WIDE_AND_NARROW
async def test_a_cards_thread_opens_from_the_card_and_closes_on_escape_and_back(slack, client, page):
    await post(slack, client, section("Sure?"), answers("a"))
    await page.goto(slack.url)
    way_in, thread = page.get_by_role("button", name="Open thread Needs an answer"), page.locator("#thread")
    for leave in (lambda: page.keyboard.press("Escape"), page.go_back, page.get_by_label("Close thread").click):
        await way_in.click()
        await expect(page.get_by_label("Reply", exact=True)).to_be_focused()
        await leave()
        await expect(thread).to_be_hidden()
        await expect(way_in).to_be_focused()
    await way_in.click()
    await page.get_by_label("You are").select_option("UBOB")
    await page.go_back()
    await expect(thread).to_be_hidden()
    await expect(page.get_by_label("You are")).to_have_value("UBOB")


async def test_a_live_card_is_flagged_and_shown_however_long_its_thread(slack, client, page):
    root = await slack.say("UALICE", "COPS", "question", deliver=False)
    card = await post(slack, client, answers("a"), thread_ts=root.ts)
    for number in range(205):
        await slack.say("UBOB", "COPS", f"chatter {number}", root.ts, deliver=False)
    url = (await client.chat_getPermalink(channel="COPS", message_ts=root.replies[2].ts))["permalink"]
    await page.goto(url)
    await expect(page.locator(".linked")).to_contain_text("chatter 1")
    await expect(page.locator("#thread .primary").first).to_have_text("Approve")
    await expect(page.locator(".linked")).to_be_in_viewport()
    await expect(page.locator(".waiting")).to_be_visible()
    await client.chat_update(channel="COPS", ts=card.ts, text="a", blocks=[actions(button("Log", url=url))])
    await expect(page.locator(".waiting")).to_have_count(0)
    await page.go_back()
    await expect(page.locator("#thread")).to_be_hidden()


async def test_the_focus_stays_put_and_never_falls_on_another_approve(slack, client, page):
    async def publish(requests, next_page):
        rows = [block for id in requests for block in (section(f"Request {id}"), answers(id), {"type": "divider"})]
        paging = actions(button("Next", value=next_page), OVERFLOW)
        await client.views_publish(user_id="UALICE", view={"type": "home", "blocks": [*rows, paging]})

    async def press(control):
        await control.focus()
        await page.keyboard.press("Enter")

    card = await post(slack, client, section("Sure?"), answers("a"))
    approve, home = page.get_by_role("button", name="Approve"), page.locator("#home")
    async with over_socket(slack) as app:
        heard = []

        @app.bolt.action(re.compile(""))
        async def clicked(ack, action):
            heard.append(action.get("value") or action["selected_option"]["value"])
            await ack()

        await page.goto(slack.url)
        await press(approve)
        await slack.until(lambda: heard)
        await slack.react("UBOB", card, "eyes")
        await expect(page.locator(".reaction")).to_be_visible()
        await expect(approve).to_be_focused()
        await client.chat_update(channel="COPS", ts=card.ts, text="Approved")
        await expect(page.locator("#messages .message")).to_be_focused()

        await publish("bc", "2")
        await press(page.get_by_role("button", name="App Home"))
        await expect(home).to_be_visible()
        await expect(page.get_by_role("button", name="App Home")).to_be_focused()
        await approve.first.focus()
        await publish("abc", "2")
        await expect(home.locator("hr")).to_have_count(3)
        await expect(approve.nth(1)).to_be_focused()
        await publish("ac", "2")
        await expect(home.locator(".actions").nth(1)).to_be_focused()
        await press(page.get_by_role("button", name="Next"))
        await slack.until(lambda: len(heard) == 2)
        await publish("d", "3")
        await expect(home).to_contain_text("Request d")
        await expect(page.get_by_role("button", name="Next")).to_be_focused()
        await press(page.get_by_label("More options"))
        await picture(page, "home")
        await press(page.get_by_role("button", name="Newest"))
        await expect(page.get_by_label("More options")).to_be_focused()
        await slack.until(lambda: heard == ["a", "2", "newest"])


async def test_a_draft_stays_with_its_person_channel_and_thread(slack, client, page):
    for name in "ab":
        await post(slack, client, answers(name))
    await page.goto(slack.url)
    message, reply, who = (page.get_by_label(name, exact=True) for name in ("Message", "Reply", "You are"))
    threads, places = page.locator(".replies"), page.locator("#places")
    await message.fill("for ops")
    await threads.first.click()
    await reply.fill("yes")
    for step, drafts in [
        (lambda: who.select_option("UBOB"), ("", "")),
        (lambda: who.select_option("UALICE"), ("for ops", "yes")),
        (threads.last.click, ("for ops", "")),
        (places.get_by_text("# general").click, ("", "")),
        (places.get_by_text("# ops").click, ("for ops", "")),
        (threads.first.click, ("for ops", "yes")),
    ]:
        await step()
        assert (await message.input_value(), await reply.input_value()) == drafts


@WIDE_AND_NARROW
async def test_a_card_shows_rich_text_a_diff_and_a_late_file(slack, client, page):
    slack.hold_shares()
    uploads = [{"filename": "app.diff", "content": DIFF}, {"filename": "plan.txt", "content": "- a line\n" * 10**6}]
    diff, plan = (await client.files_upload_v2(channel="COPS", file_uploads=uploads))["files"]
    leaves = [
        {"type": "text", "text": "Edit ", "style": {"bold": True}},
        {"type": "text", "text": "app.py", "style": {"code": True}},
        {"type": "user", "user_id": "UBOB"},
        {"type": "channel", "channel_id": "COPS"},
        {"type": "link", "url": diff["permalink"], "text": "the change"},
    ]
    marked = code(DIFF)
    marked["elements"][0]["language"] = "diff"
    words = {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": leaves}]}
    await post(slack, client, words, marked, code("-unmarked\n+block"), answers("a"))
    await page.goto(slack.url)
    card, viewer = page.locator(".content").first, page.locator("#viewer")
    await expect(card.locator("strong, code, .mention")).to_have_text(["Edit", "app.py", "@Bob", "#ops"])
    await expect(card.locator(".added")).to_have_text(["+++ b/app.py", "+retries = 5"])
    await card.get_by_text("the change").click()
    await expect(viewer).to_contain_text("You cannot see this file")
    slack.release_shares()
    await expect(viewer.locator(".removed").last).to_have_text("-retries = 3")
    await picture(page, "viewer")
    await page.keyboard.press("Escape")
    await expect(card.get_by_text("the change")).to_be_focused()
    await expect(page.locator(".file strong")).to_have_text(["app.diff", "plan.txt"])
    await expect(page.get_by_text("Show the rest")).to_have_count(2)
    await picture(page, "diff")
    await page.goto(plan["permalink"])
    await expect(viewer).to_contain_text("only the start of its 9,000,000 bytes")
    await expect(viewer.locator(".removed")).to_have_count(0)


@WIDE_AND_NARROW
async def test_a_form_shows_errors_on_its_fields_and_keeps_what_was_typed(slack, client, page):
    card = await post(slack, client, actions(button("Change")))
    async with over_socket(slack) as app:
        states = []

        @app.bolt.action("change")
        async def clicked(ack, body):
            await client.views_open(trigger_id=body["trigger_id"], view=EDIT)
            await ack()

        @app.bolt.view("edit")
        async def submitted(ack, view):
            states.append([each["value"].get("value") for each in view["state"]["values"].values()])
            if len(states) == 1:
                await ack(response_action="errors", errors={"amount": "More than the order"})
            else:
                await ack(
                    response_action="update", view={"type": "modal", "title": EDIT["title"], "blocks": [code("ok")]}
                )

        await page.goto(slack.url)
        await page.get_by_role("button", name="Change").click()
        amount, dialog = page.get_by_label("Amount"), page.get_by_role("dialog")
        await page.get_by_label("Note").fill("one\ntwo")
        await amount.fill("50.25")
        await page.get_by_role("button", name="Save").click()
        await expect(page.locator(".input", has=amount)).to_contain_text("More than the order")
        await expect(amount).to_be_focused()
        await picture(page, "form")
        longer = EDIT | {"blocks": [section("Updated"), *EDIT["blocks"]]}
        await client.views_update(view_id=slack.modal("UALICE").wire["id"], view=longer)
        await expect(dialog).to_contain_text("Updated")
        await expect(amount).to_be_focused()
        await page.keyboard.press("Enter")
        await expect(dialog.get_by_role("button")).to_have_text(["Close"])
        assert states == [["Ann", "one\ntwo", "50.25", "1", None]] * 2
        await slack.react("UBOB", card, "eyes")
        await expect(page.locator(".reaction")).to_be_attached()
        await page.keyboard.press("Escape")
        await expect(page.get_by_role("button", name="Change")).to_be_focused()


async def test_a_person_sees_their_own_conversations_and_is_told_of_a_link_to_another(slack, client, page):
    slack.add_channel("CSECRET", "secret", private=True, people=["UBOB"])
    slack.group_dm("UBOB", "UCAROL")
    card = await post(slack, client, section("For Bob"), channel="UBOB")
    url = (await client.chat_getPermalink(channel="DBOB", message_ts=card.ts))["permalink"]
    await page.goto(url)
    await expect(page.get_by_text("You cannot see this message")).to_be_visible()
    await expect(page.locator("#places")).not_to_contain_text(re.compile("secret|Carol"))
    await picture(page, "private")
    await page.get_by_label("You are").select_option("UBOB")
    await expect(page.locator("#thread")).to_contain_text("For Bob")
    await expect(page.locator("#places")).to_contain_text(re.compile("secret.*Carol, Sayso"))
    await slack.delete(card, deliver=False)
    await expect(page.get_by_role("alert")).to_have_text("That message has been deleted.")
    await post(slack, client, section("For Carol"), channel="UCAROL")
    await page.get_by_label("You are").select_option("UCAROL")
    await expect(page.locator("#messages .content")).to_have_text(["For Carol"])
