"""The Slack side of Socket Mode."""

import asyncio
import contextlib
import json
import secrets
import uuid
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from .models import Delivery
from .wire import APP, Json
from .workspace import Workspace

MAX_CONNECTIONS = 10
MAX_UNUSED_URLS = 1000
PING_SECONDS = 10.0
WARNING_SECONDS = 10.0


@dataclass(eq=False)
class Connection:
    socket: web.WebSocketResponse
    transport: asyncio.Transport | None
    registered: bool = False  # takes its share of payloads
    silent: bool = False
    awaited: dict[str, asyncio.Future[Json | None]] = field(default_factory=dict)
    ending: asyncio.Task[None] | None = None  # after a warning

    async def send(self, text: str) -> None:
        if not self.silent:
            # The reading side notices a lost connection, and fails what is awaited on it.
            with contextlib.suppress(ConnectionError):
                await self.socket.send_str(text)

    async def end(self, reason: str) -> None:
        self.registered = False
        await self.send(json.dumps({"type": "disconnect", "reason": reason}))


class Sockets:
    def __init__(self, workspace: Workspace) -> None:
        self.opened = 0  # handshakes completed so far
        self._workspace = workspace
        self._connections: list[Connection] = []
        self._tickets: dict[str, bool] = {}  # whether each is still unused
        self._turn = 0
        self._hellos_to_skip = self._handshakes_to_refuse = 0

    @property
    def healthy(self) -> int:
        return sum(not connection.silent for connection in self._registered())

    def issue_url(self) -> str:
        if len(self._tickets) >= MAX_UNUSED_URLS:
            del self._tickets[next(iter(self._tickets))]
        ticket = secrets.token_hex(16)
        self._tickets[ticket] = True
        return f"ws{self._workspace.url.removeprefix('http')}link/{ticket}"

    def skip_hello(self, times: int = 1) -> None:
        """The next connections open, and then get neither `hello` nor payloads."""
        self._hellos_to_skip = times

    def refuse_handshakes(self, times: int = 1) -> None:
        """The next handshakes get HTTP 503, which also uses up their URLs."""
        self._handshakes_to_refuse = times

    def silence(self) -> None:
        """Make open connections half-open: they swallow their share of payloads and answer no pings."""
        for connection in self._connections:
            connection.silent = True

    async def drop(self) -> None:
        """Cut every connection without a goodbye."""
        for connection in list(self._connections):
            self._forget(connection)
            if connection.transport:
                connection.transport.abort()

    async def refresh(self, reason: str = "refresh_requested") -> None:
        """Ask the app to reconnect. The old connections get no more payloads."""
        for connection in self._registered():
            await connection.end(reason)

    async def announce_refresh(self, seconds: float = WARNING_SECONDS) -> None:
        """Warn the open connections. Each gets its share of payloads until the app closes it or `seconds` pass."""
        warned = [connection for connection in self._registered() if not connection.ending]
        for connection in warned:
            connection.ending = asyncio.create_task(self._end_after(connection, seconds))
        for connection in warned:
            await connection.send(json.dumps({"type": "disconnect", "reason": "warning"}))

    async def send(self, delivery: Delivery, body: str) -> None:
        """Send to one connection and wait for the ack. The caller bounds the wait."""
        candidates = self._registered()
        if not candidates:
            delivery.failure = "connection_failed"
            return
        self._turn += 1
        connection = candidates[self._turn % len(candidates)]
        id, is_event = str(uuid.uuid4()), delivery.kind == "events_api"
        envelope: Json = {"envelope_id": id, "type": delivery.kind, "accepts_response_payload": not is_event}
        if is_event:
            envelope.update(retry_attempt=delivery.attempt, retry_reason="timeout" if delivery.attempt else "")
        ack = connection.awaited[id] = asyncio.get_running_loop().create_future()
        try:
            await connection.send(f'{json.dumps(envelope)[:-1]}, "payload": {body}}}')
            response = await ack
        finally:
            del connection.awaited[id]
        if response is None:
            delivery.failure = "connection_failed"
        else:
            delivery.acked, delivery.response = True, response

    async def handle(self, request: web.Request) -> web.StreamResponse:
        ticket = request.match_info["ticket"]
        if ticket not in self._tickets:
            raise web.HTTPUnauthorized
        unused, self._tickets[ticket] = self._tickets[ticket], False
        if self._handshakes_to_refuse:
            self._handshakes_to_refuse -= 1
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse(autoping=False, compress=False, timeout=1)
        await socket.prepare(request)
        connection = Connection(socket, request.transport)
        self._connections.append(connection)
        self.opened += 1
        try:
            if unused:
                await self._greet(connection)
            with contextlib.suppress(ConnectionError):
                await self._listen(connection)
        finally:
            self._forget(connection)
        return socket

    async def _greet(self, connection: Connection) -> None:
        count = len(self._registered()) + 1
        if self._hellos_to_skip:
            self._hellos_to_skip -= 1
        elif count > MAX_CONNECTIONS:
            await connection.send(json.dumps({"type": "disconnect", "reason": "too_many_websockets"}))
            await connection.socket.close()
        else:
            connection.registered = True
            hello = {"type": "hello", "num_connections": count, "connection_info": {"app_id": APP}}
            await connection.send(json.dumps(hello))
        self._workspace.changes.announce()

    async def _listen(self, connection: Connection) -> None:
        socket = connection.socket
        while not socket.closed:
            try:
                frame = await socket.receive(PING_SECONDS)
            except TimeoutError:
                if not connection.silent:
                    await socket.ping()
                continue
            if frame.type in (WSMsgType.CLOSE, WSMsgType.CLOSING, WSMsgType.CLOSED, WSMsgType.ERROR):
                return
            if frame.type is WSMsgType.PING and not connection.silent:
                await socket.pong(frame.data)
            elif frame.type is WSMsgType.TEXT and not connection.silent:
                _take_ack(connection, frame.data)

    async def _end_after(self, connection: Connection, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if connection.registered:
            await connection.end("refresh_requested")
            self._workspace.changes.announce()

    def _registered(self) -> list[Connection]:
        return [connection for connection in self._connections if connection.registered]

    def _forget(self, connection: Connection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
        if connection.ending:
            connection.ending.cancel()
        for ack in connection.awaited.values():
            if not ack.done():
                ack.set_result(None)
        self._workspace.changes.announce()


def _take_ack(connection: Connection, text: str) -> None:
    """Whether Slack takes an ack on another connection is unknown, so here it does not count."""
    try:
        frame = json.loads(text)
        ack = connection.awaited[frame["envelope_id"]]
    except (ValueError, LookupError, TypeError):
        return
    if not ack.done():
        ack.set_result(frame.get("payload") or {})
