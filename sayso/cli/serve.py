"""`sayso serve`."""

import gc
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sayso.gate.errors import SetupError

if TYPE_CHECKING:
    from sayso.bot.bot import Bot


@click.command()
@click.option(
    "--agent", metavar="MODULE:NAME", help="An agent function, a pydantic-ai Agent or a Bot. Default: SAYSO_AGENT."
)
@click.option("--model", metavar="PROVIDER:NAME", help="Run the built-in agent on this model.")
@click.option("--mcp", metavar="FILE", type=Path, help="The built-in agent's MCP servers, as in servers.json.")
@click.option("--instructions", metavar="TEXT|@FILE", help="What the built-in agent is for.")
def serve(agent: str | None, model: str | None, mcp: Path | None, instructions: str | None) -> None:
    """Run the Slack bot. Reads the environment, ./.env and your config file."""
    from sayso.settings import Settings, config_file, read_variables

    if agent and model is not None:
        raise SetupError("Give --agent for an agent of your own, or --model for the built-in one, but not both.")
    if model is None and (mcp or instructions):
        raise SetupError("--mcp and --instructions are for the built-in agent. Add --model PROVIDER:NAME.")
    settings = Settings.load(dotenv=True)
    if agent or settings.agent or model:
        # A model's library looks for its key in the environment.
        for name, value in (read_variables(config_file()) | read_variables(Path(".env"))).items():
            if not name.startswith(("SLACK_", "SAYSO_")):
                os.environ.setdefault(name, value)
    bot = _load_bot(agent or settings.agent) if model is None else _builtin_bot(model, mcp, instructions)
    bot.settings = bot.settings or settings
    bot.run()


@contextmanager
def _without_collection() -> Iterator[None]:
    """Keep the garbage collector off what is loaded here, now and at exit. That saves a fifth of a start and stop.

    The user's own module is not loaded this way, since a file that it leaves open would not be flushed at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_without_collection()
def _builtin_bot(model: str, servers: Path | None, instructions: str | None) -> "Bot":
    from sayso.bot.bot import Bot

    try:
        from sayso.bot.agents.builtin import builtin_agent
    except ImportError as error:
        cure = "In Sayso's folder, run: pip install '.[agent]'"
        raise SetupError(f"--model needs {error.name or 'more packages'}. {cure}") from None
    bot = Bot()
    bot.agent = builtin_agent(model, servers, instructions, bot.limits)
    return bot


def _load_bot(name: str) -> "Bot":
    with _without_collection():
        from sayso.bot.bot import Bot

    if not name:
        return Bot()
    sys.path.insert(0, os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(
            f"Cannot load the agent {name!r} ({error}). Name it as MODULE:NAME, as in myapp:agent."
        ) from None
    except Exception as error:
        if not type(error).__module__.startswith("pydantic_ai"):
            raise  # a fault in the user's own code needs its traceback
        raise SetupError(f"Cannot load the agent {name!r}: {' '.join(str(error).split())}") from None
    return found if isinstance(found, Bot) else Bot(agent=found)
