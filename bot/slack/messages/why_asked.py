"""The block on a card that says which rule made it ask."""

import json

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.markup import shown
from sayso.gate.policy.lines import CITED_ID, cited_ids
from sayso.gate.request import Request

_ROOM = 400  # characters of JSON for each reason. The action needs the rest of the card


def why_asked(request: Request) -> list[Json]:
    """Rich text, because a reason holds an admin's words, and may quote the caller's."""
    if not request.why_asked:
        return []
    label = {"type": "text", "text": "Why it asks: ", "style": {"bold": True}}
    elements = [label, *with_mentions("\n".join(map(_cut, request.why_asked)), request)]
    return [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}]


def _cut(reason: str) -> str:
    return next(text for limit in (_ROOM - 20, 200, 60, 30) if len(json.dumps(text := shown(reason, limit))) <= _ROOM)


def with_mentions(text: str, request: Request) -> list[Json]:
    """Rich text in which the channels and people of the request's rules are shown by name."""
    known, pieces = cited_ids(request), filter(None, CITED_ID.split(text))
    return [_mention(piece) if piece in known else {"type": "text", "text": piece} for piece in pieces]


def _mention(cited: str) -> Json:
    kind = "channel" if cited.startswith("#") else "usergroup" if cited.startswith("@S") else "user"
    return {"type": kind, f"{kind}_id": cited[1:]}
