"""The files.* methods. An upload's message may come later than the call that ends the upload."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from urllib.parse import quote

from . import validation
from .chat_methods import open_dm, writable_channel
from .events import Events
from .models import Channel, File
from .wire import BOT_USER, TEAM, Json, SlackError, is_ts
from .workspace import Workspace

SNIPPET_BYTES = 1_000_000
_TYPES = {"": "text", "txt": "text", "log": "text", "patch": "diff", "py": "python", "sh": "shell", "md": "markdown"}


class FileMethods:
    def __init__(self, workspace: Workspace, events: Events) -> None:
        self.share_delay = 0.0
        self._workspace = workspace
        self._events = events
        self._uploads: dict[str, File] = {}
        self._held: list[Callable[[], None]] | None = None
        self._late_shares: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        for task in self._late_shares:
            task.cancel()
        await asyncio.gather(*self._late_shares, return_exceptions=True)

    def hold_shares(self) -> None:
        """Uploads still succeed, but their messages wait for `release_shares`."""
        self._held = self._held or []

    def release_shares(self) -> None:
        held, self._held = self._held or [], None
        for share in held:
            share()

    def begin_upload(self, params: Json) -> Json:
        name, length = str(params.get("filename", "")), str(params.get("length"))
        if not name or not length.lstrip("0").isdecimal():
            raise SlackError("invalid_arguments", "a filename and a length above zero are required")
        if params.get("snippet_type") and int(length) > SNIPPET_BYTES:
            raise SlackError("snippet_too_large")
        id, suffix = self._workspace.next_id("F"), PurePath(name).suffix[1:].lower()
        self._uploads[id] = File(
            id,
            name,
            filetype=params.get("snippet_type") or _TYPES.get(suffix, suffix),
            permalink=f"{self._workspace.url}files/{BOT_USER}/{id}/{quote(name, safe='')}",
        )
        return {"file_id": id, "upload_url": f"{self._workspace.url}upload/{id}"}

    def receive_upload(self, id: str, data: bytes) -> Json:
        if id not in self._uploads:
            raise SlackError("file_not_found")
        self._uploads[id].data = data
        return {}

    def complete_upload(self, params: Json) -> Json:
        titles = _titles(params)
        if not all(id in self._uploads and self._uploads[id].data for id in titles):
            raise SlackError("file_not_found")
        channels, thread = self._destinations(params), params.get("thread_ts")
        if thread and not is_ts(thread):
            raise SlackError("invalid_thread_ts")
        if thread and len(channels) > 1:
            raise SlackError("invalid_arguments", "thread_ts goes with one channel")
        text = params.get("initial_comment", "")
        blocks = [] if text else validation.message_blocks(params.get("blocks"))
        files = [self._uploads.pop(id) for id in titles]
        for file in files:
            file.title = titles[file.id]
            self._workspace.files[file.id] = file
        for channel in channels:
            self._schedule(partial(self._share, channel, thread, files, text, blocks))
        # Never with shares: Slack has not made them yet when it answers.
        return {"files": [file.to_wire() | {"shares": {}} for file in files]}

    def info(self, params: Json) -> Json:
        file = self._workspace.files.get(str(params.get("file")))
        if file is None:
            raise SlackError("file_not_found")
        shares: Json = {}
        places: dict[str, list[str]] = {"channels": [], "groups": [], "ims": []}
        for message in file.shares:
            channel = self._workspace.channels[message.channel]
            share = {"ts": message.ts, "channel_name": channel.name, "team_id": TEAM, "share_user_id": message.user}
            if message.thread_ts:
                share["thread_ts"] = message.thread_ts
            scope = "public" if channel.kind == "channel" else "private"
            shares.setdefault(scope, {}).setdefault(channel.id, []).append(share)
            places["ims" if channel.user else "groups" if channel.private else "channels"].append(channel.id)
        return {"file": file.to_wire() | places | {"shares": shares}}

    def _destinations(self, params: Json) -> list[Channel]:
        """Only `channels` may name people."""
        listed = filter(None, map(str.strip, str(params.get("channels", "")).split(",")))
        ids = [open_dm(self._workspace, id) if id in self._workspace.users else id for id in listed]
        ids += [params["channel_id"]] if params.get("channel_id") else []
        return [writable_channel(self._workspace, id) for id in dict.fromkeys(ids)]

    def _schedule(self, share: Callable[[], None]) -> None:
        if self._held is not None:
            self._held.append(share)
        elif self.share_delay:
            task = asyncio.create_task(_after(self.share_delay, share))
            self._late_shares.add(task)
            task.add_done_callback(self._late_shares.discard)
        else:
            share()

    def _share(self, channel: Channel, thread: str | None, files: list[File], text: str, blocks: list[Json]) -> None:
        message = self._workspace.compose(BOT_USER, channel.id, text, blocks)
        message.files, message.extra["subtype"] = files, "file_share"
        self._events.posted(self._workspace.post(message, thread))
        for file in files:
            file.messages.append(message)
            event = {"type": "file_shared", "file_id": file.id, "file": {"id": file.id}, "user_id": BOT_USER}
            self._events.publish(event | {"channel_id": channel.id, "event_ts": message.ts}, channel)


async def _after(seconds: float, share: Callable[[], None]) -> None:
    await asyncio.sleep(seconds)
    share()


def _titles(params: Json) -> dict[str, str]:
    try:
        entries = json.loads(params["files"]) if isinstance(params["files"], str) else params["files"]
        titles = {entry["id"]: entry.get("title") or "" for entry in entries}
    except (ValueError, LookupError, TypeError):
        titles = {}
    if not titles:
        raise SlackError("invalid_arguments", "files must list objects with an id")
    return titles
