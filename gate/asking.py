"""`ask`, `approved` and `question`, written once for the gate, the bot, a turn and the client."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields, is_dataclass
from datetime import timedelta
from typing import Annotated, Any, TypedDict, Unpack

import msgspec
from msgspec import Meta, Struct

from sayso.gate.durations import LONGEST_S, SHORTEST_S, parse_duration
from sayso.gate.errors import Refused
from sayso.gate.request import Decision, Denied

MAX_ARGS_BYTES = 256 * 1024
MAX_ARGS_DEPTH = 32
MAX_TEXT = 4000
MAX_REPLY = 40_000  # the longest message that Slack carries

Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$(?!\n)")]
Names = Annotated[tuple[Name, ...], Meta(max_length=50)]
Choice = Annotated[str, Meta(min_length=1, max_length=75)]


class Ask(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An action to approve (`tool` and `args`) or a `question` to answer."""

    tool: Name | None = None
    args: dict[str, Any] = {}
    summary: Annotated[str, Meta(max_length=MAX_TEXT)] = ""
    question: Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)] | None = None
    choices: Annotated[tuple[Choice, ...], Meta(max_length=20)] = ()
    channel: Name | None = None
    thread: Name | None = None
    meeting: Name | None = None
    requester: Name | None = None
    timeout_s: Annotated[float, Meta(ge=SHORTEST_S, le=LONGEST_S)] | None = None
    approvers: Names | None = None
    exclude: Names = ()
    quorum: Annotated[int, Meta(ge=1, le=50)] | None = None
    auto_approvable: bool = False
    key: Name | None = None
    lease_s: Annotated[float, Meta(ge=1, le=3600)] | None = None

    def __post_init__(self) -> None:
        if self.tool is None and self.question is None:
            raise Refused("Give a `tool` to approve or a `question` to answer.")
        if self.choices and self.question is None:
            raise Refused("`choices` need a `question`.")
        if self.question is not None and (self.quorum or 1) > 1:
            raise Refused("A question takes one answer, so it cannot have a `quorum`.")
        if self.choices and len({choice.strip().casefold() for choice in self.choices} - {""}) < len(self.choices):
            raise Refused("`choices` must differ from each other, and none may be blank.")


class Options(TypedDict, total=False):
    summary: str | None
    channel: str | None
    thread: str | None
    meeting: str | None
    requester: str | None
    timeout: float | timedelta | str | None
    approvers: Sequence[str] | None
    exclude: Sequence[str] | None
    quorum: int | None
    auto_approvable: bool
    key: str | None


def make_ask(options: Options, **action: Any) -> Ask:
    """Check what a Python caller passed against the model that also checks HTTP bodies."""
    given = {name: value for name, value in {**options, **action}.items() if value is not None}
    for name in ("approvers", "exclude"):
        if isinstance(given.get(name), str):
            given[name] = [given[name]]
    if "timeout" in given:
        given["timeout_s"] = _seconds(given.pop("timeout"))
    try:
        plain = msgspec.to_builtins(given, str_keys=True, enc_hook=_plain)
        msgspec.json.encode(plain)  # finds text that cannot be stored
        return msgspec.convert(plain, Ask)
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.ValidationError, TypeError, ValueError) as error:
        raise Refused(f"Cannot ask this: {error}".replace("`$.", "`")) from None


def _seconds(timeout: object) -> object:
    if isinstance(timeout, str):
        return parse_duration(timeout)
    return timeout.total_seconds() if isinstance(timeout, timedelta) else timeout


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a card cannot show a value of type {type(value).__name__}; pass JSON values")


def laid_open(value: Any, depth: int = 0) -> Any:
    """A function's argument with every field of its objects, even those that they hide when serialised."""
    if depth > MAX_ARGS_DEPTH:
        raise _too_deep()
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value))  # base64 would hide what it says
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(type(value), "model_fields"):  # pydantic
        value = dict(value)
    if isinstance(value, Mapping):
        return {key: laid_open(item, depth + 1) for key, item in value.items()}
    return [laid_open(item, depth + 1) for item in value] if isinstance(value, list | tuple) else value


def freeze_args(args: dict[str, Any]) -> str:
    _check_values(args.values(), MAX_ARGS_DEPTH)
    if len(frozen := msgspec.json.encode(args)) > MAX_ARGS_BYTES:
        raise Refused(f"The arguments are over {MAX_ARGS_BYTES // 1024} KiB, too much for anyone to review.")
    return frozen.decode()


def _check_values(values: Iterable[Any], levels_left: int) -> None:
    if not levels_left:
        raise _too_deep()
    for value in values:
        if isinstance(value, (dict, list, tuple)):
            _check_values(value.values() if isinstance(value, dict) else value, levels_left - 1)
        elif isinstance(value, float) and not math.isfinite(value):  # it would be shown as null
            raise Refused(f"The arguments are not JSON, which has no number {value}.")


def _too_deep() -> Refused:
    return Refused(f"The arguments are nested more than {MAX_ARGS_DEPTH} levels deep.")


class Asker(ABC):
    @abstractmethod
    async def _ask(self, ask: Ask, *, reports: bool = False) -> Decision: ...

    @abstractmethod
    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """Put an approved action's result on its card. `ok=None` means that it was interrupted."""

    async def ask(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Decision:
        """Park until the action is decided. Leaving the wait, in any way, withdraws the request."""
        return await self._ask(make_ask(options, tool=tool, args=args))

    async def question(self, text: str, choices: Sequence[str] | None = None, **options: Unpack[Options]) -> Decision:
        """Park until someone answers. The decision is false, with no `answer`, if nobody does."""
        return await self._ask(make_ask(options, question=text, choices=choices))

    @asynccontextmanager
    async def approved(
        self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> AsyncIterator[Decision]:
        """Run the block only after a yes, and report how it went. Raises `Denied` otherwise."""
        decision = await self._ask(make_ask(options, tool=tool, args=args), reports=True)
        if not decision:
            raise Denied(decision)
        try:
            yield decision
        except BaseException as error:
            # Only the type: an exception's text is not written for a channel's eyes.
            await self.report(decision.id, False if isinstance(error, Exception) else None, type(error).__name__)
            raise
        await self.report(decision.id, True)
