"""The route table. An endpoint that is listed here is served, and appears in OpenAPI."""

from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from sayso.bot.api import audit, events, health, limits, meetings, requests, rules
from sayso.bot.api.endpoints import Api, Call, Endpoints
from sayso.bot.api.openapi import document
from sayso.bot.api.problems import as_problems
from sayso.bot.api.quotas import OpenCalls, Pending
from sayso.bot.service import Service
from sayso.bot.tokens import Tokens

endpoints = Endpoints(each for part in (requests, meetings, rules, audit, events, health) for each in part.endpoints)


@endpoints.add("GET /openapi.json", roles=[], replies={200: dict[str, Any]})
async def openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return document(endpoints)


def api_application(service: Service, tokens: Tokens) -> web.Application:
    api = Api(service, tokens, Pending(service.gate), OpenCalls())

    async def count_pending(app: web.Application) -> AsyncIterator[None]:
        with service.store.log.listening(api.pending.on_event):
            yield

    async def end_open_calls(app: web.Application) -> None:
        api.open_calls.close()

    app = web.Application(middlewares=[as_problems], client_max_size=limits.BODY_BYTES)
    app.cleanup_ctx.append(count_pending)
    app.on_shutdown.append(end_open_calls)
    app.add_routes(endpoint.route(api) for endpoint in endpoints)
    return app
