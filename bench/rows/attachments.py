"""What a large attachment costs the people who are answering something else."""

import asyncio
import json
from collections.abc import AsyncIterator
from io import BytesIO
from time import perf_counter

from bench import workloads
from bench.cycles import require
from bench.figures import Figure, median_ms
from bench.rig import Rig, Server
from bench.rows.replies import mention, stamp
from sayso.sandbox.models import Message


async def _waiting_turns(server: Server, count: int) -> list[Message]:
    roots = [await mention(server, "ask") for _ in range(count)]
    await server.until(lambda: all(root.replies for root in roots))
    await server.rest()
    return roots


async def _answer_s(server: Server, root: Message) -> float:
    typed = await server.say_yes(root)
    return await stamp(server, root, "resumed") - typed


async def _beside(server: Server, body: bytes, count: int) -> tuple[list[float], list[float], float]:
    """The answers' times while it is taken in, and then until it is shared; and how long all that took."""

    async def post() -> None:
        async with server.http.post("/v1/requests", data=BytesIO(body)) as response:
            require(response.status == 201, "a stored request")

    roots = await _waiting_turns(server, count)
    began, approvable = perf_counter(), asyncio.ensure_future(server.next_card("Approve"))
    posting, storing, sharing = asyncio.create_task(post()), list[float](), list[float]()
    while not approvable.done() or not sharing:
        times = sharing if posting.done() and storing else storing
        times.append(await _answer_s(server, roots.pop() if roots else (await _waiting_turns(server, 1))[0]))
    await posting
    return storing, sharing, perf_counter() - began


async def attachments(rig: Rig) -> AsyncIterator[Figure]:
    """Yeses are typed in other threads, one after another, while an attachment is stored, masked and uploaded."""
    size, count = rig.sizes.attached_kib * 1024, min(rig.sizes.samples, 50)
    async with rig.serving() as server:
        alone = [await _answer_s(server, root) for root in await _waiting_turns(server, count)]
        yield Figure("typed yes to resumed turn, with no attachment", usual := median_ms(alone), "ms")
        yield Figure("worst delay with no attachment, which is noise", max(alone) * 1000 - usual, "ms")
        for name, text in workloads.attachments(size).items():
            body = json.dumps({"tool": "apply", "attachments": {"plan.txt": text}}).encode()
            storing, sharing, took = zip(
                *[await _beside(server, body, count) for _ in range(rig.sizes.rounds)], strict=True
            )
            for step, rounds in (("stored", storing), ("masked, uploaded", sharing)):
                worst = median_ms([max(times) for times in rounds]) - usual
                yield Figure(f"{name}: worst delay while {step}", worst, "ms", at_most=50)
            yield Figure(f"{name}: ask to Approve", median_ms(took), "ms")
