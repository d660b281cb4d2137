"""The built-in agent: a pydantic-ai model whose tool calls go through the gate."""
