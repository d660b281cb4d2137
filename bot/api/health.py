"""What a supervisor or a load balancer asks."""

from aiohttp import web
from msgspec import Struct

from sayso.bot.api.endpoints import Call, Endpoints, reply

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
