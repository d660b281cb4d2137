"""What people do in conversations: write, edit, react and huddle.

Each action returns once its events' first delivery attempts were acked or failed. With `deliver=False`
the change is stored and its events are lost.
"""

import time
import uuid
from typing import Any

from .events import Events, attempted
from .models import Message
from .wire import SLACKBOT, TEAM, Json, is_ts
from .workspace import Workspace


class People:
    def __init__(self, workspace: Workspace, events: Events) -> None:
        self._workspace = workspace
        self._events = events

    async def say(
        self,
        user: str,
        channel: str,
        text: str,
        thread: str | None = None,
        deliver: bool = True,
        **fields: Any,
    ) -> Message:
        """`text` is as Slack delivers it, as in `<@UBOT> a &lt; b`.

        `fields` are added to the event, and None removes one. `ts=` backdates the message.
        """
        message = self._workspace.compose(user, self._workspace.channel(channel).id, text)
        message.ts = fields.pop("ts", message.ts)
        if not is_ts(message.ts) or self._workspace.find(message.channel, message.ts):
            raise ValueError(f"{message.ts!r} is not an unused ts")
        if not {"bot_id", "app_id"} & {*message.extra, *fields}:
            message.extra["client_msg_id"] = str(uuid.uuid4())
        if (team := self._workspace.users.get(user, {}).get("team_id", TEAM)) != TEAM:
            message.extra.update(team=team, user_team=team, source_team=team)
        message.extra.update(fields)
        self._workspace.post(message, thread)
        if deliver:
            await self.deliver(message)
        return message

    async def deliver(self, message: Message) -> None:
        """Send a message's events, perhaps again, with new event ids."""
        await attempted(self._events.posted(message))

    async def edit(self, message: Message, text: str, deliver: bool = True) -> None:
        message = self._live(message)
        previous = message.to_wire()
        message.text, message.blocks = text, []
        message.edited = {"user": message.user, "ts": self._workspace.next_ts()}
        self._workspace.changes.announce()
        if deliver:
            await attempted(self._events.changed(message, previous))

    async def delete(self, message: Message, deliver: bool = True) -> None:
        message = self._live(message)
        previous = message.to_wire()
        self._workspace.remove(message)
        if deliver:
            await attempted(self._events.deleted(message, previous))

    async def delete_file(self, message: Message, deliver: bool = True) -> None:
        """Delete the files that a message shares. The message stays, with a tombstone for each."""
        message = self._live(message)
        previous = message.to_wire()
        message.extra["files"] = [{"id": file.id, "mode": "tombstone"} for file in message.files]
        for file in message.files:
            self._workspace.files.pop(file.id, None)
        message.files = []
        if deliver:
            await attempted(self._events.changed(message, previous))

    async def react(self, user: str, message: Message, name: str, deliver: bool = True) -> None:
        message = self._live(message)
        users = message.reactions.setdefault(name, [])
        if user not in users:
            users.append(user)
        self._workspace.changes.announce()
        if deliver:
            await attempted(self._events.reacted("reaction_added", user, message, name))

    async def unreact(self, user: str, message: Message, name: str, deliver: bool = True) -> None:
        message = self._live(message)
        if others := [other for other in message.reactions.get(name, []) if other != user]:
            message.reactions[name] = others
        else:
            message.reactions.pop(name, None)
        self._workspace.changes.announce()
        if deliver:
            await attempted(self._events.reacted("reaction_removed", user, message, name))

    async def start_huddle(self, user: str, channel: str, deliver: bool = True) -> Message:
        """Returns the huddle's root, whose thread is the huddle's chat. The huddle's id is `root.room["id"]`."""
        place = self._workspace.channel(channel)
        words = {"type": "rich_text_section", "elements": [{"type": "text", "text": "A huddle started"}]}
        root = self._workspace.compose(SLACKBOT, place.id, "", [{"type": "rich_text", "elements": [words]}])
        room: Json = {
            "id": self._workspace.next_id("R"),
            "name": "",
            "call_family": "huddle",
            "created_by": user,
            "date_start": int(time.time()),
            "date_end": 0,
            "has_ended": False,
            "participants": [user],
            "participant_history": [user],
            "channels": [place.id],
            "thread_root_ts": root.ts,
            "is_dm_call": bool(place.user),
            "huddle_link": f"{self._workspace.url}huddle/{TEAM}/{place.id}",
        }
        root.extra.update(subtype="huddle_thread", room=room)
        self._workspace.huddles[place.id] = self._workspace.post(root)
        if deliver:
            await self.deliver(root)
        return root

    async def end_huddle(self, root: Message, delete: bool = False, deliver: bool = True) -> None:
        """With `delete`, the only sign of the end is that the root is deleted."""
        root = self._live(root)
        if delete:
            await self.delete(root, deliver)
            return
        root.extra["room"] = root.room | {"has_ended": True, "date_end": int(time.time()), "participants": []}
        if self._workspace.huddles.get(root.channel) is root:
            del self._workspace.huddles[root.channel]
        self._workspace.changes.announce()
        if deliver:
            # In a captured event `previous_message` had already ended too.
            await attempted(self._events.changed(root, root.to_wire()))

    async def emit(self, event: Json) -> None:
        """Send any other event, such as `user_change`, if the app subscribes to it."""
        await attempted(self._events.publish({"event_ts": self._workspace.next_ts(), **event}))

    def _live(self, message: Message) -> Message:
        live = self._workspace.find(message.channel, message.ts)
        if live is None:
            raise LookupError(f"{message!r} is deleted or ephemeral")
        return live
