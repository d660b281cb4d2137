"""Reads what the client sends. It refuses a message that the server might read differently, as a hidden tool call."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NoReturn, TypeGuard

from sayso.gate.errors import Refused

Json = dict[str, Any]
Id = str | int

CALL = "tools/call"
LONGEST_LINE = 128 * 2**20
PARSE_ERROR, INVALID_REQUEST, NOT_RUN = -32700, -32600, -32050
CONNECTION_CLOSED, TIMED_OUT = -32000, -32001

_FIELDS = ("jsonrpc", "id", "method", "params", "result", "error")
_ROUND_FIELDS = {"requestState", "inputResponses"}
_CALL_FIELDS = {"name", "arguments", "_meta", "task", *_ROUND_FIELDS}
_FLOAT_DIGITS = 17
# Some servers also end a line at these. Each replacement means the same in JSON.
_LINE_ENDS = {"\r": " ", "\x85": r"\u0085", "\u2028": r"\u2028", "\u2029": r"\u2029"}


class _Rounded(float):
    """A number that a float cannot hold."""


class _Repeats(dict[str, Any]):
    """An object that had a key twice."""


@dataclass(frozen=True)
class Call:
    id: Id
    params: Json

    @classmethod
    def read(cls, id: Id, params: object) -> "Call":
        if not (isinstance(params, dict) and isinstance(params.get("name"), str) and params["name"]):
            raise Refused("A tool call needs the tool's `name`.")
        if unknown := params.keys() - _CALL_FIELDS:
            raise Refused(f"The call has a field {min(unknown)[:80]!r}, which an approver would not see.")
        for name in ("arguments", "_meta"):
            if not isinstance(params.get(name), dict | None):
                raise Refused(f"The call's `{name}` must be an object.")
        _check_exact(params)
        return cls(id, params)

    @property
    def tool(self) -> str:
        return str(self.params["name"])

    @property
    def arguments(self) -> Json:
        return self.params.get("arguments") or {}

    @property
    def meta(self) -> Json:
        return self.params.get("_meta") or {}

    @property
    def continues(self) -> bool:
        """Whether it is a later round of a call whose server asked for input."""
        return any(self.params.get(name) is not None for name in _ROUND_FIELDS)

    @cached_property
    def fingerprint(self) -> str:
        return json.dumps([self.tool, self.arguments], sort_keys=True)

    def line(self, changes: Json) -> bytes:
        """Written anew from the values that the card showed, so that the server can read nothing else in it."""
        params = self.params | {"arguments": self.arguments | changes} if changes else self.params
        return encode(id=self.id, method=CALL, params=params)

    def refusal(self, text: str) -> bytes:
        if self.params.get("task") is not None:  # its client can read only a task or an error
            return error(self.id, NOT_RUN, text)
        return encode(id=self.id, result={"content": [text_block(text)], "isError": True, "resultType": "complete"})


def parse(line: bytes) -> list[tuple[object, bytes]]:
    """Each message in the line, with the line to send for it. A batch is taken apart. Raises `Refused`."""
    try:
        text = line.decode("utf-8-sig").strip(" \t\r\n")
        found = _DECODER.decode(text) if text else []
        if isinstance(found, list):
            return [(each, json.dumps(each, allow_nan=False).encode() + b"\n") for each in found]
    except (ValueError, RecursionError) as problem:
        raise Refused(f"This line is not JSON in UTF-8 ({str(problem)[:200]}).") from None
    for end, same in _LINE_ENDS.items():
        text = text.replace(end, same)
    return [(found, text.encode() + b"\n")]


def checked(message: object) -> Json:
    """Raises `Refused` unless every server would agree on whether this is a tool call."""
    if not isinstance(message, dict):
        raise Refused("A message must be a JSON object.")
    if isinstance(message, _Repeats):
        raise Refused("The message has a field twice.")
    if odd := [key for key in message if key not in _FIELDS and _letters(key) in _FIELDS]:
        raise Refused(f"Write the field {odd[0][:80]!r} as {_letters(odd[0])!r}.")
    if "method" in message:
        if not isinstance(method := message["method"], str):
            raise Refused("The `method` must be text.")
        if method != CALL and _letters(method.partition("\0")[0]) == _letters(CALL):
            raise Refused(f"Write the method {method[:80]!r} as {CALL!r}.")
        if ("id" in message or method == CALL) and not is_id(message.get("id")):
            raise Refused("A request needs an `id` that is text or a whole number.")
    return message


def check_names(arguments: Iterable[str], declared: Iterable[str]) -> None:
    """Servers written in Go or .NET ignore the case of a name. They could read another value than a rule did."""
    exact = set(declared)
    known = {name.casefold(): name for name in exact}
    for name in arguments:
        if name not in exact and (other := known.setdefault(name.casefold(), name)) != name:
            raise Refused(f"The argument {name[:80]!r} differs from {other[:80]!r} only in case. Use one spelling.")


def is_id(value: object) -> TypeGuard[Id]:
    return type(value) in (str, int)


def part(value: object, *path: str) -> Json:
    """The object at this path, or an empty one."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def encode(**fields: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode() + b"\n"


def error(id: Id | None, code: int, text: str) -> bytes:
    return encode(id=id, error={"code": code, "message": text})


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", name).casefold())


def _check_exact(params: Json) -> None:
    values: list[object] = [params]
    while values:
        value = values.pop()
        if isinstance(value, _Repeats):
            raise Refused("The call has a field twice, so it is not clear which value counts.")
        if isinstance(value, _Rounded):
            raise Refused("The call has a number that a card would have to round. Send it as text.")
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)


def _object(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    return found if len(found) == len(pairs) else _Repeats(found)


def _fraction(text: str) -> float:
    number, digits = float(text), re.split("[eE]", text)[0].replace(".", "").strip("-0")
    if not digits:
        return number
    in_range = 1e-307 < abs(number) < float("inf")
    return number if in_range and (len(digits) <= _FLOAT_DIGITS or Decimal(text) == number) else _Rounded(number)


def _constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_fraction, parse_constant=_constant)
