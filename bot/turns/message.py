"""A message, as an agent sees it."""

from dataclasses import dataclass

from sayso.gate.request import Request


@dataclass(frozen=True, slots=True)
class Message:
    text: str
    user: str
    ts: str = ""
    from_bot: bool = False
    late_for: Request | None = None  # it is a yes or no that came after this request had ended

    def __str__(self) -> str:
        return self.text
