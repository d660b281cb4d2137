"""The filter: keeps what is for Sayso, notes that other things were said, and stores no more than that."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from sayso.bot.slack import payloads
from sayso.bot.slack.delivery import Delivery
from sayso.bot.slack.huddles import Huddles
from sayso.bot.slack.posting import OURS
from sayso.bot.slack.web import Json
from sayso.gate.errors import Conflict, Unavailable, UnknownRequest
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, Mark
from sayso.gate.replies import Reading, plain, read
from sayso.storage import threads
from sayso.storage.driver import Statement
from sayso.storage.store import SqlStore

CHANNEL_LOST = {
    "channel_archive": "The channel was archived: unarchive it, or ask in another.",
    "group_archive": "The channel was archived: unarchive it, or ask in another.",
    "channel_left": "The bot was removed from the channel: invite it again.",
    "group_left": "The bot was removed from the channel: invite it again.",
}
_BEFORE_ACK_S = 1.5


class Worklist(Protocol):
    def add(self, message: Incoming) -> None: ...
    def busy(self, message: Incoming) -> bool: ...
    def check_room(self) -> None: ...


class Intake:
    """Each method returns, once anything kept is committed, whether the payload was Sayso's."""

    def __init__(
        self,
        bot: str,
        store: SqlStore,
        gate: Gate,
        delivery: Delivery,
        huddles: Huddles,
        inbox: Worklist,
        has_turn: Callable[[str, str], bool],
        *,
        answers_only: bool,
    ) -> None:
        self._bot, self._store, self._gate, self._delivery = bot, store, gate, delivery
        self._huddles, self._inbox, self._has_turn = huddles, inbox, has_turn
        self._answers_only = answers_only  # in someone else's app, where everything else is theirs

    async def event(self, event: Json) -> bool:
        kind, subtype = event.get("type"), event.get("subtype")
        if kind in ("reaction_added", "reaction_removed"):
            return await self._reaction(event)
        if kind in CHANNEL_LOST:
            lost = self._gate.pending(channel=event["channel"])
            await asyncio.gather(*(self._gate.undeliverable(each.id, CHANNEL_LOST[kind]) for each in lost))
        elif kind == "message" and subtype in ("message_changed", "message_deleted"):
            await self._change(event)
        elif kind == "message" and subtype == "huddle_thread":
            await self.root(event["channel"], event)
        elif kind in ("message", "app_mention") and "edited" not in event:
            return await self.message(event["channel"], event)
        return False

    async def message(self, channel: str, payload: Json) -> bool:
        message = payloads.typed(channel, payload, self._bot)
        if message is None:
            return False
        # A reply can overtake the response to the post of its card.
        live = self._delivery.unsettled(channel) and (message.direct or not message.top_level)
        live = live or self._gate.has_pending(channel=channel, thread=None if message.direct else message.thread)
        if message.user == self._bot:
            ours = any(block.get("block_id", "").startswith(OURS) for block in payload.get("blocks", ()))
            if live and not (ours or payload.get("files") or payload.get("metadata", {}).get("event_type") == "sayso"):
                await self._store.writer.write([threads.mark(channel, message.thread, Mark("agent", message.at))])
            return False
        if message.top_level and not (message.direct or message.mention or self._gate.has_pending(channel=channel)):
            return False
        reading = read(message.text)
        remark = live and (reading.kind in ("other", "unclear") or "edited" in payload)
        marks = [threads.mark(channel, message.thread, Mark("remark", message.at, message.user))] if remark else []
        if "edited" in payload:  # only a thread read gets here, and the original words are gone
            marks.append(threads.mark(channel, message.thread, Mark("retracted", message.at, about=message.key)))
        from_person = message.user and payload.get("subtype") != "bot_message"
        if from_person and ("edited" not in payload or reading.verdict == "yes"):
            if await (self._answers if self._answers_only else self._concerns_us)(message, reading, live):
                return await self.keep(message, marks)
        if marks:
            await self._store.writer.write(marks)
        # A mention's twin is ours too, even if the first has closed the request by now.
        return (
            self._answers_only
            and (message.mention or bool(reading.verdict))
            and bool(await self._store.threads.seen([message.key]))
        )

    async def click(self, body: Json) -> bool:
        if not payloads.is_answer_button(body["actions"][0]):
            return False
        with suppress(UnknownRequest):
            await self.keep(payloads.click(body, await self._gate.get(body["actions"][0].get("value", ""))))
        return True

    async def root(self, channel: str, message: Json, *, deleted: bool = False) -> None:
        huddle = self._huddles.observe(channel, message, deleted=deleted)
        if huddle and not huddle.live:
            await self._gate.end_meeting(huddle.room, huddle.ended_at)

    async def keep(self, message: Incoming, beside: list[Statement] | None = None) -> bool:
        self._inbox.check_room()
        statements = [threads.receive(message), *(beside or ())]
        if message.retracts:
            # Marked now, since what it takes back may be waiting ahead of it, or yet to arrive.
            mark = Mark("retracted", message.at, about=message.retracts)
            statements.append(threads.mark(message.channel, message.thread, mark))
        with suppress(Conflict):  # seen before
            await self._store.writer.write(statements, lambda stored: self._inbox.add(message) if stored else None)
        return True

    async def _concerns_us(self, message: Incoming, reading: Reading, live: bool) -> bool:
        """Errs towards keeping: the router has the last word."""
        channel, thread = message.channel, message.thread
        if message.direct or message.mention:
            return True
        if message.top_level:
            return bool(reading.verdict and reading.codes)
        if live and reading.kind != "other":
            return True
        huddle = self._huddles.at(channel, thread)
        if huddle and reading.kind == "other":
            return False
        if live and (self._delivery.unsettled(channel) or self._live_question(message)):
            return True
        if message.to_other:
            return False
        if self._has_turn(channel, thread) or self._inbox.busy(message):
            return True
        had_turn, had_card = await self._store.threads.past(channel, thread)
        return had_turn or (had_card and reading.verdict is not None)

    async def _answers(self, message: Incoming, reading: Reading, live: bool) -> bool:
        if not live:
            return False
        if reading.verdict:
            return True
        with suppress(Unavailable, TimeoutError):  # better that the host loses a message than an asker an answer
            async with asyncio.timeout(_BEFORE_ACK_S):
                await self._delivery.settled(message.channel, message.thread)
                here = self._gate.pending(channel=message.channel, thread=None if message.direct else message.thread)
                for each in here:
                    if each.question is not None and (len(here) == 1 or each.code in message.text[:8].upper()):
                        standing = await self._gate.directory.standing(message.user, each)
                        return standing.against_vote(each, "yes") is None
                return False
        return self._live_question(message)

    def _live_question(self, message: Incoming) -> bool:
        here = self._gate.pending(channel=message.channel, thread=None if message.direct else message.thread)
        return any(each.question is not None for each in here)

    async def _reaction(self, event: Json) -> bool:
        item = event["item"]
        ours = event.get("item_user", self._bot) == self._bot and event["user"] != self._bot
        if not (ours and item.get("type") == "message" and payloads.reaction_verdict(event["reaction"])):
            return False
        unsettled = self._delivery.unsettled(item["channel"])
        request = await self._store.request_with_card(item["channel"], item["ts"])
        if request is None and not unsettled:
            return False
        await self.keep(payloads.reaction(event, request.thread if request and request.thread else item["ts"]))
        return request is not None and request.status == "pending"

    async def _change(self, event: Json) -> None:
        channel, before, after = event["channel"], event.get("previous_message", {}), event.get("message", {})
        deleted = event["subtype"] == "message_deleted" or after.get("subtype") == "tombstone"
        before = {"ts": event.get("deleted_ts") or after["ts"], **before}
        await self.root(channel, before if deleted else after, deleted=deleted)
        if not self._gate.has_pending(channel=channel):
            return
        # Slack also reports unfurls and new replies as changes.
        changed = deleted or after.get("text") != before.get("text")
        is_yes = changed and read(plain(before.get("text", ""), self._bot)).verdict == "yes"
        if is_yes or (deleted and await self._store.request_with_card(channel, before["ts"])):
            await self.keep(payloads.retraction(channel, before, event["event_ts"]))
