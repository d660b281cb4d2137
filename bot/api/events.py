"""The event stream. A reader is only a position in the log, so a slow one holds no queue."""

import asyncio
from contextlib import suppress
from typing import Annotated, NoReturn

import msgspec
from aiohttp import web

from sayso.api_models import Input
from sayso.bot.api import limits
from sayso.bot.api.endpoints import NOT_STORED, Call, Endpoints
from sayso.bot.api.views import view_event
from sayso.gate.errors import Refused, Unavailable
from sayso.gate.events import Event
from sayso.storage.store import SqlStore

endpoints = Endpoints()

_MEDIA_TYPE = "text/event-stream"
_RESUME = "Last-Event-ID"
_BATCH = 200

Seq = Annotated[int, msgspec.Meta(ge=0)]


class Start(Input, frozen=True, kw_only=True):
    after: Seq | None = None


@endpoints.add("GET /v1/events", roles=["ask", "read"], query=Start, headers=[_RESUME], replies={200: _MEDIA_TYPE})
async def events(call: Call, query: Start) -> web.StreamResponse:
    """Follow the event log as server-sent events: from now, or from after `Last-Event-ID` or `after`.

    An `ask` token gets the events of its own requests.
    """
    after = await _position(call.service.store, call.http.headers.get(_RESUME) or query.after)
    stream = web.StreamResponse(headers={"Content-Type": _MEDIA_TYPE, "X-Accel-Buffering": "no", **NOT_STORED})
    try:
        async with call.api.open_calls.holding(call.caller.name, "event streams", limits.STREAMS):
            await stream.prepare(call.http)
            await _follow(call, stream, after)
    except (Unavailable, TimeoutError, ConnectionError):
        if not stream.prepared:
            raise
    if (transport := call.http.transport) and transport.get_write_buffer_size():
        transport.abort()  # a normal close would wait for a reader that has stopped reading
    return stream


async def _position(store: SqlStore, given: str | int | None) -> int:
    log = store.log
    if given is None:
        # Find the last stored event that is not a notice. Notices are deleted, so a restart can reuse their numbers.
        earlier = max(0, log.committed - _BATCH)
        return max((event.seq for event in await log.page(after=earlier, limit=_BATCH)), default=earlier)
    try:
        after: int = msgspec.convert(given, Seq, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        raise Refused(f"{_RESUME} must be the `id` of an event, which is a whole number.") from None
    if after > log.committed:
        await store.writer.flush()  # the reader may have seen a commit that `committed` has yet to show
    if after > log.committed:
        raise Refused(f"This log ends at event {log.committed}, so that position is from another database.")
    return after


async def _visible(call: Call, events: list[Event]) -> list[Event]:
    if "read" in call.caller.roles:
        return events
    own = await call.service.store.asked_by(call.caller.name, list({each.request for each in events if each.request}))
    return [each for each in events if each.request in own]


async def _follow(call: Call, stream: web.StreamResponse, after: int) -> NoReturn:
    log, more, clock = call.service.store.log, asyncio.Event(), asyncio.get_running_loop().time
    beat_at = 0.0

    async def send(data: bytes) -> None:
        nonlocal beat_at
        beat_at = clock() + limits.HEARTBEAT_S
        async with asyncio.timeout(limits.SLOW_READER_S):
            await stream.write(data)

    with log.listening(lambda event: more.set()):
        await send(b"id: %d\n\n" % after)  # so that a reader cut off before its first event resumes from here
        while True:
            more.clear()
            if batch := await log.page(after=after, limit=_BATCH):
                after = batch[-1].seq
            if shown := await _visible(call, batch):
                frames = (b"id: %d\ndata: %b\n\n" % (each.seq, msgspec.json.encode(view_event(each))) for each in shown)
                await send(b"".join(frames))
            if len(batch) < _BATCH:
                with suppress(TimeoutError):
                    await asyncio.wait_for(more.wait(), beat_at - clock())
            if clock() >= beat_at:
                await send(b":\n\n")
