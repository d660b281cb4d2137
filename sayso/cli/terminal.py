"""Formats output for the terminal, and makes text that other people wrote safe to print."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sayso.api_models import RequestView

PART_OF_TEXT = "\n\t\u200c\u200d"  # the zero-width joiners are needed in emoji and in several languages
_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_WIDEST_COLUMN = 40  # one long cell must not pad every line


def harmless(text: str, *, keep: str = "") -> str:
    """Escape control, invisible and direction-changing characters, so that the text cannot control the terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in _UNSEEN and each not in keep else each for each in text
    )


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def note(text: str) -> None:
    click.echo(f"sayso: {harmless(text)}", err=True)


def print_json(model: object, *, err: bool = False) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(model)), err=err)  # ASCII, so every control character is an escape


class Table:
    """Prints rows in columns, a batch at a time. A column fits its widest cell so far."""

    def __init__(self) -> None:
        self._widths: list[int] = []

    def print(self, rows: Iterable[Sequence[str]]) -> None:
        cells = [list(map(harmless, row)) for row in rows]
        needed = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
        self._widths = list(map(max, zip_longest(self._widths, needed, fillvalue=0)))
        click.echo("\n".join("  ".join(map(str.ljust, row, self._widths)).rstrip() for row in cells))


def describe_state(view: "RequestView") -> str:
    if view.status == "pending":
        return "pending" if view.seconds_left is None else f"pending, {format_seconds(view.seconds_left)} left"
    if view.bypassed:
        return "ran without this approval"
    if view.status == "denied" and view.cause not in ("person", "rule"):
        return str(view.cause)
    how = " under a grant" if view.under_grants else " by a rule" if view.cause == "rule" else ""
    return f"{view.status}{how}, {view.run}" if view.run else f"{view.status}{how}"


def format_seconds(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s"
