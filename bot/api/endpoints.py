"""How an endpoint is declared, and what happens to a call before its handler sees it."""

import asyncio
import codecs
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from sayso.bot.api import limits
from sayso.bot.api.problems import Rejected
from sayso.bot.api.quotas import OpenCalls, Pending
from sayso.bot.api.wrong_tokens import WrongTokens
from sayso.bot.service import Service
from sayso.bot.tokens import NOBODY, Caller, Role, Tokens
from sayso.gate.arguments import MAX_ARGS_DEPTH
from sayso.gate.errors import Refused

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

NOT_STORED = {"Cache-Control": "no-store"}


@dataclass(frozen=True, slots=True)
class Api:
    service: Service
    tokens: Tokens
    pending: Pending
    open_calls: OpenCalls
    wrong_tokens: WrongTokens = field(default_factory=WrongTokens)


@dataclass(frozen=True, slots=True)
class Call:
    api: Api
    caller: Caller
    http: web.Request

    @property
    def service(self) -> Service:
        return self.api.service

    @property
    def is_brief(self) -> bool:
        """Whether the caller can do with a `Brief` reply to a POST, or without `args` in the reply to a GET."""
        return "return=minimal" in self.http.headers.get("Prefer", "")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The handler gets a `Call`, then by name the path's parts, `body` and `query`. Its docstring goes into OpenAPI.

    It returns a model, which is sent with status 200, or a response of its own.
    """

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    roles: Sequence[Role]  # the token needs one of these; if empty, no token is needed
    replies: Mapping[int, Any]  # a model, or the media type of a reply that is not JSON
    body: type[msgspec.Struct] | None
    query: type[msgspec.Struct] | None
    headers: Sequence[str]

    def route(self, api: Api) -> web.RouteDef:
        largest = limits.body_bytes(self.path)

        async def handle(http: web.Request) -> web.StreamResponse:
            call = Call(api, self._admit(api, http), http)
            given: dict[str, Any] = dict(http.match_info)
            if self.query:
                given["query"] = _read_query(http, self.query)
            elif self.roles and http.rel_url.raw_query_string:
                raise Refused("This call takes nothing in its query string.")
            if self.body:
                given["body"] = await _read_body(http, self.body, largest)
            result = await self.handler(call, **given)
            return result if isinstance(result, web.StreamResponse) else reply(result)

        if self.method == "GET":  # HEAD is for health checks; on a stream it would never end
            return web.get(self.path, handle, allow_head=not self.roles)
        return web.route(self.method, self.path, handle)

    def _admit(self, api: Api, http: web.Request) -> Caller:
        if not self.roles:
            return NOBODY
        caller = api.tokens.identify(http.headers.get("Authorization", ""))
        if caller is None:
            api.wrong_tokens.note(http.remote, f"{self.method} {self.path}")
            if not api.tokens:
                raise Rejected(401, "This server admits nobody, because it has no SAYSO_TOKENS. Run `sayso init`.")
            raise Rejected(401, "The token is missing or wrong. Send a secret from SAYSO_TOKENS as the bearer token.")
        if caller.roles.isdisjoint(self.roles):
            needed = f"This call needs the role {' or '.join(self.roles)}, which {caller.name!r} lacks."
            raise Rejected(403, f"{needed} Use a token that has it in the server's SAYSO_TOKENS.")
        return caller


class Endpoints(list[Endpoint]):
    def add(
        self,
        call: str,
        *,
        roles: Sequence[Role],
        replies: Mapping[int, Any],
        body: type[msgspec.Struct] | None = None,
        query: type[msgspec.Struct] | None = None,
        headers: Sequence[str] = (),
    ) -> Callable[[Handler], Handler]:
        """Declare a call such as `GET /v1/requests/{id}`."""

        def register(handler: Handler) -> Handler:
            method, path = call.split()
            self.append(Endpoint(method, path, handler, roles, replies, body, query, headers))
            return handler

        return register


def reply(model: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(model)
    return web.Response(status=status, body=body, content_type="application/json", headers=NOT_STORED)


def _read_query(http: web.Request, model: type[msgspec.Struct]) -> msgspec.Struct:
    if len(fields := dict(http.query)) < len(http.query):
        raise Refused("Give each query parameter once.")
    try:
        http.query_string.encode()
        return msgspec.convert(fields, model, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refused(f"The query is wrong: {error}".replace("`$.", "`")) from None


class _Attached(msgspec.Struct):
    attachments: msgspec.Raw = msgspec.Raw()


async def _with_attachments(data: bytes, model: type[msgspec.Struct]) -> msgspec.Struct:
    """Only attachments may make a body this large. Each pass over it holds up the event loop, so others go between."""
    await asyncio.sleep(limits.BETWEEN_PASSES_S)
    attached = msgspec.json.decode(data, type=_Attached).attachments if b'"attachments"' in data else b""
    if len(data) - len(attached) > limits.BODY_BYTES:
        raise Rejected(413, f"Apart from attachments, the body is over {limits.BODY_BYTES // 1024} KiB, the limit.")
    await asyncio.sleep(limits.BETWEEN_PASSES_S)
    body = msgspec.json.decode(data, type=model)
    await asyncio.sleep(limits.BETWEEN_PASSES_S)
    return body


async def _receive(http: web.Request, largest: int) -> bytes | None:
    """The body, or None if it is too large."""
    if http.content.is_eof():  # a small body arrives with its headers
        return data if len(data := http.content.read_nowait()) <= largest else None
    if (http.content_length or 0) <= largest:
        with suppress(web.HTTPRequestEntityTooLarge):
            return await asyncio.wait_for(http.clone(client_max_size=largest).read(), limits.BODY_S)
    return None


async def _read_body(http: web.Request, model: type[msgspec.Struct], largest: int) -> msgspec.Struct:
    try:
        if (data := await _receive(http, largest)) is None:
            raise Rejected(413, f"The body is over {largest // 1024} KiB, which is the limit.")
        data = data.removeprefix(codecs.BOM_UTF8) or b"{}"
        if len(data) > limits.BODY_BYTES and http.path == limits.ASK_PATH:
            return await _with_attachments(data, model)
        return msgspec.json.decode(data, type=model)
    except TimeoutError:
        raise Rejected(408, f"The body did not arrive within {limits.BODY_S:g} seconds.") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Rejected(400, "The body is cut short, or does not match its Content-Encoding.") from None
    except RecursionError:
        raise Refused(f"The body is nested more than {MAX_ARGS_DEPTH} levels deep.") from None
    except msgspec.ValidationError as error:
        raise Refused(str(error).replace("`$.", "`")) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Rejected(400, f"The body is not JSON in UTF-8: {error}") from None
