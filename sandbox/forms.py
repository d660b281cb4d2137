"""The state that a submitted modal reports, and the errors that it may be given."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from .reading import options_of
from .validation import INPUT_LIMIT, NUMBER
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
        if key == "value" and value not in (None, ""):
            value = str(value)  # Slack reports a number as text too
            if problem := _problem(element, value):
                raise ValueError(f"{block['label']['text']} {problem}")
        if not value and not block.get("optional"):
            raise ValueError(f"{block['label']['text']} is required")
        if value and id in values and key == "selected_option":
            value = _option(element, value)
        elif value and id in values and key == "selected_options":
            value = [_option(element, each) for each in value]
        empty: list[str] | None = [] if key.endswith("s") else None
        state[id] = {element.get("action_id", "auto"): {"type": element["type"], key: value or empty}}
    return {"values": state}


def errors_of(blocks: list[Json], errors: Any) -> dict[str, str]:
    """Slack has nowhere to show an error that names no input."""
    inputs = [block["block_id"] for block in blocks if block["type"] == "input"]
    if not isinstance(errors, dict) or not all(id in inputs and isinstance(errors[id], str) for id in errors):
        raise ValueError(f"The app's errors must be strings under the block ids {inputs}, not {errors!r}")
    return errors


def _problem(element: Json, typed: str) -> str | None:
    if element["type"] == "number_input":
        return _number_problem(element, typed)
    least, most = element.get("min_length", 0), element.get("max_length", INPUT_LIMIT)
    if not least <= len(typed) <= most:
        return f"must have {least} to {most} characters"
    return "takes one line" if "\n" in typed and not element.get("multiline") else None


def _number_problem(element: Json, typed: str) -> str | None:
    if not NUMBER.fullmatch(typed):
        return "must be a number"
    if "." in typed and not element["is_decimal_allowed"]:
        return "must be a whole number"
    if Decimal(typed) < Decimal(element.get("min_value", typed)):
        return f"must be at least {element['min_value']}"
    if Decimal(typed) > Decimal(element.get("max_value", typed)):
        return f"must be at most {element['max_value']}"
    return None


def _option(element: Json, wanted: str) -> Json:
    for option in options_of(element):
        if wanted in (option["value"], option["text"]["text"]):
            return dict(option)
    raise ValueError(f"{wanted!r} is not one of the options")
