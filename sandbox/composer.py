"""Turning what a person types into what Slack delivers."""

import re

from .wire import escape
from .workspace import Workspace

_EMOJI = {"✅": ":white_check_mark:", "❌": ":x:", "👍": ":+1:", "👎": ":-1:"}
_TOKEN = re.compile(
    r"(?P<code>```.*?```|`[^`\n]*`)"
    r"|(?P<url>https?://[^\s<>|]*[^\s<>|.,!?)])"
    r"|(?P<reference><(?:[@#]|!subteam\^)\w+(?:\|[^<>]*)?>)"
    r"|(?<![\w@#])(?P<name>[@#]\w(?:[\w.-]*\w)?)"
    r"|[&<>]",
    re.DOTALL,
)


def as_delivered(workspace: Workspace, typed: str, *, command: bool = False) -> str:
    """A command's references carry their names, and ready-made ones such as `<@UBOB>` pass through."""

    def convert(match: re.Match[str]) -> str:
        if match["url"]:
            return f"<{escape(match[0])}>"
        if match["name"]:
            return _reference(workspace, match[0], labelled=command) or match[0]
        return match[0] if command and match["reference"] else escape(match[0])

    for emoji, shortcode in _EMOJI.items():
        typed = typed.replace(emoji, shortcode)
    return _TOKEN.sub(convert, typed)


def _reference(workspace: Workspace, word: str, *, labelled: bool) -> str | None:
    name = word[1:].lower()
    if word[0] == "#":
        channel = workspace.named(name)
        return f"<#{channel.id}|{name}>" if channel else None
    if name in ("here", "channel", "everyone"):
        return f"<!{name}>"
    for user in workspace.users.values():
        if user["name"] == name:
            return f"<@{user['id']}|{name}>" if labelled else f"<@{user['id']}>"
    groups = (group for group in workspace.groups.values() if group.handle == name)
    return next((f"<!subteam^{group.id}|@{name}>" for group in groups), None)
