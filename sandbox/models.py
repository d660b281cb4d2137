"""The things that a test looks at."""

import copy
from dataclasses import dataclass, field, replace

from .reading import buttons_in, text_of, typed_blocks
from .wire import BOT_USER, TEAM, Json, unescape


@dataclass(slots=True, eq=False)
class File:
    id: str
    name: str
    title: str = ""
    data: bytes = field(default=b"", repr=False)
    filetype: str = "text"
    permalink: str = ""
    messages: list["Message"] = field(default_factory=list, repr=False)  # that shared it, even if deleted since

    @property
    def shares(self) -> list["Message"]:
        return [message for message in self.messages if not message.deleted]

    @property
    def content(self) -> str:
        return self.data.decode(errors="replace")

    def to_wire(self) -> Json:
        return {
            "id": self.id,
            "name": self.name,
            "title": self.title or self.name,
            "size": len(self.data),
            "filetype": self.filetype,
            "user": BOT_USER,
            "permalink": self.permalink,
        }


@dataclass(slots=True, eq=False, repr=False)
class Message:
    """A live message: an edit changes this very object. `thread_ts` is None unless it is a reply."""

    channel: str
    ts: str
    user: str
    text: str
    thread_ts: str | None = None
    blocks: list[Json] = field(default_factory=list)
    metadata: Json | None = None
    files: list[File] = field(default_factory=list)
    notified: frozenset[str] = frozenset()  # fixed when posted, since edits notify nobody
    recipient: str | None = None  # of an ephemeral message
    edited: Json | None = None
    deleted: bool = False
    reactions: dict[str, list[str]] = field(default_factory=dict)
    replies: list["Message"] = field(default_factory=list)
    extra: Json = field(default_factory=dict)  # further wire fields, such as subtype or bot_id

    @property
    def buttons(self) -> list[str]:
        return [button["text"]["text"] for _, button in buttons_in(self.blocks)]

    @property
    def text_content(self) -> str:
        return text_of(self.blocks) if self.blocks else unescape(self.text)

    @property
    def room(self) -> Json:
        """The huddle that this message is the root of; empty for any other message."""
        room: Json = self.extra.get("room", {})
        return room

    def snapshot(self) -> "Message":
        """A copy that later edits leave alone, like a screen that has not refreshed."""
        return replace(
            self,
            blocks=copy.deepcopy(self.blocks),
            reactions=copy.deepcopy(self.reactions),
            extra=copy.deepcopy(self.extra),
            replies=list(self.replies),
        )

    def to_wire(self, *, full_metadata: bool = True) -> Json:
        wire: Json = {"type": "message", "user": self.user, "text": self.text, "ts": self.ts, "team": TEAM}
        if self.blocks:
            wire["blocks"] = self.blocks
        elif self.text and "client_msg_id" in self.extra:
            wire["blocks"] = typed_blocks(self.text)
        if self.thread_ts:
            wire["thread_ts"] = self.thread_ts
        elif self.replies:
            wire.update(thread_ts=self.ts, reply_count=len(self.replies), latest_reply=self.replies[-1].ts)
        if self.metadata:
            wire["metadata"] = self.metadata if full_metadata else {"event_type": self.metadata["event_type"]}
        if self.files:
            wire["files"] = [file.to_wire() for file in self.files]
        if self.edited:
            wire["edited"] = self.edited
        if self.reactions:
            wire["reactions"] = [
                {"name": name, "users": list(users), "count": len(users)} for name, users in self.reactions.items()
            ]
        return {key: value for key, value in (wire | self.extra).items() if value is not None}

    def __repr__(self) -> str:
        place = f"{self.channel}/{self.thread_ts}" if self.thread_ts else self.channel
        private = f" to {self.recipient} only" if self.recipient else ""
        return f"<{self.ts} {place} {self.user}{private}: {self.text_content[:400]!r}>"


@dataclass(slots=True)
class View:
    """An App Home tab or a modal. A Home that was never published is empty, and false."""

    user: str
    wire: Json = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # from the last submission, by block_id

    @property
    def blocks(self) -> list[Json]:
        blocks: list[Json] = self.wire.get("blocks", [])
        return blocks

    @property
    def buttons(self) -> list[str]:
        return [button["text"]["text"] for _, button in buttons_in(self.blocks)]

    @property
    def text_content(self) -> str:
        return text_of([self.wire.get("title", ""), *self.blocks])

    def __bool__(self) -> bool:
        return bool(self.wire)


@dataclass(slots=True)
class Channel:
    id: str
    name: str
    member: bool = True  # whether the bot is in it
    private: bool = False
    shared: bool = False  # with another organisation
    archived: bool = False
    user: str | None = None  # the person, in a DM
    group_dm: bool = False
    people: set[str] | None = None  # who is in it; None is everyone
    top_level: list[Message] = field(default_factory=list, repr=False)

    @property
    def kind(self) -> str:
        return "im" if self.user else "mpim" if self.group_dm else "group" if self.private else "channel"

    @property
    def scope_prefix(self) -> str:
        return self.kind if self.kind in ("im", "mpim") else f"{self.kind}s"

    def to_wire(self) -> Json:
        wire = {"id": self.id, "is_im": bool(self.user), "is_archived": self.archived}
        if self.user:
            return {**wire, "user": self.user}
        return {
            **wire,
            "name": self.name,
            "is_channel": True,
            "is_mpim": self.group_dm,
            "is_private": self.private,
            "is_member": self.member,
            "is_shared": self.shared,
            "is_ext_shared": self.shared,
        }


@dataclass(slots=True)
class Group:
    id: str
    handle: str
    members: list[str]


@dataclass(slots=True)
class Call:
    """One Web API call. After a fault with `after=True` it is `applied` but not `ok`."""

    method: str
    params: Json
    ok: bool = False
    error: str | None = None
    detail: str = ""
    applied: bool = False
    retry_after: float | None = None  # if it was told to wait
    at: float = 0.0  # when it arrived, on the clock of a `ts`


@dataclass(slots=True)
class Delivery:
    """One finished attempt to hand the app an event, a click or a command."""

    kind: str  # events_api, interactive or slash_commands
    payload: Json = field(repr=False)
    attempt: int = 0  # 0 at first, then 1 to 3
    acked: bool = False
    seconds: float = 0.0
    failure: str = ""  # in the words of x-slack-retry-reason
    response: Json = field(default_factory=dict)
    no_retry: bool = False

    @property
    def event(self) -> Json:
        event: Json = self.payload.get("event", {})
        return event
