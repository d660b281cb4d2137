"""Audit events for messages that change no request's row."""

from collections.abc import Sequence

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming


def entry(kind: str, message: Incoming, detail: str, request: Request | None = None) -> Event:
    event = Event(at=now(), kind=kind, channel=message.channel, thread=message.thread, detail=detail)
    if request:
        event.request, event.tool = request.id, request.tool
    return event.credit(message.act)


def refusals(message: Incoming, word: str, why: str, requests: Sequence[Request]) -> list[Event]:
    """One for each request that it was aimed at, or else one for the thread."""
    detail = f"{word}: {why}"
    return [entry("refused", message, detail, each) for each in requests] or [entry("refused", message, detail)]
