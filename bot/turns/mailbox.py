"""The messages in one thread that its agent has not read yet."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sayso.bot.chat import Chat, Message
from sayso.bot.limits import Limits
from sayso.bot.turns.thread_store import ThreadStore
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming

WAITING, PICKED_UP = "inbox_tray", "eyes"


class Unread(NamedTuple):
    message: Incoming
    late_for: Request | None  # the request that it answers too late


class Mailbox:
    def __init__(self, chat: Chat, store: ThreadStore, limits: Limits) -> None:
        self._chat, self._store, self._limits = chat, store, limits
        self._unread: deque[Unread] = deque()
        self._taken: list[Incoming] = []

    @property
    def taken(self) -> Sequence[Incoming]:
        """The messages that the current turn has taken."""
        return self._taken

    def put(self, message: Incoming, late_for: Request | None) -> bool:
        """Returns False if the mailbox is full."""
        if len(self._unread) >= self._limits.mailbox:
            return False
        self._unread.append(Unread(message, late_for))
        self._chat.react(message, WAITING)
        return True

    def take(self) -> list[Message]:
        """Give the current turn its unread messages, up to its limit."""
        count = min(len(self._unread), self._limits.absorbed - len(self._taken))
        taken = [self._unread.popleft() for _ in range(count)]
        for message, _ in taken:
            self._taken.append(message)
            self._chat.react(message, PICKED_UP)
        if taken:
            self._store.close_soon([message for message, _ in taken])
        return [Message(message.text, message.user, message.ts, late_for=late_for) for message, late_for in taken]

    def take_for_next_turn(self) -> Unread | None:
        """Remove the oldest message, which starts the next turn. That turn's limit counts from zero."""
        self._taken = []
        return self._unread.popleft() if self._unread else None

    def drop(self, unwanted: Callable[[Incoming], bool]) -> list[Incoming]:
        """Remove the unwanted messages, and return them."""
        dropped = [message for message, _ in self._unread if unwanted(message)]
        self._unread = deque(each for each in self._unread if not unwanted(each.message))
        return dropped
