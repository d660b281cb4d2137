"""The `sayso` command. Each command imports what it needs when it runs, so that all of them start quickly."""

import sys

import click

from sayso.cli.serving import demo, serve


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, commands=[demo, serve])
@click.version_option(package_name="sayso")
def sayso() -> None:
    """Park a risky action until a person says yes or no in Slack."""


def main() -> None:
    from sayso.gate.errors import SaysoError

    try:
        sayso()
    except SaysoError as error:
        sys.exit(f"sayso: {error}")
