"""The MCP servers that a `servers.json` names."""

import asyncio
import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
from fastmcp.client.transports import StdioTransport
from fastmcp.exceptions import ToolError
from mcp import MCPError
from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT
from pydantic_ai import RunContext, ToolFailed
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from sayso.bot.limits import Limits
from sayso.bot.turns.model_agent import one_line
from sayso.gate.errors import SetupError

log = logging.getLogger("sayso")

_SHAPE = '{"mcpServers": {"NAME": {"command": "…", "args": ["…"]}}}'
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class _Entry(msgspec.Struct):
    """Other programs' fields are let through, so that their files can be shared."""

    command: str = ""
    args: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] | None = None
    disabled: bool = False


class _File(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, _Entry]


def load_servers(path: Path, limits: Limits) -> list[AbstractToolset[Any]]:
    """Each server's tools, named SERVER_TOOL."""
    try:
        entries = msgspec.json.decode(read_text(path), type=_File).mcp_servers
    except (msgspec.DecodeError, RecursionError) as error:
        raise SetupError(f"{path}: {one_line(error)}. Write it as {_SHAPE}.") from None
    servers: list[AbstractToolset[Any]] = []
    for name, entry in entries.items():
        if not entry.disabled:
            prefix = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)  # all that providers allow in a tool's name
            try:
                servers.append(_Server(_toolset(prefix, entry, limits), name).prefixed(prefix))
            except ValueError as error:
                raise SetupError(f"{path}, server {name!r}: {one_line(error)}.") from None
    return servers


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _toolset(id: str, entry: _Entry, limits: Limits) -> MCPToolset[Any]:
    options: dict[str, Any] = {
        "id": id,
        "init_timeout": limits.mcp_start_s,
        "read_timeout": limits.tool_s,
        "tool_error_behavior": "error",
        "max_retries": 3,
    }
    if entry.command:
        # Beyond `env`, the MCP library passes on only HOME, PATH and the like: none of Sayso's secrets.
        args, cwd = [_expand(each) for each in entry.args or ()], entry.cwd and _expand(entry.cwd)
        process = StdioTransport(_expand(entry.command), args, _expand_all(entry.env), cwd, keep_alive=False)
        return MCPToolset(process, **options)
    if not (url := _expand(entry.url)).startswith(("http://", "https://")):
        raise ValueError("give it a `command`, or a `url` that starts with https:// or http://")
    return MCPToolset(url, headers=_expand_all(entry.headers), **options)


def _expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1], match[2])) is None:
            raise ValueError(f"it uses {match[0]}, so set {match[1]}")
        return found

    return _VARIABLE.sub(value, text)


def _expand_all(values: dict[str, str] | None) -> dict[str, str] | None:
    return values and {name: _expand(value) for name, value in values.items()}


@dataclass
class _Server(WrapperToolset[Any]):
    """One connection for every turn, made again if the server has died."""

    wrapped: MCPToolset[Any]
    name: str
    _users: int = 0
    _connected: bool = False
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def __aenter__(self) -> Self:
        if not self._users:
            try:
                await self._connect()
            except Exception as error:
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

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        await self._revive()  # before the call, since a call is never sent twice
        try:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        except (ToolError, MCPError) as error:
            if isinstance(error, MCPError) and error.code in (CONNECTION_CLOSED, REQUEST_TIMEOUT):
                raise ConnectionError from error
            raise ToolFailed(str(error)) from error
