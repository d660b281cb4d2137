"""What a page of a channel's history shows of a thread, and what follows from that.

A page only lets a read be skipped. No answer is taken from it, so an old page cannot undo a newer vote. It counts only
if it began after the gap or the deadline, and a sign of a lost event since the gap voids it for that thread.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from sayso.bot.priority import Priority
from sayso.gate.request import Request
from sayso.gate.routing.incoming import moment


@dataclass(frozen=True, slots=True)
class Root:
    """A thread's first message. It shows nothing of an edit to a reply, or of a reaction to one."""

    ts: str
    starts_thread: bool
    latest_reply: datetime | None
    has_answering_reaction: bool

    def proves_untouched(self, request: Request) -> bool:
        """Whether this is the request's card, with no answer to find and none that may have been taken back."""
        shows_something = self.starts_thread or self.has_answering_reaction
        return request.card == self.ts and not (shows_something or request.votes or request.holds)

    def suggests_answer(self, request: Request) -> bool:
        """Only a guess, to choose which thread is read first."""
        replied = self.latest_reply is not None and self.latest_reply > moment(request.card or self.ts)
        return replied or (self.has_answering_reaction and request.card == self.ts)


# Gives the roots of a channel's threads, from pages fetched after the call. It may leave out any of them.
Survey = Callable[[str, Collection[str], Priority], Awaitable[Mapping[str, Root]]]
