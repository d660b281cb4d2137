"""What has yet to be posted in one channel, and what goes next. Order is kept within each thread."""

import math
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from sayso.bot.priority import Priority
from sayso.bot.slack.messages.fair_queue import Claim, FairQueue
from sayso.gate.events import Event
from sayso.gate.request import Request

_REPLIES = ("line", "agent")
# These share the channel with cards, as if they were one asker.
_CALLS_TO_ACT = ("copy", "reminder", "escalation", "result")
_SHARED = ("expiry", "ending")  # one notice tells of all those of a kind that wait in a thread
_CARDS_AHEAD_OF_A_REPLY = 2  # with more, hurrying the reply would hurry a whole burst of cards
_MOST_REPLIES_IN_A_ROW = 3  # while cards wait


@dataclass(slots=True, eq=False)
class _Thread:
    key: str
    # By `seq`. A plain dict takes longer to find its first item with each one that is removed.
    events: OrderedDict[int, Event] = field(default_factory=OrderedDict)
    claims: OrderedDict[int, Claim] = field(default_factory=OrderedDict)
    shared: dict[int, Event] = field(default_factory=dict)
    replies: int = 0
    posting: int = 0  # events that were taken, and are not yet done
    claimed: Claim | None = None  # what stands for it in the fair queue


class Outbox:
    def __init__(self) -> None:
        self._threads: dict[str, _Thread] = {}
        self._thread_of: dict[int, _Thread] = {}  # by `seq`
        self._cards: OrderedDict[str, Event] = OrderedDict()  # by request
        # The threads that may post now. Each is in one of these three.
        self._replies: OrderedDict[str, _Thread] = OrderedDict()
        self._fair = FairQueue()
        self._housekeeping: OrderedDict[str, _Thread] = OrderedDict()
        self._replied: deque[str] = deque(maxlen=_MOST_REPLIES_IN_A_ROW)  # the threads that went ahead of the next card

    def __len__(self) -> int:
        return len(self._thread_of)

    @property
    def oldest_card(self) -> Event | None:
        return next(iter(self._cards.values()), None)

    def cards(self) -> Iterator[tuple[Claim, Event]]:
        """The cards that have not been taken."""
        for event in self._cards.values():
            if claim := self._thread_of[event.seq].claims.get(event.seq):
                yield claim, event

    def add(self, event: Event, request: Request | None) -> None:
        """`request` is what a card is for, if that is unfinished."""
        key = self._key(event, request)
        thread = self._thread_of[event.seq] = self._threads.setdefault(key, _Thread(key))
        thread.events[event.seq] = event
        if event.is_card and event.request:
            self._cards[event.request] = event
            thread.claims[event.seq] = _claim(event, request)
        elif event.topic in _CALLS_TO_ACT:
            thread.claims[event.seq] = Claim(math.inf, event.seq, "")
        elif event.topic in _REPLIES:
            thread.replies += 1
        elif event.topic in _SHARED:
            thread.shared[event.seq] = event
        self._list(thread)

    def priority(self) -> Priority | None:
        """That of the next post. None if every thread is waiting for a post that it has begun."""
        if self._replies:
            return Priority.PERSON
        return Priority.CARD if self._fair else Priority.HOUSEKEEPING if self._housekeeping else None

    def priority_of(self, event: Event) -> Priority:
        """For an event that has not been taken. It is that of the most urgent thing in its thread."""
        thread = self._thread_of[event.seq]
        if thread.key in self._replies:
            return Priority.PERSON
        return Priority.CARD if thread.claims else Priority.HOUSEKEEPING

    def next(self) -> Event | None:
        """The event to `take` next. No thread goes ahead of cards twice, or a talkative agent would shut them out."""
        reply = next(iter(self._replies.values()), None)
        goes_ahead = reply and reply.key not in self._replied and len(self._replied) < _MOST_REPLIES_IN_A_ROW
        thread = (None if goes_ahead else self._next_claimed()) or reply
        if thread and thread is reply:
            self._replied.append(thread.key)
        thread = thread or next(iter(self._housekeeping.values()), None)
        return next(iter(thread.events.values())) if thread else None

    def take(self, event: Event) -> str | None:
        """Its thread waits until it is `done`. Gives the asker to `charge` if it is posted."""
        thread = self._thread_of[event.seq]
        del thread.events[event.seq]
        thread.shared.pop(event.seq, None)
        thread.replies -= event.topic in _REPLIES
        thread.posting += 1
        self._list(thread)
        return claim.asker if (claim := thread.claims.pop(event.seq, None)) else None

    def sharing(self, notice: Event) -> list[Event]:
        """The others of its kind that wait in its thread, and can share its message."""
        waiting = self._thread_of[notice.seq].shared.values()
        return [each for each in waiting if (each.topic, each.thread) == (notice.topic, notice.thread)]

    def charge(self, asker: str) -> None:
        self._fair.charge(asker)
        self._replied.clear()

    def done(self, event: Event) -> None:
        thread = self._thread_of.pop(event.seq)
        thread.posting -= 1
        if event.request and self._cards.get(event.request) is event:  # an edit may have added its next card
            del self._cards[event.request]
        if not (thread.events or thread.posting):
            del self._threads[thread.key]
        self._list(thread)

    def _key(self, event: Event, request: Request | None) -> str:
        """A thread that has no root yet goes by its name, or by the card that will start it."""
        if card := self._cards.get(event.request or ""):
            return self._thread_of[card.seq].key
        if request and request.thread_name:
            name = repr((request.client, request.thread_name))
            if event.thread is None or name in self._threads:
                return name
        return event.thread or str(event.seq)

    def _list(self, thread: _Thread) -> None:
        """Put the thread in the line that fits the most urgent thing in it."""
        is_ready = bool(thread.events) and not thread.posting
        has_reply = is_ready and thread.replies > 0 and len(thread.claims) <= _CARDS_AHEAD_OF_A_REPLY
        claim = next(iter(thread.claims.values()), None) if is_ready and not has_reply else None
        if claim and claim is not thread.claimed:
            self._fair.push(claim)
        thread.claimed = claim
        for line, belongs in (self._replies, has_reply), (self._housekeeping, is_ready and not (has_reply or claim)):
            if belongs:
                line[thread.key] = thread
            else:
                line.pop(thread.key, None)

    def _next_claimed(self) -> _Thread | None:
        while self._fair:
            claim = self._fair.pop()
            if (thread := self._thread_of.get(claim.seq)) and thread.claimed is claim:
                return thread
        return None


def _claim(asked: Event, request: Request | None) -> Claim:
    """An asker is a turn, or else an API token and the person for whom it asks."""
    asker = repr((request and request.origin) or (asked.via, asked.by))
    deadline = request.expires_at if request and request.status == "pending" else None
    return Claim(deadline.timestamp() if deadline else math.inf, asked.seq, asker)
