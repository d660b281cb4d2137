"""What has yet to be posted: in order for each channel. A thread's expiries are indexed, to share a notice."""

from collections import OrderedDict

from sayso.gate.events import Event


class Outbox:
    def __init__(self) -> None:
        # By `seq`. A plain dict takes longer to find its first item with each one that is removed.
        self._channels: dict[str | None, OrderedDict[int, Event]] = {}
        self._expiries: dict[tuple[str | None, str | None], dict[int, Event]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._channels.values()))

    def add(self, event: Event) -> None:
        self._channels.setdefault(event.channel, OrderedDict())[event.seq] = event
        if event.topic == "expiry":
            self._expiries.setdefault((event.channel, event.thread), {})[event.seq] = event

    def remove(self, event: Event) -> None:
        del self._channels[event.channel][event.seq]
        if not self._channels[event.channel]:
            del self._channels[event.channel]
        if event.topic == "expiry":
            del self._expiries[thread := (event.channel, event.thread)][event.seq]
            if not self._expiries[thread]:
                del self._expiries[thread]

    def first(self, channel: str | None) -> Event | None:
        return next(iter(self._channels.get(channel, {}).values()), None)

    def firsts(self) -> list[Event]:
        return [next(iter(queue.values())) for queue in self._channels.values()]

    def expiries_with(self, expiry: Event) -> list[Event]:
        """All those of its thread, itself included."""
        return list(self._expiries[expiry.channel, expiry.thread].values())
