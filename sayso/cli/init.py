"""`sayso init`: asks for the settings, checks them with Slack, and writes the config file."""

import json
import os
import secrets
import sys
from typing import NamedTuple
from urllib.parse import quote

import click

from sayso.gate.errors import SaysoError, SetupError


class _Step(NamedTuple):
    variable: str
    flag: str
    prompt: str
    checks: tuple[str, ...]
    secret: bool = False


_STEPS = (
    _Step(
        "SLACK_BOT_TOKEN",
        "--bot-token",
        "Bot token (Install App > Install to Workspace > Bot User OAuth Token, xoxb-…)",
        ("bot_token", "scopes"),
        secret=True,
    ),
    _Step(
        "SLACK_APP_TOKEN",
        "--app-token",
        "App token (Basic Information > App-Level Tokens > Generate, with connections:write, xapp-…)",
        ("app_token",),
        secret=True,
    ),
    _Step("SAYSO_ADMINS", "--admin", "First admin, who approves (email, @handle or member id)", ("admins",)),
    _Step("SAYSO_CHANNEL", "--channel", "Default channel (type /invite @sayso there first)", ("channel",)),
)

_NEXT = """
Next, start the server:
  sayso serve
and, in another terminal, ask:
  sayso ask "Ship it?\""""


@click.command()
@click.option("--bot-token", metavar="XOXB", help="The bot's token. SLACK_BOT_TOKEN keeps it out of shell history.")
@click.option("--app-token", metavar="XAPP", help="The app-level token. Or set SLACK_APP_TOKEN.")
@click.option("--admin", "admins", metavar="PERSON", multiple=True, help="An email, @handle or id. Repeat for more.")
@click.option("--channel", metavar="CHANNEL", help="Where cards go when a request names no channel.")
def init(bot_token: str | None, app_token: str | None, admins: tuple[str, ...], channel: str | None) -> None:
    """Connect a Slack app, and write your config file.

    Prompts for whatever the flags, the file and the environment leave open. Run it again to change one setting.
    """
    import asyncio

    from sayso.cli.local_checks import api_tokens
    from sayso.settings import Settings, config_file, read_variables, save_variables

    path = config_file()
    saved = read_variables(path)
    ours = Settings.__struct_encode_fields__
    inherited = {name: value.strip() for name, value in os.environ.items() if name in ours and value.strip()}
    known = {**inherited, **saved}
    flags = bot_token, app_token, ",".join(admins), channel
    if not (bot_token or "SLACK_BOT_TOKEN" in known):
        click.echo(f"Create the Slack app with this link, which holds its manifest:\n\n{_create_app_link()}\n")

    # Save Slack's address with the tokens, because they work only on the Slack that checked them.
    chosen: dict[str, str] = {name: known[name] for name in ("SLACK_API_URL", "SLACK_SIGNING_SECRET") if name in known}
    for step, flag in zip(_STEPS, flags, strict=True):
        given = flag or known.get(step.variable)
        if given or step.variable != "SLACK_APP_TOKEN" or "SLACK_SIGNING_SECRET" not in known:
            chosen[step.variable] = _checked_value(step, given, chosen, as_given=given == saved.get(step.variable, ""))
    if "SAYSO_TOKEN" not in saved:
        chosen |= _ask_token(saved.get("SAYSO_TOKENS", ""))

    changes = {name: value for name, value in chosen.items() if saved.get(name) != value}
    save_variables(path, changes)
    click.echo(f"\nSaved {path}" + (" with a new `ask` token." if "SAYSO_TOKEN" in changes else "."))
    for name, value in {**saved, **changes}.items():
        if inherited.get(name, value) != value and (name in saved or name.startswith("SAYSO_TOKEN")):
            click.echo(f"{name} is also set in the environment, which wins. Unset it to use the saved value.")
    try:
        asyncio.run(api_tokens(Settings.of(saved, changes)))
    except SetupError as error:
        click.echo(f"Still to put right: {error}")
    click.echo(_NEXT)


def _create_app_link() -> str:
    from sayso.bot.slack.manifest import manifest

    return "https://api.slack.com/apps?new_app=1&manifest_json=" + quote(json.dumps(manifest(), separators=(",", ":")))


def _checked_value(step: _Step, value: str | None, chosen: dict[str, str], *, as_given: bool) -> str:
    """Return a value that Slack accepts. At a terminal, ask again after a wrong one.

    A name is replaced by its id, unless `as_given` is set.
    """
    import asyncio

    while True:
        value = (value or _prompt(step)).strip()
        try:
            lasting = asyncio.run(_check(step, {**chosen, step.variable: value}))
        except SaysoError as error:
            if not sys.stdin.isatty():
                raise SetupError(f"{error} Nothing was saved; run it again with {step.flag}.") from None
            click.echo(f"  {error}", err=True)
            value, as_given = None, False
        else:
            return value if as_given else lasting or value


def _prompt(step: _Step) -> str:
    try:
        return str(click.prompt(step.prompt, hide_input=step.secret and sys.stdin.isatty()))
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo()
        raise SetupError(f"Nothing was saved: pass {step.flag}, or run `sayso init` in a terminal.") from None


async def _check(step: _Step, variables: dict[str, str]) -> str | None:
    from sayso.cli.slack_checks import SlackChecks
    from sayso.gate.masking import mask
    from sayso.settings import Settings

    value = variables[step.variable]
    if not value.strip(", "):
        raise SetupError(f"{step.variable} cannot be blank.")
    if not step.secret and mask(value) != value:  # an error would quote it
        raise SetupError(f"That looks like a token, which does not belong in {step.variable}.")
    async with SlackChecks.open(Settings.of(variables)) as slack:
        for check in step.checks:
            click.echo(f"  ok  {check.replace('_', ' ')}: {await getattr(slack, check)()}")
        return slack.ids.get(step.variable)


def _ask_token(tokens: str) -> dict[str, str]:
    """A new token for this user's clients, beside any that the server already accepts."""
    name = f"local-{secrets.token_hex(2)}" if "local" in tokens else "local"
    secret = f"sayso_{secrets.token_hex(20)}"
    return {"SAYSO_TOKENS": f"{tokens},{name}:ask:{secret}".lstrip(","), "SAYSO_TOKEN": secret}
