"""Runs approved actions once, in the order in which each thread submitted them."""

import asyncio
import contextvars
import inspect
import logging
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sayso.bot.limits import Limits
from sayso.gate.arguments import expand_arguments
from sayso.gate.asking import Ask, Options, make_ask
from sayso.gate.errors import Refused, StoreError
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes, Tasks

log = logging.getLogger("sayso")

Listener = Callable[[Request], object]
RESULTS = ("succeeded", "failed", "interrupted", "unused")
HAPPENINGS = ("submitted", "approved", "denied", "finished", *RESULTS)
_Thread = tuple[str | None, str | None]


class GaveUp(Exception):
    """An action or a listener exited, or awaited something cancelled. That must not end its thread's queue."""


@dataclass(frozen=True, slots=True)
class Action:
    run: Callable[..., Any]
    auto_approvable: bool = False


@dataclass(slots=True)
class Registry:
    actions: dict[str, Action] = field(default_factory=dict)
    listeners: dict[str, list[Listener]] = field(default_factory=dict)


class Queue:
    def __init__(self, gate: Gate, registry: Registry, limits: Limits) -> None:
        self.on_end: Callable[[Request], None] = lambda request: None
        self._gate, self._registry, self._limits = gate, registry, limits
        self._waiting: dict[_Thread, list[str]] = {}
        self._thread_of: dict[str, _Thread] = {}
        self._news: dict[_Thread, deque[tuple[str, str]]] = {}
        self._unannounced: set[str] = set()
        self._places = asyncio.Semaphore(limits.running_actions)
        self._telling: Lanes[_Thread] = Lanes(self._tell)
        self._running: Lanes[_Thread] = Lanes(self._advance)
        self._hearing = Tasks()
        # Not the loop's own few workers, which every look-up of Slack's address needs.
        self._workers = ThreadPoolExecutor(limits.running_actions * 2, "sayso-action")
        self._closing = False

    def start(self, just_ended: list[Request]) -> None:
        for request in self._gate.unfinished():
            if request.owner == "queue":
                self._running.kick(self._enlist(request))
                if request.status == "pending" and request.terms.auto:  # its listeners may never have heard
                    self._announce(request.id, "submitted")
        for request in just_ended:
            if request.owner == "queue":
                self._enlist(request)
                self._announce(request.id, "interrupted")

    async def close(self) -> None:
        self._closing = True
        await self._hearing.close()  # no more will be heard, and only a running action is worth a wait
        await self._running.close(self._limits.drain_s)
        await self._telling.close(grace_s=1)
        self._workers.shutdown(wait=False, cancel_futures=True)

    def prepare(self, action: Callable[..., Any] | str, args: Mapping[str, Any] | None, options: Options) -> Ask:
        actions = self._registry.actions
        registered = (name for name, each in actions.items() if each.run is action)
        name = action if isinstance(action, str) else next(registered, "")
        if name not in actions:
            raise Refused(f"{getattr(action, '__name__', action)!r} is not an action. Register it with @bot.action.")
        args = expand_arguments(args or {}, bytes_allowed=False)  # the action is called with what is stored
        ask = make_ask({"auto_approvable": actions[name].auto_approvable, **options}, tool=name, args=args)
        try:
            inspect.signature(actions[name].run).bind(**ask.args)
        except TypeError as error:
            raise Refused(f"These arguments do not fit the action {name!r}: {error}.") from None
        return ask

    def waiting(self, channel: str, thread: str | None) -> list[Request]:
        """What has yet to finish, and was queued or has its card in this thread or, with no thread, channel."""
        return [
            request
            for request in filter(None, map(self._gate.peek, self._thread_of))
            if any(place[0] == channel and thread in (None, place[1]) for place in request.threads)
        ]

    def on_event(self, event: Event) -> None:
        id = event.request or ""
        if event.kind == "asked" and (request := self._gate.peek(id)) and request.owner == "queue":
            self._enlist(request)
            self._announce(id, "submitted")
        elif id in self._thread_of and event.kind in ("lifted", "voted"):  # a hold may be over
            self._running.kick(self._thread_of[id])
        elif id in self._thread_of and event.kind in HAPPENINGS:
            self._running.kick(self._thread_of[id])
            self._announce(id, event.kind)

    def _enlist(self, request: Request) -> _Thread:
        key = self._thread_of[request.id] = request.threads[0]
        self._waiting.setdefault(key, []).append(request.id)
        return key

    def _announce(self, id: str, happening: str) -> None:
        key = self._thread_of[id]
        if happening == "submitted":
            self._unannounced.add(id)
        elif happening != "approved":
            self._waiting[key].remove(id)
            del self._thread_of[id]
            if not self._waiting[key]:
                del self._waiting[key]
        self._news.setdefault(key, deque()).append((id, happening))
        self._telling.kick(key)

    async def _tell(self, key: _Thread) -> None:
        news = self._news.get(key, deque())
        while news:
            id, happening = news.popleft()
            try:
                request = await self._gate.get(id)
            except StoreError as error:
                log.error("Listeners were not told of request %s: %s", id, error)
                continue
            if happening not in ("submitted", "approved"):
                self.on_end(request)
            for name in (happening, "finished") if happening in RESULTS else (happening,):
                for listener in self._registry.listeners.get(name, ()):
                    try:
                        await asyncio.wait_for(self._call(partial(listener, request)), self._limits.listener_s)
                    except Exception:
                        log.exception("A %r listener failed", name)
            if happening == "submitted":
                self._unannounced.discard(id)
                self._running.kick(key)
        self._news.pop(key, None)

    async def _advance(self, key: _Thread) -> None:
        head = self._head(key)
        if (
            not head
            or head.holds
            or not (head.state == "approved" or (head.terms.auto and head.id not in self._unannounced))
        ):
            return
        # Before a rule decides, and before a place is taken that other threads could use meanwhile.
        caught_up = await self._hearing.spawn(self._gate.wait_until_caught_up(head))
        if not caught_up or (latest := self._head(key)) is None or latest.id != head.id:
            return  # it has ended, and that kicks this lane again
        try:
            if latest.status == "pending":
                await self._gate.apply_rule(head.id)
            else:
                async with self._places:
                    await self._run(head)
        except StoreError as error:
            log.error("The queue is waiting for the database: %s", error)
            await asyncio.sleep(self._limits.first_retry_s * 2)
            self._running.kick(key)

    def _head(self, key: _Thread) -> Request | None:
        return self._gate.peek(self._waiting[key][0]) if key in self._waiting and not self._closing else None

    async def _run(self, request: Request) -> None:
        action = self._registry.actions.get(request.tool)
        if action is None:
            await self._gate.cancel(request.id, f"No action called {request.tool} is registered any more.")
            return
        holder = secrets.token_hex(8)
        if self._closing:
            return
        request = await self._gate.poll(request.id, holder, 0)
        if request.unstarted:
            self._running.kick(request.threads[0])
        if not request.granted_to(holder):
            return
        ok: bool | None = None
        detail = "Sayso shut down while this was running, so its result is unknown."
        limit, threads = asyncio.timeout(self._limits.action_s), list[Future[Any]]()
        try:
            async with limit:
                result = await self._call(partial(action.run, **request.args), threads.append)
            ok, detail = True, "" if result is None else str(result)
        except Exception as error:
            log.exception("The action of request %s failed", request.id)
            ok, detail = (None, "It ran past the time limit.") if limit.expired() else (False, type(error).__name__)
            if not all(each.done() for each in threads):
                detail += " It is still running, and later actions here wait for it to end."
        finally:
            await self._gate.report(request.id, ok, detail)
        if overdue := [asyncio.wrap_future(each) for each in threads if not each.done()]:
            await asyncio.gather(*overdue, return_exceptions=True)  # a worker thread cannot be cancelled

    async def _call(self, function: Callable[[], Any], on_thread: Callable[[Future[Any]], None] | None = None) -> Any:
        """A plain function runs in a worker thread, where it cannot hold up anyone's answer."""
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
