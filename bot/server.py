"""The HTTP server: the API, and Slack's signed events."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request

from sayso.bot.api.app import api_application
from sayso.bot.api.tokens import Tokens
from sayso.bot.service import Service
from sayso.gate.errors import SetupError
from sayso.settings import Settings


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed call with the line that it could not read, which may hold a token."""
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


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Serve the app, and give its URL."""
    runner = web.AppRunner(app, logger=log, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Stop what is using it, or change SAYSO_LISTEN."
            ) from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
