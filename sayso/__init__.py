"""Sayso: park a risky action until a person says yes or no in Slack."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.bot.bot import Bot
    from sayso.bot.turns.control import Stopped
    from sayso.bot.turns.turn import Turn
    from sayso.client import Client
    from sayso.gate.errors import Refused, SaysoError
    from sayso.gate.request import Decision, Denied, Request
    from sayso.local import open_gate

    guard = Client().guard

__all__ = [
    "Bot",
    "Client",
    "Decision",
    "Denied",
    "Refused",
    "Request",
    "SaysoError",
    "Stopped",
    "Turn",
    "guard",
    "open_gate",
]

# Each name's module. It is imported on first use, so that a client or a command does not spend time loading Bolt.
_HOMES = {
    "Bot": "bot.bot",
    "Client": "client",
    "Decision": "gate.request",
    "Denied": "gate.request",
    "Refused": "gate.errors",
    "Request": "gate.request",
    "SaysoError": "gate.errors",
    "Stopped": "bot.turns.control",
    "Turn": "bot.turns.turn",
    "open_gate": "local",
}


def __getattr__(name: str) -> object:
    if name == "guard":  # a new Client each time, so that it reads the current settings
        return import_module("sayso.client").Client().guard
    if name not in _HOMES:
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")
    return getattr(import_module(f"sayso.{_HOMES[name]}"), name)
