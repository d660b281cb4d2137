"""The state that a submitted modal reports."""

from collections.abc import Mapping
from typing import Any

from .wire import Json

# The key under which each kind of element reports its value; `initial_<rest>` holds its default.
_PICKED = {
    "static_select": "selected_option",
    "radio_buttons": "selected_option",
    "multi_static_select": "selected_options",
    "checkboxes": "selected_options",
    "users_select": "selected_user",
    "multi_users_select": "selected_users",
    "channels_select": "selected_channel",
    "multi_channels_select": "selected_channels",
    "conversations_select": "selected_conversation",
    "multi_conversations_select": "selected_conversations",
    "datepicker": "selected_date",
    "timepicker": "selected_time",
}


def state_of(blocks: list[Json], values: Mapping[str, Any]) -> Json:
    """Raises ValueError for what Slack's own client would not let a person submit."""
    inputs = {block["block_id"]: block for block in blocks if block["type"] == "input"}
    if unknown := values.keys() - inputs.keys():
        raise ValueError(f"The modal has no input {min(unknown)!r}; it has {list(inputs)}")
    state = {}
    for id, block in inputs.items():
        element = block["element"]
        key = _PICKED.get(element["type"], "value")
        value = values[id] if id in values else element.get(f"initial_{key.removeprefix('selected_')}")
        if not value and not block.get("optional"):
            raise ValueError(f"{block['label']['text']} is required")
        if value and id in values and key == "selected_option":
            value = _option(element, value)
        elif value and id in values and key == "selected_options":
            value = [_option(element, each) for each in value]
        empty: list[str] | None = [] if key.endswith("s") else None
        state[id] = {element.get("action_id", "auto"): {"type": element["type"], key: value or empty}}
    return {"values": state}


def _option(element: Json, wanted: str) -> Json:
    for group in element.get("option_groups", [element]):
        for option in group["options"]:
            if wanted in (option["value"], option["text"]["text"]):
                return dict(option)
    raise ValueError(f"{wanted!r} is not one of the options")
