"""Socket Mode: keeps a working connection, and hands its envelopes to Bolt.

The SDK's own client retries a dead URL for ever, and can report a deaf socket as connected.

This loop takes a fresh URL each time, and requires a `hello`. After Slack's warning it opens the next socket and leaves
Slack to end the last, so that no click is on its way to a closed one.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest

from sayso.bot.slack.client import Json, SlackClient, SlackError, require_token
from sayso.gate.errors import SetupError
from sayso.gate.tasks import Tasks

log = logging.getLogger("sayso")

_CURE = "Make an app-level token (xapp-…) with connections:write under the app's Basic Information."
_MOST_IN_HAND = 5000
_CLEAN_CLOSES = (aiohttp.WSCloseCode.OK, aiohttp.WSCloseCode.GOING_AWAY)


class Socket:
    def __init__(
        self,
        web: SlackClient,
        app: AsyncApp,
        token: str,
        on_connection: Callable[[bool], None],
        on_drop: Callable[[Json], None],
    ) -> None:
        self.times_opened = 0
        self._web, self._app, self._token, self._on_connection = web, app, token, on_connection
        self._on_drop, self._limits = on_drop, web.limits
        self._up = asyncio.Event()
        self._hearing: set[aiohttp.ClientWebSocketResponse] = set()  # two, during a refresh
        self._keeper, self._handlers = Tasks(), Tasks()

    @property
    def connected(self) -> bool:
        return self._up.is_set()

    async def start(self) -> None:
        url = await first_url(self._web, self._token)
        self._keeper.spawn(self._keep(url))
        try:
            await asyncio.wait_for(self._up.wait(), 3 * self._limits.call_s)
        except TimeoutError:
            raise SetupError("Slack's socket would not open. Allow outgoing WebSocket connections.") from None

    async def close(self) -> None:
        await self._handlers.close(grace_s=1)
        await self._keeper.close()
        await self._handlers.close()

    async def _keep(self, url: str | None) -> None:
        pause_s, clock = 0.0, asyncio.get_running_loop().time
        while True:
            started = clock()
            next_is_due = asyncio.Event()
            self._keeper.spawn(self._connect(url, next_is_due))
            await next_is_due.wait()
            url = None
            steady = clock() - started > 3 * self._limits.ping_s
            await asyncio.sleep(0 if steady else pause_s)
            pause_s = 0 if steady else min(max(2 * pause_s, self._limits.first_retry_s), self._limits.ping_s)

    async def _connect(self, url: str | None, next_is_due: asyncio.Event) -> None:
        """One socket's life. The next is due when it ends, or when Slack warns that it will."""
        try:
            # A URL works once.
            url = url or (await self._web.call("apps.connections.open", token=self._token))["url"]
            ours, closing = len(self._hearing) + 1, aiohttp.ClientWSTimeout(ws_close=1)
            async with self._web.session.ws_connect(str(url), heartbeat=self._limits.ping_s, timeout=closing) as socket:
                hello = await socket.receive_json(timeout=self._limits.ping_s)
                if hello.get("type") == "hello":
                    _warn_of_others(hello, ours)
                    await self._listen(socket, next_is_due)
        except Exception as error:  # whatever it is, giving up would leave the bot deaf
            # The error's text is not logged, because it may hold the URL, which is a secret.
            log.warning("The socket is down (%s)", error if isinstance(error, SlackError) else type(error).__name__)
        finally:
            next_is_due.set()

    async def _listen(self, socket: aiohttp.ClientWebSocketResponse, next_is_due: asyncio.Event) -> None:
        handlers: set[asyncio.Task[None]] = set()
        ended_cleanly = False
        self._joined(socket)
        try:
            async with asyncio.timeout(None) as life:
                async for frame in socket:
                    envelope = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                    if envelope.get("type") == "disconnect":
                        if envelope.get("reason") != "warning":
                            break
                        # Slack is left to end it, since a click may be on its way here until then.
                        life.reschedule(life.when() or asyncio.get_running_loop().time() + self._limits.refresh_s)
                        next_is_due.set()
                    elif "envelope_id" in envelope and len(self._handlers) < _MOST_IN_HAND:
                        handlers.add(handler := self._handlers.spawn(self._handle(socket, envelope)))
                        handler.add_done_callback(handlers.discard)
                    elif "envelope_id" in envelope:
                        self._on_drop(envelope["payload"])
                else:
                    if not (next_is_due.is_set() and socket.close_code in _CLEAN_CLOSES):
                        raise ConnectionError  # it was cut, or did not answer a ping
            ended_cleanly = True
        finally:
            self._left(socket, cleanly=ended_cleanly)
        if handlers:
            await asyncio.wait(handlers, timeout=1)  # their acknowledgements belong on this socket

    def _left(self, socket: aiohttp.ClientWebSocketResponse, *, cleanly: bool) -> None:
        self._hearing.discard(socket)
        if not self._hearing:
            self._up.clear()
            self._on_connection(False)
        elif not cleanly:  # it may have lost its share of the events, which is a gap though the other one works
            self._on_connection(False)
            self._on_connection(True)

    def _joined(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._hearing.add(socket)
        self.times_opened += 1
        self._on_connection(True)
        self._up.set()

    async def _handle(self, socket: aiohttp.ClientWebSocketResponse, envelope: Json) -> None:
        response = await self._app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=envelope["payload"]))
        if response.status == 200:
            payload = {"payload": json.loads(response.body)} if response.body else {}
            with suppress(ConnectionError):  # Slack sends it again, and the inbox knows it
                await socket.send_json({"envelope_id": envelope["envelope_id"], **payload})


def _warn_of_others(hello: Json, ours: int) -> None:
    if (connections := hello.get("num_connections") or 1) > ours:
        log.warning(
            "Slack counts %d connections for this app. Another process may be taking its events: stop that one.",
            connections,
        )


async def first_url(web: SlackClient, token: str) -> str:
    """Also the check that the app token is good."""
    require_token("SLACK_APP_TOKEN", token, _CURE)
    try:
        return str((await web.read("apps.connections.open", token=token))["url"])
    except SlackError as error:
        raise SetupError(f"Slack refused SLACK_APP_TOKEN ({error.code}). {_CURE}") from None
