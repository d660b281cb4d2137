"""The command lines of `sayso mcp`. The proxy is imported inside the command, so that `--help` is quick."""

import os
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from sayso.cli.exit_status import exit_with
from sayso.cli.options import Duration, client_options, given_options, option_group
from sayso.cli.terminal import harmless, note
from sayso.gate.errors import SetupError

_WAIT_S = 45.0  # many clients give up after 60 s

# `wrap` writes these into the file.
_shared_options = option_group(
    click.option("--channel", help="An id, a #name or a person. Default: the server's SAYSO_CHANNEL."),
    click.option("--requester", metavar="PERSON", help="Who this is for: an id or an email."),
    click.option("--timeout", type=Duration(), help="How long a card stays open. Default: the admins' rule."),
    click.option("--wait", type=Duration(), help="When a waiting call is told to call again. Default: 45s."),
)
_file_options = option_group(
    click.argument("file", type=click.Path(dir_okay=False, path_type=Path)),
    click.option("--only", metavar="NAME", multiple=True, help="Change only this server. Repeat for more."),
)


class _WithFileCommands(click.Command):
    """Not a group, which would take the server's command for one of its own."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if own := next((each for each in (wrap, unwrap) if [each.name] == args[:1]), None):
            return own.make_context(f"{info_name} {own.name}", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command(cls=_WithFileCommands, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option("--name", default="mcp", help="Rules and cards know a tool as NAME_TOOL. Default: mcp.")
@click.option("--url", help="The server's address, in place of a command.")
@click.option(
    "--header", "headers", metavar="NAME[: VALUE]", multiple=True, help="For --url. Default value: the variable NAME."
)
@click.option("--transport", type=click.Choice(["http", "sse"]), help="For --url. Default: sse if its path says so.")
@click.option("--pass-env", "passed", metavar="NAME", multiple=True, help="A Slack secret that the server may inherit.")
@_shared_options
@client_options
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="Sayso's config file.")
@click.option("--was", hidden=True, expose_value=False)  # what `unwrap` needs to restore the entry
def mcp(
    command: tuple[str, ...],
    name: str,
    url: str | None,
    headers: tuple[str, ...],
    transport: str | None,
    passed: tuple[str, ...],
    wait: float | None,
    lease: float,
    patience: float,
    config: Path | None,
    **options: Any,
) -> None:
    """Ask before each tool call to an MCP server.

    \b
    sayso mcp -- COMMAND...   in front of a server that COMMAND starts
    sayso mcp --url URL       in front of a server at a URL
    sayso mcp wrap FILE       put the proxy into a client's config file
    sayso mcp unwrap FILE     take it out again
    """
    from sayso.cli.mcp.pipes import own_stdio, server_environment, started
    from sayso.cli.mcp.proxy import Proxy
    from sayso.client import Client
    from sayso.mcp_config import tool_prefix
    from sayso.settings import Settings, config_file, read_variables

    if bool(command) == bool(url):
        raise click.UsageError("Give the server's command after --, or its --url, but not both.")
    if command and (headers or transport):
        raise click.UsageError("--header and --transport go with --url.")
    if not name.strip():
        raise click.BadParameter("it is empty.", param_hint="--name")
    _check(options, wait)
    settings, wait_s = Settings.of(read_variables(config or config_file()), os.environ), wait or _WAIT_S
    server = _at(url, headers, transport) if url else started(command, server_environment(settings.token, passed))

    async def serve() -> int:
        sayso = Client(settings.url, settings.token, lease=lease, patience=min(patience, wait_s))
        async with own_stdio() as client, server as behind, sayso:
            client_left = await Proxy(client, behind, sayso, tool_prefix(name), given_options(options), wait_s).run()
        if not client_left:
            note("The MCP server stopped.")
        return 0 if client_left else 1

    exit_with(serve())


def _check(options: dict[str, Any], wait: float | None) -> None:
    from sayso.gate.asking import make_ask

    if os.name != "posix":
        raise SetupError("The MCP proxy needs Linux or macOS. On Windows, run it inside WSL.")
    if wait is not None and wait <= 0:
        raise click.BadParameter("it must be more than 0.", param_hint="--wait")
    make_ask(given_options(options), tool="-")


def _at(url: str, headers: tuple[str, ...], transport: str | None) -> Any:
    from sayso.mcp_config import transport_at

    if not re.fullmatch(r"(?i)https?://[^\s/]\S*", url):
        raise click.BadParameter("it must start with https:// or http://.", param_hint="--url")
    values = dict(map(_header, headers))
    if not find_spec("mcp"):
        raise SetupError("--url needs the MCP library. Install Sayso with its `mcp` extra.")
    from sayso.cli.mcp.remote import connected

    return connected(url, values, sse=(transport or transport_at(url)) == "sse")


def _header(given: str) -> tuple[str, str]:
    name, colon, value = given.partition(":")
    if not re.fullmatch(r"[\w.-]+", name := name.strip(), re.ASCII):
        raise click.BadParameter("write it as 'NAME: VALUE', or as NAME alone.", param_hint="--header")
    if not colon and name not in os.environ:
        raise click.BadParameter(f"it has no value, and there is no variable {name}.", param_hint="--header")
    value = (value if colon else os.environ[name]).strip()
    if not (value.isascii() and value.isprintable()):
        raise click.BadParameter(f"the value of {name} holds a stray character.", param_hint="--header")
    return name, value


@click.command()
@_file_options
@_shared_options
def wrap(file: Path, only: tuple[str, ...], wait: float | None, **options: Any) -> None:
    """Put the proxy in front of each server in an MCP client's config FILE."""
    from sayso.cli.mcp.wrap import change_file, wrap_entry
    from sayso.settings import Settings, config_file, read_variables

    _check(options, wait)
    given = {name: value for name, value in {**options, "wait": wait}.items() if value is not None}
    flags = [f"--{name}={f'{value:.10g}s' if isinstance(value, float) else value}" for name, value in given.items()]
    # A client may start its servers with hardly any environment.
    saved, here = Settings.of(read_variables(config_file())), Settings.load()
    outcomes = change_file(file, lambda text, entry: wrap_entry(entry, config_file(), flags), only)
    if not saved.token or (saved.url, saved.token) != (here.url, here.token):
        note(f"The client may not see this shell's settings. Put SAYSO_URL and SAYSO_TOKEN in {config_file()}.")
    undo = f"To undo: sayso mcp unwrap {shlex.quote(str(file))}"
    _report(outcomes, "now asks first", "already asks first", "NOT gated", f"Restart the client. {undo}")


@click.command()
@_file_options
def unwrap(file: Path, only: tuple[str, ...]) -> None:
    """Take the proxy out of an MCP client's config FILE."""
    from sayso.cli.mcp.wrap import change_file, unwrap_entry

    outcomes = change_file(file, unwrap_entry, only)
    _report(outcomes, "no longer asks", "was not wrapped", "not changed", "Restart the client.")


def _report(outcomes: list[tuple[str, bool | str]], changed: str, same: str, failed: str, next_step: str) -> None:
    for name, outcome in outcomes:
        said = f"{failed}, because {outcome}" if isinstance(outcome, str) else changed if outcome else same
        click.echo(harmless(f"{name}: {said}."))
    if any(outcome is True for _, outcome in outcomes):
        click.echo(harmless(next_step))
    sys.exit(1 if any(isinstance(outcome, str) for _, outcome in outcomes) else 0)
