"""An MCP server whose one tool does no work."""

from mcp.server import MCPServer

server = MCPServer("bench", log_level="ERROR")


@server.tool()
async def echo(text: str) -> str:
    return text


if __name__ == "__main__":
    server.run()
