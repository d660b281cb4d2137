"""Slack's markup for people, groups and channels, as the names that a reader sees."""

import re
from contextlib import suppress

from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.people import People
from sayso.gate.errors import Unavailable

_MENTION = re.compile(r"<(@|#|!subteam\^|!)([A-Za-z0-9]+)(?:\|([^<>]*))?>")
_MOST_LOOKED_UP = 10


async def with_names(text: str, people: People, channels: Channels) -> str:
    """For text that is shown literally, or outside Slack. A name that Slack will not give stays an id."""
    names = {}
    for sign, id, label in list(dict.fromkeys(_MENTION.findall(text)))[:_MOST_LOOKED_UP]:
        with suppress(Unavailable):
            if sign == "@":
                names[id] = (await people.person(id)).handle
            elif sign != "!" and not label:
                names[id] = await channels.name(id) if sign == "#" else (await people.group_handles()).get(id, id)

    def named(match: re.Match[str]) -> str:
        sign, id, label = match.groups()
        return ("#" if sign == "#" else "@") + (names.get(id) or label or id).lstrip("#@")

    return _MENTION.sub(named, text)
