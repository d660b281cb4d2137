"""HTTP calls to the server."""

import asyncio
import ipaddress
import urllib.request
from collections import Counter
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from sayso.api_models import Problem
from sayso.gate.errors import SaysoError, SetupError, Unavailable
from sayso.gate.tasks import retry

T = TypeVar("T")

FIRST_RETRY_S = 0.05
_SHORTEST_ATTEMPT_S = 2.0
_LARGEST_REPLY = 32 * 1024 * 1024


class Transport:
    """Keeps a pool of connections for each event loop, so any number of loops and threads can share it."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.strip(), token.strip()
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()

    def acquire(self) -> aiohttp.ClientSession:
        """Keep this event loop's connections open for reuse, until the matching `release`."""
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            unlimited = aiohttp.TCPConnector(limit=0)  # each long poll takes one
            self._sessions[loop] = aiohttp.ClientSession(connector=unlimited, timeout=aiohttp.ClientTimeout())
        self._users[loop] += 1
        return self._sessions[loop]

    async def release(self) -> None:
        loop = asyncio.get_running_loop()
        self._users[loop] -= 1
        if not self._users[loop]:
            del self._users[loop]
            await self._sessions.pop(loop).close()

    async def call(
        self,
        path: str,
        reply: type[T],
        *,
        within_s: float,
        body: msgspec.Struct | None = None,
        query: msgspec.Struct | None = None,
    ) -> T:
        """POST the `body`, or GET. Raises `Unavailable` if trying again may help, and another `SaysoError` if not."""
        base, headers = self._base, self._headers
        url = (base / path).with_query(msgspec.to_builtins(query)) if query else base / path
        session = self.acquire()
        try:
            async with (
                asyncio.timeout(max(within_s, _SHORTEST_ATTEMPT_S)),
                session.request(
                    "GET" if body is None else "POST",
                    url,
                    data=None if body is None else msgspec.json.encode(body),
                    headers=headers,
                    allow_redirects=False,
                    proxy=proxy_for(url),
                ) as response,
            ):
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > _LARGEST_REPLY:
                        raise SaysoError(f"The reply from {base} is too large to be Sayso's. Check SAYSO_URL.")
        except aiohttp.ClientSSLError as error:
            raise SetupError(f"Cannot make a secure connection to {base}: {error}") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = "no reply in time" if isinstance(error, TimeoutError) else _cause(error)
            raise Unavailable(
                f"Cannot reach Sayso at {base} ({cause}). Check that `sayso serve` is running, and SAYSO_URL."
            ) from None
        finally:
            await self.release()
        return _read(base, response.status, data, reply)

    async def call_with_retries(
        self,
        path: str,
        reply: type[T],
        patience_s: float,
        *,
        body: msgspec.Struct | None = None,
        query: msgspec.Struct | None = None,
    ) -> T:
        """Repeat `call` while the server is unavailable, for up to `patience_s` in all."""
        left_s = countdown(patience_s)
        return await retry(
            lambda: self.call(path, reply, within_s=left_s(), body=body, query=query),
            patience_s,
            on=Unavailable,
            first_s=FIRST_RETRY_S,
        )

    @cached_property
    def _base(self) -> URL:
        try:
            url = URL(self._url)
            if url.scheme in ("http", "https") and url.host and "@" not in url.authority and not url.query_string:
                return url
        except ValueError:
            pass
        raise SetupError("SAYSO_URL must be an http(s) address with no password or query, as in http://127.0.0.1:8470.")

    @cached_property
    def _headers(self) -> dict[str, str]:
        if not self._token:
            raise SetupError("There is no token. Set SAYSO_TOKEN, or run `sayso init`.")
        if not (self._token.isascii() and self._token.isprintable()) or " " in self._token:
            raise SetupError("SAYSO_TOKEN holds a space or a stray character. Give the secret alone.")
        return {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}


def countdown(seconds: float) -> Callable[[], float]:
    """Return a function that tells how many of these seconds are left."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    return lambda: deadline - clock()


def proxy_for(url: URL) -> str | None:
    """Return the environment's proxy, unless the server is on this machine.

    aiohttp's `trust_env` is not used, because it also reads ~/.netrc.
    """
    host = (url.host or "").rstrip(".")
    direct = _is_local(host) or urllib.request.proxy_bypass(host)
    return None if direct else urllib.request.getproxies().get(url.scheme)


@lru_cache(maxsize=16)
def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _cause(error: Exception) -> str:
    refused = isinstance(error, aiohttp.ClientConnectorError) and isinstance(error.os_error, ConnectionRefusedError)
    return "connection refused" if refused else getattr(error, "strerror", None) or type(error).__name__


def _read(base: URL, status: int, data: bytearray, reply: type[T]) -> T:
    if 300 <= status < 400:
        raise SetupError(f"{base} redirects, and the token is never sent on. Set SAYSO_URL to the final address.")
    try:
        if status in (200, 201):
            return msgspec.json.decode(data, type=reply)
        detail = msgspec.json.decode(data, type=Problem).detail
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        detail = f"{base} gave a reply that is not Sayso's (HTTP {status}). Check SAYSO_URL."
    raise (Unavailable if status >= 500 or status == 408 else Busy if status == 429 else SaysoError)(detail)


class Busy(SaysoError):
    """The token is at one of its limits."""
