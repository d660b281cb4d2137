"""Turns a caller's `channel`, `thread` and `meeting` into the place where the card goes."""

import re

from async_lru import alru_cache
from msgspec.structs import replace

from sayso.bot.slack.client import SlackClient, SlackError
from sayso.bot.slack.directory.entries import channel_entry, fold
from sayso.bot.slack.directory.huddles import ROOM, Huddle, Huddles
from sayso.bot.slack.directory.links import read_link, read_stamp, unwrapped
from sayso.bot.slack.directory.workspace import Workspace
from sayso.gate.asking import Ask
from sayso.gate.errors import Refused, Unavailable
from sayso.gate.policy.people import Directory, Place
from sayso.storage.directory import Entry
from sayso.storage.store import SqlStore

_CHANNEL = re.compile(r"[CDG][A-Z0-9]{2,}")
_CHANNEL_LINK = re.compile(r"<#([A-Z0-9]+)(?:\|[^<>]*)?>")
_PERSON = re.compile(r"[UW][A-Z0-9]{2,}|.*@.*")
_TS = re.compile(r"[0-9]{10}\.[0-9]{6}")


class NoSuchChannel(Refused):
    pass


class Channels:
    def __init__(self, web: SlackClient, store: SqlStore, workspace: Workspace, default_channel: str) -> None:
        self.huddles = Huddles(web)
        self._web, self._store, self._workspace, self._default = web, store, workspace, default_channel
        self._current = alru_cache(maxsize=10_000, ttl=web.limits.people_cache_s)(self._fetch_current)
        self._dm = alru_cache(maxsize=10_000)(self._open_dm)

    async def close(self) -> None:
        for cache in (self._current, self._dm):
            await cache.cache_close()
            cache.cache_clear()

    def forget(self, channel: str) -> None:
        """It has changed, so ask Slack again."""
        self._current.cache_invalidate(channel)

    async def find(self, ask: Ask, client: str | None, people: Directory) -> Place:
        meeting = ask.meeting
        named: str = ask.channel or self._default
        try:
            if link := read_link(ask.thread or "", self._web.workspace_url):
                if not link.ts:
                    raise Refused("`thread` is a link to a channel. Give a message's link, or pass this as `channel`.")
                if ask.channel and await self.channel_id(ask.channel, people) != link.channel:
                    raise Refused(
                        f"The `thread` link is in {await self.name(link.channel)}, but `channel` is {ask.channel}."
                        " Leave out `channel`."
                    )
                named = link.channel
                ask = replace(ask, channel=named, thread=await self._thread_at(named, link.ts, must_exist=True))
            huddle = await self.huddles.rechecked(meeting) if meeting else None
            if meeting and not huddle and (meeting.startswith(("#", "<#")) or await self._is_channel(meeting)):
                huddle = await self.huddles.live_in(await self.channel_id(meeting, people))
                named = ask.channel or meeting
                meeting = None
            if huddle and huddle.live:
                if ask.channel and await self.channel_id(ask.channel, people) != huddle.channel:
                    raise Refused(
                        f"That huddle is in {await self.name(huddle.channel)}, where the rules of {ask.channel}"
                        " do not hold. Leave out `channel` or `meeting`."
                    )
                return _in(huddle)
            if not (named := named or (huddle.channel if huddle else "")):
                raise Refused("Say where to ask: pass a `channel`, or set SAYSO_CHANNEL on the server.")
            channel = await self.channel_id(named, people)
            if meeting and not huddle and ROOM.fullmatch(meeting):
                await self.huddles.live_in(channel)
                huddle = self.huddles.in_room(meeting)
            if ask.thread and not _TS.fullmatch(ask.thread) and (stamp := read_stamp(ask.thread)):
                thread = await self._thread_at(channel, stamp.ts, must_exist=stamp.certain)
                ask = replace(ask, thread=thread or ask.thread)
        except NoSuchChannel as error:
            return Place(problem=str(error))
        except SlackError as error:
            if not error.final:
                raise
            return Place(problem=await self.cure(named, error))
        if huddle:
            meeting = None  # the huddle has ended
        here = huddle or (self.huddles.at(channel, ask.thread) if ask.thread else None)
        if here and here.live and not meeting:
            return _in(here)
        if ask.thread is None or _TS.fullmatch(ask.thread):
            return Place(channel, ask.thread, meeting=meeting)
        return Place(channel, await self._store.named_thread(channel, ask.thread, client), ask.thread, meeting)

    async def channel_id(self, name: str, people: Directory) -> str:
        """From an id, a #name, a link, or a person, which gives the bot's DM with them."""
        if link := read_link(name, self._web.workspace_url):
            return link.channel
        name = _CHANNEL_LINK.sub(r"\1", unwrapped(name))
        if "://" in name:
            raise NoSuchChannel(f"{name} is not a link into Slack. Give a channel's #name, id or link.")
        if _CHANNEL.fullmatch(name):
            return name
        if _PERSON.fullmatch(name):
            return await self._dm(await people.resolve(name))
        return await self._called(name.removeprefix("#"))

    async def direct(self, person: str) -> str:
        """The id of the bot's DM with this person."""
        return await self._dm(person)

    async def existing(self, name: str, people: Directory) -> str:
        """Like `channel_id`, but an id is checked too. `#C012AB` is that id, even if a channel has that name."""
        if await self._is_channel(id := name.removeprefix("#")):
            return id
        channel = await self.channel_id(name, people)
        if not await self._is_channel(channel):
            raise NoSuchChannel(f"Slack shows no channel {name}. If it is private, invite @{self._web.handle} to it.")
        return channel

    async def name(self, channel: str) -> str:
        try:
            return "#" + str((await self._web.call("conversations.info", channel=channel))["channel"]["name"])
        except (SlackError, KeyError):
            return channel

    async def why_cannot_post(self, channel: str) -> str | None:
        """What to do about it, if the bot cannot post there."""
        found = (await self._web.read("conversations.info", channel=channel))["channel"]
        if found.get("is_archived"):
            return "Unarchive it, or name another channel."
        return None if found.get("is_member", True) or found.get("is_im") else f"Invite @{self._web.handle} to it."

    async def cure(self, channel: str, error: SlackError, what: str = "The card") -> str:
        """Why a card cannot go there, and what to do about it."""
        name, bot = await self.name(channel), f"@{self._web.handle}"
        cures = {
            "not_in_channel": f"invite {bot} to {name}",
            "channel_not_found": f"check the channel, and invite {bot} to {name}",
            "is_archived": f"unarchive {name}, or ask in another channel",
            "messages_tab_disabled": "turn on the Messages tab under the app's App Home",
            "missing_scope": "update the app from manifest.yml, and reinstall it",
            "file_uploads_disabled": "have a Slack admin allow file uploads, or ask with no long text",
            "storage_limit_reached": "free some of the workspace's file storage",
            "invalid_auth": "give the server a valid SLACK_BOT_TOKEN",
        }
        usual = f"let {bot} post there, or ask in another channel" if error.final else "ask again when Slack is back"
        return f"{what} could not be posted in {name} ({error.code}): {cures.get(error.code, usual)}."

    async def _thread_at(self, channel: str, ts: str, *, must_exist: bool) -> str | None:
        """The thread that this message starts or is in. Slack would take a wrong `ts`, and post at the top level."""
        try:
            messages = (await self._web.read("conversations.replies", channel=channel, ts=ts, limit=1))["messages"]
        except SlackError as error:
            if error.code != "thread_not_found":
                raise
            messages = []
        if messages:
            return str(messages[0].get("thread_ts", ts))
        if must_exist:
            raise Refused(
                f"`thread` reads as the message {ts}, but {await self.name(channel)} has none such. Give the message's"
                " link or, for a thread name of your own, start it with a word."
            )
        return None

    async def _is_channel(self, key: str) -> bool:
        try:
            return bool(_CHANNEL.fullmatch(key) and await self._web.read("conversations.info", channel=key))
        except SlackError as error:
            if error.code == "channel_not_found":
                return False
            raise

    async def _called(self, name: str) -> str:
        """Looks in the cheapest places first: the stored names, the bot's own channels, and then all the others."""
        everything, joined = self._workspace.channels, self._workspace.joined
        if id := await self._stored_as(name):
            return id
        may_be_id = _CHANNEL.fullmatch(name)
        if may_be_id and await self._is_channel(name):
            return name
        await joined.look_again()
        await joined.wait(self._web.limits.lookup_s)
        if id := await self._stored_as(name):
            return id
        await everything.refresh()
        await everything.look_again()
        sure = everything.is_complete
        if id := await self._stored_as(name) or (name if may_be_id else None):
            return id
        if joined.failure or joined.is_reading:
            raise joined.failure or Unavailable("Slack is slow to list the bot's channels. Try again, or give the id.")
        bot = f"@{self._web.handle}"
        raise NoSuchChannel(
            f"Slack shows no channel #{name}. Check the name; if it is private, invite {bot} to #{name}."
            if sure
            else f"Sayso is still listing this workspace's channels, and has not found #{name}."
            f" Check the name and invite {bot} to it, give the channel's id, or try again in a minute."
        )

    async def _stored_as(self, name: str) -> str | None:
        """Slack has to confirm a stored name, since it may have passed to another channel."""
        for stored in await self._workspace.stored.named("channel", fold(name)):
            if await self._current(stored.id) != stored:
                self.forget(stored.id)  # the cached answer may be the older of the two
            if (current := await self._current(stored.id)) == stored:
                return stored.id
            await self._workspace.correct(stored.id, current)
        return None

    async def _fetch_current(self, id: str) -> Entry | None:
        try:
            return channel_entry((await self._web.read("conversations.info", channel=id))["channel"])
        except SlackError as error:
            if error.code == "channel_not_found":
                return None
            raise

    async def _open_dm(self, person: str) -> str:
        return str((await self._web.read("conversations.open", users=person))["channel"]["id"])


def _in(huddle: Huddle) -> Place:
    return Place(huddle.channel, huddle.thread, meeting=huddle.room)
