"""What people do with the app itself: press buttons, type commands, open Home and submit modals."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from .composer import as_delivered
from .courier import Courier
from .events import Events, attempted
from .forms import errors_of, state_of
from .installation import Installation
from .models import Message, View
from .reading import buttons_in, options_in
from .responses import Responses
from .views import Views
from .visibility import Visibility
from .wire import APP, SLACKBOT, TEAM, Json, escape
from .workspace import Workspace


class Interactions:
    def __init__(
        self,
        workspace: Workspace,
        visibility: Visibility,
        installation: Installation,
        courier: Courier,
        events: Events,
        views: Views,
        responses: Responses,
    ) -> None:
        self._workspace = workspace
        self._visibility = visibility
        self._installation = installation
        self._courier = courier
        self._events = events
        self._views = views
        self._responses = responses

    async def click(self, user: str, on: Message | View, button: str, *, block_id: str | None = None) -> bool:
        """Press the first button with this label, `action_id` or value. Returns whether the app acked.

        Raises `PermissionError` in a conversation that the person cannot see.
        """
        return await self._act(user, on, _action(on, button, block_id))

    async def choose(self, user: str, on: Message | View, option: str, *, block_id: str | None = None) -> bool:
        """Pick the first option with this label or value from an overflow or select menu."""
        for block, menu, each in options_in(on.blocks):
            if option in (each["value"], each["text"]["text"]) and block_id in (None, block["block_id"]):
                where = {"action_id": menu.get("action_id", "auto"), "block_id": block["block_id"]}
                return await self._act(user, on, where | {"type": menu["type"], "selected_option": each})
        raise LookupError(f"No menu has the option {option!r}")

    async def _act(self, user: str, on: Message | View, action: Json) -> bool:
        if isinstance(on, Message) and not self._visibility.can_see(user, on.channel):
            raise PermissionError(f"{user} cannot see {on!r}")
        action["action_ts"] = self._workspace.next_ts()
        if not self._installation.interactive:
            return False
        payload = self._interaction("block_actions", user) | {"actions": [action]}
        if isinstance(on, View):
            payload.update(container={"type": "view", "view_id": on.wire["id"]}, view=on.wire)
        else:
            payload.update(self._message_context(user, on))
        return (await self._courier.send_once("interactive", payload)).acked

    async def command(
        self, user: str, channel: str, text: str = "", *, name: str = "/sayso", timeout: float = 5
    ) -> str:
        """Returns what the person is shown, or "" if the app acks and says nothing within `timeout`."""
        place, person = self._workspace.channel(channel), self._workspace.users[user]
        declared = self._installation.command(name)
        if declared is None or person["team_id"] != TEAM:
            return self._complain(user, place.id, f"{name} is not a valid command.")
        responder = self._responses.issue(user, place.id)
        delivered = as_delivered(self._workspace, text, command=True) if declared.get("should_escape") else escape(text)
        payload = {
            "command": name,
            "text": delivered,
            "user_id": user,
            "user_name": person["name"],
            "team_id": TEAM,
            "team_domain": "sandbox",
            "channel_id": place.id,
            "channel_name": "directmessage" if place.user else place.name,
            "api_app_id": APP,
            "is_enterprise_install": "false",
            "response_url": responder.url,
            "trigger_id": self._views.issue_trigger(user),
        }
        modal = self._views.modal(user)
        delivery = await self._courier.send_once("slash_commands", payload)
        if not delivery.acked:
            return self._complain(user, place.id, f"{name} failed because the app did not respond.")
        if delivery.response.get("text") or delivery.response.get("blocks"):
            return self._responses.reply(responder, delivery.response).text_content
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not responder.replies and self._views.modal(user) is modal:
                    await self._workspace.changes.wait(timeout)
        return responder.replies[0].text_content if responder.replies else ""

    async def open_home(self, user: str, tab: str = "home") -> None:
        event: Json = {
            "type": "app_home_opened",
            "user": user,
            "channel": self._workspace.dm(user),
            "tab": tab,
        }
        if tab == "home" and (view := self._views.home(user)):
            event["view"] = view.wire
        await attempted(self._events.publish(event | {"event_ts": self._workspace.next_ts()}))

    async def submit(self, user: str, values: Mapping[str, Any]) -> Json:
        """Submit this person's modal, and return the ack's body. Inputs left out keep their defaults.

        `values` are by `block_id`. Raises `ValueError` for what Slack's own form would refuse.
        """
        view = self._views.modal(user)
        if view is None:
            raise LookupError(f"{user} has no modal open")
        if "submit" not in view.wire:
            raise LookupError("The modal has no submit button")
        filled = view.wire | {"state": state_of(view.blocks, values)}
        payload = self._interaction("view_submission", user) | {"view": filled, "response_urls": []}
        delivery = await self._courier.send_once("interactive", payload)
        if not delivery.acked:
            raise TimeoutError("The app did not acknowledge the form")
        self._answer_form(view, delivery.response)
        self._workspace.changes.announce()
        return delivery.response

    def _answer_form(self, view: View, response: Json) -> None:
        # By its id, since the app may have updated the view or opened another before it acked.
        stack = self._workspace.modals[view.user]
        index = next((at for at, each in enumerate(stack) if each.wire["id"] == view.wire["id"]), None)
        if index is None:
            return
        match response.get("response_action"):
            case "errors":
                stack[index].errors = errors_of(view.blocks, response.get("errors"))
            case "update":
                stack[index] = self._views.build(view.user, response.get("view"), "modal", view)
            case "push":
                self._views.stack(self._views.build(view.user, response.get("view"), "modal"))
            case "clear":
                stack.clear()
            case None:
                del stack[index]

    def close_modal(self, user: str) -> None:
        del self._workspace.modals.get(user, [])[-1:]
        self._workspace.changes.announce()

    def _interaction(self, kind: str, user: str) -> Json:
        person = self._workspace.users[user]
        return {
            "type": kind,
            "user": {"id": user, "username": person["name"], "team_id": person["team_id"]},
            "team": {"id": TEAM, "domain": "sandbox"},
            "api_app_id": APP,
            "enterprise": None,
            "is_enterprise_install": False,
            "trigger_id": self._views.issue_trigger(user),
        }

    def _message_context(self, user: str, message: Message) -> Json:
        container = {
            "type": "message",
            "channel_id": message.channel,
            "message_ts": message.ts,
            "is_ephemeral": bool(message.recipient),
        }
        if message.thread_ts:
            container["thread_ts"] = message.thread_ts
        context: Json = {
            "container": container,
            "channel": {"id": message.channel, "name": self._workspace.channels[message.channel].name},
            "response_url": self._responses.issue(user, message.channel, message).url,
        }
        return context if message.recipient else context | {"message": message.to_wire()}

    def _complain(self, user: str, channel: str, text: str) -> str:
        self._workspace.whisper(self._workspace.compose(SLACKBOT, channel, escape(text)), user)
        return text


def _action(on: Message | View, wanted: str, block_id: str | None) -> Json:
    for block, button in buttons_in(on.blocks):
        names = (button["text"]["text"], button.get("action_id"), button.get("value"))
        if wanted in names and block_id in (None, block["block_id"]):
            shown: Json = {key: button[key] for key in ("type", "text", "value", "style") if key in button}
            return {"action_id": button.get("action_id", "auto"), "block_id": block["block_id"], **shown}
    raise LookupError(f"There is no button {wanted!r}; the buttons are {on.buttons}")
