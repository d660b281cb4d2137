"""Several servers on one PostgreSQL database: the one that holds its lock leads, and the others stand by."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace

import aiohttp

from sayso.bot.api.server import HttpListener
from sayso.bot.cluster.forwarding import Forwarder
from sayso.bot.slack.client import SlackClient
from sayso.gate.errors import SaysoError, SetupError, StoreError
from sayso.gate.tasks import Tasks
from sayso.storage.driver import DatabaseLock, Engine
from sayso.storage.engines import open_engine
from sayso.storage.postgres.driver import Postgres
from sayso.storage.postgres.lock import HEAD_START_S, POLL_S, Leader, Session
from sayso.storage.store import SqlStore, open_store

log = logging.getLogger("sayso")

# Recovers, and serves for as long as it is open.
Lead = Callable[[SqlStore], AbstractAsyncContextManager[object]]


class Leadership:
    """With no listener, as in someone else's app, it serves no standby and will not start as one."""

    def __init__(self, url: str, slack: SlackClient, lead: Lead, listener: HttpListener | None, address: str) -> None:
        self._url, self._slack, self._lead, self._listener, self._address = url, slack, lead, listener, address
        self._limits = slack.limits
        self._trouble: str | None = None  # why this standby cannot reach the database, or could not take over
        self._forwarder = Forwarder(slack.limits, lambda: self._trouble)
        self._session = Session(url)
        self._followed: Leader | None = None
        self._lock: DatabaseLock | None = None
        self._term = AsyncExitStack()
        self._tasks, self._ending_terms = Tasks(), Tasks()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leads, or stands by, from the moment it is entered. A fault in the set-up raises here and never later."""
        self._fence_slack()
        try:
            if self._listener:
                await self._start(self._listener)
            else:
                await self._begin_term(await open_engine(self._url))
            self._tasks.spawn(self._lead_or_stand_by())
            yield
        finally:
            await self._tasks.close()
            await self._forwarder.follow("")
            if self._listener:
                await self._listener.close()
            await self._ending_terms.close(self._limits.drain_s)
            await self._end_term()
            self._session.terminate()

    async def _start(self, listener: HttpListener) -> None:
        await listener.forward(self._forwarder.application())
        try:
            await self._session.open()
            await self._try_to_lead()
        except StoreError as error:
            raise SetupError(str(error)) from None

    async def _lead_or_stand_by(self) -> None:
        while True:
            try:
                if self._lock:
                    await self._lock.lost.wait()
                    await self._step_down()
                await self._stand_by()
            except Exception as error:
                log.error("This server could not take over: %s", error, exc_info=not isinstance(error, SaysoError))
                self._trouble = f"This server could not take over. {error}"
                await asyncio.sleep(self._limits.retry_lead_s)  # another server may do better

    async def _step_down(self) -> None:
        assert self._lock
        log.warning("This server no longer leads: %s", self._lock.trouble)
        # Beside the watch for the new leader, so that calls are forwarded at once.
        self._ending_terms.spawn(self._end_term())
        self._session = Session(self._url)
        if self._listener:
            await self._listener.forward(self._forwarder.application())

    async def _stand_by(self) -> None:
        clock, may_lead_at = asyncio.get_running_loop().time, 0.0
        while True:
            await asyncio.sleep(POLL_S)
            try:
                if not self._session.is_open:
                    await self._session.open()
                    may_lead_at = clock() + (HEAD_START_S if self._trouble else 0)
                if clock() < may_lead_at or len(self._ending_terms):
                    await self._find_leader()
                elif await self._try_to_lead():
                    return
            except StoreError as error:
                if self._trouble is None:
                    log.warning("%s", error)
                self._trouble = str(error)  # the leader may be well, so it keeps getting the calls

    async def _try_to_lead(self) -> bool:
        if not await self._session.try_lock():
            await self._find_leader()
            return False
        await self._follow(None)
        try:
            await self._begin_term(await Postgres.lead(self._session, self._address))
        except BaseException:
            self._session.terminate()
            raise
        return True

    async def _find_leader(self) -> None:
        await self._follow(await self._session.leader())
        self._trouble = None

    async def _follow(self, leader: Leader | None) -> None:
        if leader != self._followed:
            self._followed = leader
            await self._forwarder.follow(leader.address if leader else "")
            if leader:
                log.info("Standing by for the leader at %s", leader.address or "no address, since it is not a server")

    async def _begin_term(self, engine: Engine) -> None:
        self._lock, self._trouble = engine.lock, None
        self._slack.limits = replace(self._limits)  # this term's own: see `_end_term`
        try:
            store = await self._term.enter_async_context(open_store(engine))
            await self._term.enter_async_context(self._lead(store))
        except BaseException:
            await self._end_term()
            raise
        log.info("This server leads")

    async def _end_term(self) -> None:
        if self._lock and self._lock.lost.is_set():
            self._slack.limits.drain_s = 0  # nothing that it has left to do can reach the database or Slack
        try:
            await self._term.aclose()
        finally:
            self._lock = None

    def _fence_slack(self) -> None:
        """Slack cannot tell a stale leader from the real one, so check just before each write's bytes leave."""

        async def confirm(*_: object) -> None:
            try:
                if not self._lock:
                    raise StoreError("This server is standing by.")
                await self._lock.confirm()
            except StoreError as error:
                raise aiohttp.ClientConnectionError(str(error)) from None

        fence = aiohttp.TraceConfig()
        fence.on_request_chunk_sent.append(confirm)
        fence.freeze()
        self._slack.session.trace_configs.append(fence)
