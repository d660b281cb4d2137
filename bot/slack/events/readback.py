"""Reads a conversation back from Slack, and puts what was missed through the same filter as an event."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from sayso.bot.housekeeping import SEEN_FOR
from sayso.bot.inbox.conversations import Conversation, conversation, is_direct, is_placed
from sayso.bot.inbox.inbox import Inbox, ReadResult
from sayso.bot.priority import Urgency
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.events import payloads
from sayso.bot.slack.events.intake import Intake
from sayso.bot.turns.runner import Runner
from sayso.gate.clock import now
from sayso.gate.errors import Unavailable
from sayso.gate.policy.people import Directory
from sayso.gate.reach import seen_in
from sayso.gate.replies import read, read_reaction
from sayso.gate.request import Hold, Request, Vote
from sayso.gate.routing.grants import was_given_by
from sayso.gate.routing.incoming import Incoming, began, moment
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

_INSTANT = timedelta(microseconds=1)


class ReadBack:
    def __init__(
        self, web: SlackClient, store: SqlStore, intake: Intake, people: Directory, inbox: Inbox, runner: Runner
    ) -> None:
        self._web, self._store, self._intake, self._people, self._inbox = web, store, intake, people, inbox
        self._runner = runner
        self._left: dict[Conversation, list[Incoming]] = {}

    async def load(self) -> None:
        """Put the messages that the last process left into the inbox. Call it before anything new can arrive."""
        for message in await self._store.threads.open_messages():
            self._inbox.add(message, read(message.text))
            if message.kind == "typed" and not message.edited:  # it may have been edited or deleted since
                self._left.setdefault(where := conversation(message.channel, message.thread), []).append(message)
                self._inbox.read(where)

    async def read(self, where: Conversation, requests: list[Request], priority: Urgency) -> ReadResult:
        try:
            await self._read(where, requests, priority)
        except Unavailable as error:
            log.warning("Could not catch up in channel %s: %s", where.channel, error)
            return "refused" if isinstance(error, SlackError) and error.final else "failed"
        except (LookupError, TypeError, ArithmeticError):
            log.exception("Slack's copy of a thread in channel %s has an unexpected shape", where.channel)
            return "refused"
        return "read"

    async def _read(self, where: Conversation, requests: list[Request], priority: Urgency) -> None:
        requests = [seen_in(each, where.channel) for each in requests]
        starts = [(each, *start) for each in requests for start in _starts(where, each)]
        left = self._left.get(where, [])
        turns = self._runner.turns(*where) if self._inbox.unread.for_turns(where) else []
        begins = [(thread, ts) for _, thread, ts in starts] + [(each.thread, each.ts) for each in left]
        firsts: dict[str | None, str] = {}  # by thread
        for thread, ts in (*begins, *((each.thread, f"{each.since.timestamp():.6f}") for each in turns)):
            firsts[thread] = min(firsts.get(thread, ts), ts, key=moment)
        if not firsts:
            return
        first = min(firsts.values(), key=moment)
        found = await self._since(where.channel, None, first, priority) if where.thread is None else {}
        # A DM may hold many copies. Its history shows which of them have replies to read.
        copies = {each.thread for each in requests if each.shown_copy}
        unanswered = {ts for ts, root in found.items() if ts in copies and not root.get("reply_count")}
        for thread, oldest in firsts.items():
            if thread not in unanswered:
                found |= await self._since(where.channel, thread, oldest, priority)
        for request, _, ts in starts:
            if ts == request.first_card and _is_at_stake(request):
                await self._replaced_cards(request, found)
                if not request.awaits_card:
                    await self._card(request, found)
        for message in left:
            if message.ts not in found:
                gone = {"ts": message.ts, "thread_ts": message.thread, "user": message.user}
                await self._intake.keep(payloads.deletion(where.channel, gone, message.ts))
        # Old messages are forgotten unless a request still waits under them. Reading those would repeat them.
        waiting = [moment(ts) for request, _, ts in starts if _is_at_stake(request)]
        since = max(moment(first), min([now() - SEEN_FOR, *waiting]))
        await self._take(where.channel, [found[ts] for ts in sorted(found, key=moment) if moment(ts) >= since])
        await self._store.writer.flush()  # what was skipped as seen may have yet to reach the inbox
        self._left.pop(where, None)

    async def _take(self, channel: str, messages: list[Json]) -> None:
        for start in range(0, len(messages), 500):
            batch = {payloads.key(channel, each): each for each in messages[start : start + 500]}
            seen = await self._store.threads.seen(list(batch))
            for key, message in batch.items():
                if key not in seen:
                    await self._intake.message(channel, message)

    async def _since(self, channel: str, thread: str | None, oldest: str, priority: Urgency) -> dict[str, Json]:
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
                priority=priority,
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
        """Find reactions and deletions, by comparing the thread as it is now with the request's row."""
        assert request.channel
        assert request.card
        channel, card, noticed = request.channel, found.get(request.card), f"{now().timestamp():.6f}"
        if card is None:
            gone = {"ts": request.card, "thread_ts": request.thread}
            await self._intake.keep(payloads.deletion(channel, gone, noticed))
            return
        here = channel if request.shown_copy else ""
        for shared in (each.message for each in request.files if each.message and (each.to or "") == here):
            await self._intake.file_changed(channel, shared, found.get(shared))
        reactions = {(each["name"], user) for each in card.get("reactions", ()) for user in each["users"]}
        await self._taken_back(request, reactions, found)
        voters = {vote.by for vote in request.votes}
        for name, user in sorted(reactions):
            kind = read_reaction(name).kind
            may_approve = (
                kind == "yes" and request.status == "pending" and not (user in voters or request.overdue(now()))
            )
            if kind in ("no", "objection") or may_approve:
                if not await self._store.threads.seen_any(f"{channel}:{request.card}:{user}:+{name}:"):
                    at = await self._safest_time(request, user, kind, moment(noticed))
                    await self._react(request, "reaction_added", name, user, at.timestamp())

    async def _replaced_cards(self, request: Request, found: dict[str, Json]) -> None:
        """A no or an objection counts on a card that an edit has replaced, too."""
        for version in map(request.before_edit, range(len(request.edits))):
            for reaction in found.get(version.card or "", {}).get("reactions", ()):
                name, kind = reaction["name"], read_reaction(reaction["name"]).kind
                for user in reaction["users"] if kind in ("no", "objection") else ():
                    if not await self._store.threads.seen_any(f"{request.channel}:{version.card}:{user}:+{name}:"):
                        at = await self._safest_time(version, user, kind, now())
                        await self._react(version, "reaction_added", name, user, at.timestamp())

    async def _taken_back(self, request: Request, reactions: set[tuple[str, str]], found: dict[str, Json]) -> None:
        """The votes and holds whose message or reaction is no longer there."""
        channel = request.channel or ""
        if request.copies:  # what was said beside another of its cards is not missing from here
            votes = tuple(each for each in request.votes if (each.message or "").startswith(f"{channel}:"))
            holds = tuple(each for each in request.holds if (each.message or "").startswith(f"{channel}:"))
            request = replace(request, votes=votes, holds=holds)
        ticked = {user for name, user in reactions if read_reaction(name).verdict == "yes"}
        plain = {(name.partition("::")[0], user) for name, user in reactions}
        for vote in request.votes:
            if vote.via == "reaction" and vote.by not in ticked:
                await self._react(request, "reaction_removed", "white_check_mark", vote.by, vote.at.timestamp())
        for hold in request.holds:
            name = (hold.message or "").rstrip(":").rpartition(":")[2]
            if hold.via == "reaction" and (name, hold.by) not in plain:
                await self._react(request, "reaction_removed", name, hold.by, hold.at.timestamp())
        # In a DM, or from its turn's thread, a message may stand in a thread that was not read.
        in_one_thread = not is_direct(channel) and len(request.threads) == 1
        said: list[Vote | Hold] = [*request.votes, *(request.holds if in_one_thread else ())]
        for act in said:
            ts = (act.message or "").removeprefix(f"{channel}:")
            # A grant ends even if its yes may only be out of sight.
            was_read = not is_direct(channel) or was_given_by(request, act.message)
            if act.via == "typed" and ts not in found and was_read and ts > (request.first_card or ""):
                gone = {"ts": ts, "thread_ts": request.thread, "user": act.by}
                await self._intake.keep(payloads.deletion(channel, gone, ts))

    async def _safest_time(self, request: Request, user: str, kind: str, noticed: datetime) -> datetime:
        """Slack does not say when a reaction was added, so take the time that is least likely to approve.

        A no came as soon as it could count. A yes came last, or too early if it had to follow the escalation or a file.
        An objection came as soon as it could count, and after its writer's own yes.
        """
        first = moment(request.card or "") + _INSTANT
        if kind == "yes" and any(each.message for each in request.files):
            return first
        if kind == "objection":
            first = max([first, *(vote.at + _INSTANT for vote in request.votes if vote.by == user)])
        if request.escalates_at and request.escalates_at <= noticed:
            permissions = await self._people.permissions(user, request)
            if permissions.why_cannot_vote(request, "yes" if kind == "yes" else "no", first):
                return first if kind == "yes" else request.escalates_at
        return noticed if kind == "yes" else first

    async def _react(self, request: Request, kind: str, name: str, user: str, at: float) -> None:
        item = {"type": "message", "channel": request.channel, "ts": request.card}
        event = {"type": kind, "reaction": name, "user": user, "item": item, "event_ts": f"{at:.6f}"}
        await self._intake.event(event | {"untimed": True})


def _is_at_stake(request: Request) -> bool:
    return request.unstarted or request.grants_at(now())


def _starts(where: Conversation, request: Request) -> Iterator[tuple[str | None, str]]:
    """Each thread here in which someone may have answered or stopped the request, and from when."""
    since = f"{began(request).timestamp():.6f}"
    if request.shown_copy and not request.card:
        return
    if (is_placed(request) or request.grant) and conversation(request.channel or "", request.thread) == where:
        yield request.thread, request.first_card or since
    if request.origin and len(request.threads) > 1 and conversation(*request.origin) == where:
        yield request.origin[1], since
