"""Printing text that other people wrote."""

import json
import unicodedata

import click

_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def harmless(text: str, *, keep: str = "") -> str:
    """With control, invisible and direction-changing characters as escapes, so that none can drive the terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in _UNSEEN and each not in keep else each for each in text
    )


def note(text: str) -> None:
    click.echo(f"sayso: {harmless(text)}", err=True)


def print_json(model: object, *, err: bool = False) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(model)), err=err)  # ASCII, so every control character is an escape


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s"
