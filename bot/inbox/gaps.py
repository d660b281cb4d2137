"""Where something may have been said that Sayso did not hear."""

from collections.abc import Awaitable, Callable
from typing import Literal

from sayso.bot.inbox.conversations import Conversation, conversations
from sayso.gate.gate import Gate
from sayso.gate.request import Request

Outcome = Literal["read", "failed", "refused"]  # failed for now, or refused for good
# Reads what was said since these requests' cards into the inbox.
Read = Callable[[Conversation, list[Request]], Awaitable[Outcome]]


class Gaps:
    def __init__(self, gate: Gate) -> None:
        self.due: set[Conversation] = set()  # to be read before their next message acts
        # By request: where it may have an unseen answer. Until those are read, it is neither approved nor started.
        self.unread: dict[str, set[Conversation]] = {}
        # Not read since a start or a reconnect. With each, the closed requests there whose threads still matter.
        self.behind: dict[Conversation, dict[str, Request]] = {}
        self._gate = gate
        self._reading: dict[Conversation, bool] = {}  # whether that read began after all that was missed

    def is_reading(self, where: Conversation) -> bool:
        return where in self._reading

    def reopen(self, where: Conversation) -> None:
        """Something was missed just now, so a read that is under way does not count."""
        self.due.add(where)
        if where in self._reading:
            self._reading[where] = False

    def fall_behind(self, where: Conversation, request: Request) -> None:
        """Anything may have been said under this request's card."""
        self.reopen(where)
        closed = self.behind.setdefault(where, {})
        if request.unstarted:
            self.unread.setdefault(request.id, set()).add(where)
        else:
            closed[request.id] = request

    def due_if_unread(self, where: Conversation) -> None:
        if self.unread and where not in self._reading:
            if any(where in self.unread.get(each.id, ()) for each in where.unstarted(self._gate)):
                self.due.add(where)

    async def fill(self, where: Conversation, read: Read) -> bool:
        """Read a conversation that is due. False if Slack would not show it."""
        self.due.remove(where)
        requests = [*self.behind.get(where, {}).values(), *where.unstarted(self._gate)]
        self._reading[where] = True
        try:
            outcome = await read(where, requests)
        finally:
            covers_all = self._reading.pop(where)
        if covers_all and outcome != "failed":  # a bot that may never read must still take approvals
            for request in requests:
                if request.card or where != conversations(request)[-1]:  # or its card may yet turn out to be here
                    self._mark_read(request.id, where)
        if covers_all and outcome == "read":
            self.behind.pop(where, None)
        return outcome == "read"

    def _mark_read(self, id: str, where: Conversation) -> None:
        if (places := self.unread.get(id)) is not None:
            places.discard(where)
            if not places:
                del self.unread[id]
