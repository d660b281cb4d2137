"""Puts a request's files in its card's thread, each once, and tells the gate when people can read them.

A file's id is stored before it is shared, and Slack completes an upload only once.
"""

import asyncio
import json
import logging
import re
from contextlib import suppress
from functools import partial

from sayso.bot.priority import Priority
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.messages import action
from sayso.bot.slack.messages.posting import file_title, until_stored
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.masking import mask
from sayso.gate.reach import seen_in
from sayso.gate.request import File, Request
from sayso.gate.tasks import Lanes, Tasks, backoff, yielding

log = logging.getLogger("sayso")

_AT_ONCE = 4  # files in memory
_LARGEST_SNIPPET = 1_000_000
_LONGEST_URL = 200  # that a card has room for
_HUNK = re.compile(rb"^--- .*\n\+\+\+ .*\n@@ -\d|^diff --git ", re.MULTILINE)


class Uploads:
    def __init__(self, web: SlackClient, gate: Gate, channels: Channels) -> None:
        self._web, self._gate, self._channels, self._limits = web, gate, channels, web.limits
        self._lanes: Lanes[str] = Lanes(self._work)  # by request
        self._starting = Tasks()
        self._sending = asyncio.Semaphore(_AT_ONCE)
        self._changed: dict[str, asyncio.Event] = {}

    def __len__(self) -> int:
        return len(self._lanes) + len(self._starting)

    def start(self) -> None:
        self._starting.spawn(self._take_up(self._gate.unfinished()))

    async def _take_up(self, inherited: list[Request]) -> None:
        """In the background, since finding what is too long means drawing each card."""
        async for request in yielding(inherited):
            self._begin(request)

    async def close(self) -> None:
        await self._starting.close()
        await self._lanes.close()

    def on_event(self, event: Event) -> None:
        if changed := self._changed.get(event.request or ""):
            changed.set()
        if event.kind in ("placed", "copied") and (request := self._gate.peek(event.request or "")):
            self._begin(request)

    async def sighted(self, channel: str, message: Json) -> None:
        """Slack has shown one of Sayso's own messages, which may share a file."""
        listed = {each.get("id"): each for each in message.get("files", ()) if not _is_deleted(each)}
        for request in self._gate.unstarted(channel=channel, thread=message.get("thread_ts", "")) if listed else ():
            for file in request.files:
                if file.id in listed and file.message is None:
                    url = listed[file.id].get("permalink") or ""
                    if not 0 < len(url) <= _LONGEST_URL:
                        url = self._web.link(channel, message["thread_ts"], message["ts"])
                    await self._gate.files.shared(request.id, file, message["ts"], url)

    async def changed(self, channel: str, ts: str, message: Json | None) -> None:
        """A message of the bot's now reads so, or is gone. Nobody may approve what can no longer be read."""
        left = {each.get("id") for each in (message or {}).get("files", ()) if not _is_deleted(each)}
        for request in self._gate.unstarted(channel=channel):
            here = (each for each in request.files if (each.to or request.channel, each.message) == (channel, ts))
            if file := next((each for each in here if each.id not in left), None):
                await self._gate.files.lost(request.id, file, f"Its file {mask(file.name)} was deleted. Ask again.")

    def _begin(self, request: Request) -> None:
        if request.unstarted and self._gate.files.unshared(request):  # an approval that waits may need another yes
            self._lanes.kick(request.id)

    async def _work(self, id: str) -> None:
        try:
            await until_stored(partial(self._share_all, id), self._limits)
        except Exception as error:
            log.exception("A file of request %s could not be prepared", id)
            why = str(error) if isinstance(error, Unavailable) else "The server's log says why."
            reason = f"Its file could not be prepared. {why}"
            await until_stored(partial(self._gate.undeliverable, id, reason), self._limits)

    def _unshared(self, id: str) -> list[File]:
        request = self._gate.peek(id)
        return self._gate.files.unshared(request) if request and request.unstarted else []

    async def _share_all(self, id: str) -> None:
        for file in self._unshared(id):
            if file.id:  # an earlier attempt may have shared it, or stopped just short of that
                await self._look(id)
            async with self._sending:
                if file in self._unshared(id):
                    await self._send_or_give_up(await self._gate.get(id), file)
        self._changed[id] = changed = asyncio.Event()
        try:
            for pause in backoff(self._limits.card_s, first_s=4 * self._limits.first_retry_s):
                if not await self._wait(id, changed, pause):
                    return
                await self._look(id)  # its event may have been lost
        finally:
            del self._changed[id]
        for file in self._awaited(id):
            why = f"Slack took its file {mask(file.name)}, but never showed it. Ask again."
            await self._gate.files.lost(id, file, why)

    async def _send_or_give_up(self, request: Request, file: File) -> None:
        try:
            await self._send(request, file)
        except SlackError as error:
            log.warning("A file of request %s could not be shared: %s", request.id, error)
            why = await self._channels.cure(file.to or request.channel or "", error, "Its file")
            await self._gate.files.lost(request.id, file, why)

    def _awaited(self, id: str) -> list[File]:
        return [each for each in self._unshared(id) if each.id]

    async def _wait(self, id: str, changed: asyncio.Event, seconds: float) -> bool:
        """Whether a file is still awaited after that long, with no new one to send."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._is_only_waiting(id):
                    changed.clear()
                    await changed.wait()
        return self._is_only_waiting(id)

    def _is_only_waiting(self, id: str) -> bool:
        return 0 < len(self._awaited(id)) == len(self._unshared(id))

    async def _send(self, request: Request, file: File) -> None:
        upload, card = file.id or await self._upload(request, file), seen_in(request, file.to)
        if not any(each.id == upload for each in self._unshared(request.id)):  # it has closed, or has a new card
            return
        maybe_done = file.id is not None

        async def complete() -> None:
            nonlocal maybe_done
            try:
                await self._web.call(
                    "files.completeUploadExternal",
                    priority=Priority.CARD,
                    channel_id=card.channel,
                    thread_ts=card.thread,
                    files=json.dumps([{"id": upload, "title": file_title(request.code, mask(file.name))}]),
                )
            except SlackError as error:
                # Slack completes an upload only once, so a repeat cannot make a second copy. It is refused instead.
                if not (error.final and maybe_done):
                    maybe_done |= error.uncertain
                    raise

        await self._web.retry(complete, self._limits.card_s)

    async def _upload(self, request: Request, file: File) -> str:
        """Nobody sees the file yet, so this step is safe to repeat."""
        if file.digest:
            readable = await self._gate.files.read(request, file)
            data, masked = readable.text or b"\n", bool(readable.masked_lines)
        else:
            data, masked = action.overflow_text(request).encode(), False
        is_diff = len(data) <= _LARGEST_SNIPPET and _HUNK.search(data, 0, 20_000)
        send = partial(self._web.upload, _file_name(file), data, "diff" if is_diff else None)
        upload = await self._web.retry(send, self._limits.card_s)
        await self._gate.files.uploaded(request.id, file, upload, masked=masked)
        return upload

    async def _look(self, id: str) -> None:
        request = await self._gate.get(id)
        for card in [seen_in(request, to) for to in {each.to for each in self._awaited(id)}]:
            with suppress(SlackError):  # the wait goes on, and has its own limit
                where = {"channel": card.channel, "ts": card.thread, "priority": Priority.CARD}
                for message in await self._web.pages("conversations.replies", "messages", **where):
                    if message.get("user") == self._web.bot_user:
                        await self.sighted(card.channel or "", message)


def _file_name(file: File) -> str:
    return re.sub(r"[/\\]+", "_", mask(file.name))


def _is_deleted(file: Json) -> bool:
    return file.get("mode") == "tombstone"
