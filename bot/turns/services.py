"""The parts of the server that all turns share."""

from dataclasses import dataclass

from sayso.bot.chat import Chat
from sayso.bot.limits import Limits
from sayso.bot.turns.registry import Registry
from sayso.gate.gate import Gate
from sayso.storage.store import SqlStore


@dataclass(frozen=True, slots=True)
class TurnServices:
    store: SqlStore
    gate: Gate
    registry: Registry
    chat: Chat
    limits: Limits
