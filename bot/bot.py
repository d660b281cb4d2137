"""`Bot`: the server, as a Python program uses it."""

import asyncio
import inspect
import logging
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp

from sayso.bot.api.server import HttpListener, advertised, application, listen
from sayso.bot.limits import Limits
from sayso.bot.logs import set_up_logging
from sayso.bot.service import Service
from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.tokens import Tokens
from sayso.bot.turns.agent import Agent
from sayso.bot.turns.registry import EVENTS, Action, Listener, Registry
from sayso.bot.webhooks.receivers import receivers
from sayso.gate.asking import Ask, Asker
from sayso.gate.editing.signatures import Editable
from sayso.gate.errors import Refused, SaysoError, SetupError, Unavailable
from sayso.gate.gate import Gate
from sayso.gate.request import Decision
from sayso.settings import Settings
from sayso.storage.engines import postgres_url
from sayso.storage.store import SqlStore, open_store

if TYPE_CHECKING:
    from pydantic_ai.agent import AbstractAgent

log = logging.getLogger("sayso")
Function = TypeVar("Function", bound=Callable[..., Any])

_STANDING_BY = "This server is standing by for another. Ask with `Client`, which reaches whichever leads."


class Bot(Asker):
    """The Sayso server: the Slack bot, its HTTP API and, if you give one, an agent.

    Call `run()` to serve until the process is stopped, or use `async with bot:` inside your own program. While it runs,
    `ask`, `approved` and `question` post cards in Slack and wait for the answer.
    """

    agent: "Agent | AbstractAgent[Any, Any] | None"
    """What answers mentions and DMs. With None, the bot only handles requests."""
    settings: Settings | None
    """With None, the settings are read from the environment at start."""
    limits: Limits
    """The server's time limits and sizes."""
    url: str
    """The address of the HTTP server. Empty until it listens, and when the bot is attached to a Bolt app."""

    def __init__(
        self,
        agent: "Agent | AbstractAgent[Any, Any] | None" = None,
        *,
        settings: Settings | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Nothing is opened until the bot starts.

        `agent` is an `async def` that takes a `Turn` and returns its reply, or a pydantic-ai `Agent`. Without
        `settings`, they are read from the environment at start. `limits` changes time limits and sizes.
        """
        self.agent, self.settings, self.limits = agent, settings, limits or Limits()
        self.url = ""
        self._registry = Registry()
        self._host: AsyncApp | None = None
        self._service: Service | None = None
        self._handle: str | None = None  # the bot's name in Slack; set only while it runs
        self._stack = AsyncExitStack()

    @property
    def leading(self) -> bool:
        """Whether this server is running and handles Slack. False for a standby, which only forwards HTTP calls."""
        return self._service is not None and not self._service.store.lock.lost.is_set()

    @property
    def service(self) -> Service:
        """The internal parts of the running server. Raises the same errors as `gate`."""
        if self._service is None and self._handle:
            raise Unavailable(_STANDING_BY)
        if self._service is None:
            raise SetupError("The bot is not running. Use it inside `async with bot:`.")
        return self._service

    @property
    def gate(self) -> Gate:
        """The gate, for reading, deciding and cancelling requests.

        Raises `SetupError` if the bot is not running, and `Unavailable` on a standby.
        """
        return self.service.gate

    async def _ask(self, ask: Ask, *, reports: bool = False) -> Decision:
        if self._handle and not self.leading:
            return Decision.failure(_STANDING_BY)
        return await self.gate.park(ask, reports=reports)

    async def hand_back(self, id: str, reason: str) -> None:
        """Return an approval that was granted but has not been used. Its card then says that nothing ran."""
        await self.gate.hand_back(id, reason)

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """Put an action's result on its card, after a plain `ask`. `ok=None` means that it was interrupted."""
        if self._handle and not self.leading:  # the action has run, and an error could make the caller repeat it
            log.error("The result of request %s was not stored: another server has taken over.", id)
            return
        await self.gate.report(id, ok, detail)

    @overload
    def action(self, function: Function, /) -> Function: ...
    @overload
    def action(
        self, /, *, name: str | None = None, auto_approvable: bool = False, editable: Sequence[str] = ()
    ) -> Callable[[Function], Function]: ...
    def action(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        auto_approvable: bool = False,
        editable: Sequence[str] = (),
    ) -> Any:
        """Register a function as an action for `turn.queue`. Use it as `@bot.action` or `@bot.action(name=…)`.

        The bot calls it once, after approval, and posts what it returns. A plain `def` runs in a worker thread. `name`
        is the tool name on the card, by default the function's. Keep it stable: stored requests find their action by
        name after a restart. `auto_approvable` lets an admin's `auto-approve` rule approve it. `editable`
        names the arguments that an approver may change.
        """

        def register(function: Function) -> Function:
            tool = name or function.__name__
            if tool in self._registry.actions:
                raise Refused(f"There is already an action called {tool!r}. Pass another `name`.")
            edits = Editable(function, editable)
            edits.check_names()
            self._registry.actions[tool] = Action(function, auto_approvable, edits.names)
            return function

        return register(function) if function else register

    def on(self, *events: str) -> Callable[[Listener], Listener]:
        """Register a listener for queued actions, as in `@bot.on("finished")`. It is called with the `Request`.

        The events are `submitted`, `approved`, `denied`, `succeeded`, `failed`, `interrupted`, `unused`, and `finished`
        for any of the last four. A crash can lose a call, or repeat `submitted`.
        """
        if not events or not set(events) <= set(EVENTS):
            raise Refused(f"A listener can hear of: {', '.join(EVENTS)}.")

        def register(listener: Listener) -> Listener:
            for event in events:
                self._registry.listeners.setdefault(event, []).append(listener)
            return listener

        return register

    def attach(self, app: AsyncApp) -> Self:
        """Run inside your own Bolt app, and return the bot. Call it before the bot starts.

        The bot takes answers to open requests, clicks on cards and `/sayso`. Everything else goes on to your listeners.
        It uses the app's token, and serves no HTTP API.
        """

        async def sayso(body: Json, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
            if self._service:
                return await self._service.listener(body, next_)
            await next_()
            return None

        app.use(sayso)
        self._host = app
        return self

    async def __aenter__(self) -> Self:
        """Start the server. Raises `SetupError` if a setting, a token or the database is wrong."""
        settings = self.settings or Settings.load()
        host = self._host
        self._check(settings)
        token = (host and host.client.token) or settings.slack_bot_token
        async with AsyncExitStack() as stack:
            web = await stack.enter_async_context(
                SlackClient.open(token, host.client.base_url if host else settings.slack_api_url, self.limits)
            )
            agent = await self._start_agent(stack)
            if url := postgres_url(settings.database):
                from sayso.bot.cluster.leadership import Leadership

                http = await self._listen(stack, settings)
                address = await advertised(settings.advertise, http.url) if http else ""
                lead = partial(self._leading, settings, web, agent, http)
                await stack.enter_async_context(Leadership(url, web, lead, http, address).running())
            else:
                store = await stack.enter_async_context(open_store(settings.database))
                http = await self._listen(stack, settings)
                await stack.enter_async_context(self._leading(settings, web, agent, http, store))
                if http:
                    stack.push_async_callback(http.close)  # closed first, so that no new call arrives
            self._handle = web.handle
            stack.callback(setattr, self, "_handle", None)
            self._stack = stack.pop_all()
        return self

    async def _listen(self, stack: AsyncExitStack, settings: Settings) -> HttpListener | None:
        if self._host is not None:
            return None
        http = await stack.enter_async_context(listen(*settings.address))
        self.url = http.url
        return http

    @asynccontextmanager
    async def _leading(
        self, settings: Settings, web: SlackClient, agent: Agent | None, http: HttpListener | None, store: SqlStore
    ) -> AsyncIterator[None]:
        try:
            async with Service(settings, store, web, agent, self._registry, attached=not http).running() as service:
                self._service = service
                if http:
                    await http.serve(application(service, settings, slack_events=bool(settings.slack_signing_secret)))
                yield
        finally:
            self._service = None

    async def __aexit__(self, *exception: object) -> None:
        """Shut down. Turns and running actions get `Limits.drain_s` to finish."""
        await self._stack.aclose()

    async def _start_agent(self, stack: AsyncExitStack) -> Agent | None:
        agent: Any = self.agent
        # Slow to import, and already loaded if the agent is one of these.
        library = sys.modules.get("pydantic_ai.agent")
        if library and isinstance(agent, library.AbstractAgent):
            from sayso.bot.agents.agent import ModelAgent

            return await stack.enter_async_context(ModelAgent(agent, self.limits))
        # The agent may also be an object with an async `__call__`.
        if agent is None or inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__):
            return cast(Agent | None, agent)
        raise SetupError("The agent must be an `async def` function that takes a turn, or a pydantic-ai Agent.")

    def _check(self, settings: Settings) -> None:
        receivers(settings)
        if self._host is None:
            _ = settings.address, Tokens(settings.tokens)
            if settings.slack_bot_token and not (settings.slack_app_token or settings.slack_signing_secret):
                raise SetupError(
                    "Slack has no way to reach Sayso. Set SLACK_APP_TOKEN (Socket Mode) or SLACK_SIGNING_SECRET (HTTP)."
                )

    async def serve(self) -> None:
        """Start the server, serve until SIGINT or SIGTERM, and shut down cleanly."""
        stop = asyncio.Event()
        async with self:
            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):  # Windows, where Ctrl-C cancels the task instead
                    asyncio.get_running_loop().add_signal_handler(number, stop.set)
            log.info("Sayso is ready as @%s, and listens on %s", self._handle, self.url)
            await stop.wait()
            log.info("Sayso is shutting down")

    def run(self) -> None:
        """Set up logging and run `serve()` in a new event loop. A setup error exits with a one-line message."""
        try:
            set_up_logging(self.settings or Settings.load())
            with suppress(KeyboardInterrupt):
                asyncio.run(self.serve())
        except SaysoError as error:
            sys.exit(f"sayso: {error}")
