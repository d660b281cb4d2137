"""Finds the requests that have a copy of their card in a DM. Each is given as if that copy were its card."""

from sayso.bot.inbox.conversations import is_direct
from sayso.gate.gate import Gate
from sayso.gate.policy.votes import pick_choice
from sayso.gate.reach import seen_in
from sayso.gate.replies import Reading
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.storage.store import SqlStore


async def copied_to(gate: Gate, store: SqlStore, channel: str, card: str | None) -> list[Request]:
    """The one whose copy is this message or, with None, those that have yet to start and the latest others."""
    if not is_direct(channel):
        return []
    found = {
        each.id: each for each in (*gate.unstarted(channel=channel, thread=card), *await store.copied_to(channel, card))
    }
    return [seen for each in found.values() if (seen := seen_in(each, channel)).shown_copy]


def may_be_about(copy: Request, message: Incoming, reading: Reading) -> bool:
    """A copy comes unasked. Its question must not take the next thing that its reader says to the agent."""
    if copy.question is None or message.thread == copy.thread or reading.kind != "other":
        return True
    return copy.code in message.text.upper() or bool(copy.choices and pick_choice(copy, message.text))
