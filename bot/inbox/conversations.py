"""A conversation is the place in which an answer counts: one thread of a channel, or the whole of a DM."""

from typing import NamedTuple

from sayso.gate.gate import Gate
from sayso.gate.request import Request


def is_direct(channel: str) -> bool:
    return channel.startswith("D")


class Conversation(NamedTuple):
    channel: str
    thread: str | None  # None for a whole DM

    def pending(self, gate: Gate) -> list[Request]:
        """The requests that a message here may answer."""
        return gate.pending(channel=self.channel, thread=self.thread)

    def unstarted(self, gate: Gate) -> list[Request]:
        """The requests that a no or a `stop` here may keep from running."""
        return gate.unstarted(channel=self.channel, thread=self.thread)

    def granting(self, gate: Gate) -> list[Request]:
        """The requests whose grants a message here may end."""
        return gate.granting(channel=self.channel, thread=self.thread)

    def at_stake(self, gate: Gate) -> list[Request]:
        """The requests for which a missed message here would matter."""
        return list({each.id: each for each in (*self.unstarted(gate), *self.granting(gate))}.values())


def conversation(channel: str, thread: str | None) -> Conversation:
    return Conversation(channel, None if is_direct(channel) else thread)


def conversations(request: Request) -> list[Conversation]:
    """Where someone may say no to it, or `stop`. Its card's comes last."""
    threads = (*((each.channel, None) for each in request.copies), *request.threads)
    places = reversed(dict.fromkeys(conversation(channel, thread) for channel, thread in reversed(threads) if channel))
    # Outside a thread or a DM, only a card would give it a conversation.
    return [each for each in places if each.thread or is_direct(each.channel) or not request.cardless]


def is_placed(request: Request) -> bool:
    """Whether all its conversations are known. A card that is yet to land may start another."""
    return request.card is not None or request.cardless
