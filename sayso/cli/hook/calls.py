"""Reads what a coding agent sends to its hook."""

from typing import Any, TypeVar

import msgspec

from sayso.gate.errors import Refused

T = TypeVar("T")
BASH_TOOLS = ("Bash", "run_shell_command")


class Input(msgspec.Struct, kw_only=True):
    hook_event_name: str
    session_id: str = ""
    agent_id: str | None = None  # of a subagent


class Call(Input, kw_only=True):
    tool_name: str
    tool_input: Any
    tool_use_id: str | None = None
    cwd: str = ""
    # Only after the tool has run:
    tool_response: Any = None
    error: Any = None
    is_interrupt: Any = False

    @property
    def args(self) -> dict[str, Any]:
        return self.tool_input if isinstance(self.tool_input, dict) else {"input": self.tool_input}


def read_input(data: bytes) -> Input:
    return _read(data, Input, "an event")


def read_call(data: bytes) -> Call:
    return _read(data, Call, "a tool call")


def _read(data: bytes, shape: type[T], name: str) -> T:
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(f"The hook's input is not {name} in UTF-8 JSON ({error}).") from None
