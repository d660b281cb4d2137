"""What the bot expects of an agent."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from sayso.bot.turns.turn import Turn

Agent = Callable[[Turn], Awaitable[str | None]]


class Resumable(ABC):
    """An agent that can continue a turn after a restart.

    A request that it asks with a `key` stays open. After the restart, it asks with the same key to wait for it again.
    """

    @abstractmethod
    async def __call__(self, turn: Turn) -> str | None: ...

    @abstractmethod
    async def can_resume(self, turn: Turn) -> bool:
        """Whether the agent stored enough to continue this turn."""

    def was_paused(self, turn: Turn) -> bool:
        """Whether the turn was paused before the restart. Called after `can_resume`."""
        return False

    def on_pause(self, turn: Turn, paused: bool) -> None:  # noqa: B027 (optional)
        """Called when the turn is paused or unpaused, so that the agent can store that."""
