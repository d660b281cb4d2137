"""`sayso doctor`: checks the set-up, and says how to fix each fault."""

import sys
from collections.abc import Awaitable
from contextlib import AsyncExitStack

import click

from sayso.gate.errors import SaysoError


@click.command()
def doctor() -> None:
    """Find what is wrong with the set-up.

    Checks the tokens, scopes, admins, channel, database, port and coding agents' hooks. Exits 1 if any has a fault.
    """
    import asyncio

    faults = asyncio.run(_examine())
    click.echo(f"\n{faults} to put right." if faults else "\nAll is well.")
    sys.exit(1 if faults else 0)


async def _examine() -> int:
    from sayso.cli import local_checks
    from sayso.cli.hook import checks as hook_checks
    from sayso.cli.hook.hosts import HOSTS
    from sayso.cli.slack_checks import SlackChecks
    from sayso.gate.masking import mask
    from sayso.settings import Settings

    settings = Settings.load(dotenv=True)
    faults = 0

    def show(verdict: str, name: str, text: str) -> None:
        nonlocal faults
        faults += verdict == "FAULT"
        word = click.style(f"{verdict:<7}", fg={"ok": "green", "FAULT": "red"}.get(verdict))
        click.echo(f"{word} {name:<11} {mask(text)}")

    async def check(name: str, finding: Awaitable[str]) -> None:
        try:
            show("ok", name, await finding)
        except SaysoError as error:
            show("FAULT", name, str(error))

    await check("config", local_checks.config())
    async with AsyncExitStack() as stack:
        try:
            slack = await stack.enter_async_context(SlackChecks.open(settings))
        except SaysoError as error:
            show("FAULT", "bot token", str(error))
            show("skipped", "Slack", "the scopes, app token, admins and channel need a working bot token")
        else:
            await check("bot token", slack.bot_token())
            await check("scopes", slack.scopes())
            await check("app token", slack.app_token())
            await check("admins", slack.admins())
            await check("channel", slack.channel())
    await check("API tokens", local_checks.api_tokens(settings))
    await check("database", local_checks.database(settings))
    await check("port", local_checks.port(settings))
    for host in HOSTS.values():
        async for verdict, text in hook_checks.findings(host):
            show(verdict, f"{host.name} hook", text)
    return faults
