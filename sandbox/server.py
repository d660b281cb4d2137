"""`Sandbox`: puts the parts together, serves them on loopback, and names what a test may use."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self, TypeVar, overload

from aiohttp import web

from .chat_methods import ChatMethods
from .courier import Courier
from .events import Events
from .faults import Faults
from .file_methods import FileMethods
from .installation import Installation
from .interactions import Interactions
from .limits import RateLimits
from .models import Call
from .page_server import Page
from .people import People
from .read_methods import ReadMethods
from .responses import Responses
from .sockets import Sockets
from .views import Views
from .visibility import Visibility
from .web_api import WRITES, WebApi
from .wire import APP, BOT_ID, BOT_USER, TEAM, Json
from .workspace import default_workspace

T = TypeVar("T")

RECHECK_SECONDS = 0.02
MAX_REQUEST_BYTES = 16 * 1024 * 1024
SHARE_DELAY_SECONDS = 1.0
LARGEST_PAGE = 1000


class Sandbox:
    """A local Slack. Use it with `async with`. With freezegun, pass that library `real_asyncio=True`.

    With a `manifest`, the app gets only the scopes, events and commands in it. In pytest, return the manifest from a
    fixture named `slack_manifest`. `limits` enforces Slack's rate limits, and `latency` adds that many seconds to each
    Web API call, but not to events. With either, an uploaded file appears only after `share_delay`.

    An app connects with `bot_token`, `app_token` and `api_url`, or with `env()`. For signed HTTP, give it
    `signing_secret` or `env(http=True)`, and set `request_url` to its `/slack/events` address.

    The workspace is fictional. `UALICE` has the handle alice and the email alice@example.com, and so on:
        UALICE: An admin and owner.
        UBOB, UCAROL, UDAVE: Members, and the group `SSRE` (@sre).
        UGUEST, UEXTERN, UGONE: A guest, a member of another team, and a deactivated person.
        UBOT, UOTHERBOT: The app's `bot_user`, and another bot.
        CGENERAL, COPS, CDEPLOYS, CLOCKED: Channels. The bot is in all but the last.

    Changing the workspace sends no event. `help(slack.add_user)` and so on give the details of each call:
        add_user, add_group, add_channel, archive, populate, join_organisation: Add to it, or change it.
        dm, group_dm: Give the id of a conversation with the bot.
        users, groups, channels: These can be edited in place.

    People act through coroutines, which return after the first attempt at delivery:
        say, edit, delete, delete_file, react, unreact, start_huddle, end_huddle: With `deliver=False`, these store the
            change and lose its events.
        deliver, emit: Send a message's events again, or any other event.
        click, choose, command, open_home, submit: Use the app. Click a `message.snapshot()` to press a stale button.
        close_modal: This one is not a coroutine.

    To see what happened, wait with `until`, `connected` or `settled`, and then look at:
        messages, all_messages, ephemerals: Each `Message`, oldest first.
        home, modal: A person's `View`. `modal` gives None if none is open.
        files: Each uploaded `File`, by id, whether or not it is shared.
        can_see, follow: What a person can see, and where a permalink takes them.
        calls, writes: Each Web API `Call`, and those that try to change something.
        acks, lost: Each finished `Delivery`, and the events that ran out of retries.

    Faults, which `heal` removes if they have yet to strike:
        fail, hold: Make a Web API call fail, or keep its response back.
        hold_shares, release_shares: Keep back the messages of uploads.
        drop_sockets, refresh_sockets, announce_refresh: Coroutines that end the open sockets in Slack's three ways.
        silence_sockets, skip_hello, refuse_handshakes: Leave sockets half-open, or spoil the next ones.
        limits: The `RateLimits`. Its `set` and `use_up` make a test meet a limit quickly.

    `url` is a chat page. It offers any `suggestions`, given as `[{"label": …, "text": …}]`; one that also has
    `"dm": "UBOB"` first goes to that person's DM. The page has no login, so any program on the machine can act in it.
    """

    bot_user, bot_id, app_id, team = BOT_USER, BOT_ID, APP, TEAM

    def __init__(
        self,
        manifest: Json | None = None,
        port: int = 0,
        *,
        limits: bool = False,
        latency: float = 0.0,
        retry_delays: Sequence[float] = (0.0, 0.5, 2.0),
        ack_timeout: float = 3.0,
    ) -> None:
        self._port = port
        self._workspace = workspace = default_workspace()
        self._faults = faults = Faults()
        self._sockets = sockets = Sockets(workspace)
        installation = Installation(manifest)
        self._courier = courier = Courier(sockets, workspace.changes, installation.signing_secret)
        events = Events(workspace, installation, courier)
        chat, read = ChatMethods(workspace, events), ReadMethods(workspace, installation)
        views, responses = Views(workspace, installation), Responses(workspace, events, chat)
        files, people, visibility = FileMethods(workspace, events), People(workspace, events), Visibility(workspace)
        interactions = Interactions(workspace, visibility, installation, courier, events, views, responses)
        self.limits = RateLimits(time.monotonic, enforced=limits)
        api = WebApi(installation, workspace.changes, faults, self.limits, sockets, chat, files, read, views, responses)
        self._api, self._files = api, files
        self.latency, self.share_delay = latency, SHARE_DELAY_SECONDS if limits or latency else 0.0
        if limits:
            self.page_size = LARGEST_PAGE  # short pages would cost the app more calls than Slack does

        self.suggestions: list[dict[str, str]] = []
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        self._page = Page(workspace, visibility, people, interactions, lambda: self.suggestions, self._reachable)
        app.add_routes([*api.routes(), *self._page.routes(), web.get("/link/{ticket}", sockets.handle)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        self.retry_delays, self.ack_timeout = retry_delays, ack_timeout

        self.bot_token, self.app_token = installation.bot_token, installation.app_token
        self.signing_secret, self.scopes = installation.signing_secret, installation.scopes

        # The workspace
        self.users, self.groups, self.channels = workspace.users, workspace.groups, workspace.channels
        self.add_user, self.add_group = workspace.add_user, workspace.add_group
        self.join_organisation, self.populate = workspace.join_organisation, workspace.populate
        self.add_channel, self.archive, self.dm = workspace.add_channel, workspace.archive, workspace.dm
        self.group_dm = workspace.group_dm

        # What people do
        self.say, self.deliver, self.emit = people.say, people.deliver, people.emit
        self.edit, self.delete, self.delete_file = people.edit, people.delete, people.delete_file
        self.react, self.unreact = people.react, people.unreact
        self.start_huddle, self.end_huddle = people.start_huddle, people.end_huddle
        self.click, self.command = interactions.click, interactions.command
        self.open_home, self.submit = interactions.open_home, interactions.submit
        self.choose, self.close_modal = interactions.choose, interactions.close_modal

        # What happened
        self.messages, self.all_messages = workspace.messages, workspace.all_messages
        self.ephemerals, self.home, self.modal = workspace.ephemerals, views.home, views.modal
        self.files, self.can_see, self.follow = workspace.files, visibility.can_see, visibility.follow
        self.calls, self.acks, self.lost = api.calls, courier.deliveries, courier.lost

        # Faults
        self.fail, self.hold = faults.fail, faults.hold
        self.hold_shares, self.release_shares = files.hold_shares, files.release_shares
        self.drop_sockets, self.refresh_sockets = sockets.drop, sockets.refresh
        self.silence_sockets, self.skip_hello = sockets.silence, sockets.skip_hello
        self.refuse_handshakes, self.announce_refresh = sockets.refuse_handshakes, sockets.announce_refresh

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        except BaseException:
            await self._runner.cleanup()
            raise
        self._workspace.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/"
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.heal()
        self._page.close()
        await self._files.close()
        await self._courier.close()
        await self._sockets.drop()
        await self._runner.cleanup()

    @property
    def url(self) -> str:
        """The web page."""
        if not self._workspace.url:
            raise RuntimeError("The sandbox has no address until it is entered: async with Sandbox() as slack")
        return self._workspace.url

    @property
    def api_url(self) -> str:
        return f"{self.url}api/"

    def env(self, http: bool = False) -> dict[str, str]:
        """The environment that points an app here, for Socket Mode or for signed HTTP."""
        secret = {"SLACK_SIGNING_SECRET": self.signing_secret} if http else {"SLACK_APP_TOKEN": self.app_token}
        return {"SLACK_BOT_TOKEN": self.bot_token, "SLACK_API_URL": self.api_url, **secret}

    @property
    def request_url(self) -> str | None:
        """When set, payloads go there by signed HTTP instead of over the socket."""
        return self._courier.request_url

    @request_url.setter
    def request_url(self, url: str | None) -> None:
        self._courier.request_url = url

    @property
    def retry_delays(self) -> Sequence[float]:
        """Seconds before each retry of an unacked event. Slack's are (0, 60, 300)."""
        return self._courier.retry_delays

    @retry_delays.setter
    def retry_delays(self, delays: Sequence[float]) -> None:
        self._courier.retry_delays = delays

    @property
    def ack_timeout(self) -> float:
        return self._courier.ack_timeout

    @ack_timeout.setter
    def ack_timeout(self, seconds: float) -> None:
        self._courier.ack_timeout = seconds

    @property
    def latency(self) -> float:
        return self._api.latency

    @latency.setter
    def latency(self, seconds: float) -> None:
        self._api.latency = seconds

    @property
    def share_delay(self) -> float:
        """Seconds from the end of an upload until its message appears."""
        return self._files.share_delay

    @share_delay.setter
    def share_delay(self, seconds: float) -> None:
        self._files.share_delay = seconds

    @property
    def page_size(self) -> int:
        """The most items in a page, whatever `limit` the app asks for."""
        return self._workspace.page_size

    @page_size.setter
    def page_size(self, size: int) -> None:
        self._workspace.page_size = size

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.method in WRITES]

    @property
    def connections(self) -> int:
        """Socket Mode connections that were greeted and still work."""
        return self._sockets.healthy

    @property
    def handshakes(self) -> int:
        """Socket Mode connections opened so far."""
        return self._sockets.opened

    def heal(self) -> None:
        """Remove every fault that has yet to strike, and release every hold."""
        self._faults.heal()
        self._files.release_shares()
        self._sockets.skip_hello(0)
        self._sockets.refuse_handshakes(0)

    async def connected(self, timeout: float = 10) -> None:
        await self._until(lambda: self.connections, timeout, "No Socket Mode connection")

    async def settled(self, timeout: float = 10) -> None:
        """Wait until every event, echoes included, is acked or lost."""
        await self._until(lambda: self._courier.idle, timeout, "Events were still being delivered")

    @overload
    async def until(self, condition: Callable[[], Awaitable[T | None]], timeout: float = 10) -> T: ...
    @overload
    async def until(self, condition: Callable[[], T | None], timeout: float = 10) -> T: ...
    async def until(self, condition: Callable[[], Any], timeout: float = 10) -> Any:
        """Wait for a condition, which may be async, and return its first true value."""
        return await self._until(condition, timeout, "The condition was still false")

    def transcript(self, count: int = 20) -> str:
        """The latest messages and failed calls, for reading when a test fails."""
        failed = [call for call in self.calls[-200:] if call.error][-5:]
        lines = [repr(message) for message in self._workspace.recent(count)] or ["(no messages)"]
        lines += [f"{call.method} failed: {call.error} {call.detail}".rstrip() for call in failed]
        if unacked := sum(not delivery.acked for delivery in self.acks[-200:]):
            lines.append(f"Recent deliveries that were not acked: {unacked}")
        return "\n".join(lines)

    def _reachable(self) -> bool:
        return bool(self.request_url or self.connections)

    async def _until(self, condition: Callable[[], Any], timeout: float, complaint: str) -> Any:
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            if loop.time() >= deadline:
                raise TimeoutError(f"{complaint} after {timeout:g} s. In the sandbox:\n{self.transcript()}")
            # The timer is for conditions outside the sandbox, which announce nothing.
            await self._workspace.changes.wait(RECHECK_SECONDS)
