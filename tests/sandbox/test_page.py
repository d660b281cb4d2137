"""The web page in headless Chromium, against real Bolt. Set SCREENSHOTS to a folder to keep pictures."""

import os
import shutil
import time
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import pytest
from playwright.async_api import Page, async_playwright, expect
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox

from .conftest import FORM, App, Json, actions, button, code, over_socket, section

HOSTILE = '<img src=x onerror="document.title=1"> & <!channel>'


@pytest.fixture
async def page(request: pytest.FixtureRequest) -> AsyncIterator[Page]:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(**{"viewport": {"width": 1280, "height": 720}, **getattr(request, "param", {})})
        page.set_default_timeout(15_000)
        expect.set_options(timeout=15_000)
        errors: list[Exception] = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        await browser.close()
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
    # One journey, since starting a browser is the slow part.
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
    await send(page, "New text", "*fixed*")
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
    file = await page.request.get(f"{slack.url[:-1]}{await thread.locator('.file').get_attribute('href')}")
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


@pytest.mark.parametrize("headers", [{"Host": "example.com"}, {"Origin": "http://example.com"}, {"Origin": "null"}])
async def test_other_sites_cannot_use_the_page(slack: Sandbox, headers: dict[str, str]) -> None:
    words = {"user": "UALICE", "channel": "COPS", "text": "yes"}
    async with aiohttp.ClientSession(slack.url, headers=headers) as session:
        assert (await session.post("/act/say", json=words)).status == 403
        assert (await session.get("/state", params=words)).status == 403
    assert not slack.all_messages()


async def test_the_page_refuses_what_a_person_could_not_do(slack: Sandbox) -> None:
    message = await slack.say("UALICE", "COPS", "mine", deliver=False)
    as_bob = {"user": "UBOB", "channel": "COPS", "ts": message.ts}
    async with aiohttp.ClientSession(slack.url) as session:
        assert (await session.post("/act/delete", json=as_bob)).status == 400
        assert (await session.post("/act/say", json=as_bob | {"text": 7})).status == 400
        assert (await session.post("/act/say", json=[])).status == 400
        assert (await session.post("/act/say", data=as_bob)).status == 415
        assert (await session.get("/page/..%2Fserver.py")).status == 404
    assert slack.all_messages() == [message]


async def test_a_click_on_a_page_that_is_behind_presses_no_other_button(slack: Sandbox, client: AsyncWebClient) -> None:
    blocks = [actions(button("Approve") | {"value": "second"})]
    await client.views_publish(user_id="UBOB", view={"type": "home", "blocks": blocks})
    click = {"user": "UBOB", "view": "home", "block": "auto0", "button": "approve", "value": "first"}
    async with over_socket(slack), aiohttp.ClientSession(slack.url) as session:
        assert "just changed" in (await (await session.post("/act/click", json=click)).json())["problem"]
    assert not slack.acks
