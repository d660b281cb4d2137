"""What the fields of an MCP client's config file mean, for the built-in agent and for `sayso mcp`."""

import re
from typing import Literal

# Each program has its own name for the same field. A dot means a nested field.
SERVERS = ("mcpServers", "servers", "mcp.servers", "context_servers")
URL = ("httpUrl", "url", "serverUrl")
TYPE = ("type", "transport", "transportType")

Transport = Literal["stdio", "http", "sse"]
_TRANSPORTS: dict[str, Transport] = {"stdio": "stdio", "local": "stdio", "sse": "sse"}
_TRANSPORTS |= {"http": "http", "streamablehttp": "http", "remote": "http"}


def plain(name: str) -> str:
    """The same for each spelling of a field, such as `disabledTools` and `disabled_tools`."""
    return re.sub(r"[-_ ]", "", name).lower()


def named_transport(kind: str) -> Transport | None:
    """What an entry's type means, if it has one. Raises `ValueError`."""
    if kind and plain(kind) not in _TRANSPORTS:
        raise ValueError(f"Sayso cannot use the type {kind!r}. Make it stdio, http or sse")
    return _TRANSPORTS.get(plain(kind))


def transport_at(url: str) -> Transport:
    """A guess, for an entry with no type."""
    return "sse" if re.search(r"/sse(/|$)", url.partition("?")[0]) else "http"


def tool_prefix(server: str) -> str:
    """Rules and cards know a server's tool as PREFIX_TOOL."""
    return re.sub(r"[^\w-]", "_", server, flags=re.ASCII)
