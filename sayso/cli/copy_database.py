"""`sayso copy-database`."""

import asyncio
import sys

import click

_STEPS = 1000


@click.command("copy-database")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy_database(source: str, target: str) -> None:
    """Move between SQLite and PostgreSQL.

    Copies a stopped installation into an empty database, and verifies it.

    FROM and TO are each a SQLite file or a postgresql:// URL. Give a password in PGPASSWORD, where `ps` cannot show it.
    """
    from sayso.storage import copying

    with click.progressbar(length=_STEPS, label="Copying and verifying", file=sys.stderr) as bar:

        def show(done: int, total: int) -> None:
            steps = _STEPS * done // total
            if not sys.stderr.isatty() and steps * 10 // _STEPS > bar.pos * 10 // _STEPS:  # a log gets no bar
                click.echo(f"{100 * done // total}%", err=True)
            bar.update(steps - bar.pos)

        counts = asyncio.run(copying.copy_database(source, target, show))
    for table, rows in counts.items():
        click.echo(f"{table:<9}{rows:>12,}")
    click.echo("Copied and verified. Point SAYSO_DATABASE at the copy. The original now counts as a backup.")
