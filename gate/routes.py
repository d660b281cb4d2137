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


def _places(request: Request) -> list[_Place]:
    places: list[_Place] = []
    if request.channel is not None:
        places.append(("channel", request.channel))
    if request.thread is not None:
        places.append(("thread", request.channel, request.thread))
    if request.meeting is not None and request.meeting_ended_at is None:
        places.append(("meeting", request.meeting))
    return places
