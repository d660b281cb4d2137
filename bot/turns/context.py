"""What a turn has learned so far: the thread's history, who steered it, and how its requests ended."""

from collections.abc import Iterable, Sequence

from sayso.bot.chat import Message
from sayso.gate.asking import Ask, fingerprint
from sayso.gate.request import Decision, Request


class TurnContext:
    def __init__(self, requester: str, inherited: Sequence[Request]) -> None:
        self.history: list[Message] = []  # the agent sees this list as `turn.history`
        self.untold: list[str] = []  # requests that have ended badly since the agent last spoke
        self._requester = requester
        self._speakers = {person for each in inherited for person in each.steered_by}
        self._denials: dict[str, Decision] = {}  # by fingerprint
        self._expired_here: set[str] = set()

    @property
    def steered_by(self) -> tuple[str, ...]:
        """The people, other than the requester, whose messages or answers the agent has read."""
        return tuple(sorted(self._speakers - {self._requester}))

    def denial_of(self, ask: Ask) -> Decision | None:
        """A person's earlier no to the same action."""
        return self._denials.get(fingerprint(ask))

    def expired_here(self, id: str) -> bool:
        """Whether this request expired in the turn's own thread, which then already has a notice about it."""
        return id in self._expired_here

    def add_earlier_messages(self, messages: Sequence[Message]) -> None:
        self.history[:0] = messages

    def note_speakers(self, people: Iterable[str]) -> None:
        self._speakers.update(people)

    def note_decision(self, ask: Ask, decision: Decision, *, in_own_thread: bool) -> None:
        self._note_denial(ask, decision)
        if (decision.status, decision.cause) == ("denied", "person") and decision.by != self._requester:
            self.untold.append(decision.id)
        if decision.cause == "expired" and in_own_thread:
            self._expired_here.add(decision.id)
        if decision.status == "answered" and decision.by:
            self._speakers.add(decision.by)

    def note_action_ended(self, request: Request, result: str | None) -> None:
        """A queued action from this thread has ended. `result` is the text that the thread was shown."""
        if result:
            self.history.append(Message(result, user="", from_bot=True))
        self._note_denial(request, Decision.of(request, granted=False))

    def _note_denial(self, action: Ask | Request, decision: Decision) -> None:
        if decision.cause == "person" and decision.status == "denied":
            self._denials[fingerprint(action)] = decision
