"""Puts the parts together around one store, in the order that recovery needs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

from sayso.bot.admin import Admin
from sayso.bot.housekeeping import keep_house, watch_for_recovery
from sayso.bot.inbox.catch_up import CatchUp
from sayso.bot.inbox.controls import Controls
from sayso.bot.inbox.dispatch import Dispatch
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.inbox.scenes import Scenes
from sayso.bot.inbox.votes import Votes
from sayso.bot.inbox.worker import Worker
from sayso.bot.logs import log_event
from sayso.bot.metrics import Metrics
from sayso.bot.rules.caveats import Caveats
from sayso.bot.slack.chat import SlackChat
from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.changes import Changes
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.names import Names
from sayso.bot.slack.directory.people import People
from sayso.bot.slack.directory.sight import Sight
from sayso.bot.slack.directory.workspace import Workspace
from sayso.bot.slack.events.edit_form import EditForm
from sayso.bot.slack.events.host import Host
from sayso.bot.slack.events.intake import Intake
from sayso.bot.slack.events.listener import Listener, bolt_app
from sayso.bot.slack.events.nearby import Nearby
from sayso.bot.slack.events.readback import ReadBack
from sayso.bot.slack.events.reveal import Reveal
from sayso.bot.slack.events.socket import Socket
from sayso.bot.slack.events.survey import Surveys
from sayso.bot.slack.home.tab import Home
from sayso.bot.slack.home.timeouts_form import TimeoutsForm
from sayso.bot.slack.messages.action import overflows
from sayso.bot.slack.messages.delivery import Delivery
from sayso.bot.slack.reach.absences import Absences
from sayso.bot.slack.reach.away import Away
from sayso.bot.slack.reach.commands import OwnCommands
from sayso.bot.slack.reach.forwarding import Forwarding
from sayso.bot.slack.reach.pending import Pending
from sayso.bot.tokens import Tokens
from sayso.bot.turns.agent import Agent
from sayso.bot.turns.queue import Queue
from sayso.bot.turns.registry import Registry
from sayso.bot.turns.runner import Runner
from sayso.bot.turns.services import TurnServices
from sayso.bot.webhooks.receivers import receivers
from sayso.bot.webhooks.sender import Sender
from sayso.gate.gate import Gate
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

        self.workspace = workspace = Workspace(web, store)
        self.channels = channels = Channels(web, store, workspace, settings.channel)
        self._people = People(web, workspace, channels)
        self.names = Names(self._tasks, workspace, self._people.group_handles)
        self._surveys = Surveys(web)
        self.inbox = inbox = Inbox(self._surveys.roots, limits)
        self.gate = gate = Gate(store, self._people, inbox, overflows)
        self._sight, self._absences = Sight(web, channels), Absences(store, self._people)
        self._forwarding = Forwarding(gate, self._sight, channels, self._absences, limits)
        self.delivery = delivery = Delivery(web, store, gate, channels, self._forwarding)
        chat = SlackChat(web, delivery, self._people, channels)
        caveats = Caveats(self._people, channels, store, registry, Tokens(settings.tokens).askers)
        self.admin = Admin(gate, store.log, caveats)
        self.home = None if attached else Home(web, store, gate, self.admin, self._sight, self._forwarding)

        self.runner = runner = Runner(agent, TurnServices(store, gate, registry, chat, limits))
        self._queue = Queue(gate, registry, limits, on_end=runner.note_action_ended)

        self._nearby = Nearby(gate)
        self.intake = Intake(
            bot=web.bot_user,
            store=store,
            gate=gate,
            delivery=delivery,
            huddles=channels.huddles,
            nearby=self._nearby,
            inbox=inbox,
            may_have_had_turn=runner.may_have_had_turn,
            host=Host(store, gate, delivery) if attached else None,
        )
        self._read_back = ReadBack(web, store, self.intake, self._people, inbox, runner)
        self.catch_up = CatchUp(inbox, gate, runner, chat, self._surveys.roots, limits)
        controls = Controls(gate, runner, self._queue)
        scenes = Scenes(store, gate, chat, runner, controls)
        dispatch = Dispatch(store, gate, chat, scenes, Votes(gate, inbox, chat), controls, runner)
        self._worker = Worker(inbox, store, gate, chat, dispatch, self._read_back.read, limits, reads_first=attached)

        form = TimeoutsForm(web, gate, self.admin)
        changes = Changes(web, workspace, self._people, channels)
        edit_form = EditForm(web, gate, inbox, self._tasks)
        own = OwnCommands(self._people, Pending(web, gate, self._sight, self._forwarding), Away(gate, self._absences))
        self.listener = Listener(
            web,
            store,
            self.intake,
            self.admin,
            self._tasks,
            self.home,
            form,
            changes,
            edit_form,
            own,
            Reveal(web, gate),
        )
        self.bolt = bolt_app(web, self.listener, settings.slack_signing_secret)
        self.socket: Socket | None = None
        if (token := settings.slack_app_token) and not attached:
            self.socket = Socket(web, self.bolt, token, inbox.set_online, on_drop=self.intake.missed)

    def problems(self) -> list[str]:
        """Why an answer would not get through just now."""
        found = [str(self.store.writer.failure)] if self.store.writer.failure else []
        if self.socket and not self.socket.connected:
            found.append("The Slack socket is not connected.")
        if self.web.token_refused:
            found.append(f"Slack refuses the bot token ({self.web.token_refused}). Renew SLACK_BOT_TOKEN.")
        if self.inbox.full:
            found.append("The inbox is full.")
        return found

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Shuts down in reverse order: stop taking events, end turns and waits, then post the notices about that."""
        async with AsyncExitStack() as stack:
            senders = {each.client: Sender(each, self.store, self.web.limits) for each in receivers(self._settings)}
            for sender in senders.values():  # first, so that no request closes without its webhook
                await stack.enter_async_context(sender)
            await self._load(stack)
            self.metrics.watch_webhooks({name: sender.backlog for name, sender in senders.items()})
            await self._start_showing(stack)
            ended = await self._recover(stack)
            await self._start_hearing(stack, ended)
            await self.workspace.settle()
            yield self

    async def _load(self, stack: AsyncExitStack) -> None:
        stack.push_async_callback(self.channels.close)
        stack.push_async_callback(self._people.close)
        stack.push_async_callback(self._sight.close)
        stack.push_async_callback(self.workspace.close)
        await self.workspace.start()
        await self._people.appoint(self._settings.admin_names)
        await self.gate.load()
        await self._absences.load()
        self.metrics = Metrics(self.gate.pending())
        self._watch_health()
        stack.enter_context(self.store.log.listening(self.metrics.on_event))
        stack.enter_context(self.store.log.listening(log_event))

    async def _start_showing(self, stack: AsyncExitStack) -> None:
        await self.delivery.start()
        stack.enter_context(self.store.log.listening(self.delivery.on_event))
        stack.push_async_callback(self.delivery.close)
        if self.home:
            stack.push_async_callback(self.home.close)
            stack.enter_context(self.store.log.listening(self.home.on_event))

    async def _recover(self, stack: AsyncExitStack) -> list[Request]:
        """Gives the requests that died with the last process."""
        stack.push_async_callback(self.gate.close)
        ended = await self.gate.recover()
        if self.home:
            await self.home.start(ended)
        stack.push_async_callback(self._forwarding.close)
        stack.enter_context(self.store.log.listening(self._forwarding.on_event))
        self._forwarding.start()
        await self.runner.recover()
        stack.enter_context(self.store.log.listening(self._queue.on_event))
        stack.push_async_callback(self._queue.close)
        self._queue.start(ended)
        stack.push_async_callback(self.runner.close)
        return ended

    async def _start_hearing(self, stack: AsyncExitStack, ended: list[Request]) -> None:
        stack.push_async_callback(self._surveys.close)
        for close in (self._worker.close, self.catch_up.close, self.gate.stop_timers, self._tasks.close):
            stack.push_async_callback(close)
        stack.enter_context(self.store.log.listening(self.catch_up.on_event))
        self._nearby.start()
        stack.enter_context(self.store.log.listening(self._nearby.on_event))
        await self._read_back.load()
        if self.socket:
            stack.push_async_callback(self.socket.close)
            await self.socket.start()
        # After the socket opens, or an answer could fall between a read and the first event.
        # Before any message or deadline acts, or a yes could overtake an unseen no.
        self.catch_up.start(ended)
        self._worker.start()
        self.gate.start_timers()
        self._tasks.spawn(keep_house(self.store, self.gate))
        self._tasks.spawn(watch_for_recovery(self.store))

    def _watch_health(self) -> None:
        watch, delivery = self.metrics.watch, self.delivery
        watch("sayso_delivery_backlog", "Posts and edits that Slack has yet to take.", lambda: delivery.urgent_backlog)
        watch("sayso_card_delay_seconds", "The wait of the oldest unposted card.", lambda: delivery.card_delay_s)
        watch("sayso_slack_rate_limits", "The 429s from Slack since the start.", lambda: self.web.times_limited)
        watch("sayso_inbox_backlog", "Messages that are stored and yet to be acted on.", lambda: len(self.inbox))
        watch("sayso_ready", "1 if an answer would get through.", lambda: not self.problems())
        if socket := self.socket:
            watch("sayso_socket_connected", "1 while the Slack socket works.", lambda: socket.connected)
