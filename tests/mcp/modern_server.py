"""A real server of the newest protocol, on PORT. Its tool needs a second round, and a header for its argument."""

import os
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import InputRequiredResult
from pydantic import Field

server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def refund(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str | InputRequiredResult:
    if ctx.request_state is None:
        return InputRequiredResult(request_state="checked")
    return f"refunded in {region} for {ctx.request_context.request.headers['X-Team']}"


server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
