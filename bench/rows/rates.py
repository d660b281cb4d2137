"""Cycles a second, beside the peers."""

import asyncio
import secrets
import statistics
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter

from bench.apart import apart
from bench.cycles import ARGS, Cycle, Pace, pace, repeat, require
from bench.figures import Figure
from bench.rig import Rig, Server
from sayso import Client

REFERENCE = "LangGraph"


def _figures(name: str, of: Pace, askers: int) -> tuple[Figure, Figure, Figure]:
    return (
        Figure(f"{name}, one asker", of.alone, "cycles/s"),
        Figure(f"{name}, {askers} askers", of.together, "cycles/s"),
        Figure(f"{name}, decision to resume", of.resume_ms, "ms"),
    )


def _beside_reference(rig: Rig, figure: Figure, measure: str, **target: float) -> Figure:
    """Without the reference there is nothing to judge by, so there is no target."""
    if REFERENCE not in rig.paces:
        return figure
    reference = Figure(REFERENCE, getattr(rig.paces[REFERENCE], measure), figure.unit)
    return Figure(figure.name, figure.value, figure.unit, reference=reference, **target)


async def gate(rig: Rig) -> AsyncIterator[Figure | str]:
    """`open_gate` and the peers take turns, each round in a new process. Peers with no target get one round."""
    rounds: dict[str, list[Pace]] = {name: [] for name in ("open_gate", *rig.peers)}
    for number in range(rig.sizes.rounds):
        rounds["open_gate"].append(await apart(pace, "bench.cycles:sayso", rig.database, rig.sizes))
        for name, opener in rig.peers.items():
            if name == REFERENCE or number == 0:
                rounds[name].append(
                    await apart(pace, opener, str(rig.folder / f"{secrets.token_hex(4)}.db"), rig.sizes)
                )
    paces = {name: Pace.median(each) for name, each in rounds.items()}
    for name, each in paces.items():
        yield f"{name}: {each.durability}"
    alone, together, resume = _figures("open_gate", paces.pop("open_gate"), rig.sizes.askers)
    rig.paces.update(paces)
    for name, each in paces.items():
        for figure in _figures(name, each, rig.sizes.askers):
            yield figure
    yield _beside_reference(rig, alone, "alone", at_least=6)
    yield _beside_reference(rig, together, "together", at_least=40)
    yield _beside_reference(rig, resume, "resume_ms", at_most=1 / 2.5)


@asynccontextmanager
async def relaying(server: Server) -> AsyncIterator[Cycle]:
    """A cycle in which `Client` asks, and a yes is relayed over HTTP."""
    stored: dict[str, asyncio.Future[str]] = {}
    asker = Client(server.url, server.token, on_submit=lambda view: stored[view.summary].set_result(view.id))

    async def cycle(name: str) -> float:
        stored[name] = asyncio.get_running_loop().create_future()
        asking = asyncio.create_task(asker.ask("refund", ARGS, summary=name))
        await asyncio.wait([asking, stored[name]], return_when=asyncio.FIRST_COMPLETED)
        began = perf_counter()
        if not asking.done():
            await server.call("POST", f"/v1/requests/{stored.pop(name).result()}/decision", by="UALICE", verdict="yes")
        require(await asking, "an approval")
        return perf_counter() - began

    async with asker:
        yield cycle


async def client(rig: Rig) -> AsyncIterator[Figure | str]:
    """`Client` asks, and a yes is relayed over HTTP. The server has its own process, and posts cards meanwhile."""
    sizes = rig.sizes
    if REFERENCE in rig.peers and REFERENCE not in rig.paces:
        database = str(rig.folder / "reference.db")
        rig.paces[REFERENCE] = Pace.median(
            [await apart(pace, rig.peers[REFERENCE], database, sizes) for _ in range(sizes.rounds)]
        )
    async with rig.serving() as server:
        async with relaying(server) as cycle:
            await cycle("warm-up")
            alone = [await repeat(cycle, 1, sizes.seconds) for _ in range(sizes.rounds)]
            together = [await repeat(cycle, sizes.askers, sizes.seconds) for _ in range(sizes.rounds)]
        asked = 1 + sum(len(times) for _, times in alone + together)
        posted = len(server.slack.messages("COPS"))
    rate, crowd_rate = (statistics.median(rate for rate, _ in rounds) for rounds in (alone, together))
    resume_ms = statistics.median(time for _, times in alone for time in times) * 1000
    one, many, resume = _figures("Client", Pace(rate, crowd_rate, resume_ms, ""), sizes.askers)
    yield one
    yield _beside_reference(rig, many, "together", at_least=10)
    yield resume
    yield f"{posted:,} of the {asked:,} cards had been posted by the end."
