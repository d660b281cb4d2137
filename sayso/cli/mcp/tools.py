"""The server's own list of tools, for their schemas and hints. The client may never ask for it, so the proxy does."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count

from sayso.cli.mcp.messages import Call, Id, Json, encode, part

_FRESH_S = 60.0  # not every server says when its list changes
_LISTING_S = 3.0
_MOST_PAGES = 100


class Tools:
    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._prefix, self._numbers = f"sayso-{secrets.token_hex(8)}-", count()
        self._replies: dict[Id, asyncio.Future[Json]] = {}
        self._listed: dict[str, Json] = {}
        self._is_current = False  # an older list still gives the schemas, but its hints do not count
        self._fresh_until = 0.0
        self._lock = asyncio.Lock()

    def schema(self, tool: str) -> Json:
        return part(self._listed, tool, "inputSchema")

    def is_read_only(self, tool: str) -> bool:
        return self._is_current and part(self._listed, tool, "annotations").get("readOnlyHint") is True

    def forget(self) -> None:
        self._fresh_until = 0

    async def refresh(self, call: Call) -> None:
        """If the list cannot be read, no tool counts as read-only."""
        clock = asyncio.get_running_loop().time
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_S), self._lock:
                if clock() >= self._fresh_until:
                    self._is_current, self._fresh_until = False, clock() + _FRESH_S
                    try:
                        self._listed, self._is_current = await self._list(call), True
                    except asyncio.CancelledError:
                        self.forget()
                        raise

    def takes(self, id: Id, reply: Json) -> bool:
        """Whether this answers the proxy's own request, which the client knows nothing of."""
        if (waiting := self._replies.get(id)) and not waiting.done():
            waiting.set_result(part(reply, "result"))
        return isinstance(id, str) and id.startswith(self._prefix)

    async def _list(self, call: Call) -> dict[str, Json]:
        # Newer protocols have no handshake. Each request names its version and its client.
        meta = {key: value for key, value in call.meta.items() if key.startswith("io.modelcontextprotocol/")}
        params: Json = {"_meta": meta} if meta else {}
        listed: dict[str, Json] = {}
        for _ in range(_MOST_PAGES):
            page = await self._request(params)
            if isinstance(tools := page.get("tools"), list):
                listed |= {str(each.get("name")): each for each in tools if isinstance(each, dict)}
            if not (cursor := page.get("nextCursor")):
                break
            params["cursor"] = cursor
        return listed

    async def _request(self, params: Json) -> Json:
        id = f"{self._prefix}{next(self._numbers)}"
        self._replies[id] = asyncio.get_running_loop().create_future()
        try:
            await self._send(encode(id=id, method="tools/list", params=params))
            return await self._replies[id]
        finally:
            del self._replies[id]
