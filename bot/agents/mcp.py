"""Connections to the MCP servers that a `servers.json` names."""

import asyncio
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fastmcp.client.transports import ClientTransport, SSETransport, StdioTransport, StreamableHttpTransport
from fastmcp.exceptions import ToolError
from mcp import MCPError
from pydantic_ai import RunContext, ToolFailed
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from sayso.bot.agents.agent import one_line
from sayso.bot.agents.servers_file import Entry, read_servers
from sayso.bot.agents.tool_errors import NotSent, result_is_unknown
from sayso.bot.limits import Limits
from sayso.gate.errors import SetupError

log = logging.getLogger("sayso")


def load_servers(path: Path, limits: Limits) -> list[AbstractToolset[Any]]:
    """Each server's tools, named SERVER_TOOL."""
    servers: list[AbstractToolset[Any]] = []
    owners: dict[str, str] = {}
    for entry in read_servers(path):
        try:
            toolset: MCPToolset[Any] = MCPToolset(
                _transport(entry, limits),
                id=entry.name,
                init_timeout=limits.mcp_start_s,
                read_timeout=limits.tool_s,
                tool_error_behavior="error",
                max_retries=3,
            )
        except ValueError as error:
            raise SetupError(f"{path}, server {entry.name!r}: {one_line(error)}.") from None
        servers.append(_Server(toolset, entry, owners).prefixed(entry.prefix))
    return servers


def _transport(entry: Entry, limits: Limits) -> ClientTransport:
    if entry.transport == "stdio":
        # Beyond `env`, the MCP library passes on only HOME, PATH and the like: none of Sayso's secrets.
        return StdioTransport(entry.command, entry.args, entry.env, entry.cwd, keep_alive=False)
    if entry.transport == "sse":
        return SSETransport(entry.url, entry.headers, sse_read_timeout=limits.tool_s)
    return StreamableHttpTransport(entry.url, entry.headers)


@dataclass
class _Server(WrapperToolset[Any]):
    """One connection that all turns share. It reconnects if the server has died."""

    wrapped: MCPToolset[Any]
    entry: Entry
    owners: dict[str, str]  # shared by all servers: which of them has each SERVER_TOOL name
    _users: int = 0
    _connected: bool = False
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _tools: dict[str, ToolsetTool[Any]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.entry.name

    async def __aenter__(self) -> Self:
        if not self._users:
            try:
                await self._connect()
                self._claim([tool.name for tool in await self.wrapped.list_tools()])
            except Exception as error:
                await self._disconnect()
                if isinstance(error, SetupError):
                    raise
                raise SetupError(
                    f"The MCP server {self.name!r} did not start ({one_line(error)})."
                    " Try its command or URL by hand, or take it out of the file."
                ) from None
        self._users += 1
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._users -= 1
        if not self._users:
            await self._disconnect()

    async def _connect(self) -> None:
        await self.wrapped.__aenter__()
        self._connected = True

    async def _disconnect(self) -> None:
        if self._connected:
            self._connected = False
            try:
                await self.wrapped.__aexit__(None, None, None)
            except Exception as error:
                log.warning("The MCP server %r did not close cleanly: %s", self.name, one_line(error))

    async def _revive(self) -> None:
        async with self._lock:
            try:
                await self.wrapped.client.list_tools()
            except Exception as error:
                log.warning("Connecting to the MCP server %r again: %s", self.name, one_line(error))
                await self._disconnect()
                await self._connect()

    def _claim(self, tools: list[str]) -> None:
        """Refuse a tool name that another server has. Cards and rules could not tell the two apart."""
        for name in (f"{self.entry.prefix}_{tool}" for tool in tools if self.entry.offers(tool)):
            if (owner := self.owners.setdefault(name, self.name)) != self.name:
                raise SetupError(
                    f"The MCP servers {owner!r} and {self.name!r} both give a tool the name {name}. Rename one server."
                )

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """While the server is down, return its last list. A call then tells the model that the server is down."""
        try:
            tools = await self.wrapped.get_tools(ctx)
        except Exception as error:
            log.warning("The MCP server %r did not list its tools: %s", self.name, one_line(error))
        else:
            self._tools = {name: tool for name, tool in tools.items() if self.entry.offers(name)}
        return self._tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            await self._revive()  # before the call, since a call is never sent twice
        except Exception as error:
            log.warning("The MCP server %r is down: %s", self.name, one_line(error))
            raise NotSent("The tool's server is down, so the call was not sent. Ask again when it is back.") from None
        try:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        except Exception as error:
            if isinstance(error, ToolError | MCPError) and not result_is_unknown(error):
                raise ToolFailed(str(error)) from error
            raise ConnectionError from error  # after any other error, the tool may have run
