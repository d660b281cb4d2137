"""A standby's HTTP app. It answers health checks itself, and passes every other call to the leader unchanged."""

import asyncio
from collections.abc import Callable, Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from sayso.bot.api import limits as api_limits
from sayso.bot.api.endpoints import reply
from sayso.bot.api.health import Health, Readiness
from sayso.bot.api.problems import as_problems
from sayso.bot.limits import Limits
from sayso.gate.errors import Unavailable

FORWARDED = "Sayso-Forwarded"
NO_LEADER = "No Sayso server is leading just now. One takes over within seconds; call again."
_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
_NOT_ADDED = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")


class Forwarder:
    """`trouble` returns this standby's own problem, if it has one, for `/readyz` to report."""

    def __init__(self, limits: Limits, trouble: Callable[[], str | None]) -> None:
        self._trouble = trouble
        self._limits = limits
        self._leader = ""
        self._session: aiohttp.ClientSession | None = None

    def application(self) -> web.Application:
        app = web.Application(middlewares=[as_problems], client_max_size=api_limits.BODY_BYTES)
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_route("*", "/{path:.*}", self._forward)
        return app

    async def follow(self, leader: str) -> None:
        """Forward to this address from now on, or to nobody if it is empty.

        Open calls to the previous leader are ended, because a frozen leader would never answer them.
        """
        last, self._leader, self._session = self._session, leader, None
        if leader:
            self._session = aiohttp.ClientSession(
                # no limit: each long poll needs a connection, and the leader applies the quotas
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(connect=self._limits.reach_leader_s),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=_NOT_ADDED,
                auto_decompress=False,
            )
        if last:
            await last.close()

    async def _healthz(self, request: web.Request) -> web.Response:
        _refuse_a_second_hop(request)
        return reply(Health(ok=True))

    async def _readyz(self, request: web.Request) -> web.Response:
        problem = self._trouble() or await self._probe()
        return reply(Readiness(False, [problem]), 503) if problem else reply(Readiness(True, []))

    async def _probe(self) -> str | None:
        try:
            async with asyncio.timeout(self._limits.reach_leader_s), await self._send("GET", "/healthz", []) as answer:
                return None if answer.status == 200 else self._unreachable()
        except TimeoutError:
            return self._unreachable()
        except Unavailable as error:
            return str(error)

    async def _forward(self, request: web.Request) -> web.StreamResponse:
        _refuse_a_second_hop(request)
        try:
            async with asyncio.timeout(api_limits.BODY_S):
                body = await request.clone(client_max_size=api_limits.body_bytes(request.path)).read()
        except (TimeoutError, web.RequestPayloadError, ConnectionError):
            raise web.HTTPRequestTimeout(text="The body did not arrive whole.") from None
        path = request.rel_url.raw_path_qs
        async with await self._send(request.method, path, _end_to_end(request.headers), body) as answer:
            response = web.StreamResponse(status=answer.status, headers=_end_to_end(answer.headers))
            try:
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    async with asyncio.timeout(api_limits.SLOW_READER_S):
                        await response.write(chunk)
            except (aiohttp.ClientError, OSError, RuntimeError):
                if request.transport:
                    request.transport.abort()  # so that the caller cannot take a partial reply for a complete one
            return response

    async def _send(
        self, method: str, path: str, headers: list[tuple[str, str]], body: bytes = b""
    ) -> aiohttp.ClientResponse:
        if not self._session:
            raise Unavailable(NO_LEADER)
        url, headers = URL(self._leader + path, encoded=True), [*headers, (FORWARDED, "1")]
        try:
            return await self._session.request(method, url, headers=headers, data=body or None, allow_redirects=False)
        except (aiohttp.ClientError, OSError, RuntimeError):  # RuntimeError: `follow` has closed the session
            raise Unavailable(self._unreachable()) from None

    def _unreachable(self) -> str:
        if not self._leader:
            return NO_LEADER
        return f"The leader at {self._leader} does not answer. If this lasts, check its SAYSO_ADVERTISE."


def _refuse_a_second_hop(request: web.Request) -> None:
    if FORWARDED in request.headers:
        raise Unavailable(f"{NO_LEADER} If this lasts, check the leader's SAYSO_ADVERTISE: it names a standby.")


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]
