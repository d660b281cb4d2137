"""The client of a command, which asks once and may find afterwards that it must not act."""

from sayso.client import Client
from sayso.errand import Errand
from sayso.gate.asking import Ask


class OneRequest(Client):
    def _errand(self, ask: Ask) -> Errand:
        self._latest = super()._errand(ask)
        return self._latest

    async def hand_back(self) -> None:
        """Let the approval go unused, so that the card says that nothing ran."""
        await self._see_through(self._latest.withdraw())
