"""Undoes what Slack does to typed text."""

import re
from xml.sax.saxutils import unescape

_LINK = re.compile(r"<(https?://|mailto:|tel:)([^<>|]++)(?:\|([^<>]*+))?>")


def plain(text: str, bot: str) -> str:
    """The text as it was typed, less the bot's own mention."""
    text = re.sub(rf"<@{re.escape(bot)}(?:\|[^<>]{{0,80}})?>(?:[:,](?=\s))? ?", "", text)
    return unescape(_LINK.sub(_unlinked, text)).strip()


def _unlinked(link: re.Match[str]) -> str:
    """Slack makes a link of anything like an address. One that a person gave a label keeps both parts."""
    scheme, address, label = link.groups()
    url = scheme + address
    if label in (address, url):
        return label
    return f"{label} ({url})" if label else url
