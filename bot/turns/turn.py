"""`Turn`: everything that an agent may call."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Any, Unpack

from msgspec.structs import replace

from sayso.bot.chat import Message
from sayso.bot.turns.context import TurnContext
from sayso.bot.turns.control import State, Stopped, TurnControl
from sayso.bot.turns.mailbox import Mailbox
from sayso.bot.turns.resumable_requests import ResumableRequests
from sayso.bot.turns.services import TurnServices
from sayso.bot.turns.thread_store import ThreadStore
from sayso.gate.asking import Ask, Asker, Options, fingerprint
from sayso.gate.errors import Refused, Unavailable
from sayso.gate.owner import Owner
from sayso.gate.pins import with_pins
from sayso.gate.request import Decision, Request
from sayso.gate.routing.incoming import Incoming


class Turn(Asker):
    """One call of an agent, started by a message in a Slack thread. The bot creates it and passes it to the agent.

    `ask`, `approved` and `question` post their cards in this thread, unless you give a `channel`.
    If a person denies an action, asking for it again in the same turn returns the same denial.
    """

    text: str
    """The message that started the turn, without the mention of the bot."""
    user: str
    """The Slack id of the person who wrote it. They are the requester of everything that the turn asks."""
    channel: str
    """The Slack id of the channel or DM."""
    thread: str
    """The `ts` of the thread's first message."""
    since: datetime
    """When the message was written."""
    history: list[Message]
    """The thread's first message and its last 199 replies, oldest first. Empty if Slack cannot be read."""
    late_for: Request | None
    """The expired or cancelled request that `text` answers too late, if any. That answer approved nothing."""
    resumed: bool
    """Whether the turn began before a restart. Only the turns of a pydantic-ai agent are resumed."""

    def __init__(
        self,
        trigger: Incoming,
        late_for: Request | None,
        *,
        services: TurnServices,
        owner: Owner,
        control: TurnControl,
        context: TurnContext,
        mailbox: Mailbox,
        store: ThreadStore,
        resumable: ResumableRequests | None,
    ) -> None:
        self.text, self.user, self.since = trigger.text, trigger.user, trigger.at
        self.channel, self.thread, self._meeting = trigger.channel, trigger.thread, trigger.meeting
        self.history, self.late_for, self.resumed = context.history, late_for, control.resumed
        self._services, self._gate, self._owner = services, services.gate, owner
        self._control, self._context, self._resumable = control, context, resumable
        self._mailbox, self._store = mailbox, store

    @property
    def state(self) -> State:
        """What the turn is doing now, as `status` shows it."""
        return self._control.state

    @property
    def stopped(self) -> bool:
        """Whether the turn has been stopped, so that its next `checkpoint` raises `Stopped`."""
        return self._control.stopped

    async def say(self, markdown: str) -> None:
        """Post Markdown in the thread. Long text is split, secrets are masked, and nobody is notified."""
        self._control.note_activity()
        self._context.untold.clear()
        await self._services.chat.say(self.channel, self.thread, markdown)

    def take_messages(self) -> list[Message]:
        """Return what people typed in the thread since the last call, oldest first. Never blocks or raises.

        Messages that the agent does not take start the next turn.
        """
        self._control.note_activity()
        taken = [] if self.stopped else self._mailbox.take()
        self._context.note_speakers(each.user for each in taken)
        return taken

    async def checkpoint(self) -> None:
        """Show that the turn is alive, wait while it is paused, and raise `Stopped` if it is stopped.

        Call it between the steps of long work. `ask` calls it before and after waiting.
        """
        await self._control.checkpoint()

    def busy(self, seconds: float, *, harmless: bool = False) -> AbstractAsyncContextManager[None]:
        """Put slow work in `async with turn.busy(seconds):`, so that the turn is not ended for being silent.

        Raises `TimeoutError` after `seconds`. Pass `harmless=True` if the work is safe to interrupt: `stop` then
        raises `TimeoutError` at once.
        """
        return self._control.busy(seconds, interruptible=harmless)

    async def queue(
        self,
        action: Callable[..., Any] | str,
        args: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Request:
        """Ask without waiting, and return the request. The bot runs the action once approved, even after a restart.

        `action` is a function registered with `@bot.action`, or its name. It gets `args` as keyword arguments.
        Raises `Refused` if the action is not registered, or the arguments do not fit it.
        """
        await self.checkpoint()
        paths = options.pop("pins", None)
        ask = self._with_defaults(self._services.registry.ask_for(action, args, options))
        ask = replace(ask, args=await with_pins(ask.args, paths)) if paths else ask
        if (denial := self._context.denial_of(ask)) is not None:
            return await self._gate.get(denial.id)
        request, _ = await self._gate.file(
            ask, queued=True, origin=(self.channel, self.thread), steered_by=self._context.steered_by
        )
        if self._owner.gone:  # the turn was stopped while the request was being stored
            if not self._control.suspended:  # queued requests survive a shutdown
                await self._gate.cancel(request.id, self._owner.gone, act=self._owner.stopped_by)
            raise Stopped(self._owner.gone)
        return request

    async def remember(self, memory: object) -> None:
        """Store one JSON value for this thread's later turns. It replaces the previous value."""
        await self._store.remember(memory)

    def remember_soon(self, memory: object) -> None:
        """Like `remember`, but does not wait for the write. The value is lost if the write fails."""
        self._store.remember_soon(memory)

    async def recall(self) -> Any:
        """Return the value that `remember` last stored in this thread, or None."""
        return await self._store.recall()

    async def name_of(self, user: str) -> str:
        """Return the name of the person with this Slack id, or the id if Slack cannot be reached."""
        try:
            return (await self._gate.directory.person(user)).name
        except Unavailable:
            return user

    async def hand_back(self, id: str, reason: str) -> None:
        """Return an approval that was granted but has not been used. Its card then says that nothing ran."""
        await self._gate.hand_back(id, reason)
        self._context.untold.append(id)

    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """Put an action's result on its card, after a plain `ask`. `ok=None` means that it was interrupted."""
        await self._gate.report(id, ok, detail)
        if not ok:
            self._context.untold.append(id)

    async def cancel_inherited_requests(self) -> None:
        """In a resumed turn, cancel the requests from before the restart that have not been asked again."""
        if self._resumable:
            await self._resumable.cancel_inherited()

    async def _ask(self, ask: Ask, *, reports: bool = False) -> Decision:
        await self.checkpoint()
        ask = self._with_defaults(ask)
        if (denial := self._context.denial_of(ask)) is not None:
            return denial
        with self._control.waiting():
            decision = await self._wait_for_decision(ask, reports)
        self._context.note_decision(ask, decision, in_own_thread=self._is_in_own_thread(ask))
        if not decision.granted:  # a granted action does not pause here, because a no could no longer stop it
            await self.checkpoint()
        elif self._owner.gone:
            await self._gate.hand_back(decision.id, self._owner.gone, self._owner.stopped_by)
            raise Stopped(self._owner.gone)
        return decision

    async def _wait_for_decision(self, ask: Ask, reports: bool) -> Decision:
        if self._resumable and (earlier := self._resumable.take(ask.key)):
            if fingerprint(earlier) == fingerprint(ask):
                return await self._gate.wait(earlier.id, self._owner)
            reason = "Its arguments came out differently after a restart, so it is asked again."
            await self._resumable.cancel(earlier, reason)
        return await self._gate.park(
            ask,
            turn=self._owner,
            reports=reports,
            kept=self._resumable is not None and ask.key is not None,
            origin=None if self._is_in_own_thread(ask) else (self.channel, self.thread),
            steered_by=self._context.steered_by,
        )

    def _is_in_own_thread(self, ask: Ask) -> bool:
        return (ask.channel, ask.thread) == (self.channel, self.thread)

    def _with_defaults(self, ask: Ask) -> Ask:
        """Fill in the turn's requester. Also fill in its thread and meeting, unless the ask is for another channel."""
        if ask.requester not in (None, self.user):
            raise Refused("A turn's requester is the person who started it.")
        if ask.channel not in (None, self.channel):
            return replace(ask, requester=self.user)
        thread, meeting = ask.thread or self.thread, ask.meeting or self._meeting
        return replace(ask, requester=self.user, channel=self.channel, thread=thread, meeting=meeting)
