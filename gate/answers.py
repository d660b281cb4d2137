"""What the gate needs to know of answers that are on their way to it."""

from typing import Protocol

from sayso.gate.request import Request


class Answers(Protocol):
    """Answers reach the gate with a delay. It must not start or expire a request while one is on its way."""

    may_lag: bool

    def is_caught_up(self, request: Request) -> bool:
        """Whether everything that was said about the request is known to have reached the gate."""

    async def wait_until_caught_up(self, request: Request) -> bool:
        """False if that takes too long."""

    def is_grant_caught_up(self, granting: Request) -> bool:
        """Whether everything that may end its grant is known to have reached the gate."""

    async def wait_until_grant_caught_up(self, granting: Request) -> None:
        """Try once to catch up. The caller sets the time limit."""

    async def read_before_expiry(self, request: Request, noticed: float) -> bool:
        """Look for missed answers. False if it could not. `noticed` is the deadline, on the event loop's clock."""

    def note_gap(self) -> None:
        """This process has been suspended, so answers to any request may have been missed."""


class DirectAnswers:
    """For the gate alone, whose caller passes each answer straight to `decide`."""

    may_lag = False

    def is_caught_up(self, request: Request) -> bool:
        return True

    async def wait_until_caught_up(self, request: Request) -> bool:
        return True

    def is_grant_caught_up(self, granting: Request) -> bool:
        return True

    async def wait_until_grant_caught_up(self, granting: Request) -> None:
        pass

    async def read_before_expiry(self, request: Request, noticed: float) -> bool:
        return True

    def note_gap(self) -> None:
        pass
