"""`submit` and `wait` over HTTP. The request has no lease, so it outlives every caller."""

import logging
import math
import re
import secrets

from msgspec.structs import replace

from sayso.api_models import Cancel, RequestView, Wait, Waited
from sayso.client.remote_ask import FINAL_CALL_S, MARGIN_S, NO_DEADLINE_S, POLL_S, decision_in, new_key
from sayso.client.transport import FIRST_RETRY_S, Busy, Transport, countdown
from sayso.gate.arguments import freeze_args
from sayso.gate.asking import Ask, as_seconds
from sayso.gate.errors import Refused, SaysoError, Unavailable
from sayso.gate.request import Decision
from sayso.gate.tasks import retry

log = logging.getLogger("sayso")

_REPLY_S = 10.0  # beyond the length of a poll
_NO_TIME = re.compile(r"\s*0+\s*[a-zA-Z]*\s*")  # `as_seconds` reads no text that means less than a second


async def submit(transport: Transport, ask: Ask, patience_s: float) -> RequestView:
    freeze_args(ask.args)  # JSON would turn NaN into null, and the card would differ from what runs
    ask = replace(ask, key=ask.key or new_key())
    return await transport.call_with_retries("v1/requests", RequestView, patience_s, body=ask)


class RemoteWait:
    def __init__(self, transport: Transport, id: str, path: str, timeout: object) -> None:
        is_zero = isinstance(timeout, str) and _NO_TIME.fullmatch(timeout)
        seconds = math.inf if timeout is None else 0 if is_zero else as_seconds(timeout)
        if not (isinstance(seconds, int | float) and seconds >= 0):
            raise Refused(f"`timeout` is a length of time, not {timeout!r}.")
        self.holder = secrets.token_hex(16)
        self._transport, self._id, self._path, self._left_s = transport, id, path, countdown(seconds)

    async def run(self, patience_s: float) -> Decision:
        """The timeout shortens the polls, and never cuts one off, since that one may be collecting the approval."""
        request = await self._transport.call_with_retries(self._path, RequestView, patience_s, brief=True)
        if request.lease_s and request.run is None and request.status in ("pending", "approved"):
            # Taking its approval would skip the checks that its asker makes after a yes, such as those of pinned files.
            raise Refused("That request's asker is waiting for it. `wait` is for one that was submitted.")
        waited = await self._poll(0, patience_s)
        while waited.status == "pending":
            if (left_s := self._left_s()) <= 0:
                return Decision(id=self._id, status="pending", cause=None, reason="It is still waiting in Slack.")
            open_s = NO_DEADLINE_S if waited.seconds_left is None else waited.seconds_left + MARGIN_S
            waited = await self._poll(POLL_S, max(min(open_s, left_s), FINAL_CALL_S))
        return decision_in(waited, self._id, waited)

    async def _poll(self, longest_s: float, patience_s: float) -> Waited:
        async def attempt() -> Waited:
            # With `fresh_s=0`, a yes only ends a poll. So a process that died during it has collected nothing.
            body = Wait(holder=self.holder, seconds=max(0, min(longest_s, self._left_s())), fresh_s=0)
            return await self._transport.call(f"{self._path}/wait", Waited, body=body, within_s=body.seconds + _REPLY_S)

        return await retry(attempt, patience_s, on=(Unavailable, Busy), first_s=FIRST_RETRY_S)

    async def leave(self) -> None:
        """The last poll may have collected the approval. If so, the card must say that nothing ran."""
        body = Cancel(holder=self.holder, keep=True)
        try:
            await self._transport.call(f"{self._path}/cancel", RequestView, body=body, within_s=FINAL_CALL_S)
        except SaysoError as error:
            log.debug("Sayso could not be told that the wait for %s has ended: %s", self._id, error)
