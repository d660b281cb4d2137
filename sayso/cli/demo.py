"""`sayso demo`."""

import click


@click.command()
@click.option("--tour", is_flag=True, help="Play a yes, a no, a rule, a grant and more in the terminal, then exit.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The page's port. Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def demo(tour: bool, port: int, no_browser: bool) -> None:
    """Try Sayso in a local stand-in for Slack. Needs no account and no model key."""
    from sayso.demo import run_demo

    run_demo(tour=tour, port=port, browser=not no_browser)
