"""The checks that `init` and `doctor` make with Slack. A failed check raises a `SaysoError` with the fix."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, cast

from sayso.bot.inbox.conversations import is_direct
from sayso.bot.limits import Limits
from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.people import People
from sayso.bot.slack.events.socket import first_url
from sayso.bot.slack.manifest import SCOPES
from sayso.gate.errors import SetupError
from sayso.gate.policy.people import ADMINS
from sayso.settings import Settings

LIMITS = Limits(lookup_s=3)  # short, because a person is waiting at the terminal


class SlackChecks:
    """Each check returns a line to print. `ids` collects the ids of the names that were looked up, by variable."""

    def __init__(self, settings: Settings, web: SlackClient, places: Channels, people: People) -> None:
        self.ids: dict[str, str] = {}
        self._settings, self._web, self._places, self._people = settings, web, places, people

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator[Self]:
        async with SlackClient.open(settings.slack_bot_token, settings.slack_api_url, LIMITS) as web:
            places = Channels(web, cast(Any, None), settings.channel)  # only named threads need a store
            people = People(web, places)
            try:
                yield cls(settings, web, places, people)
            finally:
                await people.close()
                await places.close()

    async def bot_token(self) -> str:
        return f"@{self._web.handle} in {self._web.workspace_url or self._web.team}"

    async def scopes(self) -> str:
        if self._web.scopes is None:
            return "not checked: Slack did not list them"
        if missing := sorted(set(SCOPES) - self._web.scopes):
            raise SetupError(
                f"The app lacks {', '.join(missing)}. Add them under OAuth & Permissions, and reinstall the app."
            )
        return f"all {len(SCOPES)} granted"

    async def app_token(self) -> str:
        if self._settings.slack_signing_secret and not self._settings.slack_app_token:
            return "not needed: Slack sends signed HTTP to /slack/events (the secret cannot be checked from here)"
        await first_url(self._web, self._settings.slack_app_token)
        return "Socket Mode is on"

    async def admins(self) -> str:
        names = self._settings.admin_names
        await self._people.appoint(names)
        if not (ids := sorted(await self._people.members(ADMINS))):
            raise SetupError("Nobody could approve. Set SAYSO_ADMINS to member ids (Profile, ⋮, Copy member ID).")
        self.ids["SAYSO_ADMINS"] = ",".join([await self._people.resolve(name) for name in names])
        shown = ", ".join([(await self._people.person(id)).name for id in ids[:5]])
        more = f" and {len(ids) - 5} more" if len(ids) > 5 else ""
        return shown + more + ("" if names else " (the workspace's own, since SAYSO_ADMINS is not set)")

    async def channel(self) -> str:
        if not self._settings.channel:
            return "no default, so each request must name one"
        id = await self._places.channel_id(self._settings.channel, self._people)
        self.ids["SAYSO_CHANNEL"] = id
        if is_direct(id):
            return "a direct message"
        await self._places.existing(id, self._people)
        channel = (await self._web.read("conversations.info", channel=id))["channel"]
        name, bot = f"#{channel['name']}", f"@{self._web.handle}"
        if channel.get("is_archived"):
            raise SetupError(f"{name} is archived. Unarchive it, or choose another channel.")
        if not channel.get("is_member"):
            raise SetupError(f"{bot} is not in {name}. Type `/invite {bot}` there.")
        return f"{bot} is in {name}"
