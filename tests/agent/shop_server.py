"""A real MCP server on stdio. Each run of a tool leaves a line in the file that RUNS names."""

import asyncio
import os
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


def ran(line):
    with Path(os.environ["RUNS"]).open("a") as runs:
        print(line, file=runs)


@server.tool()
async def refund(order: int) -> str:
    ran(f"refund-{order}")
    if order == 404:
        raise ToolError("There is no such order.")
    if order == 500:
        os._exit(1)
    if order == 999:
        await asyncio.Event().wait()
    return f"refunded {order}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def environment() -> str:
    ran("environment")
    return " ".join(os.environ)


server.run()
