"""A bot for `sayso serve`. Its action logs each run, and can be made to hang."""

import asyncio
import os
from pathlib import Path

from sayso import Bot


async def agent(turn):
    await turn.queue(pay, {"hang": turn.text == "hang"})
    await turn.queue(pay, {"hang": False, "name": "second"})


bot = Bot(agent)


@bot.action
async def pay(hang, name="first"):
    with Path(os.environ["RUNS"]).open("a") as runs:  # noqa: ASYNC230
        print(name, file=runs)
    if hang:
        await asyncio.Event().wait()
    return f"paid {name}"
