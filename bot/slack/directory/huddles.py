"""Follows huddles. Slack has no API for them: a huddle is a message, and its chat is that message's thread."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from cachetools import LRUCache

from sayso.bot.slack.client import Json, SlackClient, SlackError

ROOM = re.compile(r"R[A-Z0-9]{2,}")


@dataclass(frozen=True, slots=True)
class Huddle:
    room: str
    channel: str
    thread: str
    live: bool
    ended_at: datetime | None = None


class Huddles:
    def __init__(self, web: SlackClient) -> None:
        self._web = web
        self._by_thread: LRUCache[tuple[str, str], Huddle | None] = LRUCache(10_000)
        self._by_room: LRUCache[str, Huddle] = LRUCache(10_000)

    def observe(self, channel: str, root: Json, *, deleted: bool = False) -> Huddle | None:
        """Take note of a thread's root, from an event or from a read."""
        known = self.at(channel, root["ts"])
        room = root.get("room") if root.get("subtype") == "huddle_thread" else None
        if known and not known.live:
            return known  # events come in any order, and a huddle never restarts
        if room:
            # Compare nothing with `previous_message`: in the event that ends a huddle, that may show it as ended too.
            ended_at = datetime.fromtimestamp(room["date_end"], UTC) if room.get("date_end") else None
            known = Huddle(room["id"], channel, root["ts"], not (deleted or room.get("has_ended")), ended_at)
        elif known and (deleted or root.get("subtype") == "tombstone"):
            known = Huddle(known.room, channel, known.thread, live=False)
        if known:
            self._by_thread[channel, root["ts"]] = self._by_room[known.room] = known
        return known

    def at(self, channel: str, thread: str) -> Huddle | None:
        return self._by_thread.get((channel, thread))

    def in_room(self, room: str) -> Huddle | None:
        return self._by_room.get(room)

    async def confirm(self, channel: str, thread: str) -> Huddle | None:
        """Read the root of a thread that may be a huddle's, once."""
        if (channel, thread) not in self._by_thread:
            await self._read_root(channel, thread)
            self._by_thread.setdefault((channel, thread), None)
        return self.at(channel, thread)

    async def rechecked(self, room: str) -> Huddle | None:
        """A known huddle as it is now: its end may have been missed."""
        if (huddle := self.in_room(room)) and huddle.live:
            await self._read_root(huddle.channel, huddle.thread)
        return self.in_room(room)

    async def live_in(self, channel: str) -> Huddle | None:
        """Asks Slack, since a huddle may have begun or ended while nobody was listening."""
        page = await self._web.read("conversations.history", channel=channel, limit=200)
        for message in page["messages"]:
            self.observe(channel, message)
        listed = {message["ts"] for message in page["messages"]}
        for huddle in self._live(channel):
            if huddle.thread not in listed:  # deleted, or further back
                await self.rechecked(huddle.room)
        return max(self._live(channel), key=lambda huddle: huddle.thread, default=None)

    def _live(self, channel: str) -> list[Huddle]:
        return [each for each in self._by_room.values() if each.channel == channel and each.live]

    async def _read_root(self, channel: str, thread: str) -> None:
        try:
            page = await self._web.read("conversations.replies", channel=channel, ts=thread, limit=1)
            self.observe(channel, page["messages"][0])
        except SlackError as error:
            if not error.final:
                raise
            if error.code == "thread_not_found":
                self.observe(channel, {"ts": thread}, deleted=True)
