"""The bot that `sayso serve` runs for the rows. Its replies carry `perf_counter`, which all processes share."""

from time import perf_counter

from bench.cycles import ARGS
from sayso import Bot, Turn


async def agent(turn: Turn) -> str:
    match turn.text.split():
        case ["ask"]:
            decision = await turn.ask("refund", ARGS)
            return f"resumed {perf_counter()}" if decision else "denied"
        case ["queue", count]:
            for number in range(int(count)):
                await turn.queue(stamp, {"number": number})
            return f"queued {perf_counter()}"
    return "pong"


bot = Bot(agent)


@bot.action
async def stamp(number: int) -> str:
    return f"ran {number} at {perf_counter()}"
