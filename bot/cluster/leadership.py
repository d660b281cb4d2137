"""Several servers on one PostgreSQL database: the one that holds its lock leads, and the others stand by."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext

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

# Given the store, recovers its state and runs the bot until the context is left.
Lead = Callable[[SqlStore], AbstractAsyncContextManager[object]]


class Leadership:
    """Switches this server between leader and standby.

    Without a `listener`, as inside someone else's app, standbys cannot forward to it, and it refuses to start as one.
    """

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
        """Lead or stand by until the context is left. A set-up error is raised on entry, and never later."""
        self._slack.fence(self._confirm_lead)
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
        task = asyncio.current_task()
        assert task
        while not task.cancelling():  # a take-over that is cancelled may still end with success, or another error
            try:
                if self._lock:
                    await self._lock.lost.wait()
                    await self._step_down()
                await self._stand_by()
            except Exception as error:
                if task.cancelling():
                    return
                log.error("This server could not take over: %s", error, exc_info=not isinstance(error, SaysoError))
                self._trouble = f"This server could not take over. {error}"
                await asyncio.sleep(self._limits.retry_lead_s)  # gives another server the chance to lead

    async def _step_down(self) -> None:
        assert self._lock
        log.warning("This server no longer leads: %s", self._lock.trouble)
        # End the term in the background, so that calls can be forwarded to the new leader at once.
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
                self._trouble = str(error)  # keep forwarding: the leader may still be working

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
        try:
            store = await self._term.enter_async_context(open_store(engine))
            await self._term.enter_async_context(self._lead(store))
        except BaseException:
            await self._end_term()
            raise
        log.info("This server leads")

    async def _end_term(self) -> None:
        # Once the lock is lost, running work can reach neither the database nor Slack, so it is not waited for.
        is_lost = self._lock is not None and self._lock.lost.is_set()
        try:
            with self._limits.without_draining() if is_lost else nullcontext():
                await self._term.aclose()
        finally:
            self._lock = None

    async def _confirm_lead(self) -> None:
        if not self._lock:
            raise StoreError("This server is standing by.")
        await self._lock.confirm()
