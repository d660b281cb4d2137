"""HTTP/1.1 connections to one server, on asyncio and h11.

A hook or a command starts a new process for each ask. Importing aiohttp or httpx would double its time.
"""

import asyncio
import ipaddress
import ssl
import time
from base64 import b64encode
from collections import deque
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self, cast
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import h11

from sayso.gate.errors import SetupError

Headers = list[tuple[str, str]]

LARGEST_REPLY = 32 * 1024 * 1024
IDLE_S = 15.0  # a firewall may silently drop a connection that has been idle for longer
_NEXT_ADDRESS_S = 0.25  # how long one of a host's addresses is tried alone (RFC 8305)
_LARGEST_HEAD = 64 * 1024
_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    scheme: str
    host: str  # ASCII
    port: int

    @classmethod
    def of(cls, url: SplitResult) -> Self:
        """Raises `ValueError` unless the URL is http(s), with a valid host and port."""
        host = url.hostname or ""
        if not host.isascii():
            import idna  # the standard library's older rules would turn faß.de into another host, fass.de

            host = idna.encode(host, uts46=True).decode()
        if url.scheme not in _PORTS or not host or not host.isprintable() or " " in host:
            raise ValueError("not an http(s) address")
        host.encode("idna")  # as the resolver will; it refuses a part that is empty or too long
        return cls(url.scheme, host, _PORTS[url.scheme] if url.port is None else url.port)

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        return self.host_and_port.removesuffix(f":{_PORTS[self.scheme]}")


class Reply(NamedTuple):
    status: int
    body: bytearray


class TooLarge(Exception):
    """The reply is longer than `LARGEST_REPLY`."""


class Pool:
    """One event loop's connections. There is no limit on their number, because each long poll takes one."""

    def __init__(self, server: Address) -> None:
        self._server = server
        self._idle: deque[_Connection] = deque()  # the most recently used is last

    async def request(self, method: str, target: str, headers: Headers, body: bytes) -> Reply:
        """Raises `OSError` if no whole reply comes. A cancelled request closes its connection."""
        if connection := self._reusable():
            try:
                return await self._exchange(connection, method, target, headers, body)
            except ConnectionError:  # the server may have closed it just as the request left
                if method != "GET":
                    raise
        return await self._exchange(await _connect(self._server), method, target, headers, body)

    async def close(self) -> None:
        if self._idle:
            while self._idle:
                self._idle.pop().close()
            await asyncio.sleep(0)  # the loop closes the sockets in its next step

    def _reusable(self) -> "_Connection | None":
        while self._idle and time.monotonic() - self._idle[0].idle_since > IDLE_S:
            self._idle.popleft().close()
        while self._idle:
            if (connection := self._idle.pop()).is_open:
                return connection
            connection.close()
        return None

    async def _exchange(
        self, connection: "_Connection", method: str, target: str, headers: Headers, body: bytes
    ) -> Reply:
        headers = [("Host", self._server.authority), *headers]
        if body:
            headers.append(("Content-Length", str(len(body))))
        if connection.proxy_headers is not None:
            target, headers = f"http://{self._server.authority}{target}", headers + connection.proxy_headers
        try:
            status = await connection.send(h11.Request(method=method, target=target, headers=_checked(*headers)), body)
            return Reply(status, await connection.read_body())
        finally:
            if connection.finish():
                self._idle.append(connection)


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.proxy_headers: Headers | None = None  # set if a proxy reads and forwards each request
        self.is_open = True
        self.idle_since = 0.0
        self._http = h11.Connection(h11.CLIENT, _LARGEST_HEAD)
        self._changed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._http.our_state is h11.IDLE:  # it must not be taken for the reply to the next request
            self.close()
        else:
            self._http.receive_data(data)
            self._changed.set()

    def eof_received(self) -> None:
        self.is_open = False
        self._http.receive_data(b"")
        self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.eof_received()

    def close(self) -> None:
        self.is_open = False
        self._transport.abort()

    async def send(self, request: h11.Request, body: bytes = b"") -> int:
        """Send the request, and return the reply's status."""
        events = (request, h11.Data(body), h11.EndOfMessage())
        self._transport.write(b"".join(self._http.send(event) or b"" for event in events))
        while not isinstance(event := await self._next_event(), h11.Response):
            pass  # an interim reply, such as 100 Continue
        return event.status_code

    async def read_body(self) -> bytearray:
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
            if len(body) > LARGEST_REPLY:
                raise TooLarge
        return body

    def finish(self) -> bool:
        """Get ready for another request, or close. Returns whether it is ready."""
        done = self._http.our_state is self._http.their_state is h11.DONE
        if not done or self._http.trailing_data[0] or not self.is_open or self._transport.get_write_buffer_size():
            self.close()
            return False
        self._http.start_next_cycle()
        self.idle_since = time.monotonic()
        return True

    async def tunnel(self, server: Address, proxy_headers: Headers) -> None:
        """Have the proxy at the other end connect to the server, and start TLS with the server."""
        target = server.host_and_port
        status = await self.send(
            h11.Request(method="CONNECT", target=target, headers=[("Host", target), *proxy_headers])
        )
        if not 200 <= status < 300:
            raise ConnectionError(f"the proxy answered HTTP {status}")
        self._http = h11.Connection(h11.CLIENT, _LARGEST_HEAD)
        secure = await asyncio.get_running_loop().start_tls(self._transport, self, _tls(), server_hostname=server.host)
        if secure is None:
            raise ConnectionError("the connection was closed")
        self._transport = secure

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._changed.clear()
                await self._changed.wait()
        except h11.RemoteProtocolError:
            raise ConnectionError("the reply is not HTTP" if self.is_open else "the connection was closed") from None
        return event


@lru_cache(maxsize=64)
def _checked(*headers: tuple[str, str]) -> Any:
    """Checking headers takes a tenth of a call's time, and h11 skips that for headers that it has already checked."""
    return h11.Request(method="GET", target="/", headers=list(headers)).headers


async def _connect(server: Address) -> _Connection:
    if not (proxy := proxy_for(server)):
        return await _open(server)
    address, headers = _read_proxy(proxy, server.scheme)
    connection = await _open(address)
    if server.scheme == "http":
        connection.proxy_headers = headers
        return connection
    try:
        await connection.tunnel(server, headers)
    except BaseException:
        connection.close()
        raise
    return connection


async def _open(address: Address) -> _Connection:
    _, connection = await asyncio.get_running_loop().create_connection(
        _Connection,
        address.host,
        address.port,
        ssl=_tls() if address.scheme == "https" else None,
        happy_eyeballs_delay=None if _ip(address.host) else _NEXT_ADDRESS_S,
    )
    return connection


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def proxy_for(server: Address) -> str | None:
    """Return the environment's proxy, unless the server is on this machine."""
    host = server.host.rstrip(".")
    if f".{host}".endswith(".localhost") or ((ip := _ip(host)) and (ip.is_loopback or ip.is_unspecified)):
        return None
    import urllib.request  # slow to import

    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(server.scheme)


def _read_proxy(proxy: str, scheme: str) -> tuple[Address, Headers]:
    try:
        url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        address = Address.of(url)
    except ValueError:  # the value may hold a password, so it is not shown
        raise SetupError(f"{scheme.upper()}_PROXY must be an http(s) address, as in http://proxy:3128.") from None
    if url.username is None:
        return address, []
    login = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
    return address, [("Proxy-Authorization", f"Basic {login}")]


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
