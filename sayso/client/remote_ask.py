"""One call of `ask` over HTTP: store the request, poll to renew its lease, and withdraw it if the caller leaves."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sayso.api_models import Brief, BriefWaited, Cancel, RequestView, Wait, Waited
from sayso.client.transport import FIRST_RETRY_S, Busy, Transport, countdown
from sayso.gate.arguments import freeze_args
from sayso.gate.asking import Ask
from sayso.gate.errors import SaysoError, Unavailable
from sayso.gate.request import SPENT, Decision
from sayso.gate.tasks import retry

if TYPE_CHECKING:
    from sayso.client.presence import Presence

log = logging.getLogger("sayso")

# While the server is down, polling goes on until MARGIN_S after the request's deadline, or for NO_DEADLINE_S if the
# request has no deadline.
MARGIN_S = 30.0
NO_DEADLINE_S = 3600.0
FINAL_CALL_S = 3.0  # the time limit for a withdrawal or a report, when the caller is leaving
POLL_S = 25.0  # under the idle limit of common proxies

Reply = Waited | BriefWaited


class RemoteAsk:
    def __init__(
        self,
        transport: Transport,
        ask: Ask,
        lease_s: float,
        *,
        reports: bool = False,
        presence: "Presence | None" = None,
    ) -> None:
        self.id = ""  # set when the server has stored the request
        self._transport, self._lease_s, self._presence = transport, lease_s, presence
        self.holder = secrets.token_hex(16)
        self._ask = replace(ask, key=ask.key or new_key(), lease_s=lease_s, holder=self.holder, will_report=reports)
        self._posting: asyncio.Task[Reply] | None = None

    async def run(self, patience_s: float, on_submit: Callable[[RequestView], object] | None) -> Decision:
        freeze_args(self._ask.args)  # JSON would turn NaN into null, and the card would differ from what runs
        left_s = countdown(patience_s)
        async with self._transport.kept_open():
            waited = await retry(
                lambda: self._post(left_s(), brief=not on_submit), patience_s, on=Unavailable, first_s=FIRST_RETRY_S
            )
            if on_submit and isinstance(waited, Waited):
                on_submit(waited)
            while waited.status == "pending":
                waited = await self._poll(waited)
        return decision_in(waited, self.id, self._ask)

    async def _post(self, within_s: float, brief: bool) -> Reply:
        model: type[Reply] = BriefWaited if brief else Waited

        async def post() -> Reply:
            view: Reply = await self._transport.call(
                "v1/requests", model, body=self._ask, within_s=within_s, brief=brief
            )
            self.id = view.id
            return view

        # The POST goes on after a cancellation, because `withdraw` needs the id in its reply.
        self._posting = asyncio.create_task(post())
        return await asyncio.shield(self._posting)

    async def _poll(self, last: Reply) -> BriefWaited:
        # Poll for a third of the lease, and allow another third for a late reply. That leaves a third for a retry.
        seconds = min(self._lease_s / 3, POLL_S)
        # With `fresh_s=0`, a yes ends this poll and only the next poll collects it. So a process that is suspended
        # during a poll does not collect an approval.
        path, body = f"v1/requests/{self.id}/wait", Wait(holder=self.holder, seconds=seconds, fresh_s=0)
        endless = last.status == "pending" and last.seconds_left is None
        if self._presence:
            self._presence.code = last.code

        async def attempt() -> BriefWaited:
            fitted = await self._presence.fit(body) if self._presence else body
            return await self._transport.call(path, BriefWaited, body=fitted, within_s=2 * seconds, brief=True)

        return await retry(
            attempt,
            NO_DEADLINE_S if endless else (last.seconds_left or 0) + MARGIN_S,
            on=(Unavailable, Busy),
            first_s=FIRST_RETRY_S,
            longest_s=min(seconds, 1),
        )

    async def withdraw(self) -> None:
        """Withdraw the request, or hand back its approval if that was collected but the reply was lost.

        If this fails, the server closes the request when its lease runs out.
        """
        try:
            async with asyncio.timeout(FINAL_CALL_S):
                if self._posting and not self._posting.cancelled():
                    with suppress(SaysoError):
                        await self._posting
                if self.id:
                    reason = self._presence.why_gone if self._presence else ""
                    path, body = f"v1/requests/{self.id}/cancel", Cancel(holder=self.holder, reason=reason)
                    await self._transport.call_with_retries(path, Brief, FINAL_CALL_S, body=body, brief=True)
        except (SaysoError, TimeoutError):
            log.warning("Sayso could not be told to withdraw the request. It closes when its lease runs out.")


def new_key() -> str:
    """With a key, a repeated POST finds the same request and does not make a second.

    It starts with the time, so that keys which are stored together share a page of the server's index.
    """
    return f"{time.time_ns():x}{secrets.token_hex(12)}"


def decision_in(waited: Reply, id: str, asked: Ask | RequestView) -> Decision:
    closes_as = "approved" if asked.question is None else "answered"
    started = (waited.status, waited.run) == ("approved", "started")
    if waited.id != id or waited.status not in (closes_as, "denied") or (waited.granted and not started):
        raise SaysoError("The server's reply does not fit the request.")
    if not waited.changes.keys() <= set(asked.editable):
        raise SaysoError("The server's reply changes an argument that is not editable.")
    return Decision(
        id=waited.id,
        status=waited.status,
        cause=waited.cause,
        by=waited.by,
        reason=waited.reason or (SPENT if waited.status == "approved" and not waited.granted else None),
        answer=waited.answer,
        granted=waited.granted,
        changes=waited.changes,
    )
