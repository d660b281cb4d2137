"""What conditions are asked about, and how much work they may do on it."""

from dataclasses import dataclass
from typing import Any, NoReturn

# Work is counted in steps, not timed, so that the same ask always gets the same answer. A step is about a microsecond.
BUDGET = 200_000
CHARACTERS_PER_STEP = 2000  # when they are only copied or compared


@dataclass(frozen=True, slots=True)
class Undecided:
    """A condition could not be evaluated. `why` names the field and the cause, and never holds an argument's value."""

    why: str

    def __bool__(self) -> NoReturn:
        raise TypeError("An undecided condition is neither true nor false. Test for `Undecided` first.")


class Problem(Exception):
    """One part of a condition has no value. The message is fit for `Undecided.why`."""


class Facts:
    """One ask. All its conditions share it, and so share one budget. `args` holds JSON values and is never copied."""

    __slots__ = ("steps_left", "variables")

    def __init__(self, args: dict[str, Any], tool: str, client: str, requester: str | None) -> None:
        self.variables: dict[str, Any] = {"args": args, "tool": tool, "client": client}
        if requester is not None:
            self.variables["requester"] = requester
        self.steps_left = BUDGET

    def spend(self, steps: int, name: str) -> None:
        """Pay for work on `name` before doing it. Work that is refused leaves the budget to other conditions."""
        if steps > self.steps_left:
            raise Problem(f"checking {name} takes more work than one request is given")
        self.steps_left -= steps

    def scan(self, text: str, name: str, times: int = 1) -> None:
        """Pay for a pass over text that is, at worst, this many times slower than a copy."""
        self.spend(len(text) * times // CHARACTERS_PER_STEP, name)
