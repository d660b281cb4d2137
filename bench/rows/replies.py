"""What a person in Slack waits for, through Socket Mode, Bolt and the sandbox. The server has its own process."""

import asyncio
import re
from collections.abc import AsyncIterator
from time import perf_counter

from bench.cycles import ARGS, require
from bench.figures import Figure, median_ms, p99_ms
from bench.rig import Rig, Server
from sayso import Client
from sayso.sandbox.models import Message

_QUIET_S = 0.2


async def mention(server: Server, text: str) -> Message:
    return await server.slack.say("UALICE", "COPS", f"<@UBOT> {text}")


async def stamp(server: Server, root: Message, words: str) -> float:
    """Wait for the thread to end with these words from `bench.app`, and give the time that follows them."""
    pattern = re.compile(rf"{words} (\d+\.\d+)")
    return float((await server.until(lambda: pattern.search(root.replies[-1].text) if root.replies else None))[1])


async def _turn(server: Server) -> tuple[float, float]:
    """Seconds from a mention to its card, and from a typed yes to the turn's next line of code."""
    await server.rest()
    root = await mention(server, "ask")
    [card] = await server.until(lambda: root.replies)
    require(card.buttons, f"a card, not {card.text!r}")
    await server.rest()
    typed = await server.say_yes(card)
    resumed = await stamp(server, root, "resumed")
    return float(card.ts) - float(root.ts), resumed - typed


async def _approval(server: Server, args: dict[str, object]) -> tuple[float, float]:
    """Seconds from `Client.ask` to its card, and from a typed yes to its return."""

    async def ask() -> float:
        async with Client(server.url, server.token) as client:
            require(await client.ask("refund", args), "an approval")
        return perf_counter()

    await server.rest()
    arriving, began = server.next_card(), perf_counter()
    asking = asyncio.create_task(ask())
    card = await arriving
    shown = perf_counter()
    await server.until(lambda: "Approve" in card.buttons)  # a yes does not count until the card's files are there
    await server.rest()
    typed = await server.say_yes(card)
    resumed = await asyncio.wait_for(asking, 60)
    await server.until(lambda: not card.buttons)
    return shown - began, resumed - typed


async def reply(rig: Rig) -> AsyncIterator[Figure]:
    """A typed yes resumes a turn, alone and beside parked turns. The server has its own process."""
    sizes = rig.sizes
    async with rig.serving() as server:
        await _turn(server)
        for parked in (0, sizes.turns):
            for _ in range(parked):
                root = await mention(server, "ask")
                await server.until(lambda: root.replies)  # noqa: B023
            cards, resumes = zip(*[await _turn(server) for _ in range(sizes.samples)], strict=True)
            beside = f", {parked:,} turns parked" if parked else ""
            yield Figure(f"typed yes to resumed turn{beside}", median_ms(resumes), "ms", at_most=10)
            yield Figure(f"the same at p99{beside}", p99_ms(resumes), "ms", at_most=25)
            yield Figure(f"mention to card{beside}", median_ms(cards), "ms")


async def cards(rig: Rig) -> AsyncIterator[Figure]:
    """`Client` asks, and a yes is typed: a plain card and a large one. The server has its own process."""
    count, statement = rig.sizes.rounds * 3, "UPDATE orders SET state = 'refunded' WHERE id = {:012};\n"
    script = "".join(map(statement.format, range(rig.sizes.card_kib * 1024 // len(statement.format(0)))))
    async with rig.serving() as server:
        await _approval(server, ARGS)
        for name, args, target in (("plain", ARGS, 2), (f"{rig.sizes.card_kib} KiB", {"sql": script}, None)):
            await server.rest(_QUIET_S)
            before = len(server.slack.writes)
            shown, resumes = zip(*[await _approval(server, args) for _ in range(count)], strict=True)
            await server.rest(_QUIET_S)
            writes = (len(server.slack.writes) - before) / count
            yield Figure(f"{name}: ask to card", median_ms(shown), "ms")
            yield Figure(f"{name}: typed yes to resumed Client", median_ms(resumes), "ms")
            yield Figure(f"{name}: Slack writes per approval", writes, "writes", at_most=target)


async def queue(rig: Rig) -> AsyncIterator[Figure]:
    """One turn queues actions, and `yes all` runs them in order. The server has its own process."""
    count = rig.sizes.actions
    async with rig.serving() as server:
        await _turn(server)
        began = perf_counter()
        root = await mention(server, f"queue {count}")
        queued = await stamp(server, root, "queued")
        shown = perf_counter()
        await server.rest()
        typed = await server.say_yes(root, "yes all")
        ran = await stamp(server, root, f"ran {count - 1} at")
        told = perf_counter()
    yield Figure(f"{count:,} actions: queued", count / (queued - began), "actions/s")
    yield Figure(f"{count:,} actions: cards posted", count / (shown - began), "actions/s")
    yield Figure(f"{count:,} actions: run after `yes all`", count / (ran - typed), "actions/s")
    yield Figure(f"{count:,} actions: results posted", count / (told - typed), "actions/s")
