"""The HTTP server: the API, and Slack's signed events."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from yarl import URL

from sayso.bot.api.app import api_application
from sayso.bot.service import Service
from sayso.bot.tokens import Tokens
from sayso.gate.errors import SetupError
from sayso.gate.tasks import Tasks
from sayso.settings import Settings

_EVERYWHERE = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keep malformed calls out of the log. aiohttp would log the bad line, which may hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


log = logging.getLogger("sayso.http")
log.addFilter(_is_our_fault)


def application(service: Service, settings: Settings, *, slack_events: bool) -> web.Application:
    async def events(request: web.Request) -> web.Response:
        try:
            bolt_request = await to_bolt_request(request)
        except (ValueError, LookupError, AttributeError, TypeError):  # Bolt parses before it checks the signature
            raise web.HTTPBadRequest(text="That is not a Slack payload.") from None
        return await to_aiohttp_response(await service.bolt.async_dispatch(bolt_request))

    app = api_application(service, Tokens(settings.tokens))
    if slack_events:
        app.add_routes([web.post("/slack/events", events)])
    return app


class HttpListener:
    """One port. The app behind it changes when the server becomes the leader or a standby."""

    def __init__(self) -> None:
        self.url = ""
        self._runner: web.AppRunner | None = None
        self._server: asyncio.Server | None = None
        self._leaving = Tasks()

    async def bind(self, host: str, port: int) -> None:
        """Open the port. Calls are accepted only after `serve`."""
        try:
            self._server = await asyncio.get_running_loop().create_server(
                self._connection, host, port, backlog=1024, start_serving=False
            )
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Stop what is using it, or change SAYSO_LISTEN."
            ) from None
        self.url = str(URL.build(scheme="http", host=host, port=self._server.sockets[0].getsockname()[1]))

    def _connection(self) -> asyncio.BaseProtocol:
        assert self._runner
        assert self._runner.server
        return self._runner.server()

    async def serve(self, app: web.Application, *, decompress: bool = True) -> None:
        """Send new connections to this app, and close the previous app's connections."""
        assert self._server
        runner = web.AppRunner(
            app, logger=log, access_log=None, handler_cancellation=True, shutdown_timeout=1, auto_decompress=decompress
        )
        await runner.setup()
        last, self._runner = self._runner, runner
        if last:
            self._leaving.spawn(last.cleanup())
        await self._server.start_serving()

    async def forward(self, app: web.Application) -> None:
        await self.serve(app, decompress=False)

    async def close(self) -> None:
        if self._server:
            self._server.close()
            await asyncio.sleep(0)  # for connections that were accepted just now
        last, self._runner = self._runner, None
        if last:
            await last.cleanup()
        await self._leaving.close(grace_s=5)


@asynccontextmanager
async def listen(host: str, port: int) -> AsyncIterator[HttpListener]:
    door = HttpListener()
    await door.bind(host, port)
    try:
        yield door
    finally:
        await door.close()


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Serve the app, and give its URL."""
    async with listen(host, port) as door:
        await door.serve(app)
        yield door.url


async def advertised(setting: str, listening_at: str) -> str:
    """Where standbys reach this server."""
    if setting:
        with suppress(ValueError):
            url = URL(setting if "://" in setting else f"http://{setting}")
            plain = url.host and "@" not in url.authority and url.path_qs == "/" and " " not in setting
            if plain and (url.scheme == "https" or (url.scheme == "http" and url.explicit_port)):
                return str(url.origin())
        raise SetupError("Set SAYSO_ADVERTISE to a host and a port that reach this very server, as in 10.0.0.5:8470.")
    url = URL(listening_at)
    if url.host not in _EVERYWHERE:
        return listening_at
    # A container's name resolves only inside it, so its address is better. Debian maps a host's name to loopback.
    name = socket.gethostname()
    with suppress(OSError):
        for *_, (address, *_) in await asyncio.get_running_loop().getaddrinfo(name, None, family=_EVERYWHERE[url.host]):
            if not ((found := ipaddress.ip_address(address)).is_loopback or found.is_link_local):
                return str(url.with_host(str(found)))
    return str(url.with_host(name))
