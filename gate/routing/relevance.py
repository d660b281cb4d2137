"""Which typed messages are worth storing. Most of what is said in a workspace is not, and is never routed."""

from typing import Literal

from sayso.gate.replies import Reading, coded_answer
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import is_reason

Relevance = Literal["store", "drop", "store if known"]  # known: its thread has had a card or a turn


def relevance(message: Incoming, reading: Reading, live: list[Request], *, has_turn: bool, huddle: bool) -> Relevance:
    """A filter only: in doubt, it stores. A test checks that `route` would ignore everything that it drops."""
    if message.direct or message.mention or message.below:
        return "store"
    if message.top_level:
        return "store" if reading.verdict and reading.codes else "drop"
    if any(each.question is not None for each in live):
        return "store"
    if reading.kind != "other" or reading.halts or is_reason(message.text) or coded_answer(message.text):
        return "store" if live or has_turn else "store if known"
    return "store" if has_turn and not (huddle or message.to_other) else "drop"
