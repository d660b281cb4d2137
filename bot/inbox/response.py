"""All that the bot says and stores about one message. Its writer gets one reply at most."""

from dataclasses import dataclass, field, replace

from sayso.bot.chat import Chat
from sayso.gate.events import Event
from sayso.gate.reach import seen_in
from sayso.gate.routing.actions import Tell, ToAgent
from sayso.gate.routing.incoming import Incoming
from sayso.storage.driver import Statement


@dataclass(slots=True)
class Response:
    tells: list[Tell] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)  # for the audit trail, or notices to someone else
    statements: list[Statement] = field(default_factory=list)
    changed: bool = False  # it decided or stopped something
    explained: bool = False  # the writer knows why the agent has yet to read it
    to_agent: ToAgent | None = None

    def add(self, other: "Response") -> None:
        self.tells += other.tells
        self.events += other.events
        self.statements += other.statements
        self.changed |= other.changed

    def with_reply(self, message: Incoming, chat: Chat) -> list[Event]:
        if not self.tells:
            return self.events
        named = next((tell.requests[-1] for tell in self.tells if tell.names_a_request), None)
        tells = [replace(t, requests=tuple(seen_in(each, message.channel) for each in t.requests)) for t in self.tells]
        reply = chat.notice(message.channel, message.thread, chat.words(tells), to=message.user, naming=named)
        return [*self.events, reply]
