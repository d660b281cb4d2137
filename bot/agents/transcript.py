"""A thread's stored conversation with a model. Its size is limited, and every tool call gets a result."""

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
# Not stored: every request has a copy of the instructions, which would use up the size limit.
_INSTRUCTIONS: Any = {"__all__": {"instructions"}}


@dataclass(slots=True)
class Transcript:
    messages: list[ModelMessage] = field(default_factory=list)
    # The results of the last response's calls, by id. A call that is still running has the result "unknown".
    journal: dict[str, ToolReturnPart] = field(default_factory=dict)
    batch: str = ""  # a random id for that response, because some models reuse call ids
    paused: bool = False

    @classmethod
    def load(cls, memory: object) -> Self:
        # Nothing is stored, or another kind of agent stored it.
        if not (isinstance(memory, dict) and "journal" in memory):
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
        """The messages, ready for a new prompt. Each open call gets its stored result, or "Not run"."""
        returns = [
            self.journal.get(call.tool_call_id)
            or ToolReturnPart(call.tool_name, _NOT_RUN, call.tool_call_id, outcome="interrupted")
            for call in self.open_calls
        ]
        return [*self.messages, ModelRequest(returns)] if returns else self.messages


def trimmed(messages: list[ModelMessage], most_bytes: int, *, keep_last_step: bool) -> list[ModelMessage]:
    """Drop the oldest steps to fit. It cuts only before a response, so a call is never split from its result."""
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
