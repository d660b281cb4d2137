"""Edits to a model's tool call: what an approver may change, and what the model is told."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from sayso.gate.arguments import freeze_schema
from sayso.gate.asking import Name, Options
from sayso.gate.errors import Refused

_MOST_EDITABLE = 50


def edit_options(schema: dict[str, Any], args: dict[str, Any]) -> Options:
    """Every argument that the tool's schema describes is editable. An odd schema must not stop the call."""
    with suppress(Refused, msgspec.ValidationError):
        freeze_schema(schema)
        described = msgspec.convert(schema.get("properties", {}), dict[Name, Any])
        return {"editable": [name for name in args if name in described][:_MOST_EDITABLE], "schema": schema}
    return {}


def describe_changes(changes: dict[str, Any]) -> str:
    return (
        f"An approver changed these arguments before approving the call: {json.dumps(changes, ensure_ascii=False)}."
        " They replace yours. Do not call again to make up the difference."
    )
