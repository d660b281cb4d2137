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
    attached_kib: int = _size(10_240, "The large attachment.")
    rules: int = _size(10_000, "Rules, in `many_rules`.")
    grants: int = _size(10_000, "Live grants, in `many_grants`.")
    pending: int = _size(10_000, "Requests that wait for one person, in `many_pending`.")
    line_kib: int = _size(240, "A shell line, in `long_lines`. As JSON, arguments are at most 256 KiB.")
    owed: int = _size(100_000, "Webhooks that are owed, in `many_webhooks`.")
    connections: int = _size(32, "Connections that carry chatter.")
    parked: int = _size(100_000, "Parked requests.")
    idle_s: float = _size(5.0, "How long to watch parked requests idle.")
    expiry_s: float = _size(180.0, "The longest that their expiry is watched.")
    summary_s: float = _size(11.0, "How long a further summary is waited for, in `support`.")
    copied: int = _size(10_000, "Requests that `copy-database` copies.")
    closed: int = _size(1_000_000, "Closed requests in the `history` store.")
    labelled: Path | None = field(default=None, metadata={"help": "A TSV file of labelled replies, for `reading`."})
    latency_s: float = _size(0.15, "For `limits`, as are the options below: what Slack adds to each call.")
    burst: int = _size(500, "Asks in one burst.")
    abandoned: int = _size(1500, "Asks by the agent that dies.")
    lease_s: float = _size(10.0, "That agent's lease, of at least a second.")
    threads: int = _size(300, "Threads that wait through a refresh or a restart.")
    expiring: int = _size(200, "Requests that expire together.")
    lead_s: float = _size(20.0, "The time allowed for asking those, before their deadline.")
    redrawn: int = _size(100, "Cards that are redrawn while one is clicked.")
    members: int = _size(50_000, "Members of the large workspace.")
    channels: int = _size(5000, "Its channels.")
    quiet_s: float = _size(8.0, "A count of calls is final after this long without one.")
    give_up_s: float = _size(30.0, "The longest that one thing is waited for.")
    stagger_s: float = _size(3.0, "Between the starts of situations, so that they do not compete for the processor.")
    situations: tuple[str, ...] = ()  # all, if empty
