"""A thread's earlier messages: for a fresh turn, and to tell what `sounds good` can be about."""

import logging

from sayso.bot.chat import Message
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.messages.posting import is_ours
from sayso.gate.replies import plain
from sayso.gate.routing.incoming import Incoming, moment

log = logging.getLogger("sayso")

_MOST = 200


async def history(web: SlackClient, before: Incoming) -> list[Message]:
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
        # Later messages from the bot are included. Later ones from people reach the turn through its mailbox.
        for each in found
        if each.get("text") and (moment(each["ts"]) < before.at or each.get("user") == web.bot_user)
    ]
    return messages[:1] + messages[1:][-(_MOST - 1) :]


async def nobody_else_spoke(web: SlackClient, message: Incoming) -> bool:
    """Whether only its writer and Sayso have posted under the thread's root. False if Slack will not say."""
    try:
        page = await web.call("conversations.replies", channel=message.channel, ts=message.thread, limit=_MOST)
    except SlackError:
        return False
    earlier = (each for each in page["messages"] if each["ts"] != message.thread and moment(each["ts"]) < message.at)
    return not page.get("has_more") and all(
        each.get("user") == message.user or (each.get("user") == web.bot_user and _is_not_the_agents(each))
        for each in earlier
    )


def _is_not_the_agents(posted: Json) -> bool:
    """Cards and Sayso's own lines begin with a section. An agent's words never do."""
    return is_ours(posted) and all(block.get("type") == "section" for block in posted.get("blocks", ())[:1])
