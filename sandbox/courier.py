"""Handing payloads to the app, by socket or signed HTTP, and retrying events."""

import asyncio
import hashlib
import hmac
import json
import time
from collections.abc import Sequence
from urllib.parse import urlencode

import aiohttp

from .changes import Changes
from .models import Delivery
from .sockets import Sockets
from .wire import Json

MAX_EVENTS_IN_FLIGHT = 30_000  # Slack's cap for a whole hour; further events are lost


class Courier:
    def __init__(self, sockets: Sockets, changes: Changes, signing_secret: str) -> None:
        self.request_url: str | None = None
        self.ack_timeout = 3.0
        self.retry_delays: Sequence[float] = ()
        self.deliveries: list[Delivery] = []
        self.lost: list[Json] = []
        self._sockets = sockets
        self._changes = changes
        self._secret = signing_secret.encode()
        self._tasks: set[asyncio.Task[None]] = set()
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    @property
    def idle(self) -> bool:
        return not self._tasks

    def send_event(self, payload: Json) -> asyncio.Event:
        """Deliver in the background. What is returned is set once the first attempt has ended."""
        tried = asyncio.Event()
        if self._closed or len(self._tasks) >= MAX_EVENTS_IN_FLIGHT:
            self.lost.append(payload)
            tried.set()
            return tried

        def finish(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            tried.set()
            self._changes.announce()

        # Encoded now, so that a retry repeats the event as it was and not as the message is by then.
        task = asyncio.create_task(self._send_with_retries(payload, json.dumps(payload), tried))
        self._tasks.add(task)
        task.add_done_callback(finish)
        return tried

    async def send_once(self, kind: str, payload: Json) -> Delivery:
        """Clicks and commands are never retried."""
        return await self._attempt(Delivery(kind, payload), json.dumps(payload))

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._session:
            await self._session.close()

    async def _send_with_retries(self, payload: Json, body: str, tried: asyncio.Event) -> None:
        delivery = await self._attempt(Delivery("events_api", payload), body)
        tried.set()
        for attempt, delay in enumerate(self.retry_delays, start=1):
            if delivery.acked or delivery.no_retry:
                break
            await asyncio.sleep(delay)
            delivery = await self._attempt(Delivery("events_api", payload, attempt), body, delivery.failure)
        if not delivery.acked:
            self.lost.append(payload)

    async def _attempt(self, delivery: Delivery, body: str, retry_reason: str = "") -> Delivery:
        loop = asyncio.get_running_loop()
        started = loop.time()
        try:
            async with asyncio.timeout(self.ack_timeout):
                if self.request_url:
                    await self._post(self.request_url, delivery, body, retry_reason)
                else:
                    await self._sockets.send(delivery, body)
        except TimeoutError:
            delivery.failure = "http_timeout"
        except (aiohttp.ClientError, OSError):
            delivery.failure = "connection_failed"
        delivery.seconds = loop.time() - started
        self.deliveries.append(delivery)
        self._changes.announce()
        return delivery

    async def _post(self, url: str, delivery: Delivery, body: str, retry_reason: str) -> None:
        content_type = "application/json"
        if delivery.kind != "events_api":
            content_type = "application/x-www-form-urlencoded"
            body = urlencode({"payload": body} if delivery.kind == "interactive" else delivery.payload)
        timestamp = str(int(time.time()))
        signature = hmac.new(self._secret, f"v0:{timestamp}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {
            "content-type": content_type,
            "x-slack-request-timestamp": timestamp,
            "x-slack-signature": f"v0={signature}",
        }
        if delivery.attempt:
            headers |= {"x-slack-retry-num": str(delivery.attempt), "x-slack-retry-reason": retry_reason}
        self._session = self._session or aiohttp.ClientSession()
        async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
            text = await response.text(errors="replace")
            if 200 <= response.status < 300:
                delivery.acked, delivery.response = True, _ack_body(text)
            else:
                delivery.failure = "http_error"
                delivery.no_retry = response.headers.get("x-slack-no-retry") == "1"


def _ack_body(text: str) -> Json:
    try:
        body = json.loads(text)
    except ValueError:
        body = None
    return body if isinstance(body, dict) else {"text": text} if text else {}
