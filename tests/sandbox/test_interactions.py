"""Clicks, commands, Home and modals, over both transports."""

from typing import Any

import pytest
from freezegun import freeze_time
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Message, Sandbox

from .conftest import EDIT, FORM, OVERFLOW, App, Json, actions, button, field, refusal, section


@pytest.fixture
async def card(slack: Sandbox, client: AsyncWebClient) -> Message:
    root = await slack.say("UALICE", "COPS", "root", deliver=False)
    blocks = [section("Sure?"), actions(button("Approve", value="r1"))]
    await client.chat_postMessage(channel="COPS", thread_ts=root.ts, text="card", blocks=blocks)
    return root.replies[0]


def record_clicks(app: App, action: str) -> list[Json]:
    clicks: list[Json] = []

    @app.bolt.action(action)
    async def clicked(ack: Any, body: Json) -> None:
        clicks.append(body)
        await ack()

    return clicks


async def test_a_stale_button_can_still_be_pressed(slack: Sandbox, app: App, card: Message) -> None:
    clicks, stale = record_clicks(app, "approve"), card.snapshot()
    await slack.edit(card, "closed")
    with pytest.raises(LookupError, match="no button"):
        await slack.click("UBOB", card, "Approve")
    assert await slack.click("UEXTERN", stale, "Approve")
    [click] = clicks
    assert (click["user"]["team_id"], click["team"]["id"]) == ("TOTHER", slack.team)
    assert (click["actions"][0]["value"], click["container"]["thread_ts"]) == ("r1", card.thread_ts)


async def test_a_click_is_never_retried(slack: Sandbox, card: Message) -> None:
    slack.retry_delays = (0, 0, 0)
    assert not await slack.click("UBOB", card, "approve")
    assert [delivery.kind for delivery in slack.acks].count("interactive") == 1


async def test_a_response_url_overwrites_unless_told_not_to(slack: Sandbox, app: App, card: Message) -> None:
    statuses = []

    @app.bolt.action("approve")
    async def clicked(ack: Any, respond: Any) -> None:
        await ack()
        statuses.append((await respond("private", replace_original=False)).status_code)
        statuses.extend([(await respond(f"use {use}")).status_code for use in range(2, 7)])

    await slack.click("UBOB", card, "Approve")
    assert statuses == [200] * 5 + [404]
    assert [(each.recipient, each.text) for each in slack.ephemerals] == [("UBOB", "private")]
    assert (card.text, card.buttons) == ("use 5", [])


async def test_a_command_is_escaped_and_answered_either_way(slack: Sandbox, app: App) -> None:
    typed = []

    @app.bolt.command("/sayso")
    async def command(ack: Any, respond: Any, command: Json) -> None:
        typed.append(command["text"])
        if command["text"] == "later":
            await ack()
            await respond("through the URL")
        else:
            await ack("in the ack")

    assert await slack.command("UALICE", "COPS", "@bob,@sre #ops a<b bob@example.com @nobody") == "in the ack"
    assert typed == ["<@UBOB|bob>,<!subteam^SSRE|@sre> <#COPS|ops> a&lt;b bob@example.com @nobody"]
    assert await slack.command("UALICE", "COPS", "later") == "through the URL"
    assert "not a valid command" in await slack.command("UEXTERN", "COPS", "help")


async def test_a_command_with_the_app_down_says_so(slack: Sandbox) -> None:
    assert "did not respond" in await slack.command("UALICE", "COPS", "help")


async def test_home_opens_a_modal_that_can_refuse(slack: Sandbox, app: App, client: AsyncWebClient) -> None:
    clicks, states = record_clicks(app, "settings"), []

    @app.bolt.view("form")
    async def submitted(ack: Any, view: Json) -> None:
        states.append(view["state"]["values"])
        await (ack() if len(states) > 1 else ack(response_action="errors", errors={"timeout": "No"}))

    await slack.open_home("UALICE")
    assert app.heard("app_home_opened")[0]["tab"] == "home"
    assert not slack.home("UALICE")
    await client.views_publish(user_id="UALICE", view={"type": "home", "blocks": [actions(button("Settings"))]})
    await slack.click("UALICE", slack.home("UALICE"), "Settings")
    assert not {"channel", "message", "response_url"} & clicks[0].keys()
    trigger = clicks[0]["trigger_id"]
    with freeze_time("2100-01-01", real_asyncio=True):
        assert await refusal(client.views_open(trigger_id=trigger, view=FORM)) == "expired_trigger_id"
    await slack.click("UALICE", slack.home("UALICE"), "Settings")
    trigger = clicks[1]["trigger_id"]
    await client.views_open(trigger_id=trigger, view=FORM)
    assert await refusal(client.views_open(trigger_id=trigger, view=FORM)) == "exchanged_trigger_id"

    with pytest.raises(ValueError, match="Timeout is required"):
        await slack.submit("UALICE", {})
    assert (await slack.submit("UALICE", {"timeout": "soon"}))["errors"] == {"timeout": "No"}
    assert await slack.submit("UALICE", {"timeout": "5m"}) == {}
    assert states[1]["timeout"]["value"]["value"] == "5m"
    assert states[1]["where"]["value"]["selected_channel"] == "COPS"
    assert slack.modal("UALICE") is None


async def test_a_card_opens_a_form_that_takes_only_what_slack_would(slack, app, client, card):
    clicks, states, errors = record_clicks(app, "approve"), [], {"amount": "Too little"}

    @app.bolt.view("edit")
    async def submitted(ack, view):
        states.append({id: each["value"] for id, each in view["state"]["values"].items()})
        await ack(response_action="errors", errors=errors)

    await slack.click("UBOB", card, "Approve")
    opened = await client.views_open(trigger_id=clicks[0]["trigger_id"], view=EDIT)
    for values, problem in [
        ({"amount": "ten"}, "must be a number"),
        ({"amount": -1}, "at least 0"),
        ({"count": "1.5"}, "whole number"),
        ({"count": 10}, "at most 9"),
        ({"customer": "x" * 11}, "0 to 10 characters"),
        ({"customer": "a\nb"}, "one line"),
        ({"currency": "GBP"}, "not one of"),
    ]:
        with pytest.raises(ValueError, match=problem):
            await slack.submit("UBOB", values)
    await slack.submit("UBOB", {"amount": 0, "currency": "USD"})
    [state] = states
    assert [each.get("value") for each in state.values()] == ["Ann", "a\nb", "0", "1", None]
    assert (state["currency"]["selected_option"]["value"], slack.modal("UBOB").errors) == ("usd", errors)
    errors["nowhere"] = "Lost"
    with pytest.raises(ValueError, match="block ids"):
        await slack.submit("UBOB", {})

    async def update(*blocks):
        view = {"type": "modal", "title": EDIT["title"], "blocks": blocks}
        await client.views_update(view_id=opened["view"]["id"], view=view if blocks[0] == section("a") else EDIT | view)

    def rich(kind, leaf):
        return {"type": "rich_text", "elements": [{"type": f"rich_text_{kind}", "elements": [leaf]}]}

    for block in [
        field("A", "number_input"),
        field("A", "number_input", is_decimal_allowed=True, initial_value=5),
        field("A", "plain_text_input", initial_value="x" * 3001),
        field("A", "plain_text_input", max_length=3001),
        actions(OVERFLOW | {"options": OVERFLOW["options"] * 3}),
        rich("preformatted", {"type": "user", "user_id": "UBOB"}),
        rich("section", {"type": "text", "text": "a", "style": {"red": True}}),
    ]:
        assert await refusal(update(block)) == "invalid_arguments"
    await update(section("a"), actions(button("Approve")))
    with pytest.raises(LookupError, match="no submit button"):
        await slack.submit("UBOB", {})

    async def push():
        await slack.click("UBOB", card, "Approve")
        await client.views_push(trigger_id=clicks[-1]["trigger_id"], view=FORM)

    await push()
    await push()
    assert await refusal(push()) == "push_limit_reached"


async def test_a_menu_reports_its_option_and_a_dm_is_its_owners_alone(slack, app, client):
    clicks = record_clicks(app, "more")
    await client.chat_postMessage(channel="UBOB", text="a", blocks=[actions(OVERFLOW)])
    [message] = slack.messages("UBOB")
    with pytest.raises(PermissionError):
        await slack.choose("UALICE", message, "Newest")
    assert await slack.choose("UBOB", message, "Newest")
    [[action]] = [click["actions"] for click in clicks]
    assert (action["type"], action["selected_option"]["value"]) == ("overflow", "newest")
