"""Looks at the roots of many threads at once, in pages of their channel's history."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from sayso.bot.inbox.roots import Root
from sayso.bot.priority import Priority
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.gate.replies import read_reaction
from sayso.gate.routing.incoming import moment
from sayso.gate.tasks import Lanes

log = logging.getLogger("sayso")

_FEW = 2  # threads, which are cheaper to read directly
_PAGE = 200
_SPARE_PAGES = 2  # beyond these, each page must have shown `_FEW` of the roots


@dataclass(slots=True)
class _Batch:
    priority: Priority
    threads: set[str] = field(default_factory=set)
    found: dict[str, Root] = field(default_factory=dict)
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Surveys:
    def __init__(self, web: SlackClient) -> None:
        self._web, self._limits = web, web.limits
        self._next: dict[str, _Batch] = {}  # by channel. Nobody joins a survey that has begun: it may be too old
        self._channels = Lanes(self._survey)

    async def close(self) -> None:
        await self._channels.close()

    async def roots(self, channel: str, threads: Collection[str], priority: Priority) -> Mapping[str, Root]:
        """Those that were found. Callers that come together share one survey."""
        batch = self._next.setdefault(channel, _Batch(priority))
        batch.priority = min(batch.priority, priority)
        batch.threads.update(threads)
        self._channels.kick(channel)
        await batch.done.wait()
        return batch.found

    async def _survey(self, channel: str) -> None:
        batch = self._next.pop(channel)
        try:
            # At worst Slack allows about one read a second, so a longer survey would save no time.
            async with asyncio.timeout(min(self._limits.survey_s, _FEW + len(batch.threads))):
                await self._page_through(channel, batch)
        except (SlackError, TimeoutError, LookupError, TypeError, ValueError, ArithmeticError) as error:
            log.warning("Channel %s's history was not read in full, so its threads are read: %r", channel, error)
        finally:
            batch.done.set()
        await asyncio.sleep(self._limits.between_surveys_s)

    async def _page_through(self, channel: str, batch: _Batch) -> None:
        left, pages = sorted(batch.threads, key=moment), 0
        while self._is_worth_a_page(len(left)) and pages < _SPARE_PAGES + len(batch.found) // _FEW:
            # Each page starts at the newest root that is left, which skips the talk between it and the last page.
            page = await self._web.read(
                "conversations.history",
                channel=channel,
                oldest=left[0],
                latest=left[-1],
                inclusive=True,
                limit=_PAGE,
                priority=batch.priority,
                throttled_s=self._limits.survey_s,
            )
            messages, pages = page["messages"], pages + 1
            batch.found |= {each["ts"]: _root(each) for each in messages if each["ts"] in batch.threads}
            if not (messages and page.get("has_more")):
                return
            reached = min(moment(each["ts"]) for each in messages)
            left = [each for each in left if moment(each) < reached]

    def _is_worth_a_page(self, threads: int) -> bool:
        """History has a rate limit of its own, so it is worth a try for any thread while reads are being limited."""
        return threads > (0 if self._web.pace("conversations.replies").is_limited else _FEW)


def _root(message: Json) -> Root:
    # Slack leaves all three fields off a message with no replies. Any one of them, whatever its value, means a read.
    threaded = any(name in message for name in ("thread_ts", "reply_count", "latest_reply"))
    return Root(
        ts=message["ts"],
        starts_thread=threaded or message.get("subtype") == "tombstone",
        latest_reply=moment(message["latest_reply"]) if message.get("latest_reply") else None,
        has_answering_reaction=any(
            read_reaction(each["name"]).kind in ("yes", "no", "objection") for each in message.get("reactions", ())
        ),
    )
