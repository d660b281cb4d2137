"""Records where a request can be answered: where its card landed, that it cannot land, or that its meeting is over."""

import asyncio
from datetime import datetime

from sayso.gate.ledger import Ledger
from sayso.gate.routes import Routes
from sayso.gate.transitions import Draft


class Placing:
    def __init__(self, ledger: Ledger, routes: Routes) -> None:
        self._ledger, self._routes = ledger, routes

    async def landed(self, id: str, *, channel: str, thread: str, card: str, drawn: int | None) -> None:
        """Route the request by where its card is. `drawn` is the version that the card shows."""

        def step(draft: Draft) -> None:
            if draft.request.card is None:
                stale = drawn != draft.request.version
                event = draft.move("placed", channel=channel, thread=thread, card=card)
                event.message, event.unsent = card, stale
                event.detail = "Found after an uncertain send." if drawn is None else None

        await self._ledger.change(id, step)

    async def undeliverable(self, id: str, reason: str) -> None:
        def step(draft: Draft) -> None:
            if draft.request.status == "pending":
                draft.close("undeliverable", reason)

        await self._ledger.change(id, step)

    async def end_meeting(self, meeting: str, at: datetime | None = None) -> None:
        """Remove the meeting's routes. Its requests stay answerable in their threads."""

        def step(draft: Draft) -> None:
            if draft.request.status == "pending" and draft.request.meeting_ended_at is None:
                draft.move("meeting-ended", meeting_ended_at=at or draft.now)

        await asyncio.gather(*(self._ledger.change(id, step) for id in sorted(self._routes.find(meeting=meeting))))
