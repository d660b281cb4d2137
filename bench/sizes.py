"""Every size is an option, so that sizes nobody has tuned for can be tried."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def _size(default: float, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Sizes:
    rounds: int = _size(3, "Rounds of a rate, a restart or a command. The median is shown.")
    seconds: float = _size(1.0, "The length of one round of a rate.")
    askers: int = _size(100, "Askers at once.")
    samples: int = _size(200, "Replies to time.")
    turns: int = _size(1000, "Turns parked beside the timed replies.")
    actions: int = _size(200, "Actions queued in one thread.")
    card_kib: int = _size(200, "The large card's arguments.")
    connections: int = _size(32, "Connections that carry chatter.")
    parked: int = _size(100_000, "Parked requests.")
    idle_s: float = _size(5.0, "How long to watch parked requests idle.")
    expiry_s: float = _size(180.0, "The longest that their expiry is watched.")
    copied: int = _size(10_000, "Requests that `copy-database` copies.")
    closed: int = _size(1_000_000, "Closed requests in the `history` store.")
    labelled: Path | None = field(default=None, metadata={"help": "A TSV file of labelled replies, for `reading`."})
