"""What a reply says."""

from dataclasses import dataclass
from typing import Literal

from sayso.gate.request import Verdict


@dataclass(frozen=True, slots=True)
class Reading:
    kind: Literal["yes", "agreement", "acknowledgement", "no", "objection", "control", "other"]
    codes: tuple[str, ...] = ()
    all: bool = False
    reason: str | None = None
    control: str | None = None
    length: str = ""  # what `extend` was given
    mentioned: tuple[str, ...] = ()  # codes in the reason, which the no is not for
    note: str | None = None
    grant_s: float | None = None  # the length in `yes for 30m`
    wants_grant: bool = False  # it decides nothing, but its writer seems to want a grant
    edit: str | None = None  # what follows `edit` and its code
    halts: bool = False  # it opens with a word such as `wait`, and is not a control word
    cancels: bool = False  # it is only `cancel`, or the like

    @property
    def verdict(self) -> Verdict | None:
        return "yes" if self.kind == "yes" else "no" if self.kind == "no" else None

    @property
    def stops(self) -> bool:
        return self.kind == "no" or self.control in ("stop", "revoke")
