"""Keeps App Home in step with the requests, for the people who have opened it and for nobody else."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sayso.bot.admin import MARKUP, Admin
from sayso.bot.slack.home.view import desk_of, home
from sayso.bot.slack.showing.cards import answerers
from sayso.bot.slack.showing.markup import section
from sayso.bot.slack.web import Json, SlackError, Web
from sayso.gate.deadlines import now
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.incoming import Mark
from sayso.gate.request import Request
from sayso.gate.tasks import Lanes, backoff
from sayso.storage import threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

PAUSE_S = 0.75  # Slack allows 100 publishes a minute, and openings need some of them
_OPEN_FOR = timedelta(minutes=30)
_PLACE = "home", "home"  # where openings are marked, so that a restart knows whose buttons may be stale
_UNSEEN = ("notice", "refused", "stopped", "reminded", "collected", "meeting-ended", "pruned")
_WIDENING = ("placed", "escalated", "withdrawn")  # these can put a request before someone new
_UNAVAILABLE = "I cannot check with Slack or my database just now. Cards still work. Open this tab again in a moment."


@dataclass(slots=True)
class _Viewer:
    opened_at: datetime
    admin: bool = False
    shown: set[str] = field(default_factory=set)
    buttons: set[str] = field(default_factory=set)
    blocks: list[Json] | None = None  # as last published
    drawing: bool = False


class Home:
    """Slack never says that the tab was left, so it counts as open for a while after each opening or click."""

    def __init__(self, web: Web, store: SqlStore, gate: Gate, admin: Admin) -> None:
        self._web, self._store, self._gate, self._admin, self._limits = web, store, gate, admin, web.limits
        self._viewers: dict[str, _Viewer] = {}
        self._news: list[Event] = []
        self._due: dict[str, None] = {}
        self._sweeper: Lanes[None] = Lanes(self._sweep)
        self._drawers: Lanes[str] = Lanes(self._draw)

    @property
    def idle(self) -> bool:
        return not (self._sweeper or self._drawers)

    async def start(self, just_ended: list[Request]) -> None:
        oldest = min((each.created_at for each in (*self._gate.pending(), *just_ended)), default=now())
        openings = await self._store.threads.marks(*_PLACE, oldest - _OPEN_FOR, now())
        for mark in sorted(openings, key=lambda mark: mark.at, reverse=True):
            self._viewers[mark.person], self._due[mark.person] = _Viewer(mark.at), None
        self._sweeper.kick(None)

    async def close(self) -> None:
        """Nobody will take a click now, and the shutdown may have closed requests: take the buttons away."""
        await self._sweeper.close()
        for user, viewer in self._viewers.items():
            if viewer.buttons or viewer.drawing:
                viewer.opened_at = now() - _OPEN_FOR
                self._drawers.kick(user)
        await self._drawers.close(self._limits.drain_s)

    async def opened(self, user: str) -> None:
        viewer = self._viewers.setdefault(user, _Viewer(now()))
        viewer.opened_at, viewer.blocks = now(), None
        self._drawers.kick(user)
        with suppress(Unavailable):  # Home must say so itself when the database is down
            await self._store.writer.write([threads.mark(*_PLACE, Mark("home", now(), user))])

    def hear(self, event: Event) -> None:
        if self._viewers and event.kind not in _UNSEEN:
            self._news.append(event)
            self._sweeper.kick(None)

    async def _sweep(self, _: None) -> None:
        """One redraw at a time, with a pause before each that gathers a burst and keeps within Slack's rate limit."""
        while self._news or self._due:
            await asyncio.sleep(PAUSE_S)
            news, self._news = self._news, []
            await self._find_due(news)
            if self._due:
                user = next((each for each in self._due if self._has_dead_buttons(each)), next(iter(self._due)))
                del self._due[user]
                self._drawers.kick(user)

    async def _find_due(self, news: list[Event]) -> None:
        changed = {event.request for event in news}
        concerned = {event.by for event in news} | await self._audience(news)
        rules_changed = any(event.kind == "rule" for event in news)
        for user, viewer in list(self._viewers.items()):
            if viewer.drawing:  # it may have read the requests just before this news
                due = bool(news)
            elif self._is_open(viewer):
                due = user in concerned or not changed.isdisjoint(viewer.shown) or (rules_changed and viewer.admin)
            elif not (due := not changed.isdisjoint(viewer.buttons)) and not viewer.buttons and user not in self._due:
                del self._viewers[user]
            if due:
                self._due[user] = None

    async def _audience(self, news: list[Event]) -> set[str | None]:
        if not any(map(self._is_open, self._viewers.values())):
            return set()
        requests = filter(None, (self._gate.peek(event.request or "") for event in news if event.kind in _WIDENING))
        named = {id for request in requests for id in (*request.terms.approvers, *answerers(request))}
        try:
            return {*await self._gate.directory.everyone(named)}
        except Unavailable:
            return {*self._viewers}

    def _is_open(self, viewer: _Viewer) -> bool:
        return now() < viewer.opened_at + _OPEN_FOR

    def _has_dead_buttons(self, user: str) -> bool:
        requests = map(self._gate.peek, self._viewers[user].buttons if user in self._viewers else ())
        return any(each is None or each.status != "pending" for each in requests)

    async def _draw(self, user: str) -> None:
        if (viewer := self._viewers.get(user)) is None:
            return None
        viewer.drawing = True
        pauses = backoff(self._limits.notice_s, first_s=self._limits.first_retry_s)
        try:
            while True:
                try:
                    return await self._publish(user, viewer)
                except SlackError as error:
                    if error.final or (pause := next(pauses, None)) is None:
                        return log.warning("The Home tab of %s could not be drawn: %s", user, error)
                    await asyncio.sleep(max(pause, error.retry_after_s))
        finally:
            viewer.drawing = False

    async def _publish(self, user: str, viewer: _Viewer) -> None:
        shown: set[str] = set()
        buttons: set[str] = set()
        try:
            person = await self._gate.directory.person(user)
            if person.barred:
                blocks = [section(f"There is nothing here for you: {person.barred}.")]
            else:
                desk, is_open = await desk_of(user, self._gate, self._store), self._is_open(viewer)
                rules = self._admin.overview(None, None, MARKUP) if person.admin else None
                blocks = home(self._web, desk, rules, buttons=is_open)
                viewer.admin, shown = person.admin, desk.ids
                buttons = {each.id for each in desk.waiting if is_open}
        except Unavailable:
            blocks = [section(_UNAVAILABLE)]
        if blocks != viewer.blocks:
            viewer.blocks = None  # a call that fails may still have been applied
            await self._web.call("views.publish", user_id=user, view={"type": "home", "blocks": blocks})
        viewer.blocks, viewer.shown, viewer.buttons = blocks, shown, buttons
