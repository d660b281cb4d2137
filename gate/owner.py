"""Several waits in this process that end together, such as a turn's."""

from dataclasses import dataclass, field

from sayso.gate.request import Act


@dataclass(slots=True, eq=False)
class Owner:
    """Anyone may read it. Only the gate changes it."""

    requests: list[str] = field(default_factory=list)  # the ids of the requests that it waits for now
    gone: str | None = None  # why it stopped waiting; None until then
    stopped_by: Act | None = None
    paused: bool = False  # while paused, it collects no approval
