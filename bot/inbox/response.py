"""All that the bot says and stores about one message. Its writer gets one reply at most."""

from dataclasses import dataclass, field

from sayso.bot.slack.messages import notices
from sayso.gate.events import Event
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.table import Tell, ToAgent
from sayso.storage.driver import Statement


@dataclass(slots=True)
class Response:
    texts: list[str] = field(default_factory=list)
    audited: list[Event] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    changed: bool = False  # it decided or stopped something
    explained: bool = False  # the writer knows why the agent has yet to read it
    naming: Request | None = None  # the reply asks whether this is meant, so that their next yes counts
    to_agent: ToAgent | None = None

    def tell(self, tell: Tell) -> None:
        self.texts.append(notices.telling(tell))
        if tell.topic == "all" or (tell.topic in ("which", "hint") and len(tell.requests) == 1):
            self.naming = tell.requests[-1]

    def events(self, message: Incoming) -> list[Event]:
        reply = [notices.reply(message, "\n".join(self.texts), self.naming)] if self.texts else []
        return [*self.audited, *reply]
