"""Which events a change causes, and their shapes."""

import asyncio
import time

from .courier import Courier
from .installation import Installation
from .models import Channel, Message
from .wire import APP, BOT_USER, TEAM, Json
from .workspace import Workspace

Attempts = list[asyncio.Event]  # each is set when an event's first delivery attempt has ended


async def attempted(attempts: Attempts) -> None:
    for attempt in attempts:
        await attempt.wait()


class Events:
    def __init__(self, workspace: Workspace, installation: Installation, courier: Courier) -> None:
        self._workspace = workspace
        self._installation = installation
        self._courier = courier
        self._mention_first = True

    def posted(self, message: Message) -> Attempts:
        channel = self._workspace.channels[message.channel]
        event = message.to_wire() | {"channel": channel.id, "event_ts": message.ts}
        root = self._workspace.root_of(channel.id, message.thread_ts)
        if root and event.get("subtype") == "thread_broadcast":
            event["root"] = root.to_wire()
        copies = [event | {"channel_type": channel.kind}]
        if self._mentions_bot(message):
            # Slack promises no order, so the two copies take turns to go first.
            self._mention_first = not self._mention_first
            copies.insert(0 if self._mention_first else 1, event | {"type": "app_mention"})
        attempts = [attempt for copy in copies for attempt in self.publish(copy, channel)]
        if root:
            self.changed(root, root.to_wire())
        return attempts

    def changed(self, message: Message, previous: Json) -> Attempts:
        current = message.to_wire()
        attempts = self._hidden(message, "message_changed", message=current, previous_message=previous)
        if message.edited and message.text != previous["text"] and self._mentions_bot(message):
            mention = {"type": "app_mention", "channel": message.channel, "event_ts": message.ts}
            attempts += self.publish(current | mention, self._workspace.channels[message.channel])
        return attempts

    def deleted(self, message: Message, previous: Json) -> Attempts:
        if message.replies:
            return self.changed(message, previous)
        return self._hidden(message, "message_deleted", deleted_ts=message.ts, previous_message=previous)

    def reacted(self, kind: str, user: str, message: Message, name: str) -> Attempts:
        event = {
            "type": kind,
            "user": user,
            "reaction": name,
            "item": {"type": "message", "channel": message.channel, "ts": message.ts},
            "item_user": message.user,
            "event_ts": self._workspace.next_ts(),
        }
        return self.publish(event, self._workspace.channels[message.channel])

    def publish(self, event: Json, channel: Channel | None = None) -> Attempts:
        subscription = event["type"]
        if channel and subscription == "message":
            subscription = f"message.{channel.scope_prefix}"
        if (channel and not channel.member) or not self._installation.hears(subscription):
            return []
        id = self._workspace.next_id("Ev")
        installed = {"team_id": TEAM, "user_id": BOT_USER, "is_bot": True, "is_enterprise_install": False}
        payload = {
            "type": "event_callback",
            "team_id": TEAM,
            "context_team_id": TEAM,
            "context_enterprise_id": None,
            "api_app_id": APP,
            "event": event,
            "event_id": id,
            "event_time": int(time.time()),
            "event_context": f"4-{id}",
            "authorizations": [{"enterprise_id": None, **installed}],
            "is_ext_shared_channel": bool(channel and channel.shared),
        }
        return [self._courier.send_event(payload)]

    def _hidden(self, about: Message, subtype: str, **fields: object) -> Attempts:
        channel, ts = self._workspace.channels[about.channel], self._workspace.next_ts()
        event = {"type": "message", "subtype": subtype, "hidden": True, "ts": ts, "event_ts": ts, **fields}
        return self.publish(event | {"channel": channel.id, "channel_type": channel.kind}, channel)

    def _mentions_bot(self, message: Message) -> bool:
        mentioned = f"<@{BOT_USER}>" in message.text or f"<@{BOT_USER}|" in message.text
        return mentioned and message.user != BOT_USER and not self._workspace.channels[message.channel].user
