"""The agent that `sayso serve --model` runs. It is apart from `agent.py`, which must not need the MCP libraries."""

from pathlib import Path
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.models import infer_model

from sayso.bot.agents.agent import one_line
from sayso.bot.agents.mcp import load_servers
from sayso.bot.agents.servers_file import read_text
from sayso.bot.limits import Limits
from sayso.gate.errors import SetupError


def builtin_agent(model: str, servers: Path | None, instructions: str | None, limits: Limits) -> Agent[Any, str]:
    """`instructions` is the text itself, or `@` followed by a file's path."""
    provider, _, name = (part.strip() for part in model.partition(":"))
    if not (provider and name):
        raise SetupError(f"--model is {model!r}. Write it as PROVIDER:NAME, as in openai:gpt-6.1-sol.")
    try:
        found = infer_model(f"{provider.lower()}:{name}")
    except Exception as error:  # each provider's library has errors of its own, which name the key or package
        cause = one_line(error).partition(". To try")[0]  # what follows is advice for programmers
        cure = " Name a provider such as openai, openai-chat or anthropic." if cause.startswith("Unknown") else ""
        raise SetupError(f"Cannot use the model {model!r}: {cause}.{cure}") from None
    if instructions and instructions.startswith("@"):
        instructions = read_text(Path(instructions[1:]))
    return Agent(found, instructions=instructions, toolsets=load_servers(servers, limits) if servers else [])
