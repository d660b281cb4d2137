"""Puts the parts together around one store, in the order that recovery needs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Self

from sayso.bot.admin import Admin
from sayso.bot.housekeeping import keep_house, watch_for_recovery
from sayso.bot.inbox.controls import Controls
from sayso.bot.inbox.dispatch import Dispatch
from sayso.bot.inbox.gaps import Gaps
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.inbox.looks import CatchUp
from sayso.bot.inbox.scenes import Scenes
from sayso.bot.logs import log_event
from sayso.bot.metrics import Metrics
from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.mentions import with_names
from sayso.bot.slack.directory.names import Names
from sayso.bot.slack.directory.people import People
from sayso.bot.slack.events.intake import Intake
from sayso.bot.slack.events.listener import Listener, bolt_app
from sayso.bot.slack.events.readback import ReadBack
from sayso.bot.slack.events.socket import Socket
from sayso.bot.slack.history import history
from sayso.bot.slack.home.tab import Home
from sayso.bot.slack.home.timeouts_form import TimeoutsForm
from sayso.bot.slack.messages import notices
from sayso.bot.slack.messages.delivery import Delivery
from sayso.bot.turns.queue import Queue, Registry
from sayso.bot.turns.runner import Runner
from sayso.bot.turns.session import Agent, TurnServices
from sayso.gate.gate import Gate
from sayso.gate.replies import plain
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks
from sayso.settings import Settings
from sayso.storage.store import SqlStore


class Service:
    """`attached` is for someone else's Bolt app, which brings the events and keeps what is not an answer."""

    def __init__(
        self,
        settings: Settings,
        store: SqlStore,
        web: SlackClient,
        agent: Agent | None,
        registry: Registry,
        *,
        attached: bool,
    ) -> None:
        self.store, self.web = store, web
        self._settings, self._tasks, limits = settings, Tasks(), web.limits

        self.places = Channels(web, store, settings.channel)
        self._people = People(web, self.places)
        self.names = Names(self._tasks, self._people.handles, self.places.names, self._people.group_handles)
        self.gate = gate = Gate(store, self._people)
        self.delivery = delivery = Delivery(web, store, gate, self.places)
        self.admin = Admin(gate, self.places, store.log)
        self.home = None if attached else Home(web, store, gate, self.admin)

        gaps = Gaps(gate)
        self.inbox = Inbox(store, gate, delivery, gaps, limits, reads_first=attached)
        self.catch_up = gate.waits.backlog = CatchUp(gate, delivery, self.inbox, gaps, limits, self._is_offline)

        self._queue = Queue(gate, registry, limits)
        self._queue.on_end = self._tell_turn
        self.runner = Runner(agent, TurnServices(store, gate, self._queue, delivery, partial(history, web), limits))
        controls = Controls(gate, self.runner, self._queue)
        scenes = Scenes(web, store, gate, self.places.huddles, self.runner, controls)
        named = partial(with_names, people=self._people, places=self.places)
        self._dispatch = Dispatch(store, gate, delivery, scenes, self.runner, controls, self.catch_up, named)

        self.intake = Intake(
            bot=web.bot_user,
            store=store,
            gate=gate,
            delivery=delivery,
            huddles=self.places.huddles,
            inbox=self.inbox,
            catch_up=self.catch_up,
            may_have_had_turn=self.runner.may_have_had_turn,
            answers_only=attached,
        )
        form = TimeoutsForm(web, gate, self.admin)
        self.listener = Listener(web, store, self.intake, self.admin, self._tasks, self.home, form)
        self.bolt = bolt_app(web, self.listener, settings.slack_signing_secret)
        self.socket: Socket | None = None
        if (token := settings.slack_app_token) and not attached:
            self.socket = Socket(web, self.bolt, token, self.catch_up.everywhere, on_drop=self.intake.missed)

    def problems(self) -> list[str]:
        """Why an answer would not get through just now."""
        found = [str(self.store.writer.failure)] if self.store.writer.failure else []
        if self._is_offline():
            found.append("The Slack socket is not connected.")
        if self.web.token_refused:
            found.append(f"Slack refuses the bot token ({self.web.token_refused}). Renew SLACK_BOT_TOKEN.")
        if self.inbox.full:
            found.append("The inbox is full.")
        return found

    def _is_offline(self) -> bool:
        return self.socket is not None and not self.socket.connected

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Closed in reverse: first hear no more, then end turns and waits, and last deliver what that leaves to say."""
        async with AsyncExitStack() as stack:
            await self._load(stack)
            await self._start_showing(stack)
            ended = await self._recover(stack)
            await self._start_hearing(stack, ended)
            yield self

    async def _load(self, stack: AsyncExitStack) -> None:
        stack.push_async_callback(self.places.close)
        stack.push_async_callback(self._people.close)
        await self._people.appoint(self._settings.admin_names)
        await self.gate.load()
        self.metrics = Metrics(self.gate.pending())
        self._watch_health()
        stack.enter_context(self.store.log.listening(self.metrics.hear))
        stack.enter_context(self.store.log.listening(log_event))

    async def _start_showing(self, stack: AsyncExitStack) -> None:
        await self.delivery.start()
        stack.enter_context(self.store.log.listening(self.delivery.hear))
        stack.push_async_callback(self.delivery.close)
        if self.home:
            stack.push_async_callback(self.home.close)
            stack.enter_context(self.store.log.listening(self.home.hear))

    async def _recover(self, stack: AsyncExitStack) -> list[Request]:
        """Gives the requests that died with the last process."""
        stack.push_async_callback(self.gate.close)
        ended = await self.gate.recover()
        if self.home:
            await self.home.start(ended)
        await self.runner.recover()
        stack.enter_context(self.store.log.listening(self._queue.hear))
        stack.push_async_callback(self._queue.close)
        self._queue.start(ended)
        stack.push_async_callback(self.runner.close)
        return ended

    async def _start_hearing(self, stack: AsyncExitStack, ended: list[Request]) -> None:
        for close in (self.inbox.close, self.catch_up.close, self.gate.time.stop, self._tasks.close):
            stack.push_async_callback(close)
        stack.enter_context(self.store.log.listening(self.catch_up.hear))
        self.intake.nearby.start()
        stack.enter_context(self.store.log.listening(self.intake.nearby.hear))
        left = await self.inbox.load()
        if self.socket:
            stack.push_async_callback(self.socket.close)
            await self.socket.start()
        # After the socket opens, or an answer could fall between a read and the first event.
        # Before any message or deadline acts, or a yes could overtake an unseen no.
        self.catch_up.everywhere(ended)
        self.inbox.start(self._dispatch, ReadBack(self.web, self.store, self.intake, self._people, left).read)
        self.gate.time.start(
            self.catch_up.last_look,
            store_is_down=lambda: self.store.writer.failure is not None,
            on_stall=self.catch_up.everywhere,
        )
        self._tasks.spawn(keep_house(self.store, self.gate))
        self._tasks.spawn(watch_for_recovery(self.store))

    def _tell_turn(self, request: Request) -> None:
        for turn in self.runner.turns(*request.origin) if request.origin else ():
            turn.heard(request, plain(notices.result(request), self.web.bot_user) if request.run else None)

    def _watch_health(self) -> None:
        watch = self.metrics.watch
        watch("sayso_delivery_backlog", "Posts and edits that Slack has yet to take.", lambda: self.delivery.backlog)
        watch("sayso_inbox_backlog", "Messages that are stored and yet to be acted on.", lambda: len(self.inbox))
        watch("sayso_ready", "1 if an answer would get through.", lambda: not self.problems())
        if socket := self.socket:
            watch("sayso_socket_connected", "1 while the Slack socket works.", lambda: socket.connected)
