"""Reads a conversation back from Slack, and puts what was missed through the same filter as an event."""

import logging
from datetime import datetime, timedelta

from sayso.bot.housekeeping import SEEN_FOR
from sayso.bot.slack.catchup.gaps import Outcome
from sayso.bot.slack.conversations import Conversation, is_direct
from sayso.bot.slack.receiving import payloads
from sayso.bot.slack.receiving.intake import Intake
from sayso.bot.slack.web import Json, SlackError, Web
from sayso.gate.deadlines import now
from sayso.gate.errors import Unavailable
from sayso.gate.incoming import moment
from sayso.gate.people import Directory
from sayso.gate.request import Request, Verdict
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")


class ReadBack:
    def __init__(self, web: Web, store: SqlStore, intake: Intake, people: Directory) -> None:
        self._web, self._store, self._intake, self._people = web, store, intake, people

    async def read(self, where: Conversation, requests: list[Request]) -> Outcome:
        try:
            await self._read(where, [each for each in requests if each.card])
        except Unavailable as error:
            log.warning("Could not catch up in channel %s: %s", where.channel, error)
            return "refused" if isinstance(error, SlackError) and error.final else "failed"
        except (LookupError, TypeError, ArithmeticError):
            log.exception("Slack's copy of a thread in channel %s has an unexpected shape", where.channel)
            return "refused"
        return "read"

    async def _read(self, where: Conversation, posted: list[Request]) -> None:
        if not posted:
            return
        cards: dict[str | None, list[str]] = {}  # by thread
        for request in posted:
            assert request.card
            cards.setdefault(request.thread, []).append(request.card)
        firsts = {thread: min(there, key=moment) for thread, there in cards.items()}
        first = min(firsts.values(), key=moment)
        if where.thread is None:
            firsts[None] = first
        found: dict[str, Json] = {}
        for thread, oldest in firsts.items():
            found |= await self._since(where.channel, thread, oldest)
        for request in posted:
            await self._card(request, found)
        # Only a pending request keeps older messages on record, and a forgotten one would act a second time.
        waiting = [moment(each.card) for each in posted if each.card and each.status == "pending"]
        since = max(moment(first), min([now() - SEEN_FOR, *waiting]))
        newer = [ts for ts in sorted(found, key=moment) if moment(ts) > since]
        for start in range(0, len(newer), 500):
            batch = {f"{where.channel}:{ts}": found[ts] for ts in newer[start : start + 500]}
            seen = await self._store.threads.seen(list(batch))
            for key, message in batch.items():
                if key not in seen:
                    await self._intake.message(where.channel, message)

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
        """Reactions, deletions and edits leave no message behind, only a difference."""
        assert request.channel
        assert request.card
        if request.status != "pending":
            return
        channel, card, noticed = request.channel, found.get(request.card), f"{now().timestamp():.6f}"
        if card is None:
            gone = {"ts": request.card, "thread_ts": request.thread}
            await self._intake.keep(payloads.retraction(channel, gone, noticed))
            return
        reactions = {(each["name"], user) for each in card.get("reactions", ()) for user in each["users"]}
        for vote in request.votes:
            ts = (vote.message or "").removeprefix(f"{channel}:")
            if vote.via == "reaction" and ("white_check_mark", vote.by) not in reactions:
                await self._react(request, "reaction_removed", "white_check_mark", vote.by, vote.at.timestamp())
            elif vote.via == "typed" and (ts not in found or "edited" in found[ts]) and not is_direct(channel):
                gone = {"ts": ts, "thread_ts": request.thread, "user": vote.by}
                await self._intake.keep(payloads.retraction(channel, gone, ts))
        voters = {vote.by for vote in request.votes}
        for name, user in sorted(reactions):
            verdict = payloads.reaction_verdict(name)
            if verdict is None or await self._store.threads.seen_any(f"{channel}:{request.card}:{user}:+{name}:"):
                continue
            if verdict == "no" or (user not in voters and not request.overdue(now())):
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
