"""Posts one token's webhooks. The database is the queue, so memory holds only the posts that are under way."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta

import aiohttp
import msgspec

from sayso.bot.limits import Limits
from sayso.bot.webhooks.receivers import Receiver
from sayso.gate.clock import now
from sayso.gate.errors import StoreError
from sayso.gate.masking import mask, shown_metadata
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks
from sayso.storage import webhooks
from sayso.storage.store import SqlStore
from sayso.storage.webhooks import Owed

log = logging.getLogger("sayso")

_FEWEST_ATTEMPTS = 10  # even if Sayso was down for longer than it would retry
_LONGEST_SLEEP_S = 60  # the wall clock can jump
_BETWEEN_WARNINGS_S = 60
_BETWEEN_COUNTS_S = 5


class Sender:
    """Each has its own connections and tasks, so that a slow receiver holds up no other."""

    def __init__(self, receiver: Receiver, store: SqlStore, limits: Limits) -> None:
        from standardwebhooks import Webhook  # here, so that a server with no webhooks does not load it

        self._receiver, self._store, self._limits = receiver, store, limits
        self._signer = Webhook(receiver.secret)
        self._tasks = Tasks()
        self._sending: set[str] = set()
        self._changed = asyncio.Event()
        self._warn_at = 0.0
        self._counted = 0

    async def __aenter__(self) -> None:
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=self._limits.webhook_call_s), cookie_jar=aiohttp.DummyCookieJar()
        )
        # Never undone: a request that closes during the shutdown is owed its webhook too.
        self._store.subscribers[self._receiver.client] = self._changed.set
        self._tasks.spawn(self._run())
        self._tasks.spawn(self._count())

    async def __aexit__(self, *exception: object) -> None:
        await self._tasks.close()
        await self._session.close()

    def backlog(self) -> int:
        """The posts that are owed, as last counted."""
        return self._counted

    async def _run(self) -> None:
        while True:
            self._changed.clear()
            try:
                sleep_s = await self._start_those_due()
            except StoreError as error:
                self._warn(str(error))
                sleep_s = self._limits.first_retry_s
            with suppress(TimeoutError):
                async with asyncio.timeout(min(sleep_s, _LONGEST_SLEEP_S)):
                    await self._changed.wait()

    async def _count(self) -> None:
        """On a timer, since counting at each change would be quadratic in the backlog."""
        while True:
            with suppress(StoreError):
                self._counted = await webhooks.count(self._store.driver, self._receiver.client)
            await asyncio.sleep(_BETWEEN_COUNTS_S)

    async def _start_those_due(self) -> float:
        """Returns the time until the next is due."""
        most, busy = self._limits.webhooks_at_once, set(self._sending)  # a copy, as one may end during the read
        rows = await webhooks.earliest(self._store.driver, self._receiver.client, most) if len(busy) < most else []
        for owed in rows:
            if owed.id in busy or len(self._sending) >= most:
                continue
            if (early_s := (owed.due_at - now()).total_seconds()) > 0:
                return early_s
            self._sending.add(owed.id)
            self._tasks.spawn(self._send(owed))
        return _LONGEST_SLEEP_S

    async def _send(self, owed: Owed) -> None:
        try:
            request = await self._store.request(owed.request)
            if problem := request and await self._post(owed, request):
                await self._failed(owed, problem)
            else:
                await self._store.writer.write([webhooks.deleting(owed)])
        except StoreError as error:
            problem = str(error)
        if problem:
            self._warn(problem)
            await asyncio.sleep(self._limits.first_retry_s)  # keeps its place, so a dead receiver costs little CPU
        self._sending.discard(owed.id)
        self._changed.set()

    async def _post(self, owed: Owed, request: Request) -> str | None:
        """Returns what went wrong. It never quotes the URL, which may hold a secret."""
        body, at = payload(owed, request), now()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "sayso",
            "webhook-id": owed.id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": self._signer.sign(owed.id, at, body.decode()),
        }
        if request.traceparent:
            headers["traceparent"] = request.traceparent
        try:
            async with self._session.post(
                self._receiver.url, data=body, headers=headers, allow_redirects=False
            ) as response:
                if 300 <= response.status < 400:
                    return "It redirects. Put the final address in SAYSO_WEBHOOKS."
                return None if 200 <= response.status < 300 else f"It answered HTTP {response.status}."
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return f"It did not answer ({type(error).__name__})."

    async def _failed(self, owed: Owed, problem: str) -> None:
        limits = self._limits
        if owed.attempts + 1 >= _FEWEST_ATTEMPTS and now() - owed.at >= timedelta(seconds=limits.webhook_s):
            await self._store.writer.write([webhooks.deleting(owed)])
            log.error("Gave up on the webhook of request %s to %s. %s", owed.request, self._receiver.client, problem)
        else:
            pause_s = min(limits.first_retry_s * 2 ** min(owed.attempts, 30), limits.webhook_pause_s)
            await self._store.writer.write([webhooks.postponing(owed, now() + timedelta(seconds=pause_s))])

    def _warn(self, problem: str) -> None:
        if (time := asyncio.get_running_loop().time()) >= self._warn_at:
            self._warn_at = time + _BETWEEN_WARNINGS_S
            log.warning("A webhook to %s failed. %s", self._receiver.client, problem)


def payload(owed: Owed, request: Request) -> bytes:
    """No arguments, and none of people's words, which may repeat them."""
    data = {
        "id": request.id,
        "code": request.code,
        "tool": mask(request.tool),
        "status": request.status,
        "cause": request.cause,
        "by": request.by,
        "run": request.run,
        "bypassed": request.bypassed,
        "metadata": shown_metadata(request.metadata),
    }
    return msgspec.json.encode({"type": f"request.{owed.kind}", "timestamp": owed.at, "data": data})
