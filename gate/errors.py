"""Sayso's errors, grouped by what the caller should do about them."""


class SaysoError(Exception):
    """The base of Sayso's errors. The message says what went wrong and, if possible, how to fix it."""

    final = False  # trying again will not help
    retry_after_s: float = 0  # how long the other side asked us to wait


class SetupError(SaysoError):
    """A setting, token or database must be fixed before Sayso can start."""


class Refused(SaysoError, ValueError):
    """The input is wrong; sending it again will not help."""


class KeyInUse(Refused):
    """The idempotency key is already used for another action."""


class BadValue(Refused):
    """An edit cannot give this value to the argument `name`."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name[:200]} {self.problem}"


class UnknownRequest(SaysoError, LookupError):
    def __init__(self, id: str) -> None:
        super().__init__(f"There is no request with the id {id!r}.")


class Unavailable(SaysoError):
    """Something that Sayso needs is out of reach; it may work later."""


class StoreError(Unavailable):
    """The database could not be read or written."""


class Conflict(StoreError):
    """Another write changed the row first."""

    final = True
