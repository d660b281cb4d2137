"""What each person can see, and where a link takes them."""

import re

from .models import Channel, File, Message
from .wire import TEAM
from .workspace import Workspace

_LINK = re.compile(r"archives/(?P<channel>\w+)/p(?P<seconds>\d+)(?P<micros>\d{6})\b|files/\w+/(?P<file>\w+)/")


class Visibility:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def can_see(self, user: str, what: str | Message | File) -> bool:
        """`what` is a channel, a message or a file. A file is seen only where it has been shared."""
        if isinstance(what, File):
            return any(self.can_see(user, message) for message in what.shares)
        if isinstance(what, Message):
            own = self._workspace.local_id(what.recipient or user) == self._workspace.local_id(user)
            return own and self.can_see(user, what.channel)
        return self._can_read(user, self._workspace.channel(what))

    def follow(self, user: str, url: str) -> Message | File:
        """What a permalink shows to this person."""
        link = _LINK.match(url.removeprefix(self._workspace.url))
        found = link and (
            self._workspace.files.get(link["file"])
            or self._workspace.find(link["channel"], f"{link['seconds']}.{link['micros']}")
        )
        if not found:
            raise LookupError(f"{url} leads to no message or file")
        if not self.can_see(user, found):
            raise PermissionError(f"{user} cannot see {found!r}")
        return found

    def _can_read(self, user: str, channel: Channel) -> bool:
        if self._workspace.is_in(user, channel):
            return True
        person = self._workspace.users[user]
        outsider = person["is_restricted"] or person["is_ultra_restricted"] or person["team_id"] != TEAM
        return channel.kind == "channel" and not outsider
