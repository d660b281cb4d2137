"""Reads SAYSO_WEBHOOKS."""

import re
from contextlib import suppress
from typing import NamedTuple

from yarl import URL

from sayso.bot.tokens import Tokens
from sayso.gate.errors import SetupError
from sayso.settings import Settings, webhook_entries

_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3})?={0,2}")  # 24 bytes or more, in base64


class Receiver(NamedTuple):
    client: str
    url: URL
    secret: str


def receivers(settings: Settings) -> list[Receiver]:
    """An error names the entry by its position, since any part of it might be a secret."""
    found: dict[str, Receiver] = {}
    for position, (name, address, secret) in enumerate(webhook_entries(settings.webhooks), 1):
        if name not in Tokens(settings.tokens).askers:
            fault = "does not begin with the name of a token in SAYSO_TOKENS that may ask"
        elif name in found:
            fault = "repeats an earlier name"
        elif not _SECRET.fullmatch(secret):
            fault = "does not end with a secret of 24 bytes or more in base64, as from `openssl rand -base64 32`"
        elif (url := _url(address)) is None:
            fault = "needs an http(s) URL"
        else:
            found[name] = Receiver(name, url, secret)
            continue
        raise SetupError(f"Entry {position} of SAYSO_WEBHOOKS {fault}. Write name:URL:secret, comma-separated.")
    return list(found.values())


def _url(address: str) -> URL | None:
    with suppress(ValueError):
        if (url := URL(address)).scheme in ("http", "https") and url.host and len(address.split()) == 1:
            return url
    return None
