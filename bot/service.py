"""Puts the parts together around one store, in the order that recovery needs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from slack_bolt.async_app import AsyncApp

from sayso.bot.admin import Admin
from sayso.bot.housekeeping import keep_house, watch_for_recovery
from sayso.bot.logs import log_event
from sayso.bot.metrics import Metrics
from sayso.bot.slack.acting.controls import Controls
from sayso.bot.slack.acting.dispatch import Dispatch
from sayso.bot.slack.acting.inbox import Inbox
from sayso.bot.slack.catchup.readback import CatchUp
from sayso.bot.slack.home.tab import Home
from sayso.bot.slack.home.timeouts_form import TimeoutsForm
from sayso.bot.slack.receiving.intake import Intake
from sayso.bot.slack.receiving.listener import Listener, bolt_app
from sayso.bot.slack.receiving.socket import Socket
from sayso.bot.slack.showing import lines
from sayso.bot.slack.showing.delivery import Delivery
from sayso.bot.slack.web import Web
from sayso.bot.slack.workspace.history import history
from sayso.bot.slack.workspace.names import Names
from sayso.bot.slack.workspace.people import People
from sayso.bot.slack.workspace.places import Places
from sayso.bot.turns.queue import Queue, Registry
from sayso.bot.turns.runner import Runner
from sayso.bot.turns.seat import Agent, Workshop
from sayso.gate.gate import Gate
from sayso.gate.replies import plain
from sayso.gate.request import Request
from sayso.gate.tasks import Tasks
from sayso.settings import Settings
from sayso.storage.store import SqlStore


@dataclass(frozen=True, slots=True)
class Service:
    store: SqlStore
    gate: Gate
    web: Web
    places: Places
    delivery: Delivery
    intake: Intake
    inbox: Inbox
    runner: Runner
    admin: Admin
    listener: Listener
    bolt: AsyncApp
    socket: Socket | None
    home: Home | None
    names: Names
    metrics: Metrics

    def problems(self) -> list[str]:
        """Why an answer would not get through just now."""
        found = [str(self.store.writer.failure)] if self.store.writer.failure else []
        if self.socket and not self.socket.connected:
            found.append("The Slack socket is not connected.")
        if self.web.token_refused:
            found.append(f"Slack refuses the bot token ({self.web.token_refused}). Renew SLACK_BOT_TOKEN.")
        if len(self.inbox) >= self.web.limits.open_messages:
            found.append("The inbox is full.")
        return found


@asynccontextmanager
async def open_service(
    settings: Settings, store: SqlStore, web: Web, agent: Agent | None, registry: Registry, *, attached: bool
) -> AsyncIterator[Service]:
    """`attached` is for someone else's Bolt app, which brings the events and keeps what is not an answer."""
    limits = web.limits
    places = Places(web, store, settings.channel)
    people = People(web, places)
    gate = Gate(store, people)
    delivery = Delivery(web, store, gate, places)
    queue = Queue(gate, registry, limits)
    runner = Runner(agent, Workshop(store, gate, queue, delivery, partial(history, web), limits))
    inbox = Inbox(store, gate, delivery, limits, reads_first=attached)
    intake = Intake(
        web.bot_user, store, gate, delivery, places.huddles, inbox, runner.may_have_had_turn, answers_only=attached
    )
    dispatch = Dispatch(store, gate, places.huddles, runner, Controls(gate, runner, queue), inbox)
    admin, tasks = Admin(gate, places, store.log), Tasks()
    home = None if attached else Home(web, store, gate, admin)
    names = Names(tasks, people.handles, places.names, people.group_handles)
    listener = Listener(web, store, intake, admin, tasks, home, TimeoutsForm(web, gate, admin))
    bolt = bolt_app(web, listener, settings.slack_signing_secret)
    socket = (
        Socket(web, bolt, settings.slack_app_token, inbox.catch_up, intake.missed)
        if settings.slack_app_token and not attached
        else None
    )

    def tell_turn(request: Request) -> None:
        for turn in runner.turns(*request.origin) if request.origin else ():
            turn.heard(request, plain(lines.result(request), web.bot_user) if request.run else None)

    queue.on_end, queue.caught_up = tell_turn, inbox.caught_up
    # Closed in reverse: first hear no more, then end turns and waits, and last deliver what that leaves to say.
    async with AsyncExitStack() as stack:
        stack.push_async_callback(places.close)
        stack.push_async_callback(people.close)
        await people.appoint(settings.admin_names)
        await gate.load()
        metrics = Metrics(gate.pending())
        stack.enter_context(store.log.listening(metrics.hear))
        stack.enter_context(store.log.listening(log_event))
        await delivery.start()
        stack.enter_context(store.log.listening(delivery.hear))
        stack.push_async_callback(delivery.close)
        if home:
            stack.push_async_callback(home.close)
            stack.enter_context(store.log.listening(home.hear))
        stack.push_async_callback(gate.close)
        ended = await gate.recover()
        if home:
            await home.start(ended)
        await runner.recover()
        stack.enter_context(store.log.listening(queue.hear))
        stack.push_async_callback(queue.close)
        queue.start(ended)
        stack.push_async_callback(runner.close)
        stack.push_async_callback(inbox.close)
        await inbox.start(dispatch.act, CatchUp(web, store, intake, people).read, ended)
        stack.enter_context(store.log.listening(inbox.hear))
        gate.start(inbox.last_look, store_is_down=lambda: store.writer.failure is not None)
        stack.push_async_callback(gate.pause_deadlines)
        stack.push_async_callback(tasks.close)
        tasks.spawn(keep_house(store, gate))
        tasks.spawn(watch_for_recovery(store))
        if socket:
            stack.push_async_callback(socket.close)
            await socket.start()
        parts = store, gate, web, places, delivery, intake, inbox, runner, admin, listener, bolt, socket
        service = Service(*parts, home, names, metrics)
        _watch_health(service)
        yield service


def _watch_health(service: Service) -> None:
    watch = service.metrics.watch
    watch("sayso_delivery_backlog", "Posts and edits that Slack has yet to take.", lambda: service.delivery.backlog)
    watch("sayso_inbox_backlog", "Messages that are stored and yet to be acted on.", lambda: len(service.inbox))
    watch("sayso_ready", "1 if an answer would get through.", lambda: not service.problems())
    if socket := service.socket:
        watch("sayso_socket_connected", "1 while the Slack socket works.", lambda: socket.connected)
