"""Bolt middleware. It answers Slack only once whatever it keeps is committed.

It runs after the signature check and before Bolt's authorisation, which drops an event when its `auth.test` fails, and
hides the bot's own messages.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp

from sayso.bot.admin import Admin
from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.directory.changes import Changes
from sayso.bot.slack.events.edit_form import EditForm
from sayso.bot.slack.events.intake import Intake
from sayso.bot.slack.events.payloads import REVOKE, is_answer_button
from sayso.bot.slack.events.reveal import Reveal
from sayso.bot.slack.home.tab import Home
from sayso.bot.slack.home.timeouts_form import CALLBACK, TimeoutsForm
from sayso.bot.slack.home.view import CHANGE_TIMEOUTS, SEND_COPY
from sayso.bot.slack.messages.cards import NO
from sayso.bot.slack.messages.evidence import REVEAL
from sayso.bot.slack.reach.commands import OwnCommands
from sayso.gate.errors import Unavailable
from sayso.gate.request import Act
from sayso.gate.routing.incoming import moment
from sayso.gate.tasks import Tasks
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

COMMAND = "/sayso"
_ACK_WITHIN_S = 2


class Listener:
    def __init__(
        self,
        web: SlackClient,
        store: SqlStore,
        intake: Intake,
        admin: Admin,
        tasks: Tasks,
        home: Home | None,
        form: TimeoutsForm,
        changes: Changes,
        edit_form: EditForm,
        own: OwnCommands,
        reveal: Reveal,
    ) -> None:
        """With no `home` it is in someone else's app, which keeps its Home and whatever is not an answer."""
        self._web, self._intake, self._admin, self._tasks = web, intake, admin, tasks
        self._store, self._home, self._form, self._takes_all = store, home, form, home is not None
        self._changes, self._edit_form, self._own, self._reveal = changes, edit_form, own, reveal

    async def __call__(self, body: Json, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        kind = body.get("type")
        try:
            if body.get("command") == COMMAND:
                await self._store.confirm()
                return await self._command(body)
            if (reply := await self._edit_form.take(body)) is not None:
                await self._store.confirm()
                return BoltResponse(status=200, body=reply or "")
            if kind == "block_actions" and body["actions"][0].get("action_id") == REVEAL:
                self._tasks.spawn(self._reveal.open(body))
                return BoltResponse(status=200, body="")
            if self._home and (response := await self._at_home(self._home, body)):
                return response
            if kind == "event_callback":
                self._intake.note_delay(body)
                await self._changes.hear(body["event"])
            taken = kind == "event_callback" and await self._intake.event(body["event"])
            taken = taken or (kind == "block_actions" and await self._intake.click(body))
            if taken or self._takes_all:  # a server that is no longer the leader must not acknowledge anything
                await self._store.confirm()
        except BaseException as error:
            self._intake.missed(body)
            if not isinstance(error, Unavailable):
                raise
            log.error("An event was not acknowledged, so Slack will send it again: %s", error)
            return BoltResponse(status=503, body="")
        if taken or (self._takes_all and kind != "url_verification"):
            return BoltResponse(status=200, body="")
        await next_()
        return None

    async def _at_home(self, home: Home, body: Json) -> BoltResponse | None:
        """None leaves the payload to the intake."""
        event, view = body.get("event", {}), body.get("view", {})
        if event.get("type") == "app_home_opened" and event.get("tab") == "home":
            await home.opened(event["user"])
        elif body.get("type") == "view_submission" and view.get("callback_id") == CALLBACK:
            return BoltResponse(status=200, body=await self._form.submit(body) or "")
        elif body.get("type") == "block_actions" and view.get("type") == "home":
            await self._click_at_home(home, body)
            await self._store.confirm()
            return BoltResponse(status=200, body="")
        return None

    async def _click_at_home(self, home: Home, body: Json) -> None:
        action, user = body["actions"][0], body["user"]["id"]
        if not is_answer_button(action):
            if action.get("action_id") == CHANGE_TIMEOUTS:
                self._tasks.spawn(self._form.open(body))
            elif action.get("action_id") == REVOKE:
                await self._intake.click(body)
            elif action.get("action_id") == SEND_COPY:
                self._tasks.spawn(home.send_copy(user, action.get("value", "")))
            return await home.pressed(user, action.get("action_id"))
        id, ts = action.get("value", ""), action["action_ts"]
        click = Act(user, moment(ts), "button", f"home:{id}:{user}:{ts}")
        if action["action_id"] == NO or not await home.refuses_yes(click, id):
            await self._intake.click(body)
            await home.answered(user, id)
        return None

    async def _command(self, body: Json) -> BoltResponse:
        reply = self._tasks.spawn(self._reply_to(body.get("text", ""), body["user_id"], body["channel_id"]))
        await asyncio.wait([reply], timeout=_ACK_WITHIN_S)
        if reply.done():
            return BoltResponse(status=200, body={"response_type": "ephemeral", "text": reply.result()})
        self._tasks.spawn(self._reply_later(reply, body["response_url"]))
        return BoltResponse(status=200, body="")

    async def _reply_to(self, text: str, user: str, channel: str) -> str:
        return await self._own.in_slack(text, user) or await self._admin.in_slack(text, user, channel)

    async def _reply_later(self, reply: Awaitable[str], url: str) -> None:
        message = {"response_type": "ephemeral", "replace_original": False, "text": await reply}
        with suppress(aiohttp.ClientError, TimeoutError):
            (await self._web.session.post(url, json=message)).release()


def bolt_app(web: SlackClient, listener: Listener, signing_secret: str) -> AsyncApp:
    # Bolt's debug log holds whole payloads.
    (quiet := logging.getLogger("sayso.bolt")).setLevel(logging.ERROR)
    # After the signature check, and ahead of Bolt's authorisation and self-event filter, which each
    # acknowledge and drop events that Sayso needs.
    return AsyncApp(
        name=quiet.name, client=web.client, signing_secret=signing_secret, before_authorize=listener, logger=quiet
    )
