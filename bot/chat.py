"""All that the inbox and turns need from Slack. `bot/slack/chat.py` provides it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sayso.gate.events import Event
from sayso.gate.request import Request
from sayso.gate.routing.actions import Tell
from sayso.gate.routing.incoming import Incoming


@dataclass(frozen=True, slots=True)
class Message:
    """A message, as an agent sees it."""

    text: str
    user: str
    ts: str = ""
    from_bot: bool = False
    late_for: Request | None = None  # it is a yes or no that came after this request had ended

    def __str__(self) -> str:
        return self.text


class Chat(Protocol):
    # Saying things. A notice is posted once it is stored in the event log.

    def words(self, tells: Sequence[Tell]) -> str:
        """The text that tells a person these things."""

    def notice(
        self, channel: str, thread: str, text: str, *, to: str | None = None, naming: Request | None = None
    ) -> Event:
        """`naming` a request `to` someone asks them about it, so that their next yes counts."""

    async def say(self, channel: str, thread: str, markdown: str) -> None:
        """Post an agent's words, and wait a while for them to go out."""

    def whisper(self, channel: str, user: str, text: str) -> None:
        """Show a text to one person alone. Like a reaction, it is not stored, and may be lost."""

    def react(self, message: Incoming, emoji: str) -> None: ...

    def result_in_words(self, request: Request) -> str:
        """What the thread is told of a queued action's result, as plain text."""

    def endings_in_words(self, requests: Sequence[Request]) -> str | None:
        """A notice's text on requests that failed or were denied. None if there are none."""

    def link(self, message: Incoming) -> str: ...

    # Posts that are in flight

    def arriving(self, channel: str) -> list[Request]:
        """The requests whose cards people may see here before Sayso knows where they landed."""

    async def wait_for_posts(self, channel: str, thread: str | None) -> None:
        """Wait while a post that people may already see in this thread has yet to be recorded."""

    # Reading

    async def history(self, before: Incoming) -> list[Message]:
        """The thread's root and latest replies, oldest first. Empty if it cannot be read."""

    async def nobody_else_spoke(self, message: Incoming) -> bool:
        """Whether only its writer and Sayso have posted under the thread's root. False if it cannot be read."""

    async def is_in_huddle(self, message: Incoming) -> bool: ...

    async def with_names(self, text: str) -> str:
        """The text with its mentions of people and channels written as names."""
