"""How long a reply takes in one thread, with no other turns and with many parked in other threads.

The sandbox shares the process, so its own time is in both figures.

Usage: python bench/turns.py [PARKED]
"""

import asyncio
import statistics
import sys
import tempfile
import time

from sayso import Bot, Turn
from sayso.bot.slack.manifest import manifest
from sayso.sandbox import Sandbox
from sayso.settings import Settings

REPLIES = 200


async def agent(turn: Turn) -> str:
    if turn.text == "park":
        await turn.ask("refund", {"thread": turn.thread}, timeout="1h")
    return "pong"


async def latency_ms(slack: Sandbox, bot: Bot) -> list[float]:
    """From a mention to the moment Slack stores the answer."""
    times = []
    for _ in range(REPLIES):
        await slack.until(lambda: bot.service.inbox.idle and not bot.service.delivery.backlog, timeout=300)
        mention = await slack.say("UBOB", "CGENERAL", "<@UBOT> ping")
        [answer] = await slack.until(lambda: mention.replies)  # noqa: B023
        times.append((float(answer.ts) - float(mention.ts)) * 1000)
    return times


def report(label: str, times: list[float]) -> None:
    print(f"{label}: median {statistics.median(times):.1f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms")


async def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with Sandbox(manifest=manifest()) as slack:
            own = {"SAYSO_DATABASE": f"{folder}/sayso.db", "SAYSO_LISTEN": "127.0.0.1:0"}
            async with Bot(agent, settings=Settings.of(slack.env(), own)) as bot:
                await latency_ms(slack, bot)  # warms the caches
                report("0 parked turns", alone := await latency_ms(slack, bot))
                started = time.perf_counter()
                for _ in range(count):
                    await slack.say("UBOB", "COPS", "<@UBOT> park")
                await slack.until(lambda: sum(bool(each.card) for each in bot.gate.pending()) == count, timeout=300)
                print(f"Parking {count:,} turns took {time.perf_counter() - started:.1f} s")
                report(f"{bot.gate.statistics().waiters:,} parked turns", crowded := await latency_ms(slack, bot))
                print(f"Ratio of medians: {statistics.median(crowded) / statistics.median(alone):.2f}")


asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
