"""The demo's agent. It needs no model, because it only looks for a few keywords."""

import asyncio
import re

from sayso.bot.bot import Bot
from sayso.bot.turns.turn import Turn
from sayso.demo.shop import CLAIMS, TABLES, Shop
from sayso.gate.errors import Refused

PACE_S = 4.0  # slow enough for a person to type between steps
HELP = (
    "I look after a scratch database. Try `drop orders`, `refund`, `tables`, `drop a table`, `clean up`, `count` or "
    "`reset`. You can also mention me in a huddle's chat, and answer from App Home."
)


def shopkeeper(shop: Shop) -> Bot:
    async def agent(turn: Turn) -> str:
        try:
            return await respond(turn)
        except Refused as refusal:  # such as a quorum that the approvers cannot reach
            return f"I cannot ask under these rules. {refusal}"

    async def respond(turn: Turn) -> str:
        words = re.findall(r"\w+", turn.text.lower())
        if turn.late_for:
            return f"This is a fresh turn, so that answer ran nothing. {inventory()}"
        if "drop" in words:
            return await drop(turn, next((word for word in words if word in TABLES), None))
        if {"refund", "refunds"} & set(words):
            return await refund(turn)
        if "clean" in words:
            return await clean_up(turn)
        if "count" in words:
            return await count(turn)
        if "reset" in words:
            shop.reset()
        return inventory() if {"tables", "reset"} & set(words) else HELP

    def inventory() -> str:
        return "Tables: " + (", ".join(f"`{name}` ({rows:,})" for name, rows in shop.tables().items()) or "none") + "."

    async def drop(turn: Turn, table: str | None) -> str:
        if table is None and shop.tables():
            choice = await turn.question("Which table should I drop?", choices=list(shop.tables()))
            if not choice:
                return f"Left alone: {choice.reason}"
            table = choice.answer
        if table is None or table not in shop.tables():
            return f"There is no such table. {inventory()}"
        summary = f"Drop the {table} table and its {shop.tables()[table]:,} rows"
        decision = await turn.ask("drop_table", {"name": table}, summary=summary)
        if not decision:
            return f"Left alone: {decision.reason}"
        shop.drop(table)
        return f"Dropped `{table}`. {inventory()}"

    async def refund(turn: Turn) -> str:
        paid, refused = [], []
        for order, amount in CLAIMS.items():
            args = {"order": order, "amount": amount}
            if decision := await turn.ask("refund", args, summary=f"Refund ${amount} for order {order}"):
                shop.refund(order, amount)
                paid.append(amount)
            else:
                refused.append(f"Order {order} got nothing: {decision.reason}")
        return "\n".join([f"Refunded {len(paid)} of {len(CLAIMS)} orders, ${sum(paid)} in all.", *refused])

    async def clean_up(turn: Turn) -> str:
        tables = [table for table in ("logs", "sessions") if table in shop.tables()]
        await turn.say("I'll queue these and carry on. Answer by code, or with `yes all` or `no all`.")
        for table in tables:
            await turn.queue(empty_table, {"name": table}, summary=f"Delete every row of {table}")
        return "" if tables else f"There is nothing to clean up. {inventory()}"

    async def count(turn: Turn) -> str:
        await turn.say("Counting slowly. Meanwhile say `skip logs`, `pause`, `resume`, `status` or `stop`.")
        skipped: set[str] = set()
        total = 0
        for table, rows in shop.tables().items():
            await asyncio.sleep(PACE_S)
            await turn.checkpoint()
            for message in turn.take_messages():
                if "skip" in message.text.lower():
                    skipped.update(re.findall(r"\w+", message.text.lower()))
            total += 0 if table in skipped else rows
            await turn.say(f"Skipped `{table}`." if table in skipped else f"`{table}` has {rows:,} rows.")
        return f"That makes {total:,} rows."

    bot = Bot(agent)

    @bot.action
    async def empty_table(name: str) -> str:
        return f"Deleted {shop.empty(name):,} rows from {name}."

    return bot
