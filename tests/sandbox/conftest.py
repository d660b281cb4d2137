"""A real Bolt app that records what it hears, over either transport."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import pytest
from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox, fixture

Json = dict[str, Any]

# `pytest_plugins` works only in the top conftest, and these tests must not depend on that one.
slack, slack_manifest = fixture.slack, fixture.slack_manifest


def client_for(sandbox: Sandbox, token: str | None = None) -> AsyncWebClient:
    return AsyncWebClient(token or sandbox.bot_token, base_url=sandbox.api_url, retry_handlers=[])


async def refusal(call: Awaitable[Any]) -> str:
    with pytest.raises(SlackApiError) as caught:
        await call
    return str(caught.value.response["error"])


def plain(text: str) -> Json:
    return {"type": "plain_text", "text": text}


def section(text: str, **options: Any) -> Json:
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **options}}


def code(text: str) -> Json:
    run = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [run]}


def button(label: str, **options: Any) -> Json:
    return {"type": "button", "text": plain(label), "action_id": label.lower(), **options}


def actions(*buttons: Json) -> Json:
    return {"type": "actions", "elements": list(buttons)}


def option(label: str) -> Json:
    return {"text": plain(label), "value": label.lower()}


def field(label: str, kind: str, **options: Any) -> Json:
    element = {"type": kind, "action_id": "value", **options}
    return {"type": "input", "block_id": label.lower(), "label": plain(label), "element": element}


OVERFLOW = {"type": "overflow", "action_id": "more", "options": [option("Oldest"), option("Newest")]}
EDIT = {
    "type": "modal",
    "callback_id": "edit",
    "title": plain("Edit"),
    "submit": plain("Save"),
    "blocks": [
        field("Customer", "plain_text_input", initial_value="Ann", max_length=10),
        field("Note", "plain_text_input", initial_value="a\nb", multiline=True),
        field("Amount", "number_input", initial_value="500", is_decimal_allowed=True, min_value="0"),
        field("Count", "number_input", initial_value="1", is_decimal_allowed=False, max_value="9"),
        field("Currency", "static_select", options=[option("EUR"), option("USD")], initial_option=option("EUR")),
    ],
}
FORM = {
    "type": "modal",
    "callback_id": "form",
    "title": plain("Settings"),
    "submit": plain("Save"),
    "blocks": [
        {
            "type": "input",
            "block_id": "timeout",
            "label": plain("Timeout"),
            "element": {"type": "plain_text_input", "action_id": "value"},
        },
        {
            "type": "input",
            "block_id": "where",
            "label": plain("Channel"),
            "element": {"type": "channels_select", "action_id": "value", "initial_channel": "COPS"},
        },
    ],
}


class App:
    """Events are recorded and acked. A test adds its own listeners for the rest to `bolt`."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.events: list[Json] = []
        self.headers: list[Json] = []
        self.refuse = 0
        self.on_event: Callable[[Json], Awaitable[None]] | None = None

        async def authorize() -> AuthorizeResult:
            return AuthorizeResult(enterprise_id=None, team_id=sandbox.team, bot_token=sandbox.bot_token)

        self.bolt = AsyncApp(
            client=client_for(sandbox),
            authorize=authorize,
            signing_secret=sandbox.signing_secret,
            process_before_response=True,
            ignoring_self_events_enabled=False,
        )
        self.bolt.middleware(self._record)

    async def _record(self, body: Json, request: Any, next_: Callable[[], Awaitable[Any]]) -> Any:
        if "event" not in body:
            return await next_()
        self.headers.append(request.headers)
        if self.refuse:
            self.refuse -= 1
            return BoltResponse(status=500)
        self.events.append(body["event"])
        if self.on_event:
            await self.on_event(body["event"])
        return BoltResponse(status=200)

    def heard(self, kind: str) -> list[Json]:
        return [event for event in self.events if event.get("subtype", event["type"]) == kind]


@contextlib.asynccontextmanager
async def over_socket(sandbox: Sandbox) -> AsyncIterator[App]:
    app = App(sandbox)
    handler = AsyncSocketModeHandler(app.bolt, sandbox.app_token)
    await handler.connect_async()
    try:
        await sandbox.connected()
        yield app
    finally:
        await handler.close_async()


@contextlib.asynccontextmanager
async def over_http(sandbox: Sandbox) -> AsyncIterator[App]:
    app = App(sandbox)
    runner = web.AppRunner(app.bolt.web_app())
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        sandbox.request_url = f"http://127.0.0.1:{runner.addresses[0][1]}/slack/events"
        yield app
    finally:
        await runner.cleanup()


@pytest.fixture(params=[over_socket, over_http])
async def app(request: pytest.FixtureRequest, slack: Sandbox) -> AsyncIterator[App]:
    async with request.param(slack) as running:
        yield running


@pytest.fixture
def client(slack: Sandbox) -> AsyncWebClient:
    return client_for(slack)
