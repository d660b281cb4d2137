"""A server at a URL, reached through the MCP library's transports."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import (
    PROTOCOL_VERSION_META_KEY,
    JSONRPCRequest,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)

from sayso.cli.mcp.messages import LONGEST_LINE, Id, Json, part
from sayso.cli.terminal import note
from sayso.gate.errors import Refused, SetupError
from sayso.gate.tasks import Tasks

_CONNECT_S = 30.0
_MOST_QUEUED = 10_000
_CLOSED = (anyio.EndOfStream, anyio.ClosedResourceError, anyio.BrokenResourceError)


class Remote:
    def __init__(self, incoming: Any, outgoing: Any) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._queued: asyncio.Queue[SessionMessage] = asyncio.Queue(_MOST_QUEUED)
        self._handshake: Id | None = None
        self._version: str | None = None
        self._session_lost = False

    async def receive(self) -> bytes:
        with suppress(*_CLOSED):
            # Only the client can begin a new session, and it does so by starting the proxy again.
            while not self._session_lost:
                if isinstance(received := await self._incoming.receive(), Exception):
                    note(f"The MCP server's reply could not be read ({type(received).__name__}).")
                    continue
                message = received.message
                if isinstance(message, JSONRPCResponse) and message.id == self._handshake:
                    self._handshake, self._version = None, str(message.result.get("protocolVersion"))
                self._session_lost = getattr(received.metadata, "error_type", None) is SessionNotFoundError
                return f"{message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode()
        return b""

    async def send(self, line: bytes, schema: Json | None = None) -> None:
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            raise Refused("This is not a JSON-RPC 2.0 message.") from None
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self._version} if self._version else {}
        if isinstance(message, JSONRPCRequest):
            if message.method == "initialize":
                self._handshake, headers = message.id, {}
            headers |= _routing_headers(message.method, message.params or {}, schema)
        await self._queued.put(SessionMessage(message, ClientMessageMetadata(headers=headers)))

    async def pass_on(self) -> None:
        with suppress(*_CLOSED):  # `receive` reports it
            while True:
                await self._outgoing.send(await self._queued.get())

    def hang_up(self) -> None:
        """The session ends when `connected` is left."""


def _routing_headers(method: str, params: Json, schema: Json | None) -> dict[str, str]:
    """Newer protocols repeat parts of a request in its headers. A client on stdio sends none."""
    if not isinstance(version := part(params, "_meta").get(PROTOCOL_VERSION_META_KEY), str):
        return {}
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
    field = "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method, "")
    if isinstance(name := params.get(field), str):
        headers[inbound.MCP_NAME_HEADER] = name
    headers = {key: inbound.encode_header_value(value) for key, value in headers.items()}
    if schema and not inbound.find_invalid_x_mcp_header(schema):
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), part(params, "arguments"))
    return headers


async def _explain_refusal(response: httpx2.Response) -> None:
    if response.status_code in (401, 403):
        note(
            f"The MCP server refused the proxy (HTTP {response.status_code}). Check --header. The proxy cannot sign in"
            " by OAuth: for that, put a bridge such as mcp-remote after --."
        )


@asynccontextmanager
async def connected(url: str, headers: dict[str, str], *, sse: bool) -> AsyncIterator[Remote]:
    try:
        async with AsyncExitStack() as stack:
            # Reads have no time limit here. The client has its own, and cancels.
            if sse:
                transport = sse_client(url, headers, _CONNECT_S, 365 * 86400, max_sse_event_size=LONGEST_LINE)
            else:
                http = httpx2.AsyncClient(
                    headers=headers,
                    event_hooks={"response": [_explain_refusal]},
                    timeout=httpx2.Timeout(_CONNECT_S, read=None),
                    limits=httpx2.Limits(max_connections=None),  # an approved call must not queue behind others
                )
                transport = streamable_http_client(
                    url,
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=LONGEST_LINE,
                    keep_open_on_network_error=True,
                )
            remote, tasks = Remote(*await stack.enter_async_context(transport)), Tasks()
            stack.push_async_callback(tasks.close)
            tasks.spawn(remote.pass_on())
            yield remote
    except* httpx2.HTTPError as failures:
        first: BaseException = failures
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        # The error's own text may hold the URL, and a key in it.
        cause = (
            f"HTTP {first.response.status_code}" if isinstance(first, httpx2.HTTPStatusError) else type(first).__name__
        )
        raise SetupError(f"Cannot reach the MCP server ({cause}). Check --url and --header.") from None
