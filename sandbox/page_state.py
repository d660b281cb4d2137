"""What the web page shows to one person."""

from .models import Channel, Message
from .wire import BOT_USER, TEAM, Json
from .workspace import Workspace

SHOWN = 200  # the page shows the end of a conversation, however long it is


def state_for(workspace: Workspace, user: str, channel: Channel, thread: str | None) -> Json:
    workspace.dm(user)
    private = [m for m in workspace.ephemerals[-SHOWN:] if m.recipient == user and m.channel == channel.id]
    root = workspace.root_of(channel.id, thread)
    home, modals = workspace.homes.get(workspace.local_id(user)), workspace.modals.get(user)
    return {
        "bot": BOT_USER,
        "channel": channel.id,
        "users": {id: _person(person) for id, person in workspace.users.items()},
        "groups": {
            id: {"handle": group.handle, "mine": user in group.members} for id, group in workspace.groups.items()
        },
        "channels": [_channel(workspace, c) for c in workspace.channels.values() if c.user in (None, user)],
        "messages": _messages(channel.top_level[-SHOWN:], private, None),
        "thread": _messages([root, *root.replies[-SHOWN:]], private, root.ts) if root else None,
        "home": home.wire if home else None,
        "modal": modals[-1].wire if modals else None,
    }


def _person(person: Json) -> Json:
    roles = {
        "app": person["is_bot"],
        "deactivated": person["deleted"],
        "external": person["team_id"] != TEAM,
        "guest": person["is_restricted"] or person["is_ultra_restricted"],
        "admin": person["is_admin"] or person["is_owner"],
    }
    return {"name": person["real_name"], "role": next((role for role in roles if roles[role]), "member")}


def _channel(workspace: Workspace, channel: Channel) -> Json:
    huddle = workspace.huddles.get(channel.id)
    return {
        "id": channel.id,
        "name": channel.name,
        "dm": bool(channel.user),
        "member": channel.member,
        "archived": channel.archived,
        "latest": channel.top_level[-1].ts if channel.top_level else "",
        "huddle": huddle.ts if huddle else None,
    }


def _messages(public: list[Message], private: list[Message], thread: str | None) -> list[Json]:
    shown = public + [message for message in private if message.thread_ts == thread]
    return [_message(message) for message in sorted(shown, key=lambda message: message.ts)]


def _message(message: Message) -> Json:
    return {
        "ts": message.ts,
        "thread": message.thread_ts,
        "user": message.user,
        "text": message.text,
        "blocks": message.blocks,
        "files": [file.to_wire() for file in message.files],
        "reactions": message.reactions,
        "edited": bool(message.edited),
        "deleted": message.deleted,
        "ephemeral": bool(message.recipient),
        "room": message.room or None,
        "replies": len(message.replies),
        "repliers": list(dict.fromkeys(reply.user for reply in message.replies[-SHOWN:])),
        "waiting": any(reply.buttons for reply in message.replies[-10:]),
    }
