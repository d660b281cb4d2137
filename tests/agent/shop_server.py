"""A real MCP server on stdio, or on PORT by TRANSPORT. Each run of a tool leaves a line in the file RUNS."""

# ruff: noqa: E402

import asyncio
import gc
import json
import os
from pathlib import Path

gc.disable()  # it would take a third of this short process's time

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS, ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


gc.freeze()


def ran(line):
    with Path(os.environ["RUNS"]).open("a") as runs:
        print(line, file=runs)


@server.tool()
async def refund(order: int) -> str:
    ran(f"refund-{order}")
    if order == 404:
        raise ToolError("There is no such order.")
    if order == 400:
        raise MCPError(INVALID_PARAMS, "That is no order number.")
    if order == 500:
        os._exit(1)
    if order == 999:
        await asyncio.Event().wait()
    return f"refunded {order}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def environment() -> str:
    ran("environment")
    return " ".join(os.environ)


def add_tool(name):
    server.tool(name=name, description=name)(lambda: f"ran {name}")


for name in json.loads(os.environ.get("MORE_TOOLS", "[]")):
    add_tool(name)

if transport := os.environ.get("TRANSPORT"):
    path = {"sse_path" if transport == "sse" else "streamable_http_path": "/shop"}
    server.run(transport, host="127.0.0.1", port=int(os.environ["PORT"]), **path)
else:
    server.run()
