"""Who can see a conversation."""

from async_lru import alru_cache

from sayso.bot.inbox.conversations import is_direct
from sayso.bot.priority import Priority
from sayso.bot.slack.client import SlackClient, SlackError
from sayso.bot.slack.directory.channels import Channels
from sayso.gate import reach
from sayso.gate.errors import Unavailable
from sayso.gate.policy.people import Person
from sayso.gate.request import Request

_PRIVACY_CACHE_S = 300  # a channel is seldom made private, and each look costs a call


class Sight:
    """A conversation that Slack refuses to describe counts as hidden. Look-ups raise `Unavailable`."""

    def __init__(self, web: SlackClient, channels: Channels) -> None:
        self._web, self._channels = web, channels
        self._is_public = alru_cache(maxsize=10_000, ttl=_PRIVACY_CACHE_S)(self._fetch_is_public)
        self._members = alru_cache(maxsize=1000, ttl=web.limits.people_cache_s)(self._fetch_members)

    async def close(self) -> None:
        for cache in (self._is_public, self._members):
            await cache.cache_close()
            cache.cache_clear()

    async def is_public(self, channel: str) -> bool:
        return not is_direct(channel) and await self._is_public(channel)

    async def can_see(self, person: Person, channel: str) -> bool:
        """For a full member."""
        if is_direct(channel):
            return channel == await self._channels.direct(person.id)
        return await self.is_public(channel) or person.among(await self._members(channel))

    async def as_seen_by(self, person: Person, request: Request) -> Request:
        """The request with the card that this person can open: their copy, its own, or none."""
        if copy := next((each for each in request.copies if each.person in person.ids and not each.deleted), None):
            if not (seen := reach.seen_in(request, copy.channel)).awaits_card:
                return seen
        try:
            visible = not (request.channel and request.card) or await self.can_see(person, request.channel or "")
        except Unavailable:
            visible = False
        return request if visible else reach.without_card(request)

    async def _fetch_is_public(self, channel: str) -> bool:
        try:
            found = (await self._web.read("conversations.info", priority=Priority.CARD, channel=channel))["channel"]
        except SlackError as error:
            if error.final:
                return False
            raise
        return not (found.get("is_private") or found.get("is_mpim") or found.get("is_im"))

    async def _fetch_members(self, channel: str) -> frozenset[str]:
        try:
            return frozenset(map(str, await self._web.pages("conversations.members", "members", channel=channel)))
        except SlackError as error:
            if error.final:
                return frozenset()
            raise
