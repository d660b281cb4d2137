"""The `sayso` command. A command's module loads only when it is wanted, so that each starts quickly."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from sayso.cli.terminal import harmless
from sayso.gate.errors import SaysoError

_MODULES = {
    "demo": "demo",
    "init": "init",
    "doctor": "doctor",
    "serve": "serve",
    "ask": "ask",
    "wait": "collect",
    "cancel": "collect",
    "run": "run",
    "hook": "hook.commands",
    "mcp": "mcp.commands",
    "list": "list_requests",
    "show": "show",
    "admin": "admin",
    "rules": "rules",
    "audit": "audit",
    "copy-database": "copy_database",
}
# These leave no file open, and write only through `click.echo`, which flushes.
_NEED_NO_SHUTDOWN = ("ask", "wait", "cancel", "run", "list", "show", "admin")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"sayso.cli.{_MODULES[cmd_name]}")
        return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sayso")
def sayso() -> None:
    """Park a risky action until a person says yes or no in Slack."""


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else None
    if command in ("serve", "demo"):
        # With the default threshold, a burst's short-lived objects count as old, and cause a full collection every
        # second.
        gc.set_threshold(20_000)
    else:
        # Almost all of a short command's objects come from imports. Garbage collection would take a sixth of its time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        sayso()
    except SaysoError as error:
        sys.exit(f"sayso: {harmless(str(error))}")
    except SystemExit as end:
        if command in _NEED_NO_SHUTDOWN and isinstance(end.code, int):
            os._exit(end.code)  # Python's own shutdown would add a twentieth to the command's time
        raise
