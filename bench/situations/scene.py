"""What a situation is played on: a Slack with limits, a server, and ways to ask, wait and count."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from bench.cycles import require
from bench.figures import Figure
from bench.rig import PATIENCE_S, Rig, Server, other_token
from sayso.sandbox import Call, Message, Sandbox

T = TypeVar("T")
Json = dict[str, Any]

PROMPT_S = 3  # the target for whatever a person waits on
POST = "chat.postMessage"
READS = ("conversations.replies", "conversations.history")
_ASKING_AT_ONCE = 50
_POLL_S = 0.01


class Scene:
    server: Server  # while `serving`

    def __init__(self, rig: Rig, slack: Sandbox) -> None:
        self.sizes, self.slack, self._rig = rig.sizes, slack, rig

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with self._rig.serving(self.slack) as self.server:
            yield

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        """For setting up what would have built up over hours. Afterwards every burst is unspent."""
        self.slack.limits.lift()
        self.slack.latency = 0
        yield
        self.slack.limits.enforce()
        self.slack.latency = self.sizes.latency_s

    # Asking

    async def ask(self, *, other: bool = False, **options: Any) -> Json:
        """With `other`, it comes from another token, for another person."""
        body = {"tool": "refund", "timeout_s": 3600, "approvers": ["UALICE"], **options}
        body["requester"] = "UCAROL" if other else "UBOB"
        token = other_token(self.server.token) if other else self.server.token
        headers = {"Authorization": f"Bearer {token}"}
        async with self.server.http.post("/v1/requests", json=body, headers=headers) as response:
            request: Json = await response.json()
            require(response.ok, f"the ask to be taken, not {request}")
            return request

    async def ask_many(self, count: int, *, deadline: float | None = None, **options: Any) -> list[Json]:
        requests: list[Json] = []
        for first in range(0, count, _ASKING_AT_ONCE):
            if deadline:
                options["timeout_s"] = deadline - time.time()
            numbers = range(first, min(first + _ASKING_AT_ONCE, count))
            requests += await asyncio.gather(*(self.ask(args={"order": each}, **options) for each in numbers))
        return requests

    async def waiting(self, count: int, *, deadline: float | None = None) -> list[tuple[Json, Message]]:
        """Requests whose cards are all in Slack, each the root of a thread."""
        with self.unlimited():
            requests = await self.ask_many(count, deadline=deadline)
            cards = self.slack.channels["COPS"].top_level
            await self.until(lambda: len(cards) >= count)
            await self.server.rest(0.2)
        by_id = {_request_of(card): card for card in cards}
        return [(request, by_id[request["id"]]) for request in requests]

    # Waiting

    async def until(self, condition: Callable[[], T | None]) -> T:
        """By polling, since nine sandboxes share this process, and theirs would test it at every change."""
        async with asyncio.timeout(max(PATIENCE_S, 2 * self.sizes.give_up_s)):
            while not (value := condition()):
                await asyncio.sleep(_POLL_S)
            return value

    async def card(self, request: Json) -> Message:
        posts, id = self.slack.channels["COPS"].top_level, request["id"]
        return await self.until(lambda: next((each for each in posts[-20:] if _request_of(each) == id), None))

    async def told(self, request: Json) -> Json:
        """What its asker hears in the end."""
        path = f"/v1/requests/{request['id']}/wait"
        while (heard := await self.server.call("POST", path, holder="bench"))["status"] == "pending":
            pass
        return dict(heard)

    async def granted(self, request: Json) -> None:
        require((heard := await self.told(request))["granted"], f"an approval, not {heard['reason']!r}")

    async def answer(self, request: Json, card: Message) -> None:
        """From a typed yes until its asker may act."""
        await self.server.say_yes(card)
        await self.granted(request)

    async def limited(self, method: str, or_done: Callable[[], object]) -> None:
        """Until Slack has refused a call. A small size may finish without that."""
        await self.until(lambda: or_done() or any(call.retry_after for call in self.calls(0, method)))

    # Measuring

    async def timed(self, name: str, work: Awaitable[object], at_most: float, since: float | None = None) -> Figure:
        since = since or time.time()
        try:
            await asyncio.wait_for(work, self.sizes.give_up_s)
        except TimeoutError:
            return Figure(name, time.time() - since, "s", at_most=at_most, unfinished=True)
        return Figure(name, time.time() - since, "s", at_most=at_most)

    async def slowest(self, name: str, work: Callable[[int], Awaitable[object]]) -> Figure:
        """Of several rounds. Each has a pause after it, or the rounds themselves would be over Slack's limit."""
        figures: list[Figure] = []
        for number in range(self.sizes.rounds):
            figures.append(await self.timed(f"{name}, slowest", work(number), PROMPT_S))
            if figures[-1].unfinished:
                break
            await asyncio.sleep(self.sizes.quiet_s / 4)
        return max(figures, key=lambda each: each.value)

    def calls(self, since: float, *methods: str) -> list[Call]:
        return [call for call in self.slack.calls if call.at >= since and (not methods or call.method in methods)]

    async def calls_end(self, methods: Iterable[str], *, hopeless: Callable[[], object], within_s: float) -> bool:
        """Wait until no such call has come for a while. False if the wait was given up."""
        began = time.time()
        while time.time() - began < self.sizes.quiet_s or self.calls(time.time() - self.sizes.quiet_s, *methods):
            if hopeless() or time.time() - began > within_s:
                return False
            await asyncio.sleep(min(0.5, self.sizes.quiet_s))
        return True


def _request_of(card: Message) -> str | None:
    rows = (block["elements"] for block in card.blocks if block["type"] == "actions")
    return next((button["value"] for row in rows for button in row), None)
