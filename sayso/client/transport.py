"""HTTP calls to the server."""

import asyncio
import errno
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from sayso.api_models import Problem
from sayso.client.connections import Address, Headers, Pool, TooLarge
from sayso.gate.errors import SaysoError, SetupError, Unavailable
from sayso.gate.tasks import retry

T = TypeVar("T")

FIRST_RETRY_S = 0.05
_SHORTEST_ATTEMPT_S = 2.0


class Transport:
    """Keeps a pool of connections for each event loop, so any number of loops and threads can share it."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.strip(), token.strip()
        self._pools: dict[asyncio.AbstractEventLoop, Pool] = {}
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()

    def acquire(self) -> None:
        """Keep this event loop's connections open for reuse, until the matching `release`."""
        self._users[asyncio.get_running_loop()] += 1

    async def release(self) -> None:
        loop = asyncio.get_running_loop()
        self._users[loop] -= 1
        if not self._users[loop]:
            del self._users[loop]
            if pool := self._pools.pop(loop, None):
                await pool.close()

    @asynccontextmanager
    async def kept_open(self) -> AsyncIterator[None]:
        self.acquire()
        try:
            yield
        finally:
            await self.release()

    async def call(
        self,
        path: str,
        reply: type[T],
        *,
        within_s: float,
        body: msgspec.Struct | None = None,
        query: msgspec.Struct | None = None,
        brief: bool = False,
    ) -> T:
        """POST the `body`, or GET. Raises `Unavailable` if trying again may help, and another `SaysoError` if not.

        With `brief`, the reply to a POST is a `Brief`, and that to a GET has no `args`.
        """
        (server, prefix), base = self._base, self._url
        headers = [*self._headers, ("Prefer", "return=minimal")] if brief else self._headers
        target = f"{prefix}/{quote(path)}"
        if query and (fields := urlencode(msgspec.to_builtins(query), errors="replace")):
            target += f"?{fields}"
        method, content = ("GET", b"") if body is None else ("POST", msgspec.json.encode(body))
        self.acquire()
        try:
            loop = asyncio.get_running_loop()
            pool = self._pools.get(loop) or self._pools.setdefault(loop, Pool(server))
            async with asyncio.timeout(max(within_s, _SHORTEST_ATTEMPT_S)):
                status, data = await pool.request(method, target, headers, content)
        except TooLarge:
            raise SaysoError(f"The reply from {base} is too large to be Sayso's. Check SAYSO_URL.") from None
        except ssl.SSLError as error:
            raise SetupError(f"Cannot make a secure connection to {base}: {error}") from None
        except OSError as error:
            raise Unavailable(
                f"Cannot reach Sayso at {base} ({_cause(error)}). Check that `sayso serve` is running, and SAYSO_URL."
            ) from None
        finally:
            await self.release()
        return _read(base, status, data, reply)

    async def call_with_retries(
        self,
        path: str,
        reply: type[T],
        patience_s: float,
        *,
        body: msgspec.Struct | None = None,
        query: msgspec.Struct | None = None,
        brief: bool = False,
    ) -> T:
        """Repeat `call` while the server is unavailable, for up to `patience_s` in all."""
        left_s = countdown(patience_s)
        return await retry(
            lambda: self.call(path, reply, within_s=left_s(), body=body, query=query, brief=brief),
            patience_s,
            on=Unavailable,
            first_s=FIRST_RETRY_S,
        )

    @cached_property
    def _base(self) -> tuple[Address, str]:
        """The server, and the path that its API is under."""
        try:
            url = urlsplit(self._url)
            if "@" not in url.netloc and not url.query:
                return Address.of(url), quote(url.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        except ValueError:
            pass
        raise SetupError("SAYSO_URL must be an http(s) address with no password or query, as in http://127.0.0.1:8470.")

    @cached_property
    def _headers(self) -> Headers:
        if not self._token:
            raise SetupError("There is no token. Set SAYSO_TOKEN, or run `sayso init`.")
        if not (self._token.isascii() and self._token.isprintable()) or " " in self._token:
            raise SetupError("SAYSO_TOKEN holds a space or a stray character. Give the secret alone.")
        return [
            ("Authorization", f"Bearer {self._token}"),
            ("Content-Type", "application/json"),
            ("Accept-Encoding", "identity"),
            ("User-Agent", "sayso"),
        ]


def countdown(seconds: float) -> Callable[[], float]:
    """Return a function that tells how many of these seconds are left."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    return lambda: deadline - clock()


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "no reply in time"
    # If a host has several addresses, asyncio joins their errors into one text.
    if isinstance(error, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in str(error):
        return "connection refused"
    return error.strerror or str(error) or type(error).__name__


def _read(base: str, status: int, data: bytearray, reply: type[T]) -> T:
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
