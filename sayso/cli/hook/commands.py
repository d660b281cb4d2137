"""`sayso hook claude | codex | gemini | install | uninstall | follow-up`.

Imports are inside the functions, so that a failed import blocks the tool call and does not just crash the hook.
"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from sayso.cli.hook.hosts import HOSTS, PERMISSION, Host
from sayso.cli.options import link_option, option_group, read_links, split_people
from sayso.gate.errors import Refused, SetupError

if TYPE_CHECKING:
    from sayso.gate.asking import Options

_LONGEST_S = 7 * 24 * 3600  # far below the value at which a host's timer overflows and fires at once
_SHORTEST_LIMIT_S = 5


_request_options = option_group(
    click.option("--channel", metavar="CHANNEL", help="Where to ask. Default: the server's channel."),
    click.option("--requester", metavar="PERSON", help="Whose agent this is."),
    click.option("--approvers", "--approver", metavar="PEOPLE", multiple=True, help="Who may answer."),
    link_option,
    click.option("--secret", metavar="NAME", multiple=True, help="A field of a tool's input that nobody may be shown."),
)
_server_options = option_group(
    click.option("--config", type=Path, metavar="FILE", help="Find the server in this file, not the environment."),
    click.option("--url", metavar="URL", help="Use this server, whatever the environment says."),
)
_host_argument = click.argument(
    "name", metavar="claude|codex|gemini", type=click.Choice(list(HOSTS), case_sensitive=False)
)
_file_option = click.option(
    "--file", type=click.Path(dir_okay=False, path_type=Path), help="Default: your user settings."
)


def _ask_options(channel: str | None, requester: str | None, approvers: tuple[str, ...]) -> "Options":
    """Keep blank names, so that the ask is refused. An unset shell variable must not let more people answer."""
    return {"channel": channel, "requester": requester, "approvers": split_people(approvers) or None}


class _Hooks(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.UsageError, Refused, ImportError) as error:
            if ctx.invoked_subcommand in ("install", "uninstall", "follow-up") or (sys.stdin and sys.stdin.isatty()):
                raise
            from sayso.cli.hook.responder import Responder

            problem = error.format_message() if isinstance(error, click.UsageError) else str(error)

            def refuse() -> NoReturn:
                raise Refused(f"The hook's command cannot run. {problem}")

            Responder(HOSTS.get(ctx.invoked_subcommand or "", HOSTS["claude"]), limit_s=_SHORTEST_LIMIT_S).answer(
                refuse
            )


@click.group(cls=_Hooks)
def hook() -> None:
    """Make a coding agent ask in Slack before it uses a tool."""


def _add_host(host: Host) -> None:
    @hook.command(host.name, help=f"Answer one {host.title} hook call, read from standard input. Any error blocks.")
    @click.option("--event", type=click.Choice(host.events), help="The form of a block if the input names no event.")
    @click.option("--timeout", metavar="TIME", help="How long people have. Default: as long as the host allows.")
    @click.option("--host-timeout", metavar="TIME", help=f"The hook's `timeout` in the host. Default: {host.limit_s}s.")
    @click.option("--spare-harmless", is_flag=True, help="Do not ask about tools that are known to be harmless.")
    @_server_options
    @_request_options
    def answer(
        event: str | None,
        timeout: str | None,
        host_timeout: str | None,
        spare_harmless: bool,
        config: Path | None,
        url: str | None,
        channel: str | None,
        requester: str | None,
        approvers: tuple[str, ...],
        links: tuple[str, ...],
        secret: tuple[str, ...],
    ) -> None:
        from sayso.cli.hook.responder import Responder
        from sayso.gate.clock import parse_duration

        limit_s = parse_duration(host_timeout) if host_timeout else host.limit_s
        if limit_s < _SHORTEST_LIMIT_S:
            raise Refused(f"--host-timeout must be at least {_SHORTEST_LIMIT_S}s.")
        evidence: Options = {"links": read_links(links) or None, "secret": secret}
        responder = Responder(host, event, limit_s, config=config, url=url, spared=host.harmless * spare_harmless)

        def options() -> "Options":
            timeout_s = min(parse_duration(timeout) if timeout else limit_s, responder.longest_request_s)
            return _ask_options(channel, requester, approvers) | evidence | {"timeout": timeout_s}

        responder.answer(options)


for _host in HOSTS.values():
    _add_host(_host)


@hook.command("follow-up")
@_host_argument
@_server_options
def follow_up(name: str, config: Path | None, url: str | None) -> None:
    """Settle cards after a tool has run, or an agent has stopped."""
    from sayso.cli.hook.follow_up import LARGEST_INPUT, follow_up

    follow_up(HOSTS[name], sys.stdin.buffer.read(LARGEST_INPUT), config, url)


@hook.command()
@_host_argument
@click.option("--event", help=f"Default: before each tool call. {PERMISSION}: only where the agent would prompt.")
@click.option("--matcher", metavar="REGEX", help="Which tools. Default: all but those known to be harmless.")
@click.option("--timeout", metavar="TIME", default="15m", show_default=True, help="How long people have.")
@_request_options
@_file_option
@click.option("--print", "only_print", is_flag=True, help="Show the settings, and change nothing.")
def install(
    name: str,
    event: str | None,
    matcher: str | None,
    timeout: str,
    channel: str | None,
    requester: str | None,
    approvers: tuple[str, ...],
    links: tuple[str, ...],
    secret: tuple[str, ...],
    file: Path | None,
    only_print: bool,
) -> None:
    """Add the hook to an agent's settings. It replaces an earlier one for the same event."""
    from sayso.cli.hook.checks import skipped_here, switched_off
    from sayso.cli.hook.install import hook_entry, install_hook, settings_file, with_hook
    from sayso.cli.hook.matchers import read_matcher
    from sayso.cli.hook.settings import server_flags
    from sayso.gate.asking import make_ask
    from sayso.gate.clock import parse_duration

    host = HOSTS[name]
    event = {each.lower(): each for each in host.events}.get((event or host.events[0]).lower())
    if event is None:
        raise click.BadParameter(f"{host.title} has {' and '.join(host.events)}.", param_hint="--event")
    matcher = matcher and read_matcher(host, matcher)
    tools = matcher or ("every prompt" if event == PERMISSION else "every tool that is not known to be harmless")
    spares = not (matcher or event == PERMISSION or host.has_lookahead)
    matcher = matcher or (".*" if event == PERMISSION else host.matcher)
    make_ask(_ask_options(channel, requester, approvers), tool="-", links=read_links(links))  # or all calls fail
    given = [("channel", channel), ("requester", requester), *(("approver", each) for each in approvers)]
    given += [*(("link", each) for each in links), *(("secret", each) for each in secret)]
    flags = [f"--{flag}={value}" for flag, value in given if value] + ["--spare-harmless"] * spares
    server = server_flags()
    entry = hook_entry(host, event, parse_duration(timeout, longest_s=_LONGEST_S), flags + server)
    if only_print:
        click.echo(json.dumps({"hooks": with_hook({}, host, event, matcher, entry, server)}, indent=2))
        return
    path = file or settings_file(host)
    changed = install_hook(host, path, event, matcher, entry, server)
    click.echo(f"{'Installed' if changed else 'Already installed'} in {path}: {event} for {tools}")
    if problem := switched_off(host, path):
        raise SetupError(problem)
    if warning := skipped_here(host):
        click.echo(warning)
    click.echo(host.then)
    click.echo("To let commands that only read through with no card, have an admin type this in Slack:")
    click.echo("/sayso allow command:read-only")


@hook.command()
@_host_argument
@_file_option
def uninstall(name: str, file: Path | None) -> None:
    """Remove the hook from an agent's settings."""
    from sayso.cli.hook.install import settings_file, uninstall_hook

    host = HOSTS[name]
    path = file or settings_file(host)
    if not uninstall_hook(host, path):
        click.echo(f"{path} has no Sayso hook. Nothing was changed.")
        return
    click.echo(f"Removed from {path}. Restart {host.title}; it will no longer ask in Slack.")
    if name == "codex":  # it remembers trust by a hook's position
        click.echo("If you have other hooks, check under /hooks that Codex still trusts them.")
