"""The block on a card that says which rule made it ask."""

import json
import re

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.markup import shown
from sayso.gate.request import Request

_ROOM = 400  # characters of JSON for each reason. The action needs the rest of the card
_ID = re.compile(r"(?<!\S)([#@][A-Z0-9]+)(?!\S)")


def why_asked(request: Request) -> list[Json]:
    """Rich text, because a reason holds an admin's words, and may quote the caller's."""
    if not request.why_asked:
        return []
    names = _names(request)
    pieces = _ID.split("\n".join(map(_cut, request.why_asked)))
    label = {"type": "text", "text": "Why it asks: ", "style": {"bold": True}}
    elements = [label, *(names.get(piece) or {"type": "text", "text": piece} for piece in pieces if piece)]
    return [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}]


def _cut(reason: str) -> str:
    return next(text for limit in (_ROOM - 20, 200, 60, 30) if len(json.dumps(text := shown(reason, limit))) <= _ROOM)


def _names(request: Request) -> dict[str, Json]:
    """Only ids that the request itself holds. Another word may merely look like one."""
    terms = request.terms
    people = {*terms.approvers, *terms.within, *terms.escalate_to}.union(*terms.panels)
    names: dict[str, Json] = {
        f"@{id}": {"type": "usergroup", "usergroup_id": id} if id.startswith("S") else {"type": "user", "user_id": id}
        for id in people
    }
    channels = filter(None, (request.channel, request.asked_in))
    return names | {f"#{id}": {"type": "channel", "channel_id": id} for id in channels}
