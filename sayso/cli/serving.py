"""`sayso serve` and `sayso demo`."""

import os
import pkgutil
import sys
from typing import TYPE_CHECKING

import click

from sayso.gate.errors import SetupError

if TYPE_CHECKING:
    from sayso.bot.bot import Bot


@click.command()
@click.option("--agent", metavar="MODULE:NAME", help="An agent function or a Bot. Default: SAYSO_AGENT.")
def serve(agent: str | None) -> None:
    """Run the Slack bot. Reads the environment, ./.env and your config file."""
    from sayso.settings import Settings

    settings = Settings.load(dotenv=True)
    bot = _load_bot(agent or settings.agent)
    bot.settings = bot.settings or settings
    bot.run()


def _load_bot(name: str) -> "Bot":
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
    return found if isinstance(found, Bot) else Bot(agent=found)


@click.command()
@click.option("--tour", is_flag=True, help="Play a yes, a no, an expiry and a teardown in the terminal, then exit.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The page's port. Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def demo(tour: bool, port: int, no_browser: bool) -> None:
    """Try Sayso in a local stand-in for Slack. Needs no account and no model key."""
    from sayso.demo import run_demo

    run_demo(tour=tour, port=port, browser=not no_browser)
