"""Very many requests that wait at once."""

import asyncio
import gc
import statistics
import time
from collections.abc import AsyncIterator
from datetime import timedelta
from time import perf_counter

import psutil

from bench import stock
from bench.apart import apart
from bench.cycles import require
from bench.figures import Figure, median_ms
from bench.rig import Rig, sandbox
from bench.sizes import Sizes
from sayso import open_gate
from sayso.gate.clock import now

_SLACK_WAITS_S = 3
_PROBE_S = 0.1


async def _park(database: str, sizes: Sizes) -> tuple[float, float]:
    """Resident KiB for each, and the percentage of a core while nothing happens."""

    def resident() -> int:
        gc.collect()
        return int(psutil.Process().memory_info().rss)

    async with open_gate(database) as gate:
        before, askers = resident(), []
        for number in range(sizes.parked):
            ask = gate.ask("refund", {"order": number}, summary="Refund", thread=f"t{number}", approvers=["U1"])
            askers.append(asyncio.create_task(ask))
            while (number % 100 == 99 or number == sizes.parked - 1) and gate.statistics().unfinished <= number:
                require(not askers[-1].done(), "the request to be parked")
                await asyncio.sleep(0.001)
        each, began = (resident() - before) / sizes.parked, time.process_time()
        await asyncio.sleep(sizes.idle_s)
        busy = (time.process_time() - began) / sizes.idle_s
        require(gate.statistics().waiters == sizes.parked, "all to be waiting")
    await asyncio.gather(*askers)
    return each / 1024, busy * 100


async def parked(rig: Rig) -> AsyncIterator[Figure]:
    """`gate.ask` in a process of its own. Each request's memory includes its waiting task."""
    kib, busy = await apart(_park, rig.database, rig.sizes)
    yield Figure(f"{rig.sizes.parked:,} parked: memory for each", kib, "KiB", at_most=4)
    yield Figure(f"{rig.sizes.parked:,} parked: idle", busy, "% of core", at_most=1)


async def expiry(rig: Rig) -> AsyncIterator[Figure | str]:
    """Requests with cards: restarts after a kill, then one deadline for all. The server has its own process."""
    sizes, name = rig.sizes, f"{rig.sizes.parked:,} parked"
    async with sandbox() as slack:
        cards = [(await slack.say("UBOT", "COPS", "A card", deliver=False)).ts for _ in range(sizes.parked)]
        began = perf_counter()
        await apart(stock.store_pending, rig.database, cards)
        storing_s, starts = perf_counter() - began, []
        for _ in range(sizes.rounds):
            async with rig.serving(slack) as server:
                starts.append(server.ready_s)
        yield Figure(f"{name}: restart to ready", statistics.median(starts), "s", at_most=3)

        deadline = now() + timedelta(seconds=storing_s + max(starts))  # about when the next start is ready
        await apart(stock.set_deadlines, rig.database, deadline)
        async with rig.serving(slack) as server:
            earlier = len(slack.acks)
            while True:  # a mention is stored before it is acknowledged, so it queues behind the expiries
                gc.freeze()  # or a sweep of the sandbox's own messages would be timed as a slow acknowledgement
                await slack.say("UBOB", "CGENERAL", "<@UBOT> ping")
                waiting = (await server.call("GET", "/v1/requests?status=pending&limit=1"))["requests"]
                if (took_s := (now() - deadline).total_seconds()) > sizes.expiry_s or not waiting:
                    break
                await asyncio.sleep(_PROBE_S)
            acks = slack.acks[earlier:]
            gc.unfreeze()
    require(all(each.acked for each in acks), "every event to be acknowledged")
    times, left = [each.seconds for each in acks], len(await stock.pending(rig.database))
    yield Figure(f"{name}: expiring together", (sizes.parked - left) / took_s, "expiries/s")
    yield Figure("acknowledgements meanwhile, median", median_ms(times), "ms")
    known = not left or max(times) > _SLACK_WAITS_S
    yield Figure("acknowledgements meanwhile, slowest", max(times), "s", at_most=_SLACK_WAITS_S if known else None)
    if not known:
        yield f"Not judged: {left:,} had yet to expire. Give a longer --expiry-s."
