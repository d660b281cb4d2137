"""Keeps the stored copy of the workspace up to date: from Slack's lists, and from what is learned between passes."""

from functools import partial

from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.entries import channel_entry, person_entry
from sayso.bot.slack.directory.listing import Listing, Source
from sayso.gate.clock import now
from sayso.storage import directory
from sayso.storage.directory import Entry
from sayso.storage.store import SqlStore

_TYPES = {"types": "public_channel,private_channel"}
_CHANNELS = Source(method="conversations.list", key="channels", entry=channel_entry, arguments=_TYPES, all_of="channel")
_JOINED = Source(method="users.conversations", key="channels", entry=channel_entry, arguments=_TYPES, rereads=5)
_AT_START_S = 0.5


class Workspace:
    def __init__(self, web: SlackClient, store: SqlStore) -> None:
        self.stored, self._writer = store.directory, store.writer
        members = Source(method="users.list", key="members", entry=partial(person_entry, web=web), all_of="person")
        self.members = Listing(web, store, members)
        self.channels = Listing(web, store, _CHANNELS)
        self.joined = Listing(web, store, _JOINED)  # the bot's own channels, which are few

    async def start(self) -> None:
        for listing in (self.members, self.channels):
            await listing.load()
            listing.keep_up()

    async def settle(self) -> None:
        """Give a first pass a moment, so that a small workspace is known by the time that Sayso is ready."""
        for listing in (self.members, self.channels):
            if not listing.is_complete:
                await listing.wait(_AT_START_S)

    async def close(self) -> None:
        for listing in (self.members, self.channels, self.joined):
            await listing.close()

    async def correct(self, id: str, entry: Entry | None) -> None:
        """Store what Slack has just said of this id. None means that it has gone."""
        # Most changes to a person are to their status, and are not worth a write.
        if entry != next((each for each in await self.stored.with_ids([id]) if each.id == id), None):
            await self._writer.write([directory.save(entry, now()) if entry else directory.forget(id)])
