"""A thread's earlier messages, for a fresh turn."""

import logging

from sayso.bot.slack.web import SlackError, Web
from sayso.bot.turns.message import Message
from sayso.gate.incoming import Incoming, moment
from sayso.gate.replies import plain

log = logging.getLogger("sayso")

_MOST = 200


async def history(web: Web, before: Incoming) -> list[Message]:
    """Oldest first: the root and the latest replies. Empty if Slack will not say."""
    if before.top_level:
        return []
    try:
        found = await web.pages("conversations.replies", "messages", channel=before.channel, ts=before.thread)
    except SlackError as error:
        log.warning("A turn starts without its history: %s", error)
        return []
    messages = [
        Message(
            text=plain(each.get("text", ""), web.bot_user),
            user=each.get("user", ""),
            ts=each["ts"],
            from_bot=each.get("user") == web.bot_user,
        )
        # What the bot said since is in; what people typed since reaches the turn through its mailbox.
        for each in found
        if each.get("text") and (moment(each["ts"]) < before.at or each.get("user") == web.bot_user)
    ]
    return messages[:1] + messages[1:][-(_MOST - 1) :]
