"""Every error is sent as an RFC 9457 problem."""

import logging
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.api_models import Problem
from sayso.gate.errors import KeyInUse, Refused, Unavailable, UnknownRequest
from sayso.gate.masking import mask

log = logging.getLogger("sayso")

CONTENT_TYPE = "application/problem+json"
_STATUSES = {KeyInUse: 409, Refused: 422, UnknownRequest: 404, Unavailable: 503}  # the most specific first
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_LONGEST_DETAIL = 1000  # it may quote the caller's input


class Rejected(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


@web.middleware
async def as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Rejected as error:
        return problem(error.status, str(error))
    except web.HTTPNotFound:
        return problem(404, "There is nothing at this path. /openapi.json lists the calls.")
    except web.HTTPMethodNotAllowed as error:
        response = problem(405, f"This path takes {' or '.join(sorted(error.allowed_methods))}.")
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except web.HTTPError as error:
        return problem(error.status, error.text or error.reason)
    except Exception as error:
        if status := next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None):
            return problem(status, str(error))
        log.exception("An HTTP call failed")
        return problem(500, "Sayso failed on this call. Its log has the cause.")


def problem(status: int, detail: str, *, longest: int = _LONGEST_DETAIL) -> web.Response:
    detail = mask(detail[: 4 * longest])[:longest].encode(errors="replace").decode()
    body = msgspec.json.encode(Problem(title=HTTPStatus(status).phrase, status=status, detail=detail))
    return web.Response(status=status, body=body, content_type=CONTENT_TYPE, headers=_HEADERS.get(status))
