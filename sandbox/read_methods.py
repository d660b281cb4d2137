"""The Web API methods that look up conversations and people."""

import base64
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from itertools import islice
from typing import TypeVar

from .chat_methods import open_dm, visible_channel
from .installation import Installation
from .models import Channel, Message
from .wire import BOT_ID, BOT_USER, TEAM, Json, SlackError, flag, to_micros
from .workspace import Workspace, position

T = TypeVar("T")

GROUP_DM_PEOPLE = 8
_TYPES = {"public_channel": "channels", "private_channel": "groups", "im": "im", "mpim": "mpim"}


class ReadMethods:
    def __init__(self, workspace: Workspace, installation: Installation) -> None:
        self._workspace = workspace
        self._installation = installation

    def auth_test(self, params: Json) -> Json:
        return {
            "url": self._workspace.url,
            "team": "Sandbox",
            "team_id": TEAM,
            "user": self._workspace.users[BOT_USER]["name"],
            "user_id": BOT_USER,
            "bot_id": BOT_ID,
            "is_enterprise_install": False,
        } | ({"enterprise_id": id} if (id := self._workspace.organisation) else {})

    def history(self, params: Json) -> Json:
        messages = self._readable(params).top_level
        start, stop = _window(messages, params)
        if params.get("cursor"):
            stop = min(stop, bisect_right(messages, _decode(params["cursor"]), key=position))
        first = max(start, stop - self._page_size(params))
        return _message_page(messages[first:stop][::-1], messages[first - 1] if first > start else None, params)

    def replies(self, params: Json) -> Json:
        root = self._workspace.root_of(self._readable(params).id, params.get("ts"))
        if root is None:
            raise SlackError("thread_not_found")
        start, stop = _window(root.replies, params)
        page = [root]  # whatever `oldest` says
        if params.get("cursor"):
            page, start = [], max(start, bisect_left(root.replies, _decode(params["cursor"]), key=position))
        end = min(stop, start + self._page_size(params) - len(page))
        return _message_page(page + root.replies[start:end], root.replies[end] if end < stop else None, params)

    def channel_info(self, params: Json) -> Json:
        channel = visible_channel(self._workspace, params.get("channel", ""))
        self._installation.require(f"{channel.scope_prefix}:read")
        return {"channel": channel.to_wire()}

    def list_channels(self, params: Json) -> Json:
        return self._channel_page(self._workspace.channels.values(), params)

    def list_joined_channels(self, params: Json) -> Json:
        return self._channel_page([each for each in self._workspace.channels.values() if each.member], params)

    def _channel_page(self, channels: Collection[Channel], params: Json) -> Json:
        types = [name.strip() for name in (params.get("types") or "public_channel").split(",")]
        if not set(types) <= _TYPES.keys():
            raise SlackError("invalid_types")
        prefixes = [_TYPES[name] for name in types]
        for prefix in prefixes:
            self._installation.require(f"{prefix}:read")

        def show(channel: Channel) -> Json | None:
            hidden = (channel.private and not channel.member) or channel.scope_prefix not in prefixes
            return None if hidden or (channel.archived and flag(params, "exclude_archived")) else channel.to_wire()

        return self._listing("channels", channels, show, params)

    def open_conversation(self, params: Json) -> Json:
        users = params.get("users", "")
        people = users if isinstance(users, list) else [user.strip() for user in users.split(",")]
        if len(people) > GROUP_DM_PEOPLE:
            raise SlackError("too_many_users")
        self._installation.require("mpim:write" if len(set(people)) > 1 else "im:write")
        dms = {open_dm(self._workspace, user) for user in people or [""]}
        id = self._workspace.group_dm(*people) if len(dms) > 1 else dms.pop()
        return {"channel": self._workspace.channels[id].to_wire()}

    def channel_members(self, params: Json) -> Json:
        workspace, channel = self._workspace, visible_channel(self._workspace, params.get("channel", ""))
        self._installation.require(f"{channel.scope_prefix}:read")
        ids = [id for id in workspace.users if workspace.is_in(id, channel) and workspace.local_id(id) == id]
        return self._listing("members", ids, str, params)

    def user_info(self, params: Json) -> Json:
        if params.get("user") not in self._workspace.users:
            raise SlackError("user_not_found")
        return {"user": self._shown(self._workspace.users[params["user"]])}

    def list_users(self, params: Json) -> Json:
        def show(user: Json) -> Json | None:
            listed = user["team_id"] == TEAM and self._workspace.local_id(user["id"]) == user["id"]
            return self._shown(user) if listed else None

        return self._listing("members", self._workspace.users.values(), show, params)

    def exchange_ids(self, params: Json) -> Json:
        if not self._workspace.organisation:
            raise SlackError("not_enterprise_team")
        ids, known = str(params.get("users", "")).split(","), self._workspace.users
        if len(ids) > 400:
            raise SlackError("too_many_users")
        exchange = self._workspace.local_id if flag(params, "to_old") else self._workspace.global_id
        return {
            "user_id_map": {id: exchange(id) for id in ids if id in known},
            "invalid_user_ids": [id for id in ids if id not in known],
        }

    def user_by_email(self, params: Json) -> Json:
        email = str(params.get("email")).lower()
        # A scan, because tests change the users' dicts in place.
        for user in self._workspace.users.values():
            if user["profile"].get("email", "").lower() == email and user["team_id"] == TEAM and not user["deleted"]:
                return {"user": user}
        raise SlackError("users_not_found")

    def list_groups(self, params: Json) -> Json:
        return {
            "usergroups": [
                {
                    "id": group.id,
                    "team_id": TEAM,
                    "handle": group.handle,
                    "name": group.handle,
                    "date_delete": 0,
                }
                | ({"users": group.members} if flag(params, "include_users") else {})
                for group in self._workspace.groups.values()
            ]
        }

    def group_members(self, params: Json) -> Json:
        if params.get("usergroup") not in self._workspace.groups:
            raise SlackError("no_such_subteam")
        return {"users": self._workspace.groups[params["usergroup"]].members}

    def _shown(self, user: Json) -> Json:
        if "users:read.email" in self._installation.scopes:
            return user
        return user | {"profile": {key: value for key, value in user["profile"].items() if key != "email"}}

    def _readable(self, params: Json) -> Channel:
        channel = visible_channel(self._workspace, params.get("channel", ""))
        self._installation.require(f"{channel.scope_prefix}:history")
        if not channel.member:
            raise SlackError("not_in_channel")
        return channel

    def _page_size(self, params: Json) -> int:
        limit = str(params.get("limit") or 0)
        if not limit.isdecimal():
            raise SlackError("invalid_limit")
        return max(1, min(int(limit) or 100, self._workspace.page_size))

    def _listing(self, key: str, items: Collection[T], show: Callable[[T], object], params: Json) -> Json:
        """Filters after paging, as Slack does, so a page can be short or even empty."""
        start = _decode(params["cursor"]) if params.get("cursor") else 0
        stop = start + self._page_size(params)
        page = list(filter(None, map(show, islice(items, start, stop))))
        return {key: page, "response_metadata": {"next_cursor": _encode(stop) if stop < len(items) else ""}}


def _window(messages: list[Message], params: Json) -> tuple[int, int]:
    start, stop = 0, len(messages)
    after, before = (bisect_left, bisect_right) if flag(params, "inclusive") else (bisect_right, bisect_left)
    if params.get("oldest"):
        start = after(messages, to_micros(str(params["oldest"]), "invalid_ts_oldest"), key=position)
    if params.get("latest"):
        stop = before(messages, to_micros(str(params["latest"]), "invalid_ts_latest"), key=position)
    return start, stop


def _message_page(page: list[Message], following: Message | None, params: Json) -> Json:
    full_metadata = flag(params, "include_all_metadata")
    body: Json = {
        "messages": [message.to_wire(full_metadata=full_metadata) for message in page],
        "has_more": following is not None,
    }
    return body | {"response_metadata": {"next_cursor": _encode(position(following))}} if following else body


def _encode(place: int) -> str:
    return base64.b64encode(f"next:{place}".encode()).decode()


def _decode(cursor: str) -> int:
    try:
        return abs(int(base64.b64decode(cursor).removeprefix(b"next:")))
    except ValueError:
        raise SlackError("invalid_cursor") from None
