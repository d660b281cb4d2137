"""A thread's conversation with a model, as it is stored: bounded, and with no tool call left unanswered."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

log = logging.getLogger("sayso")

_NOT_RUN = "Not run: the turn was stopped or cut off first."
_DROPPED = "(The earlier part of this conversation was dropped to save space.)"
# Every request carries a copy, which would crowd out the conversation. Each run makes them afresh.
_INSTRUCTIONS: Any = {"__all__": {"instructions"}}


@dataclass(slots=True)
class Transcript:
    messages: list[ModelMessage] = field(default_factory=list)
    # What is known of the last response's calls, by id. One that has begun says that its result is unknown.
    journal: dict[str, ToolReturnPart] = field(default_factory=dict)
    batch: str = ""  # tells those calls from earlier ones, since some models reuse ids
    paused: bool = False

    @classmethod
    def load(cls, memory: object) -> Self:
        if not (isinstance(memory, dict) and "journal" in memory):  # nothing yet, or another agent's
            return cls()
        try:
            messages = ModelMessagesTypeAdapter.validate_python(memory["messages"])
            [returns] = ModelMessagesTypeAdapter.validate_python(memory["journal"])
            journal = {part.tool_call_id: part for part in returns.parts if isinstance(part, ToolReturnPart)}
            return cls(messages, journal, memory["batch"], memory["paused"])
        except (LookupError, ValueError) as error:
            log.error("A thread's stored history cannot be read, so it starts afresh (%s)", type(error).__name__)
            return cls()

    def dump(self) -> dict[str, Any]:
        return {
            "messages": ModelMessagesTypeAdapter.dump_python(self.messages, mode="json", exclude=_INSTRUCTIONS),
            "journal": ModelMessagesTypeAdapter.dump_python([ModelRequest([*self.journal.values()])], mode="json"),
            "batch": self.batch,
            "paused": self.paused,
        }

    def advance(self, messages: Sequence[ModelMessage]) -> None:
        self.messages, self.journal, self.batch = list(messages), {}, secrets.token_hex(8)

    @property
    def open_calls(self) -> list[ToolCallPart]:
        last = self.messages[-1] if self.messages else None
        return last.tool_calls if isinstance(last, ModelResponse) else []

    def settled(self) -> list[ModelMessage]:
        """The messages, ready for a new prompt: calls that a turn left open get what is known of them."""
        returns = [
            self.journal.get(call.tool_call_id)
            or ToolReturnPart(call.tool_name, _NOT_RUN, call.tool_call_id, outcome="interrupted")
            for call in self.open_calls
        ]
        return [*self.messages, ModelRequest(returns)] if returns else self.messages


def trimmed(messages: list[ModelMessage], most_bytes: int, *, keep_last_step: bool) -> list[ModelMessage]:
    """Drops the oldest steps. A cut falls only before a response, so a call and its result stay or go together."""
    starts = [index for index, message in enumerate(messages) if isinstance(message, ModelResponse)]
    fits, size = len(messages), 0
    while fits and (size := size + _size(messages[fits - 1])) <= most_bytes:
        fits -= 1
    if not fits or (keep_last_step and not starts):
        return messages
    cut = next((index for index in starts if index >= fits), starts[-1] if keep_last_step else len(messages))
    dropped = [part for message in messages[:cut] for part in message.parts]
    system = [part for part in dropped if isinstance(part, SystemPromptPart)]
    task = [part for part in dropped if isinstance(part, UserPromptPart)][-1:] if cut < len(messages) else []
    return [ModelRequest([*system, UserPromptPart(_DROPPED), *task]), *messages[cut:]]


def _size(message: ModelMessage) -> int:
    return len(ModelMessagesTypeAdapter.dump_json([message], exclude=_INSTRUCTIONS))
