"""Encodes an action's arguments. It refuses any that a card could not show exactly."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import msgspec

from sayso.gate.errors import Refused

MAX_ARGS_BYTES = 256 * 1024
MAX_ARGS_DEPTH = 32

_TOO_LARGE = f"The arguments are over {MAX_ARGS_BYTES // 1024} KiB, too much for anyone to review."
_AS_THEY_ARE = {str, int, bool, type(None)}


def expand_arguments(
    args: object, *, other: Callable[[Any], object] | None = None, bytes_allowed: bool = True
) -> dict[str, Any]:
    """The arguments as JSON values, with every field of their objects, even those that a serialiser would hide.

    `other` converts a value of a type that is not known here. Raises `Refused`.
    """
    if not isinstance(expanded := _Expansion(other, bytes_allowed).expand(args, 0), dict):
        raise Refused(f"`args` must be a mapping of names to values, not a {type(args).__name__}.")
    return expanded


class _Expansion:
    """One walk over the arguments. As closures, its methods would leave a reference cycle behind each ask."""

    def __init__(self, other: Callable[[Any], object] | None, bytes_allowed: bool) -> None:
        self._other, self._bytes_allowed = other, bytes_allowed
        self._room = MAX_ARGS_BYTES  # counted in values, so that shared references cannot make the walk endless

    def expand(self, value: Any, depth: int) -> Any:
        self._room -= 1
        if self._room < 0:
            raise Refused(_TOO_LARGE)
        if type(value) in _AS_THEY_ARE:
            return value
        if isinstance(value, str) and not isinstance(value, Enum):
            return "".join(value)  # a subclass, as plain text
        if isinstance(value, float):
            return float(value)
        if isinstance(value, bytes | bytearray | memoryview):
            if not self._bytes_allowed:
                raise Refused("These arguments are stored as JSON, which has no bytes. Pass text.")
            return repr(bytes(value))  # base64 would hide what it says
        if depth >= MAX_ARGS_DEPTH and isinstance(value, Mapping | list | tuple | set | frozenset):
            raise Refused(f"The arguments are nested more than {MAX_ARGS_DEPTH} levels deep.")
        if isinstance(value, Mapping):
            return self._mapping(value, depth + 1)
        if isinstance(value, list | tuple):
            return [self.expand(item, depth + 1) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((self.expand(item, depth + 1) for item in value), key=repr)
        return self.expand(_simpler(value, self._other), depth)

    def _mapping(self, mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        expanded = {}
        for key, item in mapping.items():
            name = key if type(key) is str else _key_name(self.expand(key, depth))
            if name in expanded:
                raise Refused(f"Two keys in the arguments would both be shown as {name[:80]!r}. Make them differ.")
            expanded[name] = self.expand(item, depth)
        return expanded


def freeze_args(args: dict[str, Any]) -> str:
    """The JSON to store, for arguments that `expand_arguments` gave or that were read from JSON."""
    if len(frozen := msgspec.json.encode(args)) > MAX_ARGS_BYTES:
        raise Refused(_TOO_LARGE)
    if b"null" in frozen:  # which is also how msgspec writes NaN and infinity
        try:
            json.dumps(args, allow_nan=False)
        except ValueError:
            raise Refused("The arguments are not JSON, which has no NaN or infinity.") from None
    return frozen.decode()


def freeze_schema(schema: dict[str, Any]) -> str:
    try:
        return freeze_args(expand_arguments(schema))
    except Refused:
        limits = f"at most {MAX_ARGS_BYTES // 1024} KiB and {MAX_ARGS_DEPTH} levels"
        raise Refused(f"`schema` must be JSON of {limits}.") from None


def _key_name(key: object) -> str:
    if isinstance(key, list | dict):
        raise Refused("A key in the arguments is a tuple or an object, which a card cannot show. Use text keys.")
    return key if isinstance(key, str) else json.dumps(key)


def _simpler(value: Any, other: Callable[[Any], object] | None) -> object:
    """Convert an object by one level, to something closer to JSON."""
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    if hasattr(kind, "model_fields"):  # pydantic
        return dict(value)
    if not hasattr(kind, "get_secret_value"):  # pydantic's secrets serialise as stars, whatever they hold
        try:
            if type(simpler := (other or msgspec.to_builtins)(value)) is not kind:  # dates, decimals and UUIDs
                return simpler
        except (TypeError, ValueError):
            pass
    raise Refused(f"A card cannot show a value of type {kind.__name__}. Pass JSON values.")
