"""`sayso mcp`: an MCP server that stands in front of another, and asks before each tool call."""
