"""Keeps App Home in step with the requests, for the people who have opened it and for nobody else."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from sayso.bot.admin import MARKUP, Admin
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.directory.sight import Sight
from sayso.bot.slack.home.layout import HOLD, Layout
from sayso.bot.slack.home.view import NEXT, PREVIOUS, SHOW_MORE, home, requests_for
from sayso.bot.slack.messages.cards import answerers
from sayso.bot.slack.messages.markup import section
from sayso.bot.slack.reach.forwarding import Forwarding
from sayso.gate.clock import now
from sayso.gate.errors import Unavailable
from sayso.gate.events import Event
from sayso.gate.gate import Gate
from sayso.gate.request import Act, Request
from sayso.gate.routing.incoming import Mark
from sayso.gate.tasks import Lanes
from sayso.storage import threads
from sayso.storage.store import SqlStore

log = logging.getLogger("sayso")

PAUSE_S = 0.75  # Slack allows 100 publishes a minute, and openings need some of them
_RESULT_WITHIN_S = 0.3  # a click's redraw waits this long for its result, to show both at once
_OPEN_FOR = timedelta(minutes=30)
_PLACE = "home", "home"  # where openings are marked, so that a restart knows whose buttons may be stale
_UNSEEN = ("notice", "stopped", "reminded", "meeting-ended", "pruned")
_WIDENING = ("placed", "escalated", "withdrawn")  # these can put a request before someone new
_UNAVAILABLE = "I cannot check with Slack or my database just now. Cards still work. Open this tab again in a moment."
_MOVED = ":warning: The list had just moved, so your click did not count. Read this, then click again."
_UNCOUNTED = ":hourglass_flowing_sand: Your click is not counted yet. If this stays, check the card's thread."


@dataclass(slots=True)
class _Viewer:
    user: str
    opened_at: datetime
    layout: Layout
    ids: tuple[str, ...] = ()  # all that the person has: they share one Home
    result: asyncio.Event | None = None  # of a click that has yet to be drawn
    admin: bool = False
    shown: set[str] = field(default_factory=set)
    buttons: set[str] = field(default_factory=set)
    blocks: list[Json] | None = None  # as last published
    drawing: bool = False


class Home:
    """Slack never says that the tab was left, so it counts as open for a while after each opening or click."""

    def __init__(
        self, web: SlackClient, store: SqlStore, gate: Gate, admin: Admin, sight: Sight, forwarding: Forwarding
    ) -> None:
        self._web, self._store, self._gate, self._admin, self._limits = web, store, gate, admin, web.limits
        self._sight, self._forwarding = sight, forwarding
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
            self._viewers[mark.person] = _Viewer(mark.person, mark.at, Layout(known=False))
            self._due[mark.person] = None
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
        viewer = self._viewer(user, known=True)
        viewer.layout.clear(now() - HOLD)
        viewer.layout.notes.clear()
        viewer.layout.pages.first()
        await self._refresh(viewer)

    async def pressed(self, user: str, button: str | None) -> None:
        """A button other than an answer."""
        viewer = self._viewer(user)
        if button in (SHOW_MORE, NEXT, PREVIOUS):
            viewer.layout.clear(now())
        if button in (NEXT, PREVIOUS):
            viewer.layout.pages.turn(forward=button == NEXT)
        await self._refresh(viewer)

    async def send_copy(self, user: str, id: str) -> None:
        with suppress(Unavailable):  # the button stays, to be pressed again
            await self._forwarding.send_to(user, id)

    async def answered(self, user: str, id: str) -> None:
        """Their click on this request is in the inbox."""
        viewer = self._viewer(user)
        viewer.layout.notes[id] = _UNCOUNTED
        if (request := self._gate.peek(id)) and request.status == "pending":
            viewer.result = asyncio.Event()
        await self._refresh(viewer)

    async def refuses_yes(self, click: Act, id: str) -> bool:
        """True, once that is audited and shown, if the request has only just moved to where they clicked."""
        viewer, request = self._viewer(click.by), self._gate.peek(id)
        if request is None or request.status != "pending" or not viewer.layout.just_moved(id, click.at):
            return False
        event = Event(at=now(), kind="refused", request=id, tool=request.tool, channel=request.channel)
        event.credit(click).detail = "yes: the list in App Home had just moved"
        await self._store.log.append([event])
        viewer.layout.notes[id] = _MOVED
        await self._refresh(viewer)
        return True

    def on_event(self, event: Event) -> None:
        for viewer in self._viewers.values():
            if (
                event.request in viewer.layout.notes and event.kind != "notice"
            ):  # redraw at once for the person who clicked
                if viewer.result:
                    viewer.result.set()
                self._drawers.kick(viewer.user)
        if self._viewers and event.kind not in _UNSEEN:
            self._news.append(event)
            self._sweeper.kick(None)

    def _viewer(self, user: str, *, known: bool = False) -> _Viewer:
        viewer = self._viewers.get(user) or next((each for each in self._viewers.values() if user in each.ids), None)
        return viewer or self._viewers.setdefault(user, _Viewer(user, now(), Layout(known=known)))

    async def _refresh(self, viewer: _Viewer) -> None:
        viewer.opened_at, viewer.blocks = now(), None
        self._drawers.kick(viewer.user)
        with suppress(Unavailable):  # Home must say so itself when the database is down
            await self._store.writer.write([threads.mark(*_PLACE, Mark("home", now(), viewer.user))])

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
        for_admins = any(event.kind in ("rule", "granted") for event in news)
        for user, viewer in list(self._viewers.items()):
            if viewer.drawing:  # it may have read the requests just before this news
                due = bool(news)
            elif self._is_open(viewer):
                named = not concerned.isdisjoint((user, *viewer.ids))
                due = named or not changed.isdisjoint(viewer.shown) or (for_admins and viewer.admin)
            elif not (due := not changed.isdisjoint(viewer.buttons)) and not viewer.buttons and user not in self._due:
                del self._viewers[user]
            if due:
                self._due[user] = None

    async def _audience(self, news: list[Event]) -> set[str | None]:
        if not any(map(self._is_open, self._viewers.values())):
            return set()
        requests = [*filter(None, (self._gate.peek(event.request or "") for event in news if event.kind in _WIDENING))]
        if granted := {event.request for event in news if event.kind == "granted"}:
            requests += [each for each in self._gate.granting() if each.id in granted]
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
            return
        viewer.drawing = True
        try:
            if viewer.result:
                with suppress(TimeoutError):
                    await asyncio.wait_for(viewer.result.wait(), _RESULT_WITHIN_S)
                viewer.result = None
            await self._web.retry(partial(self._publish, user, viewer), self._limits.notice_s)
        except SlackError as error:
            log.warning("The Home tab of %s could not be drawn: %s", user, error)
        finally:
            viewer.drawing = False

    async def _publish(self, user: str, viewer: _Viewer) -> None:
        shown: set[str] = set()
        buttons: set[str] = set()
        try:
            person = await self._gate.directory.person(user)
            viewer.ids = person.ids
            for id in person.other_ids:  # one person with two ids must have one layout
                if other := self._viewers.pop(id, None):
                    viewer.opened_at = max(viewer.opened_at, other.opened_at)
                    self._viewers[user] = viewer
            if person.barred:
                blocks = [section(f"There is nothing here for you: {person.barred}.")]
            else:
                if not (is_open := self._is_open(viewer)):
                    viewer.layout = Layout(known=True)
                layout = viewer.layout
                mine = await requests_for(person, layout.pages, layout.ids, self._gate, self._store, self._sight)
                rows = layout.arrange(self._web, person, mine) if is_open else None
                rules = self._admin.overview(None, None, MARKUP) if person.admin else None
                blocks = home(self._web, mine, rules, rows)
                viewer.admin, shown, buttons = person.admin, mine.ids, viewer.layout.buttons
        except Unavailable:
            blocks = [section(_UNAVAILABLE)]
        if blocks != viewer.blocks:
            viewer.blocks = None  # a call that fails may still have been applied
            with viewer.layout.publishing():
                await self._web.call("views.publish", user_id=user, view={"type": "home", "blocks": blocks})
        viewer.blocks, viewer.shown, viewer.buttons = blocks, shown, buttons
