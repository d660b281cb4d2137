"""Reads and checks the new value of an argument. It keeps the type of the value that it replaces."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from sayso.gate.errors import BadValue, Refused
from sayso.gate.masking import MASK, shown_args
from sayso.gate.request import Request

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?[0-9]+")
_MOST_DIGITS = 100
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_STRAIGHT = str.maketrans("“”„", '"""')
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: 'a JSON list, as in ["a", "b"]',
    dict: 'a JSON object, as in {"a": 1}',
}


class NoChange(Refused):
    """The edit asks for what is there already."""


def read_values(request: Request, typed: Mapping[str, str]) -> dict[str, Any]:
    """What a person means by these texts, by argument. Raises `Refused`."""
    args, values = request.args, {}
    for written, text in typed.items():
        alike = [each for each in request.editable if each.casefold() == written.casefold()]
        name = alike[0] if len(alike) == 1 and written not in args else written
        _check_name(request, name)
        if name in values:
            raise BadValue(name, "is given twice.")
        values[name] = _read(name, text, args[name], _types(request, name))
    return values


def changed_values(request: Request, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of these JSON values that differ from the request's. Raises `Refused`."""
    args, changed = request.args, {}
    for name, value in values.items():
        _check_name(request, name)
        value = _with_type(name, value, args[name], _types(request, name))
        if json.dumps(value) != json.dumps(args[name]):
            if MASK in json.dumps(value) and MASK not in json.dumps(args[name]):
                raise BadValue(name, f"has {MASK} in it, which only stands for a hidden value. Give the whole value.")
            changed[name] = value
    if not changed:
        raise NoChange("Those are the values that it has already.")
    return changed


def describe(before: Request, after: Request, longest: int = 200) -> list[str]:
    """A line for each argument that differs, with its secrets masked."""

    def brief(value: object) -> str:
        text = json.dumps(value, ensure_ascii=False)
        return text if len(text) <= longest else text[: longest - 1] + "…"

    was, now = before.args, after.args
    old, new = shown_args(before), shown_args(after)
    names = (name for name in after.editable if json.dumps(was[name]) != json.dumps(now[name]))
    return [
        f"{name if name.isidentifier() else brief(name)}: {brief(old[name])} → {brief(new[name])}" for name in names
    ]


def _check_name(request: Request, name: str) -> None:
    if not request.editable:
        raise Refused("Its asker has not made it editable.")
    if name not in request.editable:
        raise BadValue(name, f"cannot be edited. You can edit: {', '.join(request.editable)}.")


def _types(request: Request, name: str) -> set[str]:
    """The JSON types that the schema names for this argument. They tell apart what its value cannot."""
    properties = json.loads(request.schema_json or "{}").get("properties")
    schema = properties.get(name) if isinstance(properties, dict) else None
    options = schema.get("anyOf") if isinstance(schema, dict) else None
    schemas = [schema, *(options if isinstance(options, list) else ())]
    named = (each.get("type") for each in schemas if isinstance(each, dict))
    return {str(kind) for each in named if each for kind in (each if isinstance(each, list) else [each])}


def _read(name: str, text: str, old: object, types: set[str]) -> object:
    word = text.strip()
    if isinstance(old, str) or (old is None and types - {"null"} == {"string"}):
        return text
    if word.lower() == "null" and "null" in types:
        return None
    if isinstance(old, bool):
        return _TRUTH.get(word.lower(), text)
    if isinstance(old, int | float):
        return _number(name, word.replace("−", "-"))
    for attempt in (word, word.translate(_STRAIGHT)):
        try:
            return msgspec.json.decode(attempt)
        except (ValueError, RecursionError):
            continue
    return text


def _number(name: str, word: str) -> int | float:
    if len(word) > _MOST_DIGITS:
        raise BadValue(name, f"must have at most {_MOST_DIGITS} digits.")
    if not _NUMBER.fullmatch(word):
        # `1,000` is a thousand in some countries, and one in others.
        how = "with no commas, and a dot before any decimals" if "," in word else "in digits, with no currency or unit"
        raise BadValue(name, f"must be a number, {how}.")
    return int(word) if _WHOLE.fullmatch(word) else float(word)


def _with_type(name: str, value: object, old: object, types: set[str]) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        raise BadValue(name, "must be a finite number.")
    if old is None or type(value) is type(old) or (value is None and "null" in types):
        return value
    if isinstance(old, float) and type(value) is int and abs(value) <= 2**53:
        return float(value)
    if type(old) is int and isinstance(value, float):
        if value.is_integer() and abs(value) <= 2**53:
            return int(value)
        if "number" in types:
            return value
    raise BadValue(name, f"must be {_KINDS[type(old)]}.")
