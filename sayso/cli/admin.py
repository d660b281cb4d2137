"""`sayso admin`."""

import click

from sayso.cli.api import make_transport, run_or_exit
from sayso.cli.terminal import harmless

_REPLY_S = 90  # the server may have to list a large workspace


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
def admin(words: tuple[str, ...]) -> None:
    """See or change the rules, with the words of /sayso.

    Needs an admin token: add NAME:admin:SECRET to the server's SAYSO_TOKENS, and set SAYSO_TOKEN to the secret.

    \b
    sayso admin rules
    sayso admin set timeout 30m
    sayso admin "set approvers @sre #deploys"

    Quote a #channel: a shell takes it for a comment, and the rule is then for the whole workspace.
    """
    from sayso.api_models import Said, Words

    body = Words(text=" ".join(words).encode(errors="backslashreplace").decode())
    said = run_or_exit(lambda: make_transport().call("v1/admin", Said, within_s=_REPLY_S, body=body))
    click.echo(harmless(said.text, keep="\n"))
