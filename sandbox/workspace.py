"""The workspace's state: people, channels and messages. Nothing here sends anything."""

import itertools
import time
from bisect import bisect_left, insort
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from .changes import Changes
from .models import Channel, File, Group, Message, View
from .reading import notified_by
from .wire import APP, BOT_ID, BOT_USER, ORGANISATION, SLACKBOT, TEAM, Json, SlackError, is_ts, to_micros, to_ts

_USER_FLAGS = (
    "deleted",
    "is_admin",
    "is_owner",
    "is_primary_owner",
    "is_bot",
    "is_app_user",
    "is_restricted",
    "is_ultra_restricted",
)


def position(message: Message) -> int:
    return int(message.ts.replace(".", ""))


class Workspace:
    def __init__(self) -> None:
        self.url = ""
        self.page_size = 100
        self.changes = Changes()
        self.users: dict[str, Json] = {}
        self.groups: dict[str, Group] = {}
        self.channels: dict[str, Channel] = {}
        self.ephemerals: list[Message] = []
        self.files: dict[str, File] = {}
        self.homes: dict[str, View] = {}
        self.modals: dict[str, list[View]] = {}  # each person's stack
        self.huddles: dict[str, Message] = {}  # each channel's live one
        self._channels_by_name: dict[str, Channel] = {}
        self._messages: dict[tuple[str, str], Message] = {}
        self._last_micros = 0
        self._serial = itertools.count(1)

    def next_ts(self) -> str:
        self._last_micros = max(self._last_micros + 1, int(time.time() * 1_000_000))
        return to_ts(self._last_micros)

    def next_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._serial):08d}"

    def add_user(self, id: str, name: str, **flags: Any) -> Json:
        """`flags` are fields of `users.info`, such as `is_admin=True` or `team_id="TOTHER"`."""
        handle = name.lower().replace(" ", ".")
        profile = {
            "real_name": name,
            "display_name": name,
            "email": flags.pop("email", f"{handle}@example.com"),
        }
        user = {"id": id, "team_id": TEAM, "name": handle, "real_name": name, "tz": "UTC", "profile": profile}
        self.users[id] = {**user, **dict.fromkeys(_USER_FLAGS, False), **flags}
        self.changes.announce()
        return self.users[id]

    def join_organisation(self, user: str, global_id: str | None = None) -> None:
        """Put a person, and so their workspace, in an Enterprise Grid organisation.

        With a `global_id` the person has two ids, and can act under either. The second is a copy, so set their flags
        first. Someone with another `team_id` who joins is from a sibling workspace.
        """
        person = self.users[user]
        id = global_id or user
        person["enterprise_user"] = {"id": id, "enterprise_id": ORGANISATION, "teams": [person["team_id"]]}
        if id != user:
            self.users[id] = person | {"id": id}

    def global_id(self, user: str) -> str:
        id: str = self.users.get(user, {}).get("enterprise_user", {}).get("id", user)
        return id

    def local_id(self, user: str) -> str:
        """The workspace's own id for someone who has two."""
        if self.users.get(user, {}).get("enterprise_user", {}).get("id") != user:
            return user
        return next((id for id in self.users if id != user and self.global_id(id) == user), user)

    @property
    def organisation(self) -> str | None:
        """The workspace is in one as soon as any of its members is."""
        members = (user.get("enterprise_user") for user in self.users.values() if user["team_id"] == TEAM)
        return next((each.get("enterprise_id") for each in members if each), None)

    def add_group(self, id: str, handle: str, members: list[str]) -> Group:
        self.groups[id] = Group(id, handle, list(members))
        return self.groups[id]

    def add_channel(
        self,
        id: str,
        name: str,
        member: bool = True,
        *,
        private: bool = False,
        shared: bool = False,
        people: Iterable[str] | None = None,
    ) -> Channel:
        """`member` says whether the bot is in it. Without `people`, everyone else is."""
        channel = Channel(id, name.removeprefix("#"), member, private, shared)
        channel.people = None if people is None else set(map(self.local_id, people))
        self.channels[id] = self._channels_by_name[channel.name] = channel
        self.changes.announce()
        return channel

    def dm(self, user: str) -> str:
        """The id of this person's DM with the bot."""
        id = self.dm_id(user)
        if id not in self.channels:
            self.channels[id] = Channel(id, self.users[user]["name"], user=user)
        return id

    def group_dm(self, *users: str) -> str:
        """The id of the conversation between the bot and just these people."""
        people = sorted(set(map(self.local_id, users)))
        id = "G" + "".join(people)
        if id not in self.channels:
            name = f"mpdm-{'--'.join(self.users[user]['name'] for user in people)}-1"
            self.channels[id] = Channel(id, name, private=True, group_dm=True, people=set(people))
        return id

    def is_in(self, user: str, channel: Channel) -> bool:
        if user == BOT_USER:
            return channel.member
        if channel.user:
            return self.dm_id(user) == channel.id
        return channel.people is None or self.local_id(user) in channel.people

    def dm_id(self, user: str) -> str:
        return f"D{self.local_id(user)[1:]}"

    def populate(self, members: int = 0, channels: int = 0) -> None:
        """Add `UM000001` ("Member 1") and so on, and `CC000001` (#channel-1) and so on, which the bot is not in."""
        for number in range(1, members + 1):
            self.add_user(f"UM{number:06}", f"Member {number}")
        for number in range(1, channels + 1):
            self.add_channel(f"CC{number:06}", f"channel-{number}", member=False)

    def archive(self, channel: str) -> None:
        self.channel(channel).archived = True
        self.changes.announce()

    def named(self, name: str) -> Channel | None:
        return self._channels_by_name.get(name.removeprefix("#"))

    def channel(self, reference: str) -> Channel:
        """By id, by name, or by the id of the person in a DM."""
        if reference in self.users:
            reference = self.dm(reference)
        channel = self.channels.get(reference) or self.named(reference)
        if channel is None:
            raise SlackError("channel_not_found")
        return channel

    def find(self, channel: str, ts: str) -> Message | None:
        return self._messages.get((channel, ts))

    def root_of(self, channel: str, ts: str | None) -> Message | None:
        message = self.find(channel, ts) if ts else None
        return self.find(channel, message.thread_ts) if message and message.thread_ts else message

    def messages(self, channel: str, thread: str | None = None) -> list[Message]:
        """Top-level messages, or a thread's root and replies. Oldest first."""
        place = self.channel(channel)
        if thread is None:
            return list(place.top_level)
        root = self.root_of(place.id, thread)
        return [root, *root.replies] if root else []

    def all_messages(self) -> list[Message]:
        return sorted(self._messages.values(), key=position)

    def recent(self, count: int) -> list[Message]:
        newest = [*itertools.islice(reversed(self._messages.values()), count), *self.ephemerals[-count:]]
        return sorted(newest, key=attrgetter("ts"))[-count:]

    def compose(self, user: str, channel: str, text: str, blocks: list[Json] | None = None) -> Message:
        """A message that is not posted yet."""
        message = Message(channel, self.next_ts(), user, text, blocks=blocks or [])
        message.notified = notified_by(text, message.blocks)
        author = self.users.get(user, {})
        if author.get("is_bot"):
            bot_id, app_id = (BOT_ID, APP) if user == BOT_USER else (f"B{user[1:]}", f"A{user[1:]}")
            profile = {"id": bot_id, "app_id": app_id, "name": author["name"]}
            message.extra.update(bot_id=bot_id, app_id=app_id, bot_profile=profile)
        return message

    def post(self, message: Message, thread: str | None = None) -> Message:
        """An unknown `thread` lands at channel level, with no error."""
        if thread and not is_ts(thread):
            raise SlackError("invalid_thread_ts")
        root = self.root_of(message.channel, thread)
        if root:
            message.thread_ts = root.ts
            message.extra.setdefault("parent_user_id", root.user)
        insort(root.replies if root else self.channels[message.channel].top_level, message, key=position)
        self._messages[message.channel, message.ts] = message
        self.changes.announce()
        return message

    def whisper(self, message: Message, recipient: str, thread: str | None = None) -> None:
        """Show a message to one person. In a thread that has no replies yet, nobody sees it."""
        root = self.root_of(message.channel, thread)
        message.recipient = recipient
        message.thread_ts = root.ts if root else None
        if root is None or root.replies:
            self.ephemerals.append(message)
            self.changes.announce()

    def remove(self, message: Message) -> None:
        """A root that has replies stays, as a tombstone."""
        message.deleted = True
        if self.huddles.get(message.channel) is message:
            del self.huddles[message.channel]
        if message.replies:
            message.user, message.text = SLACKBOT, "This message was deleted."
            message.blocks, message.files, message.reactions = [], [], {}
            message.metadata = message.edited = None
            message.extra = {"subtype": "tombstone", "hidden": True}
        else:
            root = self.root_of(message.channel, message.thread_ts)
            siblings = root.replies if root else self.channels[message.channel].top_level
            del siblings[bisect_left(siblings, to_micros(message.ts), key=position)]
            del self._messages[message.channel, message.ts]
        self.changes.announce()


def default_workspace() -> Workspace:
    """Fictional people, with one of each kind that an app must tell apart."""
    workspace = Workspace()
    workspace.add_user("UALICE", "Alice", is_admin=True, is_owner=True)
    for name in ("Bob", "Carol", "Dave"):
        workspace.add_user(f"U{name.upper()}", name)
    workspace.add_user("UGUEST", "Guest", is_restricted=True)
    workspace.add_user("UEXTERN", "Extern", team_id="TOTHER")
    workspace.add_user("UGONE", "Gone", deleted=True)
    workspace.add_user("UOTHERBOT", "Otherbot", is_bot=True)
    workspace.add_user(BOT_USER, "Sayso", is_bot=True)
    workspace.add_group("SSRE", "sre", ["UBOB", "UCAROL", "UDAVE"])
    for name in ("general", "ops", "deploys", "locked"):
        workspace.add_channel(f"C{name.upper()}", name, member=name != "locked")
    return workspace
