"""Bolt middleware. It answers Slack only once whatever it keeps is committed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp

from sayso.bot.admin import Admin
from sayso.bot.slack.intake import Intake
from sayso.bot.slack.web import Json, Web
from sayso.gate.errors import Unavailable
from sayso.gate.tasks import Tasks

log = logging.getLogger("sayso")

COMMAND = "/sayso"
_ACK_WITHIN_S = 2


class Listener:
    def __init__(self, web: Web, intake: Intake, admin: Admin, tasks: Tasks, *, takes_all: bool) -> None:
        self._web, self._intake, self._admin, self._tasks = web, intake, admin, tasks
        self._takes_all = takes_all

    async def __call__(self, body: Json, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        kind = body.get("type")
        try:
            if body.get("command") == COMMAND:
                return await self._command(body)
            taken = kind == "event_callback" and await self._intake.event(body["event"])
            taken = taken or (kind == "block_actions" and await self._intake.click(body))
        except Unavailable as error:
            log.error("An event was not acknowledged, so Slack will send it again: %s", error)
            return BoltResponse(status=503, body="")
        if taken or (self._takes_all and kind != "url_verification"):
            return BoltResponse(status=200, body="")
        await next_()
        return None

    async def _command(self, body: Json) -> BoltResponse:
        reply = self._tasks.spawn(self._admin.in_slack(body.get("text", ""), body["user_id"], body["channel_id"]))
        await asyncio.wait([reply], timeout=_ACK_WITHIN_S)
        if reply.done():
            return BoltResponse(status=200, body={"response_type": "ephemeral", "text": reply.result()})
        self._tasks.spawn(self._reply_later(reply, body["response_url"]))
        return BoltResponse(status=200, body="")

    async def _reply_later(self, reply: Awaitable[str], url: str) -> None:
        message = {"response_type": "ephemeral", "replace_original": False, "text": await reply}
        with suppress(aiohttp.ClientError, TimeoutError):
            (await self._web.session.post(url, json=message)).release()


def bolt_app(web: Web, listener: Listener, signing_secret: str) -> AsyncApp:
    async def take(body: Json, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        return await listener(body, next_)

    # Bolt's debug log holds whole payloads.
    (quiet := logging.getLogger("sayso.bolt")).setLevel(logging.ERROR)
    # After the signature check, and ahead of Bolt's authorisation and self-event filter, which each
    # acknowledge and drop events that Sayso needs.
    return AsyncApp(client=web.client, signing_secret=signing_secret, before_authorize=take, logger=quiet)
