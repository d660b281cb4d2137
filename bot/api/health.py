"""What a supervisor, a load balancer or Prometheus asks."""

from aiohttp import web
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from sayso.bot.api.endpoints import NOT_STORED, Call, Endpoints, reply

endpoints = Endpoints()


class Health(Struct):
    ok: bool


class Readiness(Struct):
    ready: bool
    problems: list[str]


@endpoints.add("GET /healthz", roles=[], replies={200: Health})
async def healthz(call: Call) -> Health:
    """Whether the process is up."""
    return Health(ok=True)


@endpoints.add("GET /readyz", roles=[], replies={200: Readiness, 503: Readiness})
async def readyz(call: Call) -> web.Response:
    """Whether an answer would get through just now."""
    problems = call.service.problems()
    return reply(Readiness(not problems, problems), 503 if problems else 200)


@endpoints.add("GET /metrics", roles=["read"], replies={200: "text/plain"})
async def metrics(call: Call) -> web.Response:
    """Prometheus metrics."""
    body = generate_latest(call.service.metrics.registry)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST, **NOT_STORED})
