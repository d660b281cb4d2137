"""Where Slack may hold messages that never arrived, and what must not go ahead until those places are read."""

from collections.abc import Callable, Iterable

from sayso.bot.inbox.conversations import Conversation, conversations, is_placed
from sayso.gate.request import Request


class Unread:
    def __init__(self, on_missed: Callable[[Conversation], None]) -> None:
        """`on_missed` is told of each conversation in which a read that has already begun is not enough."""
        self._on_missed = on_missed
        # By request: where it may have an answer that never arrived. Until those are read, it does not go ahead.
        self._blocked: dict[str, set[Conversation]] = {}
        # Where a `revoke` may have been missed. Only a read that works lets a grant be used there again.
        self._for_grants: set[Conversation] = set()
        # Where a running turn's `stop` may have been missed. A rule starts nothing for that turn until it is read.
        self._for_turns: set[Conversation] = set()
        self.sweep = Sweep()

    # What may have been missed

    def after_gap(
        self,
        places: Iterable[tuple[Conversation, Request]],
        granting: Iterable[Request],
        turns: Iterable[Conversation],
    ) -> None:
        """Each conversation to read with a request there, the live grants, and where turns run."""
        self._for_grants.clear()
        self._for_turns.clear()
        self.missed(granting)
        for where in turns:
            self.missed_for_turns(where)
            self.sweep.add(where)
        for where, request in places:
            self.sweep.add(where, closed=None if request.unstarted else request)
            if request.unstarted:
                self._blocked.setdefault(request.id, set()).add(where)
                self._for_grants.add(where)  # its yes may give one
            self._on_missed(where)

    def missed(self, requests: Iterable[Request]) -> None:
        """An answer to these may have gone by, so their threads are read before anything newer acts there."""
        for request in requests:
            if needs_no_person_in_a_turn(request):
                self.missed_for_turns(conversations(request)[0])
            blocks = request.unstarted and (is_placed(request) or request.status == "pending")
            bears_on_a_grant = request.card or request.grant or request.under_grants
            for where in conversations(request) if blocks or request.grant or request.under_grants else ():
                if blocks:
                    self._blocked.setdefault(request.id, set()).add(where)
                if bears_on_a_grant:
                    self._for_grants.add(where)
                self.sweep.note_activity(where)
                self._on_missed(where)

    def missed_for_turns(self, where: Conversation) -> None:
        self._for_turns.add(where)
        self._on_missed(where)

    # What that holds up

    def blocks(self, id: str, where: Conversation | None = None) -> bool:
        places = self._blocked.get(id, ())
        return where in places if where else bool(places)

    def for_grants(self, where: Conversation) -> bool:
        return where in self._for_grants

    def for_turns(self, where: Conversation) -> bool:
        return where in self._for_turns

    def holds_up(self, request: Request) -> bool:
        """Whether a no, a `stop` or a `revoke` that would stop this request may be unread."""
        if is_placed(request) and request.id in self._blocked:
            return True
        if needs_no_person_in_a_turn(request) and not self._for_turns.isdisjoint(conversations(request)):
            return True
        return bool(request.under_grants) and not self._for_grants.isdisjoint(conversations(request))

    # What has been read

    def unblock(self, id: str) -> None:
        self._blocked.pop(id, None)

    def note_read(self, where: Conversation, requests: list[Request], *, refused: bool = False) -> None:
        """Even a refusal unblocks the requests: a bot that may never read must still take approvals."""
        for request in requests:
            may_yet_land_here = not is_placed(request) and where == conversations(request)[-1]
            if (places := self._blocked.get(request.id)) and not may_yet_land_here:
                places.discard(where)
                if not places:
                    del self._blocked[request.id]
        self._for_turns.discard(where)
        if not refused:
            self._for_grants.discard(where)
            self.sweep.remove(where)

    def skip_read(self, where: Conversation, requests: list[Request]) -> None:
        """A survey showed nothing to find here. That is void if anything has happened here since the gap."""
        if self.sweep.is_still(where) and where not in self._for_turns:
            self.note_read(where, requests)


class Sweep:
    """The conversations that have not been read since a start or a reconnect. They are read in the background."""

    def __init__(self) -> None:
        self._closed: dict[Conversation, dict[str, Request]] = {}  # with each, those whose answers still need a reply
        self._still: set[Conversation] = set()  # nothing has happened here since, so a survey can stand in for a read
        self.is_running = False

    def __contains__(self, where: Conversation) -> bool:
        return where in self._closed

    def left(self) -> list[Conversation]:
        return list(self._closed)

    def closed_at(self, where: Conversation) -> list[Request]:
        return list(self._closed.get(where, {}).values())

    def is_still(self, where: Conversation) -> bool:
        return where in self._still

    def add(self, where: Conversation, closed: Request | None = None) -> None:
        self._closed.setdefault(where, {}).update({closed.id: closed} if closed else {})

    def remove(self, where: Conversation) -> None:
        self._closed.pop(where, None)

    def begin(self, busy: Iterable[Conversation]) -> None:
        self._still, self.is_running = self._closed.keys() - busy, True

    def note_activity(self, where: Conversation) -> None:
        self._still.discard(where)

    def end(self) -> None:
        """Each conversation has been skipped, read or tried once."""
        self._still.clear()
        self.is_running = False

    def give_up(self) -> None:
        """A blocked request is still read before it goes ahead."""
        self._closed.clear()


def needs_no_person_in_a_turn(request: Request) -> bool:
    """Then a `stop` from before it was asked matters too: that would have ended its turn."""
    return request.from_turn and request.cardless and bool(conversations(request))
