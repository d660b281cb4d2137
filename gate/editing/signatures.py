"""Edits to a Python function's arguments: the schema that they must meet, and the objects that they stand for."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time
from typing import Annotated, Any, get_type_hints

import msgspec

from sayso.gate.arguments import expand_arguments
from sayso.gate.errors import Refused

_SCALARS = (str, int, float, bool)
_CONTAINERS = (list, tuple, set, frozenset, dict)
_UNSUPPORTED = (TypeError, ValueError, NameError, NotImplementedError)


class Editable:
    """The parameters of one function that an approver may change."""

    def __init__(self, function: Callable[..., Any], names: Sequence[str]) -> None:
        self.names = (names,) if isinstance(names, str) else tuple(names)
        self._function = inspect.unwrap(function)
        self._parameters = inspect.signature(function).parameters if names else {}

    def check_names(self) -> None:
        if not any(each.kind is each.VAR_KEYWORD for each in self._parameters.values()):
            if unknown := set(self.names) - set(self._parameters):
                raise Refused(f"`editable` names {', '.join(sorted(unknown))}, which the function does not take.")

    def defaults(self) -> dict[str, Any]:
        """Those that are JSON values already. An argument must be on the card to be edited."""
        given = {name: each.default for name, each in self._parameters.items() if name in self.names}
        return {name: value for name, value in given.items() if value is None or type(value) in _SCALARS}

    def options(self, arguments: Mapping[str, Any], shown: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
        """The options of one ask. A value that cannot be rebuilt from JSON, such as bytes, is not editable."""
        names = [name for name in self.names if self._can_restore(name, arguments[name], shown[name])]
        return {**given, "editable": names, "schema": given.get("schema") or self.schema(arguments)}

    def restored(self, arguments: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """Each change as the kind of object that it replaces. Raises `Refused`."""
        return {name: self._restore(name, arguments[name], value) for name, value in changes.items()}

    def schema(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """It covers each argument whose annotation, or else whose value, has a type that JSON Schema can describe."""
        names = [name for name in self.names if name in arguments]
        kinds = [self._kind(name, arguments[name]) for name in names]
        schemas, definitions = msgspec.json.schema_components(map(_with_format, kinds), schema_hook=_schema_of)
        return {"properties": dict(zip(names, schemas, strict=True)), "$defs": definitions}

    def _restore(self, name: str, old: object, new: object) -> object:
        if type(old) in _SCALARS:
            return new
        try:
            restored = msgspec.convert(new, self._kind(name, old), str_keys=True, dec_hook=_build)
        except _UNSUPPORTED:
            raise Refused(f"The edited value of `{name}` does not fit its type.") from None
        shown = expand_arguments({name: restored})[name]
        if isinstance(restored, set | frozenset) and isinstance(new, list):
            new = sorted(new, key=repr)
        if isinstance(new, list | dict) and shown != new:  # such as a field that was dropped, or filled in
            raise Refused(f"The edited value of `{name}` would not be exactly what the card showed.")
        return restored

    def _can_restore(self, name: str, value: object, shown: object) -> bool:
        try:
            restored = self._restore(name, value, shown)
        except Refused:
            return False
        return type(value) in _SCALARS or (type(restored) is type(value) and restored == value)

    def _kind(self, name: str, value: object) -> Any:
        is_plain = value is None or type(value) in (*_SCALARS, *_CONTAINERS)
        for kind in (self._annotation(name) if is_plain else None, _kind_of(value)):
            if kind is not None:
                with suppress(*_UNSUPPORTED):
                    msgspec.json.schema(kind, schema_hook=_schema_of)
                    return kind
        return Any

    def _annotation(self, name: str) -> Any:
        """One at a time, because another parameter's may name something that only a type checker imports."""
        parameter = self._parameters.get(name)
        if parameter is None or parameter.annotation is parameter.empty or parameter.kind.name.startswith("VAR"):
            return None
        holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
        with suppress(*_UNSUPPORTED, AttributeError, SyntaxError):
            return get_type_hints(holder, getattr(self._function, "__globals__", {}), {}, include_extras=True)[name]
        return None


def _kind_of(value: Any) -> Any:
    kind: Any = type(value)
    if value is None or kind is dict:
        return Any
    if kind not in _CONTAINERS:
        return kind
    kinds = {type(each) for each in value}
    item = kinds.pop() if len(kinds) == 1 else Any
    return kind[item, ...] if kind is tuple else kind[item]


def _with_format(kind: Any) -> Any:
    """msgspec gives these a format only if they must have a time zone."""
    name = "date-time" if kind in (datetime, datetime | None) else "time" if kind in (time, time | None) else None
    return Annotated[kind, msgspec.Meta(extra_json_schema={"format": name})] if name else kind


def _schema_of(kind: type) -> dict[str, Any]:
    if isinstance(kind, type) and issubclass(kind, os.PathLike):
        return {"type": "string"}
    if hasattr(kind, "model_validate"):  # pydantic
        return {"type": "object"}
    raise NotImplementedError


def _build(kind: Any, value: object) -> object:
    return kind(value) if issubclass(kind, os.PathLike) else kind.model_validate(value)
