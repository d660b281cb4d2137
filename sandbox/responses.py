"""Replies to clicks and commands: in the ack, or later through a `response_url`."""

import secrets
import time
from dataclasses import dataclass, field

from .chat_methods import ChatMethods, content_of
from .events import Events
from .models import Message
from .wire import BOT_USER, Json, SlackError
from .workspace import Workspace

USES = 5
LIFETIME_SECONDS = 30 * 60
MAX_OPEN = 10_000


@dataclass(slots=True)
class Responder:
    url: str
    user: str
    channel: str
    source: Message | None  # the message that was clicked
    expires_at: float
    uses: int = 0
    replies: list[Message] = field(default_factory=list)


class Responses:
    def __init__(self, workspace: Workspace, events: Events, chat: ChatMethods) -> None:
        self._workspace = workspace
        self._events = events
        self._chat = chat
        self._open: dict[str, Responder] = {}

    def issue(self, user: str, channel: str, source: Message | None = None) -> Responder:
        if len(self._open) >= MAX_OPEN:
            del self._open[next(iter(self._open))]
        key = secrets.token_hex(16)
        url = f"{self._workspace.url}respond/{key}"
        self._open[key] = Responder(url, user, channel, source, time.time() + LIFETIME_SECONDS)
        return self._open[key]

    def use(self, key: str, params: Json) -> Json:
        responder = self._open.get(key)
        if responder is None or time.time() > responder.expires_at:
            raise SlackError("expired_url")
        if responder.uses >= USES:
            raise SlackError("used_url")
        responder.uses += 1
        # Unless told otherwise, a response overwrites the message that was clicked.
        if responder.source and (params.get("delete_original") or params.get("replace_original", True)):
            self._replace(responder.source, params)
        else:
            self.reply(responder, params)
        return {}

    def reply(self, responder: Responder, params: Json) -> Message:
        message = self._workspace.compose(BOT_USER, responder.channel, *content_of(params))
        if params.get("response_type") == "in_channel":
            self._events.posted(self._workspace.post(message, params.get("thread_ts")))
        else:
            self._workspace.whisper(message, responder.user, params.get("thread_ts"))
        responder.replies.append(message)
        return message

    def _replace(self, source: Message, params: Json) -> None:
        if not source.recipient:
            change = self._chat.delete if params.get("delete_original") else self._chat.update
            change({**params, "channel": source.channel, "ts": source.ts})
        elif not params.get("delete_original"):
            source.text, source.blocks = content_of(params)
        elif source in self._workspace.ephemerals:
            self._workspace.ephemerals.remove(source)
