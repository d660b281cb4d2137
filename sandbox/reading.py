"""What a reader gets from blocks: their text, their buttons and who is notified."""

import re
from collections.abc import Iterator
from typing import Any

from .wire import Json, unescape

_MENTION = re.compile(r"<(?:@([UW]\w+)|!subteam\^(\w+)|!(here|channel|everyone))(?:\|[^>]*)?>")
_BARE_BROADCAST = re.compile(r"(?<![\w@])@(here|channel|everyone)\b")
_VISIBLE_PARTS = ("label", "text", "fields", "elements", "accessory", "hint")
_RICH_MENTIONS = {
    "user": "<@{user_id}>",
    "usergroup": "<!subteam^{usergroup_id}>",
    "channel": "<#{channel_id}>",
    "broadcast": "<!{range}>",
    "emoji": ":{name}:",
}


def is_rich(block: Json) -> bool:
    return block["type"] in ("rich_text", "markdown")


def text_of(node: Any) -> str:
    """Entities are decoded. Markup and mentions stay as written, so that a test can look for them."""
    if isinstance(node, str):
        return node
    if isinstance(node, list):
        return "\n".join(filter(None, map(text_of, node)))
    kind = node.get("type")
    if kind == "mrkdwn":
        return unescape(node["text"])
    if kind in _RICH_MENTIONS:
        return _RICH_MENTIONS[kind].format_map(node)
    if kind == "link":
        return str(node.get("text") or node["url"])
    if kind == "date":
        return str(node.get("fallback", node["timestamp"]))
    if kind in ("rich_text_section", "rich_text_preformatted", "rich_text_quote"):
        return "".join(map(text_of, node["elements"]))
    return text_of([node[part] for part in _VISIBLE_PARTS if part in node])


def buttons_in(blocks: list[Json]) -> Iterator[tuple[Json, Json]]:
    """Each button, after the block that holds it."""
    return _controls(blocks, "button")


def options_in(blocks: list[Json]) -> Iterator[tuple[Json, Json, Json]]:
    """Each option of a menu that is no form's input, after its block and its menu."""
    for block, menu in _controls(blocks, "overflow", "static_select"):
        yield from ((block, menu, option) for option in options_of(menu))


def options_of(element: Json) -> list[Json]:
    return [option for group in element.get("option_groups", [element]) for option in group["options"]]


def _controls(blocks: list[Json], *kinds: str) -> Iterator[tuple[Json, Json]]:
    for block in blocks:
        elements = block["elements"] if block["type"] == "actions" else [block.get("accessory") or {}]
        yield from ((block, element) for element in elements if element.get("type") in kinds)


def notified_by(text: str, blocks: list[Json], *, link_names: bool = False) -> frozenset[str]:
    found = _mentions(text, bare=link_names)
    # Beside rich text or markdown, only the top-level text notifies.
    if not any(map(is_rich, blocks)):
        for block in blocks:
            for part in (block.get("text"), *block.get("fields", ()), *block.get("elements", ())):
                if part and part["type"] == "mrkdwn":
                    found |= _mentions(part["text"], bare=not part.get("verbatim"))
    return frozenset(found)


def _mentions(text: str, *, bare: bool) -> set[str]:
    found = {"".join(groups) for groups in _MENTION.findall(text)}
    return found | set(_BARE_BROADCAST.findall(text)) if bare else found


def typed_blocks(text: str) -> list[Json]:
    """The rich text that Slack's own clients send beside what a person typed."""
    elements = [
        {"type": "user", "user_id": piece} if index % 2 else {"type": "text", "text": unescape(piece)}
        for index, piece in enumerate(re.split(r"<@(\w+)(?:\|[^>]*)?>", text))
        if piece
    ]
    section = {"type": "rich_text_section", "elements": elements}
    return [{"type": "rich_text", "block_id": "typed", "elements": [section]}]
