"""In someone else's Bolt app: which messages Sayso acts on, and which of those the host's listeners still get."""

import asyncio
from contextlib import suppress

from sayso.bot.inbox.conversations import conversation
from sayso.bot.slack.messages.delivery import Delivery
from sayso.gate.errors import Unavailable
from sayso.gate.gate import Gate
from sayso.gate.replies import Reading, coded_answer
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import is_reason, shown_before
from sayso.storage.store import SqlStore

_BEFORE_ACK_S = 1.2  # twice this is within Slack's three seconds


class Host:
    def __init__(self, store: SqlStore, gate: Gate, delivery: Delivery) -> None:
        self._store, self._gate, self._delivery = store, gate, delivery

    async def is_for_sayso(self, message: Incoming, reading: Reading, live: list[Request]) -> bool:
        """Whether it may answer, hold or stop a request whose card was up when it was typed."""
        if message.below or await self._is_awaited_reason(message):
            return True
        if reading.kind not in ("other", "control") or reading.stops:
            if any(each.question is None or reading.stops for each in shown_before(message.at, live)):
                return True
        live = [each for each in live if each.status == "pending"]
        if not (reading.verdict or reading.stops or any(each.question is not None for each in live)):
            return False
        if any(each.card is None for each in live):
            try:
                await asyncio.wait_for(self._delivery.settled(message.channel, message.thread), _BEFORE_ACK_S)
            except TimeoutError:
                raise Unavailable("Whose message this is depends on a card that Slack has yet to confirm.") from None
        copies = [each for each in live if (copy := each.copy_in(message.channel)) and copy.thread == message.thread]
        shown = shown_before(message.at, [*conversation(message.channel, message.thread).pending(self._gate), *copies])
        return bool(shown and (reading.verdict or reading.stops)) or await self._answers_question(message, shown)

    async def is_hidden(self, message: Incoming, reading: Reading, live: list[Request], *, stored: bool) -> bool:
        """Only a plain answer is kept from the host. Its own agent may need to hear a `stop` or an objection too."""
        answers = reading.verdict or (any(each.question is not None for each in live) and not reading.control)
        if message.below or not (answers or (reading.kind == "other" and not live)):
            return False
        # A retry, or the second event of a mention, is hidden too, even if the first copy has closed the request.
        with suppress(Unavailable):  # a fault in Sayso's database must not cost the host its messages
            return stored or bool(await self._store.threads.seen([message.key]))
        return False

    async def _is_awaited_reason(self, message: Incoming) -> bool:
        """Whether it is the `reason: …` that a denied card asks this person for."""
        closed = await self._store.lately_closed(message.channel, message.thread) if is_reason(message.text) else ()
        return any((no := each.wordless_no) and no.by == message.user for each in closed)

    async def _answers_question(self, message: Incoming, shown: list[Request]) -> bool:
        code, _ = coded_answer(message.text) or (None, None)
        asked = next((each for each in shown if len(shown) == 1 or each.code == code), None)
        if asked is None or asked.question is None:
            return False
        try:
            permissions = await asyncio.wait_for(self._gate.directory.permissions(message.user, asked), _BEFORE_ACK_S)
        except (Unavailable, TimeoutError):  # take it: losing an answer is worse than the host losing a message
            return True
        return permissions.why_cannot_vote(asked, "yes", message.at) is None
