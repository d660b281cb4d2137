"""A bot for `sayso serve`. "queue 7" queues job 7, and "turn 7" waits for it. Each run adds a line to $RUNS."""

import asyncio
import os
from pathlib import Path

from sayso import Bot


async def agent(turn):
    match turn.text.split():
        case ["queue", job]:
            await turn.queue(pay, {"job": int(job)})
        case ["turn", job]:
            async with turn.approved("pay", {"job": int(job)}):
                await pay(int(job))


bot = Bot(agent)


@bot.action
async def pay(job):
    with Path(os.environ["RUNS"]).open("a") as runs:  # noqa: ASYNC230
        print(job, file=runs)
    await asyncio.sleep(0.05)  # so that some kills land between the deed and its report
