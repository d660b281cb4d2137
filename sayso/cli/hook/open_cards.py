"""Remembers which cards a session has yet to settle. Each hook call is a new process, so it uses files.

A file's name is the whole record, and holds no part of the tool's input.
"""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from sayso.cli.hook.calls import BASH_TOOLS, Call, Input
from sayso.cli.hook.hosts import Host

_KEPT_S = 8 * 24 * 3600  # longer than any hook waits


class OpenCard(NamedTuple):
    session: str
    agent: str
    call: str
    event: str
    id: str

    def forget(self) -> None:
        with suppress(OSError):
            (_folder() / ".".join(self)).unlink()


def remember(host: Host, call: Call, id: str) -> OpenCard:
    """If this cannot be saved, the call is still gated, and its card gets no result."""
    card = OpenCard(*_owner(host, call), _digest(call.tool_use_id or _action(call)), call.hook_event_name, id)
    with suppress(OSError):
        _folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        (_folder() / ".".join(card)).touch()
        for path in _folder().iterdir():  # an agent that is killed settles nothing
            if path.stat().st_mtime < time.time() - _KEPT_S:
                path.unlink()
    return card


def of_session(host: Host, said: Input) -> list[OpenCard]:
    """Oldest first."""
    names = (path.name.split(".") for path in _folder().glob(f"{_owner(host, said)[0]}.*"))
    return sorted((OpenCard(*name) for name in names if len(name) == len(OpenCard._fields)), key=lambda card: card.id)


def of_agent(host: Host, said: Input) -> list[OpenCard]:
    """A subagent may still be working when its parent's turn ends."""
    return [card for card in of_session(host, said) if card.agent == _owner(host, said)[1]]


def of_call(host: Host, call: Call) -> list[OpenCard]:
    """Some events give the call's id. For the rest, the call is known by what it does."""
    names = _digest(call.tool_use_id), _digest(_action(call))
    return [card for card in of_agent(host, call) if card.call in names]


def _folder() -> Path:
    return platformdirs.user_state_path("sayso") / "open-cards"


def _owner(host: Host, said: Input) -> tuple[str, str]:
    return _digest([host.name, said.session_id]), _digest(said.agent_id)


def _action(call: Call) -> object:
    return call.tool_name, call.args.get("command") if call.tool_name in BASH_TOOLS else call.args


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
