"""What can go wrong, by what the caller should do about it."""


class SaysoError(Exception):
    """The message names the cause and, where there is one, the cure."""

    final = False  # trying again will not help
    retry_after_s: float = 0  # how long the other side asked us to wait


class SetupError(SaysoError):
    """A setting, token or database must be put right before Sayso can start."""


class Refused(SaysoError, ValueError):
    """The input is wrong; sending it again will not help."""


class KeyInUse(Refused):
    """The idempotency key already stands for another action."""


class UnknownRequest(SaysoError, LookupError):
    def __init__(self, id: str) -> None:
        super().__init__(f"There is no request with the id {id!r}.")


class Unavailable(SaysoError):
    """Something that Sayso needs is out of reach; it may work later."""


class StoreError(Unavailable):
    """The database could not be read or written."""


class Conflict(StoreError):
    """A guarded write found that another write had come first."""

    final = True
