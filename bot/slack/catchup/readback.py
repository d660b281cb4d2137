"""Reads a conversation back from Slack, and puts what was missed through the same filter as an event."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from sayso.bot.housekeeping import SEEN_FOR
from sayso.bot.slack.catchup.gaps import Outcome
from sayso.bot.slack.conversations import Conversation, conversation, is_direct
from sayso.bot.slack.receiving import payloads
from sayso.bot.slack.receiving.intake import Intake
from sayso.bot.slack.web import Json, SlackError, Web
from sayso.gate.deadlines import now
from sayso.gate.errors import Unavailable
from sayso.gate.incoming import Incoming, began, moment
from sayso.gate.people import Directory
from sayso.gate.request import Request, Verdict
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")


class ReadBack:
    def __init__(self, web: Web, store: SqlStore, intake: Intake, people: Directory, left: list[Incoming]) -> None:
        """`left` are the messages that the last process had yet to act on. They may have been deleted since."""
        self._web, self._store, self._intake, self._people = web, store, intake, people
        self._left: dict[Conversation, list[Incoming]] = {}
        for message in left:
            if message.kind == "typed" and not message.edited:
                self._left.setdefault(conversation(message.channel, message.thread), []).append(message)

    async def read(self, where: Conversation, requests: list[Request]) -> Outcome:
        try:
            await self._read(where, requests)
        except Unavailable as error:
            log.warning("Could not catch up in channel %s: %s", where.channel, error)
            return "refused" if isinstance(error, SlackError) and error.final else "failed"
        except (LookupError, TypeError, ArithmeticError):
            log.exception("Slack's copy of a thread in channel %s has an unexpected shape", where.channel)
            return "refused"
        return "read"

    async def _read(self, where: Conversation, requests: list[Request]) -> None:
        starts = [(each, *start) for each in requests for start in _starts(where, each)]
        left = self._left.get(where, [])
        firsts: dict[str | None, str] = {}  # by thread
        for thread, ts in (*((thread, ts) for _, thread, ts in starts), *((each.thread, each.ts) for each in left)):
            firsts[thread] = min(firsts.get(thread, ts), ts, key=moment)
        if not firsts:
            return
        first = min(firsts.values(), key=moment)
        if where.thread is None:
            firsts[None] = first
        found: dict[str, Json] = {}
        for thread, oldest in firsts.items():
            found |= await self._since(where.channel, thread, oldest)
        for request, _, ts in starts:
            if ts == request.card and request.unstarted:
                await self._card(request, found)
        for message in left:
            if message.ts not in found:
                gone = {"ts": message.ts, "thread_ts": message.thread, "user": message.user}
                await self._intake.keep(payloads.deletion(where.channel, gone, message.ts))
        # Only an unstarted request keeps older messages on record, and a forgotten one would act a second time.
        waiting = [moment(ts) for request, _, ts in starts if request.unstarted]
        since = max(moment(first), min([now() - SEEN_FOR, *waiting]))
        await self._take(where.channel, [found[ts] for ts in sorted(found, key=moment) if moment(ts) >= since])
        self._left.pop(where, None)

    async def _take(self, channel: str, messages: list[Json]) -> None:
        for start in range(0, len(messages), 500):
            batch = {payloads.key(channel, each): each for each in messages[start : start + 500]}
            seen = await self._store.threads.seen(list(batch))
            for key, message in batch.items():
                if key not in seen:
                    await self._intake.message(channel, message)

    async def _since(self, channel: str, thread: str | None, oldest: str) -> dict[str, Json]:
        method = "conversations.replies" if thread else "conversations.history"
        try:
            messages = await self._web.pages(
                method,
                "messages",
                channel=channel,
                ts=thread,
                oldest=oldest,
                inclusive=True,
                include_all_metadata=True,
                throttled_s=self._web.limits.last_look_s,
            )
        except SlackError as error:
            if error.code != "thread_not_found":
                raise
            return {}
        if thread and messages and messages[0]["ts"] == thread:
            await self._intake.root(channel, messages[0])
        return {each["ts"]: each for each in messages if each.get("subtype") != "tombstone"}

    async def _card(self, request: Request, found: dict[str, Json]) -> None:
        """Reactions and deletions leave no message behind, only a difference."""
        assert request.channel
        assert request.card
        channel, card, noticed = request.channel, found.get(request.card), f"{now().timestamp():.6f}"
        if card is None:
            gone = {"ts": request.card, "thread_ts": request.thread}
            await self._intake.keep(payloads.deletion(channel, gone, noticed))
            return
        reactions = {(each["name"], user) for each in card.get("reactions", ()) for user in each["users"]}
        for vote in request.votes:
            ts = (vote.message or "").removeprefix(f"{channel}:")
            if vote.via == "reaction" and ("white_check_mark", vote.by) not in reactions:
                await self._react(request, "reaction_removed", "white_check_mark", vote.by, vote.at.timestamp())
            elif vote.via == "typed" and ts not in found and not is_direct(channel):
                gone = {"ts": ts, "thread_ts": request.thread, "user": vote.by}
                await self._intake.keep(payloads.deletion(channel, gone, ts))
        voters = {vote.by for vote in request.votes}
        for name, user in sorted(reactions):
            verdict = payloads.reaction_verdict(name)
            if verdict is None or await self._store.threads.seen_any(f"{channel}:{request.card}:{user}:+{name}:"):
                continue
            if verdict == "no" or (request.status == "pending" and user not in voters and not request.overdue(now())):
                at = await self._safest_time(request, user, verdict, moment(noticed))
                await self._react(request, "reaction_added", name, user, at.timestamp())

    async def _safest_time(self, request: Request, user: str, verdict: Verdict, noticed: datetime) -> datetime:
        """Slack does not say when a reaction was added, so take the time that is least likely to approve.

        A no came as soon as it could count. A yes came last, or too early if the person needed the escalation.
        """
        first = moment(request.card or "") + timedelta(microseconds=1)
        if request.escalates_at and request.escalates_at <= noticed:
            if (await self._people.standing(user, request)).against_vote(request, verdict, first):
                return request.escalates_at if verdict == "no" else first
        return first if verdict == "no" else noticed

    async def _react(self, request: Request, kind: str, name: str, user: str, at: float) -> None:
        item = {"type": "message", "channel": request.channel, "ts": request.card}
        await self._intake.event({"type": kind, "reaction": name, "user": user, "item": item, "event_ts": f"{at:.6f}"})


def _starts(where: Conversation, request: Request) -> Iterator[tuple[str | None, str]]:
    """Each thread here in which someone may have answered or stopped the request, and from when."""
    if request.card and conversation(request.channel or "", request.thread) == where:
        yield request.thread, request.card
    if request.origin and len(request.threads) > 1 and conversation(*request.origin) == where:
        yield request.origin[1], f"{began(request).timestamp():.6f}"
