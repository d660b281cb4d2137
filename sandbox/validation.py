"""Block Kit's structure and size limits. The SDK checks none of them for blocks given as dicts."""

import json
import re
from collections.abc import Collection
from typing import Any

from markdown_it import MarkdownIt

from .reading import is_rich, options_of, text_of
from .wire import Json, SlackError, as_stored

MESSAGE_BLOCKS = 50
MARKDOWN_LIMIT = 12_000
RICH_MESSAGE_LIMIT = 11_000  # undocumented; the low end of what has been reported
METADATA_BYTES = 8_000  # Slack has a limit but does not publish it, so this is a guess
VIEW_BYTES = 250_000
INPUT_LIMIT = 3_000
NUMBER = re.compile(r"-?([0-9]+|[0-9]*\.[0-9]+)")

_MARKDOWN = MarkdownIt("js-default").disable("inline")
_BLOCK_FIELDS = {
    "section": {"text", "fields", "accessory", "expand"},
    "context": {"elements"},
    "actions": {"elements"},
    "header": {"text"},
    "divider": set(),
    "image": {"image_url", "slack_file", "alt_text", "title"},
    "rich_text": {"elements"},
    "markdown": {"text"},
    "input": {"label", "element", "hint", "optional", "dispatch_action"},
}
_BUTTON_FIELDS = {"type", "text", "action_id", "value", "url", "style", "confirm", "accessibility_label"}
_OPTION_LIMITS = {"static_select": 100, "multi_static_select": 100, "radio_buttons": 10, "checkboxes": 10}
_PICKERS = {
    *_OPTION_LIMITS,
    *(f"{many}{what}_select" for many in ("", "multi_") for what in ("users", "channels", "conversations")),
    *("datepicker", "timepicker"),
}
_INPUTS = {*_PICKERS, "plain_text_input", "number_input", "email_text_input", "url_text_input"}
_RICH_LEAVES = {
    "text": "text",
    "link": "url",
    "user": "user_id",
    "usergroup": "usergroup_id",
    "channel": "channel_id",
    "broadcast": "range",
    "emoji": "name",
    "date": "timestamp",
}
_STYLES = {"bold", "italic", "strike", "code", "underline", "highlight", "client_highlight", "unlink"}
_RICH_RUNS = ("rich_text_section", "rich_text_preformatted", "rich_text_quote")


def message_blocks(raw: Any) -> list[Json]:
    """Check a message's blocks, and return them as Slack stores them."""
    blocks = _decoded(raw, "invalid_blocks_format")
    if blocks is None:
        return []
    if not isinstance(blocks, list):
        raise SlackError("invalid_blocks_format")
    stored = _blocks(blocks, MESSAGE_BLOCKS, _BLOCK_FIELDS)
    markdown = sum(len(block["text"]) for block in stored if block["type"] == "markdown")
    _need(markdown <= MARKDOWN_LIMIT, "/blocks", f"markdown must be at most {MARKDOWN_LIMIT} characters")
    expanded = sum(map(_expands_to, stored))
    _need(expanded <= MESSAGE_BLOCKS, "/blocks", f"no more than {MESSAGE_BLOCKS} items allowed")
    if any(map(is_rich, stored)) and len(text_of(stored)) > RICH_MESSAGE_LIMIT:
        raise SlackError("msg_blocks_too_long")
    return stored


def view(raw: Any, kind: str) -> Json:
    given = _decoded(raw, "invalid_arguments")
    try:
        _typed(given, "/view", [kind])
        blocks = _blocks(given.get("blocks"), 100, _BLOCK_FIELDS.keys() - {"markdown"})
        _optional_strings(given, "/view", private_metadata=3000, callback_id=255)
        if kind == "modal":
            _text(given.get("title"), "/view/title", 24, plain=True)
            if "submit" in given or any(block["type"] == "input" for block in blocks):
                _text(given.get("submit"), "/view/submit", 24, plain=True)
            if "close" in given:
                _text(given["close"], "/view/close", 24, plain=True)
    except SlackError as error:
        raise SlackError("invalid_arguments", error.detail) from None
    if len(json.dumps(given, ensure_ascii=False).encode(errors="replace")) > VIEW_BYTES:
        raise SlackError("view_too_large")
    return {"private_metadata": "", "callback_id": "", **given, "blocks": blocks}


def metadata(raw: Any) -> Json | None:
    """None when Slack would drop it, which it does with only a warning."""
    given = _decoded(raw, "invalid_metadata_format")
    if not isinstance(given, dict):
        raise SlackError("invalid_metadata_format")
    if not isinstance(given.get("event_type"), str) or not isinstance(given.get("event_payload"), dict):
        raise SlackError("invalid_metadata_schema")
    if len(json.dumps(given)) > METADATA_BYTES:
        raise SlackError("metadata_too_large")
    return given if re.fullmatch(r"[A-Za-z0-9_-]+", given["event_type"]) else None


def _expands_to(block: Json) -> int:
    """Slack turns markdown into a block for each heading, paragraph, list, quote, table, rule and piece of code."""
    if block["type"] != "markdown":
        return 1
    return sum(token.level == 0 and token.nesting >= 0 for token in _MARKDOWN.parse(block["text"]))


def _decoded(raw: Any, error: str) -> Any:
    try:
        return json.loads(raw) if isinstance(raw, str) else raw
    except ValueError:
        raise SlackError(error) from None


def _blocks(blocks: Any, limit: int, kinds: Collection[str]) -> list[Json]:
    stored = []
    for index, (block, path) in enumerate(_items(blocks, "/blocks", limit, least=0)):
        kind = _typed(block, path, kinds)
        _only(block, path, {"type", "block_id", *_BLOCK_FIELDS[kind]})
        _optional_strings(block, path, block_id=255)
        _block(block, kind, path)
        kept = {**block, "block_id": block.get("block_id") or f"auto{index}"}
        if kind == "markdown":
            del kept["block_id"]
        stored.append(kept)
    _unique(stored, "/blocks", "block_id")
    return stored


def _block(block: Json, kind: str, path: str) -> None:
    inner = f"{path}/elements"
    if kind == "section":
        _section(block, path)
    elif kind == "header":
        _text(block.get("text"), f"{path}/text", 150, plain=True)
    elif kind == "context":
        for element, where in _items(block.get("elements"), inner, 10):
            if _typed(element, where, ("image", "mrkdwn", "plain_text")) != "image":
                _text(element, where, 3000)
    elif kind == "actions":
        for element, where in _items(block.get("elements"), inner, 25):
            _element(element, where, {"button", "overflow", *_PICKERS})
        _unique(block["elements"], inner, "action_id")
    elif kind == "rich_text":
        for element, where in _items(block.get("elements"), inner):
            _rich(element, where, (*_RICH_RUNS, "rich_text_list"))
    elif kind == "markdown":
        _string(block.get("text"), f"{path}/text", MARKDOWN_LIMIT)
    elif kind == "image":
        _string(block.get("alt_text"), f"{path}/alt_text", 2000)
    elif kind == "input":
        _text(block.get("label"), f"{path}/label", 2000, plain=True)
        _element(block.get("element"), f"{path}/element", _INPUTS)
        if "hint" in block:
            _text(block["hint"], f"{path}/hint", 2000, plain=True)


def _section(block: Json, path: str) -> None:
    _need("text" in block or "fields" in block, path, "must have text or fields")
    if "text" in block:
        _text(block["text"], f"{path}/text", 3000)
    if "fields" in block:
        for field, where in _items(block["fields"], f"{path}/fields", 10):
            _text(field, where, 2000)
    if "accessory" in block:
        _element(block["accessory"], f"{path}/accessory", {"button", "image", "overflow", *_PICKERS})


def _element(element: Any, path: str, kinds: Collection[str]) -> None:
    kind = _typed(element, path, kinds)
    _optional_strings(element, path, action_id=255)
    if "placeholder" in element:
        _text(element["placeholder"], f"{path}/placeholder", 150, plain=True)
    if "confirm" in element:
        dialog = element["confirm"]
        _need(isinstance(dialog, dict), f"{path}/confirm", "must be an object")
        for part, limit in (("title", 100), ("text", 300), ("confirm", 30), ("deny", 30)):
            _text(dialog.get(part), f"{path}/confirm/{part}", limit, plain=part != "text")
    if kind == "button":
        _only(element, path, _BUTTON_FIELDS)
        _text(element.get("text"), f"{path}/text", 75, plain=True)
        _optional_strings(element, path, value=2000, url=3000, accessibility_label=75)
        _need(element.get("style", "primary") in ("primary", "danger"), f"{path}/style", "is not a style")
    elif kind == "overflow":
        _options(element, path, 5)
    elif kind in _OPTION_LIMITS:
        _options(element, path, _OPTION_LIMITS[kind])
    elif kind == "plain_text_input":
        for name in ("min_length", "max_length"):
            length = element.get(name, 0)
            _need(
                isinstance(length, int) and 0 <= length <= INPUT_LIMIT, f"{path}/{name}", f"must be 0 to {INPUT_LIMIT}"
            )
        _optional_strings(element, path, initial_value=element.get("max_length", INPUT_LIMIT))
    elif kind == "number_input":
        _need(isinstance(element.get("is_decimal_allowed"), bool), f"{path}/is_decimal_allowed", "must be a boolean")
        for name in ("initial_value", "min_value", "max_value"):
            number = element.get(name, "0")
            _need(
                isinstance(number, str) and NUMBER.fullmatch(number), f"{path}/{name}", "must be a number in a string"
            )


def _options(element: Json, path: str, limit: int) -> None:
    grouped = "option_groups" in element
    for group, inner in (
        _items(element["option_groups"], f"{path}/option_groups", 100) if grouped else [(element, path)]
    ):
        _need(isinstance(group, dict), inner, "must be an object")
        for option, where in _items(group.get("options"), f"{inner}/options", limit):
            _need(isinstance(option, dict), where, "must be an object")
            _text(option.get("text"), f"{where}/text", 75)
            _string(option.get("value"), f"{where}/value", 150)
    if "initial_option" in element:
        _need(element["initial_option"] in options_of(element), path, "initial_option is not an option")


def _rich(element: Any, path: str, kinds: Collection[str]) -> None:
    kind = _typed(element, path, kinds)
    for child, where in _items(element.get("elements"), f"{path}/elements"):
        if kind == "rich_text_list":
            _need(element.get("style") in ("bullet", "ordered"), f"{path}/style", "is not a list style")
            _rich(child, where, ["rich_text_section"])
        else:
            leaves = ("text", "link") if kind == "rich_text_preformatted" else _RICH_LEAVES
            required = _RICH_LEAVES[_typed(child, where, leaves)]
            style = child.get("style", {})
            flags = isinstance(style, dict) and all(isinstance(each, bool) for each in style.values())
            _need(flags, f"{where}/style", "must be an object of booleans")
            _only(style, f"{where}/style", _STYLES)
            expected = int if required == "timestamp" else str
            value = child.get(required)
            _need(value and isinstance(value, expected), f"{where}/{required}", "is missing or empty")


def _text(text: Any, path: str, limit: int, *, plain: bool = False) -> None:
    kind = _typed(text, path, ["plain_text"] if plain else ["plain_text", "mrkdwn"])
    _only(text, path, {"type", "text", "verbatim" if kind == "mrkdwn" else "emoji"})
    _string(text.get("text"), f"{path}/text", limit)
    if kind == "mrkdwn":
        _string(as_stored(text["text"]), f"{path}/text", limit)


def _string(value: Any, path: str, limit: int, least: int = 1) -> None:
    fits = isinstance(value, str) and least <= len(value) <= limit
    _need(fits, path, f"must be a string of {least} to {limit} characters")


def _optional_strings(node: Json, path: str, **limits: int) -> None:
    for name, limit in limits.items():
        if name in node:
            _string(node[name], f"{path}/{name}", limit, least=0)


def _items(value: Any, path: str, limit: int = 10_000, least: int = 1) -> list[tuple[Any, str]]:
    _need(isinstance(value, list) and least <= len(value) <= limit, path, f"must list {least} to {limit} items")
    return [(item, f"{path}/{index}") for index, item in enumerate(value)]


def _typed(node: Any, path: str, kinds: Collection[str]) -> str:
    kind = str(node.get("type")) if isinstance(node, dict) else ""
    if kind not in kinds:
        raise _invalid(path, f"must be an object of type {' or '.join(sorted(kinds))}")
    return kind


def _only(node: Json, path: str, allowed: set[str]) -> None:
    if unknown := node.keys() - allowed:
        raise _invalid(path, f"invalid additional property: {min(unknown)}")


def _unique(nodes: list[Json], path: str, key: str) -> None:
    ids = [node[key] for node in nodes if key in node]
    _need(len(ids) == len(set(ids)), path, f"{key} must be unique")


def _need(condition: object, path: str, problem: str) -> None:
    if not condition:
        raise _invalid(path, problem)


def _invalid(path: str, problem: str) -> SlackError:
    return SlackError("invalid_blocks", f"{problem} [json-pointer:{path}]")
