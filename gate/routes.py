"""The routing maps: which live requests a thread, a channel or a meeting holds."""

from sayso.gate.request import Request

_Place = tuple[str | None, ...]


class Routes:
    def __init__(self) -> None:
        self._ids: dict[_Place, set[str]] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, request: Request) -> None:
        for place in _places(request):
            self._ids.setdefault(place, set()).add(request.id)

    def remove(self, request: Request) -> None:
        """By id alone, so that a dying request never takes its replacement's route with it."""
        for place in _places(request):
            if (ids := self._ids.get(place)) is not None:
                ids.discard(request.id)
                if not ids:
                    del self._ids[place]

    def find(self, *, channel: str | None = None, thread: str | None = None, meeting: str | None = None) -> set[str]:
        if meeting is not None:
            return self._ids.get(("meeting", meeting), set())
        if thread is not None:
            return self._ids.get(("thread", channel, thread), set())
        return self._ids.get(("channel", channel), set())

    def stoppable(self, channel: str | None, thread: str | None) -> set[str]:
        """The requests, other than the pending ones that `find` gives, which a no or a `stop` here can reach."""
        return self._ids.get(("stoppable", channel, thread), set())


def _places(request: Request) -> list[_Place]:
    places: list[_Place] = []
    pending = request.status == "pending"
    if pending and request.channel is not None:
        places.append(("channel", request.channel))
    if pending and request.thread is not None:
        places.append(("thread", request.channel, request.thread))
    if pending and request.meeting is not None and request.meeting_ended_at is None:
        places.append(("meeting", request.meeting))
    for channel, thread in request.threads[:-1] if pending else request.threads:
        if channel is not None:
            places += [("stoppable", channel, thread), ("stoppable", channel, None)]
    return places
