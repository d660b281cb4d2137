"""Slack's payloads, in the one shape that the router reads."""

import re
import zlib

from msgspec.structs import replace

from sayso.bot.inbox.conversations import is_direct
from sayso.bot.slack.client import SYSTEM_USERS, Json
from sayso.bot.slack.messages.cards import CHOICE, GRANT, HELD, NO, YES
from sayso.bot.slack.messages.editing import code_in
from sayso.bot.slack.messages.grants import button_seconds
from sayso.gate.reach import seen_in
from sayso.gate.replies import plain, read_reaction
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming, moment

REVOKE = "sayso:revoke"
_REPLIES = {None, "thread_broadcast", "file_share", "me_message", "bot_message"}
_FOOTER = re.compile(r"\s\*Sent using\*? <@\w{1,20}(?:\|[^<>]{0,80})?>\*?\s{0,3}\Z")
_OPENING_MENTION = re.compile(r"\s{0,9}<(?:@|!subteam\^)(\w+)")


def typed(channel: str, message: Json, bot: str) -> Incoming | None:
    """A message as an event or a thread read gives it. None for a system message, such as a join."""
    if message.get("subtype") not in _REPLIES or message.get("hidden"):
        return None
    text, footers = _FOOTER.subn("", (message.get("text") or "").encode(errors="replace").decode())
    opening = _OPENING_MENTION.match(text)
    ts = message["ts"]
    return Incoming(
        key=f"{channel}:{ts}",
        kind="typed",
        at=moment(ts),
        user=message.get("user", ""),
        channel=channel,
        thread=message.get("thread_ts") or ts,
        ts=ts,
        text=plain(text, bot),
        direct=is_direct(channel),
        mention=f"<@{bot}>" in text or f"<@{bot}|" in text,
        to_other=bool(opening and opening[1] != bot),
        by_app=bool(footers or message.get("bot_id") or message.get("app_id")),
        maybe_huddle=message.get("parent_user_id") in SYSTEM_USERS,
    )


def reaction(event: Json, thread: str) -> Incoming:
    channel, ts, user = event["item"]["channel"], event["item"]["ts"], event["user"]
    key = f"{channel}:{ts}:{user}:{'+' if event['type'] == 'reaction_added' else '-'}{event['reaction']}"
    added = Incoming(
        key=f"{key}:{event['event_ts']}",
        kind="reaction",
        at=moment(event["event_ts"]),
        user=user,
        channel=channel,
        thread=thread,
        ts=ts,
        text=f":{event['reaction'].partition('::')[0]}:",
        direct=is_direct(channel),
        untimed=event.get("untimed", False),
        verdict=read_reaction(event["reaction"]).verdict,
    )
    return added if event["type"] == "reaction_added" else replace(added, kind="retraction", retracts=added.source)


def edit(message: Incoming, payload: Json) -> Incoming:
    """A message with the words that its writer has changed it to, as something said at that time."""
    at = max(message.at, moment(payload["edited"]["ts"]))  # Slack gives the time of an edit in whole seconds
    return replace(message, key=key(message.channel, payload), at=at, retracts=message.key)


def key(channel: str, payload: Json) -> str:
    """What the inbox knows this version of a message by."""
    if "edited" not in payload:
        return f"{channel}:{payload['ts']}"
    words = zlib.crc32((payload.get("text") or "").encode(errors="replace"))
    return f"{channel}:{payload['ts']}:edit-{payload['edited']['ts']}-{words}"


def deletion(channel: str, message: Json, event_ts: str) -> Incoming:
    ts = message["ts"]
    return Incoming(
        key=f"{channel}:{ts}:retracted",
        kind="retraction",
        at=moment(event_ts),
        user=message.get("user", ""),
        channel=channel,
        thread=message.get("thread_ts") or ts,
        ts=ts,
        direct=is_direct(channel),
        retracts=f"{channel}:{ts}",
    )


def is_answer_button(action: Json) -> bool:
    return action.get("action_id") in (YES, GRANT, NO) or action.get("action_id", "").startswith(CHOICE)


def click(body: Json, request: Request) -> Incoming:
    action, user = body["actions"][0], body["user"]["id"]
    container, message = body.get("container", {}), body.get("message", {})
    # The reply to a click on a copy goes beside that copy, and so does the reply to its reader's click in Home.
    own = next((each.channel for each in request.copies if each.person == user and each.card), None)
    request = seen_in(request, container.get("channel_id") or own)
    card = container.get("message_ts") or request.card or ""
    channel = request.channel or container["channel_id"]
    number = action["action_id"].removeprefix(CHOICE)
    choices = dict(enumerate(request.choices))
    pressed = Incoming(
        key=f"{'home' if container.get('type') == 'view' else 'click'}:{request.id}:{user}:{action['action_ts']}",
        kind="button",
        at=moment(action["action_ts"]),
        user=user,
        channel=channel,
        thread=request.thread if request.card and request.thread else message.get("thread_ts") or card,
        ts=card,
        text=choices.get(int(number), "") if number.isdecimal() else "",
        direct=is_direct(channel),
        request=request.id,
        code=code_in(action.get("block_id", "")),
        confirmed=action.get("block_id", "").startswith(HELD),
        verdict="no" if action["action_id"] == NO else "yes",
        grant_s=button_seconds(request) if action["action_id"] == GRANT else None,
    )
    return replace(pressed, verdict=None, text="revoke") if action["action_id"] == REVOKE else pressed
