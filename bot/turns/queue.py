"""Runs approved actions once, in the order in which each thread submitted them."""

import asyncio
import contextvars
import inspect
import logging
import secrets
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from sayso.bot.limits import Limits
from sayso.bot.turns.registry import EVENTS, RESULTS, Registry
from sayso.gate.errors import StoreError, Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.masking.declared import Secrets
from sayso.gate.pins import PINNED, unless_changed
from sayso.gate.request import Decision, Request
from sayso.gate.tasks import Lanes, Tasks

log = logging.getLogger("sayso")

_Thread = tuple[str | None, str | None]


class GaveUp(Exception):
    """Replaces `SystemExit` or `CancelledError` from an action or a listener, so that the queue keeps running."""


class Queue:
    def __init__(self, gate: Gate, registry: Registry, limits: Limits, on_end: Callable[[Request], None]) -> None:
        """`on_end` gets each request that is denied or finished, before the listeners do."""
        self._gate, self._registry, self._limits, self._on_end = gate, registry, limits, on_end
        self._waiting: dict[_Thread, list[str]] = {}  # request ids, in the order asked
        self._thread_of: dict[str, _Thread] = {}
        self._notifications: dict[_Thread, deque[tuple[str, str]]] = {}  # request id and event, for the listeners
        self._awaiting_listeners: set[str] = set()  # no rule approves these until the `submitted` listeners have run
        self._slots = asyncio.Semaphore(limits.running_actions)
        self._notifying: Lanes[_Thread] = Lanes(self._call_listeners)
        self._running: Lanes[_Thread] = Lanes(self._advance)
        self._catching_up = Tasks()
        # A pool of our own. DNS look-ups for Slack use the loop's default pool, so actions must not fill it.
        self._workers = ThreadPoolExecutor(limits.running_actions * 2, "sayso-action")
        self._closing = False

    def start(self, just_ended: list[Request]) -> None:
        for request in self._gate.unfinished():
            if request.owner == "queue":
                self._running.kick(self._add(request))
                if _is_for_a_rule(request):  # a crash may have skipped its listeners
                    self._notify(request.id, "submitted")
        for request in just_ended:
            if request.owner == "queue":
                self._add(request)
                self._notify(request.id, "interrupted")

    async def close(self) -> None:
        self._closing = True
        await self._catching_up.close()  # no more messages will arrive, so these waits cannot end
        await self._running.close(self._limits.drain_s)
        await self._notifying.close(grace_s=1)
        self._workers.shutdown(wait=False, cancel_futures=True)

    def waiting(self, channel: str, thread: str | None) -> list[Request]:
        """Unfinished actions that were queued in this thread, or have their card in it. None means any thread."""
        return [
            request
            for request in filter(None, map(self._gate.peek, self._thread_of))
            if any(place[0] == channel and thread in (None, place[1]) for place in request.threads)
        ]

    def on_event(self, event: Event) -> None:
        id = event.request or ""
        if event.kind == "asked" and (request := self._gate.peek(id)) and request.owner == "queue":
            self._add(request)
            self._notify(id, "submitted")
        elif id in self._thread_of and event.kind in ("lifted", "voted"):  # a hold may be over
            self._running.kick(self._thread_of[id])
        elif id in self._thread_of and event.kind in EVENTS:
            self._running.kick(self._thread_of[id])
            self._notify(id, event.kind)

    def _add(self, request: Request) -> _Thread:
        key = self._thread_of[request.id] = request.threads[0]
        self._waiting.setdefault(key, []).append(request.id)
        return key

    def _notify(self, id: str, kind: str) -> None:
        key = self._thread_of[id]
        if kind == "submitted":
            self._awaiting_listeners.add(id)
        elif kind != "approved":
            self._waiting[key].remove(id)
            del self._thread_of[id]
            if not self._waiting[key]:
                del self._waiting[key]
        self._notifications.setdefault(key, deque()).append((id, kind))
        self._notifying.kick(key)

    async def _call_listeners(self, key: _Thread) -> None:
        notifications = self._notifications.get(key, deque())
        while notifications:
            id, kind = notifications.popleft()
            try:
                request = await self._gate.get(id)
            except StoreError as error:
                log.error("Listeners were not told of request %s: %s", id, error)
                continue
            if kind not in ("submitted", "approved"):
                self._on_end(request)
            for name in (kind, "finished") if kind in RESULTS else (kind,):
                for listener in self._registry.listeners.get(name, ()):
                    try:
                        await asyncio.wait_for(self._call(partial(listener, request)), self._limits.listener_s)
                    except Exception:
                        log.exception("A %r listener failed", name)
            if kind == "submitted":
                self._awaiting_listeners.discard(id)
                self._running.kick(key)
        self._notifications.pop(key, None)

    async def _advance(self, key: _Thread) -> None:
        head = self._head(key)
        if (
            not head
            or head.holds
            or not (head.state == "approved" or (_is_for_a_rule(head) and head.id not in self._awaiting_listeners))
        ):
            return
        # A no may be unread. Wait for it before a rule approves, and without holding a slot that others could use.
        caught_up = await self._catching_up.spawn(self._gate.wait_until_caught_up(head))
        if not caught_up or (latest := self._head(key)) is None or latest.id != head.id:
            return  # the request has ended, and its event runs this method again
        try:
            if latest.status == "pending":
                await self._gate.apply_rule(head.id)
            else:
                async with self._slots:
                    await self._run(head)
        except Unavailable as error:
            log.error("The queue is waiting: %s", error)
            await asyncio.sleep(self._limits.first_retry_s * 2)
            self._running.kick(key)

    def _head(self, key: _Thread) -> Request | None:
        return self._gate.peek(self._waiting[key][0]) if key in self._waiting and not self._closing else None

    async def _run(self, request: Request) -> None:
        action = self._registry.actions.get(request.tool)
        if action is None:
            reason = f"No action called {request.tool} is registered any more."
            await self._gate.cancel(request.id, reason, announce=request.cardless)
            return
        holder = secrets.token_hex(8)
        if self._closing:
            return
        request = await self._gate.poll(request.id, holder, 0)
        if request.unstarted:
            self._running.kick(request.threads[0])
        if not request.granted_to(holder):
            return
        args, granted = request.args, Decision.of(request, granted=True)
        if (pins := args.pop(PINNED, None)) and not await unless_changed(granted, pins, self._gate.hand_back):
            return
        ok: bool | None = None
        detail = "Sayso shut down while this was running, so its result is unknown."
        limit, threads = asyncio.timeout(self._limits.action_s), list[Future[Any]]()
        try:
            async with limit:
                result = await self._call(partial(action.run, **args), threads.append)
            ok, detail = True, "" if result is None else str(result)
        except Exception as error:
            if request.secret:
                trace = Secrets.of(request.args, request.secret).hide(traceback.format_exc())
                log.error("The action of request %s failed\n%s", request.id, trace)
            else:
                log.exception("The action of request %s failed", request.id)
            ok, detail = (None, "It ran past the time limit.") if limit.expired() else (False, type(error).__name__)
            if not all(each.done() for each in threads):
                detail += " It is still running, and later actions here wait for it to end."
        finally:
            await self._gate.report(request.id, ok, detail)
        if overdue := [asyncio.wrap_future(each) for each in threads if not each.done()]:
            await asyncio.gather(*overdue, return_exceptions=True)  # a worker thread cannot be cancelled

    async def _call(self, function: Callable[[], Any], on_thread: Callable[[Future[Any]], None] | None = None) -> Any:
        """A plain function runs in a worker thread, so that it cannot block the event loop."""
        try:
            if inspect.iscoroutinefunction(function):
                return await function()
            work = self._workers.submit(contextvars.copy_context().run, function)
            if on_thread:
                on_thread(work)
            result = await asyncio.wrap_future(work)
            return await result if inspect.isawaitable(result) else result
        except (SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise GaveUp from error


def _is_for_a_rule(request: Request) -> bool:
    return request.status == "pending" and (request.cardless or request.terms.auto)
