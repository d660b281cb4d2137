"""The checks that `init` and `doctor` make with Slack. A failed check raises a `SaysoError` with the fix."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from sayso.bot.inbox.conversations import is_direct
from sayso.bot.limits import Limits
from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.people import People
from sayso.bot.slack.directory.workspace import Workspace
from sayso.bot.slack.events.socket import first_url
from sayso.bot.slack.manifest import SCOPES
from sayso.gate.errors import SetupError
from sayso.settings import Settings
from sayso.storage.store import open_store

LIMITS = Limits(lookup_s=3, listing_s=5, admin_names_s=60)  # short, because a person is waiting at the terminal


class SlackChecks:
    """Each check returns a line to print. `ids` collects the ids of the names that were looked up, by variable."""

    def __init__(
        self, settings: Settings, web: SlackClient, workspace: Workspace, places: Channels, people: People
    ) -> None:
        self.ids: dict[str, str] = {}
        self._settings, self._web, self._places, self._people = settings, web, places, people
        self._workspace = workspace

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            slack = SlackClient.open(settings.slack_bot_token, settings.slack_api_url, LIMITS)
            web = await stack.enter_async_context(slack)
            # Names are listed into a scratch database, since a running server may hold the real one.
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="sayso-check-")))
            store = await stack.enter_async_context(open_store(folder / "names.db"))
            workspace = Workspace(web, store)
            places = Channels(web, store, workspace, settings.channel)
            people = People(web, workspace, places)
            for close in (places.close, people.close, workspace.close):
                stack.push_async_callback(close)
            yield cls(settings, web, workspace, places, people)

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
        self.ids["SAYSO_ADMINS"] = ",".join(await self._people.appoint(names))
        admins = await self._people.admins()
        if not admins.fresh:
            if failure := self._workspace.members.failure:
                raise failure
            return "the workspace's own, since SAYSO_ADMINS is not set (it has too many members to list them here)"
        if not (ids := sorted(admins.ids)):
            raise SetupError("Nobody could approve. Set SAYSO_ADMINS to member ids (Profile, ⋮, Copy member ID).")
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
