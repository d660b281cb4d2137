"""Puts what is for Sayso into the inbox. Of other messages it stores only that they were said, and by whom."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Final

from msgspec.structs import replace

from sayso.bot.inbox.conversations import Conversation, conversation, is_direct
from sayso.bot.inbox.copies import copied_to
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.slack.client import Json
from sayso.bot.slack.directory.huddles import ROOM, Huddles
from sayso.bot.slack.events import payloads
from sayso.bot.slack.events.host import Host
from sayso.bot.slack.events.nearby import Nearby, is_meant_for
from sayso.bot.slack.messages import notices
from sayso.bot.slack.messages.delivery import Delivery
from sayso.bot.slack.messages.posting import is_ours
from sayso.gate.clock import now
from sayso.gate.errors import Conflict, UnknownRequest
from sayso.gate.gate import Gate
from sayso.gate.reach import seen_in
from sayso.gate.replies import Reading, plain, read, read_reaction
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming, Mark, moment
from sayso.gate.routing.relevance import relevance
from sayso.gate.routing.reply import shown_before
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

_CHANNEL_LOST = {
    "channel_archive": "The channel was archived: unarchive it, or ask in another.",
    "group_archive": "The channel was archived: unarchive it, or ask in another.",
    "channel_deleted": "The channel was deleted: ask in another.",
    "group_deleted": "The channel was deleted: ask in another.",
    "channel_left": "The bot was removed from the channel: invite it again.",
    "group_left": "The bot was removed from the channel: invite it again.",
}
_LATE = timedelta(seconds=5)


class Intake:
    """Each method returns, once anything kept is committed, whether the payload was Sayso's."""

    def __init__(
        self,
        *,
        bot: str,
        store: SqlStore,
        gate: Gate,
        delivery: Delivery,
        huddles: Huddles,
        nearby: Nearby,
        inbox: Inbox,
        may_have_had_turn: Callable[[str, str], bool],
        host: Host | None,
    ) -> None:
        """`host` is given in someone else's app."""
        self._bot, self._store, self._gate, self._delivery = bot, store, gate, delivery
        self._huddles, self._nearby, self._inbox, self._host = huddles, nearby, inbox, host
        self._may_have_had_turn = may_have_had_turn

    async def event(self, event: Json) -> bool:
        kind, subtype = event.get("type"), event.get("subtype")
        if kind in ("reaction_added", "reaction_removed"):
            return await self._reaction(event)
        if kind in _CHANNEL_LOST:
            await self._channel_lost(event)
        elif kind == "message" and subtype in ("message_changed", "message_deleted"):
            await self._change(event)
        elif kind == "message" and subtype == "huddle_thread":
            await self.root(event["channel"], event)
        elif kind in ("message", "app_mention") and "edited" not in event:
            return await self.message(event["channel"], event)
        return False

    async def message(self, channel: str, payload: Json) -> bool:
        """A message as an event gives it or, edits included, as a thread read does."""
        message = payloads.typed(channel, payload, self._bot)
        if message is None:
            return False
        if message.user == self._bot and is_ours(payload):
            self._delivery.sighted(channel, payload)
            await self._delivery.uploads.sighted(channel, payload)
            return False
        live = self._live(message, under_bot=payload.get("parent_user_id", self._bot) == self._bot)
        if message.user == self._bot:
            if live:
                await self._store.writer.write([_mark(message, Mark("agent", message.at))])
            return False
        if message.top_level and not (message.direct or message.mention or self._gate.has_unstarted(channel=channel)):
            return False
        edit, marks = "edited" in payload, []
        granting = conversation(channel, message.thread).granting(self._gate)
        above = None if live or edit else self._nearby.card_above(message)
        reading = read(message.text, near_card=bool(live or above or granting) or self._nearby.just_closed(message))
        if live and (edit or not (reading.verdict or reading.control)):
            marks.append(_mark(message, Mark("remark", message.at, message.user)))
            if "?" in message.text or "？" in message.text:
                marks.append(_mark(message, Mark("question", message.at, message.user)))
        if above and is_meant_for(above, message, reading):
            message = replace(message, below=above.id)
        if not message.user or payload.get("subtype") == "bot_message":
            wanted = False
        elif edit:
            message = payloads.edit(message, payload)
            wanted = bool(live or granting) or await self._may_be_waiting(message)
        elif granting and (reading.stops or reading.kind == "objection" or (reading.control and not self._host)):
            wanted = True
        elif self._host:
            wanted = await self._host.is_for_sayso(message, reading, live)
        else:
            wanted = await self._is_relevant(message, reading, live)
        if wanted:
            await self.keep(message, marks, reading)
        elif marks:
            await self._store.writer.write(marks)
        return await self._host.is_hidden(message, reading, live, stored=wanted) if self._host else wanted

    async def click(self, body: Json) -> bool:
        action = body["actions"][0]
        if not (payloads.is_answer_button(action) or action.get("action_id") == payloads.REVOKE):
            return False
        try:
            await self.keep(payloads.click(body, await self._gate.get(action.get("value", ""))))
        except UnknownRequest:  # pruned, or posted from another database
            if card := body.get("message"):
                text = "I have no record of that request, so the button did nothing. Ask again."
                where = body["container"]["channel_id"], card.get("thread_ts") or card["ts"]
                await self._store.log.append([notices.line(*where, text, to=body["user"]["id"])])
        return True

    def missed(self, body: Json) -> None:
        """This payload goes unacknowledged. Slack may take minutes to send it again, and it may be a no."""
        event = body.get("event", {})
        about = event.get("item") or event.get("previous_message") or event
        channel, ts = event.get("channel") or about.get("channel"), about.get("thread_ts") or about.get("ts")
        if not (isinstance(channel, str) and ts):
            return
        if "item" in event:
            here = [
                each for each in Conversation(channel, None).at_stake(self._gate) if ts in seen_in(each, channel).cards
            ]
        else:
            here = conversation(channel, ts).at_stake(self._gate)
            if self._may_have_had_turn(channel, ts):
                self._inbox.unread.missed_for_turns(conversation(channel, ts))
        self._inbox.unread.missed([*here, *self._delivery.arriving(channel)])

    def note_delay(self, body: Json) -> None:
        """One event that comes late is a sign that others are late too, and one of those may be a no."""
        event = body["event"]
        if event.get("user") != self._bot and "event_ts" in event and now() - moment(event["event_ts"]) > _LATE:
            self.missed(body)

    async def root(self, channel: str, message: Json, *, deleted: bool = False) -> None:
        huddle = self._huddles.observe(channel, message, deleted=deleted)
        if huddle and not huddle.live:
            await self._gate.end_meeting(huddle.room, huddle.ended_at)
        elif message.get("subtype") == "tombstone":  # if it was a huddle's, only its requests remember the room
            for request in self._gate.pending(channel=channel, thread=message["ts"]):
                if request.meeting and ROOM.fullmatch(request.meeting):
                    await self._gate.end_meeting(request.meeting)

    async def file_changed(self, channel: str, ts: str, message: Json | None) -> None:
        await self._delivery.uploads.changed(channel, ts, message)

    async def keep(
        self, message: Incoming, beside: list[Statement] | None = None, reading: Reading | None = None
    ) -> None:
        """Store it, unless it has been seen before. Pass its `reading` if that is at hand."""
        meaning = reading or read(message.text)
        self._inbox.check_room(message)
        statements = [threads.receive(message), *(beside or ())]
        if message.retracts:
            # Marked now, since what it takes back may be waiting ahead of it, or yet to arrive.
            kind: Final = "deleted" if message.deleted else "retracted"
            statements.append(_mark(message, Mark(kind, message.at, about=message.retracts)))
        with suppress(Conflict):  # seen before
            await self._store.writer.write(
                statements, lambda stored: self._inbox.add(message, meaning) if stored else None
            )

    def _live(self, message: Incoming, *, under_bot: bool) -> list[Request]:
        """The requests that this message might answer or stop."""
        live = conversation(message.channel, message.thread).unstarted(self._gate)
        # A reply can overtake the response to the post of the card that starts its thread.
        arriving = self._delivery.arriving(message.channel) if under_bot and not message.top_level else []
        return [*live, *(each for each in arriving if each not in live)]

    async def _is_relevant(self, message: Incoming, reading: Reading, live: list[Request]) -> bool:
        channel, thread = message.channel, message.thread
        huddle = self._huddles.at(channel, thread) is not None
        verdict = relevance(message, reading, live, has_turn=self._may_have_turn(message), huddle=huddle)
        if verdict != "store if known":
            return verdict == "store"
        # A card in flight may be one that has closed already, in a thread that is not yet on record.
        if self._delivery.unsettled(channel) or any(await self._store.threads.past(channel, thread)):
            return True
        return reading.stops and await self._store.summaries.is_in(channel, thread)

    def _may_have_turn(self, message: Incoming) -> bool:
        """A message that waits in the inbox may be about to start one."""
        channel, thread = message.channel, message.thread
        return self._may_have_had_turn(channel, thread) or self._inbox.has_messages(conversation(channel, thread))

    async def _reaction(self, event: Json) -> bool:
        item = event["item"]
        ours = event.get("item_user", self._bot) == self._bot and event["user"] != self._bot
        if not (ours and item.get("type") == "message" and read_reaction(event["reaction"]).kind != "other"):
            return False
        arriving = self._delivery.arriving(item["channel"])  # before the look-up, during which the card may land
        request = await self._store.request_with_card(item["channel"], item["ts"])
        request = request or self._gate.with_replaced_card(item["channel"], item["ts"])
        places = {each.thread or item["ts"] for each in ([request] if request else arriving)}
        if not places and is_direct(item["channel"]):  # it may be on a copy, even one that is still landing
            copies = await copied_to(self._gate, self._store, item["channel"], item["ts"])
            places = {each.thread or item["ts"] for each in copies} or {item["ts"]}
        if len(places) == 1:
            await self.keep(payloads.reaction(event, places.pop()))
        elif places:  # it may be on any of several cards, so each is read once it has landed
            self._inbox.unread.missed(arriving)
        return request is not None and request.unstarted and read_reaction(event["reaction"]).verdict is not None

    async def _change(self, event: Json) -> None:
        channel, before, after = event["channel"], event.get("previous_message", {}), event.get("message", {})
        deleted = event["subtype"] == "message_deleted" or after.get("subtype") == "tombstone"
        before = {"ts": event.get("deleted_ts") or after["ts"], **before}
        await self.root(channel, before if deleted else after, deleted=deleted)
        if before.get("user", self._bot) == self._bot and (deleted or before.get("files") or after.get("files")):
            await self.file_changed(channel, before["ts"], None if deleted else after)
        if deleted:
            await self._deletion(channel, before, event["event_ts"])
        elif after.get("text") != before.get("text"):  # Slack also reports unfurls and new replies as changes
            await self._edit(channel, before, {"edited": {"ts": event["event_ts"]}, **after})

    async def _deletion(self, channel: str, before: Json, event_ts: str) -> None:
        message = payloads.deletion(channel, before, event_ts)
        if before.get("user", self._bot) == self._bot:
            matters = self._gate.has_unstarted(channel=channel) or bool(self._gate.granting(channel=channel))
            is_a_copy = any(
                each.copy_in(channel) and seen_in(each, channel).card == message.ts
                for each in self._gate.unstarted(channel=channel)
            )
            wanted = is_a_copy or (matters and await self._store.request_with_card(channel, message.ts) is not None)
        else:
            granting = conversation(channel, message.thread).granting(self._gate)
            wanted = bool(granting or self._live(message, under_bot=True)) or await self._may_be_waiting(message)
        if wanted:
            await self.keep(message)

    async def _edit(self, channel: str, before: Json, after: Json) -> None:
        message = payloads.typed(channel, after, self._bot)
        if message is None or message.user == self._bot:
            return
        old, new = read(plain(before.get("text") or "", self._bot)), read(message.text)
        meanings = {(each.kind, each.control, each.codes, each.all, each.edit) for each in (old, new)}
        same_stop = len(meanings) == 1 and (new.stops or new.kind == "objection")
        # Those words have acted already, or were typed before any of these cards.
        if same_stop and (
            not shown_before(message.at, conversation(channel, message.thread).at_stake(self._gate))
            or await self._store.threads.seen([message.key])
        ):
            await self._store.writer.write([threads.skip(payloads.edit(message, after))])
        else:
            await self.message(channel, after)

    async def _may_be_waiting(self, message: Incoming) -> bool:
        """Whether the message that this edits or deletes may be waiting to be acted on, or may yet arrive."""
        channel, thread = message.channel, message.thread
        if self._may_have_turn(message):
            return True
        return not self._host and message.edited and any(await self._store.threads.past(channel, thread))

    async def _channel_lost(self, event: Json) -> None:
        # Only requests from before the event. It may be an old retry, and the bot may have been invited back since.
        at = moment(event["event_ts"]) if "event_ts" in event else now()
        self._inbox.unread.missed(self._gate.granting(channel=event["channel"]))  # a `revoke` there would go unheard
        here = (each for each in self._gate.unstarted(channel=event["channel"]) if each.channel == event["channel"])
        why = _CHANNEL_LOST[event["type"]]
        await asyncio.gather(*(self._gate.undeliverable(each.id, why) for each in shown_before(at, here)))


def _mark(message: Incoming, mark: Mark) -> Statement:
    return threads.mark(message.channel, message.thread, mark)
