"""What the web page shows to one person."""

from .models import Channel, File, Message
from .reading import buttons_in
from .visibility import Visibility
from .wire import BOT_USER, TEAM, Json
from .workspace import Workspace

SHOWN = 200  # the page shows the end of a conversation, however long it is
PREVIEW_LINES, PREVIEW_BYTES = 5, 400
VIEWER_BYTES = 200_000  # a browser is slow to lay out more


def state_for(
    workspace: Workspace, visibility: Visibility, user: str, channel: Channel, thread: str | None, linked: str | None
) -> Json:
    """`linked` is the ts of the message that a link led to."""
    home, modals = workspace.homes.get(workspace.local_id(user)), workspace.modals.get(user)
    state = {
        "bot": BOT_USER,
        "users": {id: _person(person) | {"dm": workspace.dm_id(id)} for id, person in workspace.users.items()},
        "groups": {
            id: {"handle": group.handle, "mine": user in group.members} for id, group in workspace.groups.items()
        },
        "channels": [_channel(workspace, c) for c in workspace.channels.values() if visibility.can_see(user, c.id)],
        "messages": [],
        "thread": None,
        "gone": False,
        "home": home.wire if home else None,
        "modal": modals[-1].wire | {"errors": modals[-1].errors} if modals else None,
    }
    if not visibility.can_see(user, channel.id):
        return state
    private = [m for m in workspace.ephemerals[-SHOWN:] if m.channel == channel.id and visibility.can_see(user, m)]
    root = workspace.root_of(channel.id, thread)
    return state | {
        "messages": _messages(_latest(channel.top_level, linked), private, None),
        "thread": _messages([root, *_latest(root.replies, linked)], private, root.ts) if root else None,
        "gone": bool(linked) and not workspace.find(channel.id, linked or ""),
    }


def file_for(workspace: Workspace, visibility: Visibility, user: str, id: str) -> Json:
    file = workspace.files.get(id)
    if file is None or not visibility.can_see(user, file):
        return {"id": id, "hidden": True}
    return _start(file, VIEWER_BYTES)


def _start(file: File, size: int) -> Json:
    return file.to_wire() | {"text": file.data[:size].decode(errors="replace"), "cut": len(file.data) > size}


def _preview(file: File) -> Json:
    start = b"".join(file.data[:PREVIEW_BYTES].splitlines(keepends=True)[:PREVIEW_LINES])
    return _start(file, len(start))


def _latest(messages: list[Message], linked: str | None) -> list[Message]:
    """The end of a conversation, and whatever before it the reader still needs."""
    return [each for each in messages[:-SHOWN] if each.ts == linked or _waits(each)][-SHOWN:] + messages[-SHOWN:]


def _waits(message: Message) -> bool:
    """Whether it, or a reply to it, is a live card. A button that is only a link asks nothing."""
    return any("url" not in button for each in (message, *message.replies) for _, button in buttons_in(each.blocks))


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
        "dm": bool(channel.user) or channel.group_dm,
        "people": sorted(channel.people or ()) if channel.group_dm else [],
        "private": channel.private,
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
        "files": [_preview(file) for file in message.files],
        "reactions": message.reactions,
        "edited": bool(message.edited),
        "deleted": message.deleted,
        "ephemeral": bool(message.recipient),
        "room": message.room or None,
        "replies": len(message.replies),
        "repliers": list(dict.fromkeys(reply.user for reply in message.replies[-SHOWN:])),
        "waiting": _waits(message),
    }
