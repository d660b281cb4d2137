"""The Web API methods that write to a conversation."""

from . import validation
from .events import Events
from .models import Channel, Message
from .reading import is_rich, notified_by
from .wire import BOT_USER, Json, SlackError, as_stored, flag, is_ts
from .workspace import Workspace

TEXT_PART = 4_000
TEXT_CUT = 40_000
UPDATE_BYTES = 4_000


def content_of(params: Json) -> tuple[str, list[Json]]:
    text, blocks = str(params.get("text") or ""), validation.message_blocks(params.get("blocks"))
    if not text and not blocks:
        raise SlackError("no_text")
    return text[:TEXT_CUT], blocks


def visible_channel(workspace: Workspace, id: str) -> Channel:
    """Only chat.postMessage takes a name or a person; every other method needs the id."""
    channel = workspace.channels.get(id)
    if channel is None or (channel.private and not channel.member):
        raise SlackError("channel_not_found")
    return channel


def writable_channel(workspace: Workspace, id: str) -> Channel:
    channel = visible_channel(workspace, id)
    if channel.archived:
        raise SlackError("is_archived")
    if not channel.member:
        raise SlackError("not_in_channel")
    return channel


def open_dm(workspace: Workspace, user: str) -> str:
    if user not in workspace.users:
        raise SlackError("user_not_found")
    if workspace.users[user]["is_bot"]:
        raise SlackError("cannot_dm_bot")
    if workspace.users[user]["deleted"]:
        raise SlackError("user_disabled")
    return workspace.dm(user)


class ChatMethods:
    def __init__(self, workspace: Workspace, events: Events) -> None:
        self._workspace = workspace
        self._events = events

    def channel_id(self, params: Json) -> str:
        """Where a call is aimed, however it names the place. Empty if that is nowhere."""
        target = params.get("channel", "")
        if target in self._workspace.users:
            return self._workspace.dm_id(target)
        channel = self._workspace.channels.get(target) or self._workspace.named(target)
        return channel.id if channel else ""

    def post_message(self, params: Json) -> Json:
        target = params.get("channel", "")
        if target in self._workspace.users:
            target = open_dm(self._workspace, target)
        channel = writable_channel(self._workspace, self._workspace.channel(target).id)
        text, blocks = content_of(params)
        metadata, warning = _metadata(params)
        parts = [text] if blocks else [text[at : at + TEXT_PART] for at in range(0, len(text), TEXT_PART)]
        for part in parts:
            message = self._workspace.compose(BOT_USER, channel.id, part, blocks)
            message.metadata = metadata
            if flag(params, "link_names"):
                message.notified = notified_by(part, blocks, link_names=True)
            self._events.posted(self._workspace.post(message, params.get("thread_ts")))
        return {"channel": channel.id, "ts": message.ts, "message": message.to_wire(), **warning}

    def update(self, params: Json) -> Json:
        message = self._own_message(params, "cant_update_message")
        text, blocks = content_of(params)
        if len(as_stored(text).encode(errors="replace")) > UPDATE_BYTES:
            raise SlackError("msg_too_long")
        if message.blocks and all(map(is_rich, message.blocks)) and blocks and not any(map(is_rich, blocks)):
            raise SlackError("block_mismatch")
        metadata, warning = _metadata(params)
        previous = message.to_wire()
        message.text, message.blocks = text or message.text, blocks
        message.metadata = metadata or message.metadata
        message.edited = {"user": BOT_USER, "ts": self._workspace.next_ts()}
        self._events.changed(message, previous)
        where = {"channel": message.channel, "ts": message.ts}
        return {**where, "text": message.text, "message": message.to_wire(), **warning}

    def delete(self, params: Json) -> Json:
        message = self._own_message(params, "cant_delete_message")
        previous = message.to_wire()
        self._workspace.remove(message)
        self._events.deleted(message, previous)
        return {"channel": message.channel, "ts": message.ts}

    def post_ephemeral(self, params: Json) -> Json:
        channel, user = writable_channel(self._workspace, params.get("channel", "")), params.get("user", "")
        person = self._workspace.users.get(user)
        if person is None or person["deleted"] or not self._workspace.is_in(user, channel):
            raise SlackError("user_not_in_channel")
        if params.get("thread_ts") and not is_ts(params["thread_ts"]):
            raise SlackError("invalid_thread_ts")
        message = self._workspace.compose(BOT_USER, channel.id, *content_of(params))
        self._workspace.whisper(message, user, params.get("thread_ts"))
        return {"message_ts": message.ts}

    def permalink(self, params: Json) -> Json:
        message = self._message(params, "message_ts")
        link = f"{self._workspace.url}archives/{message.channel}/p{message.ts.replace('.', '')}"
        if message.thread_ts:
            link += f"?thread_ts={message.thread_ts}&cid={message.channel}"
        return {"channel": message.channel, "permalink": link}

    def add_reaction(self, params: Json) -> Json:
        writable_channel(self._workspace, params.get("channel", ""))
        message, name = self._message(params, "timestamp"), params.get("name", "")
        if not name or name.startswith(":"):
            raise SlackError("invalid_name")
        if BOT_USER in message.reactions.get(name, []):
            raise SlackError("already_reacted")
        message.reactions.setdefault(name, []).append(BOT_USER)
        self._events.reacted("reaction_added", BOT_USER, message, name)
        return {}

    def _message(self, params: Json, key: str) -> Message:
        channel = visible_channel(self._workspace, params.get("channel", ""))
        message = self._workspace.find(channel.id, params.get(key, ""))
        if message is None or message.deleted:
            raise SlackError("message_not_found")
        return message

    def _own_message(self, params: Json, refusal: str) -> Message:
        message = self._message(params, "ts")
        if self._workspace.channels[message.channel].archived:
            raise SlackError("is_inactive")
        if message.user != BOT_USER:
            raise SlackError(refusal)
        return message


def _metadata(params: Json) -> tuple[Json | None, Json]:
    """The metadata to store, and the warning that goes into the response if it was dropped."""
    if not params.get("metadata"):
        return None, {}
    metadata = validation.metadata(params["metadata"])
    return metadata, {} if metadata else {"warning": "invalid_metadata_schema"}
