"""The demo's agent. It needs no model, because it only looks for a few keywords.

The database can change while a card waits, so each action looks at it again after the yes.
"""

import asyncio
import re

from sayso.bot.bot import Bot
from sayso.bot.turns.turn import Turn
from sayso.demo.migration import BROKEN, COMMAND, FIXED, Migration
from sayso.demo.shop import CLAIMS, TABLES, NoSuchTable, Shop
from sayso.gate.errors import Refused
from sayso.gate.request import Decision

PACE_S = 4.0  # slow enough for a person to type between steps
HELP = (
    "I look after a scratch database. Try `drop orders`, `refund`, `migrate`, `fix the migration`, `drop a table` "
    "(I ask which), `clean up` (I queue two actions), `count` (you can steer me), `tables` or `reset`. You can also "
    "write to me in a DM or a huddle's chat, and answer from App Home. `/sayso help` lists the commands."
)
_NAMES_NO_TABLE = {"a", "an", "the", "any", "some", "one", "my", "our", "it", "table", "tables", "please", "now"}


def shopkeeper(shop: Shop, migration: Migration) -> Bot:
    keeper = _Shopkeeper(shop, migration)
    bot = Bot(keeper.answer)

    @bot.action
    async def empty_table(name: str) -> str:
        return f"Deleted {shop.empty(name):,} rows from {name}."  # raises if it has gone, so the card says "Failed"

    return bot


class _Shopkeeper:
    def __init__(self, shop: Shop, migration: Migration) -> None:
        self._shop, self._migration = shop, migration

    async def answer(self, turn: Turn) -> str:
        try:
            return await self._respond(turn)
        except Refused as refusal:  # such as a quorum that the approvers cannot reach
            return f"I cannot ask under these rules. {refusal}"
        except NoSuchTable as missing:
            return f"There is no table called `{missing}`. {self._inventory()}"

    async def _respond(self, turn: Turn) -> str:
        words = re.findall(r"\w+", turn.text.lower())
        if turn.late_for:
            return f"This is a fresh turn, so that answer ran nothing. {self._inventory()}"
        if "drop" in words:
            return await self._drop(turn, _table_in(words))
        jobs = {
            "fix": self._fix,
            "migrate": self._migrate,
            "refund": self._refund,
            "refunds": self._refund,
            "clean": self._clean_up,
            "count": self._count,
        }
        if job := next((job for word, job in jobs.items() if word in words), None):
            return await job(turn)
        if "reset" in words:
            self._shop.reset()
        return self._inventory() if {"tables", "reset"} & set(words) else HELP

    def _inventory(self) -> str:
        tables = ", ".join(f"`{name}` ({rows:,})" for name, rows in self._shop.tables().items())
        return f"Tables: {tables}." if tables else "There are no tables. `reset` puts them back."

    async def _confirm_table(self, turn: Turn, decision: Decision, table: str) -> None:
        """Give the approval back if the table has gone, so that the card says that nothing ran."""
        if table not in self._shop.tables():
            await turn.hand_back(decision.id, f"The {table} table was dropped while this waited.")
            raise NoSuchTable(table)

    async def _drop(self, turn: Turn, table: str | None) -> str:
        if table is None:
            if not (tables := list(self._shop.tables())):
                return self._inventory()
            choice = await turn.question("Which table should I drop?", choices=tables)
            if not choice.answer:
                return f"Left alone: {choice.reason}"
            table = choice.answer
        summary = f"Drop the {table} table and its {self._shop.rows(table):,} rows"
        if not (decision := await turn.ask_to_run("drop_table", {"name": table}, summary=summary)):
            return f"Left alone: {decision.reason}"
        await self._confirm_table(turn, decision, table)
        async with turn.running(decision):
            self._shop.drop(table)
        return f"Dropped `{table}`. {self._inventory()}"

    async def _refund(self, turn: Turn) -> str:
        paid, remarks = [], []
        for order, claim in CLAIMS.items():
            decision = await turn.ask_to_run(
                "refund",
                {"order": order, "amount": claim},
                summary=f"Refund order {order}, in dollars",
                editable=["amount"],
                schema={"properties": {"amount": {"type": "integer", "minimum": 1, "maximum": claim}}},
            )
            if not decision:
                remarks.append(f"Order {order} got nothing: {decision.reason}")
                continue
            amount = decision.changes.get("amount", claim)
            async with turn.running(decision):
                self._shop.refund(order, amount)
            paid.append(amount)
            if amount != claim:
                remarks.append(f"Order {order} got ${amount}, as edited, and not ${claim}.")
        return "\n".join([f"Refunded {len(paid)} of {len(CLAIMS)} orders, ${sum(paid)} in all.", *remarks])

    async def _migrate(self, turn: Turn) -> str:
        self._shop.known("customers")
        script = self._migration.script
        decision = await turn.ask_to_run(
            "run",
            {"command": COMMAND},
            shell="command",
            summary="Add an email column to the customers table",
            links={"ALTER TABLE": "https://www.sqlite.org/lang_altertable.html"},
            attachments={"migrate.py": script},
        )
        if not decision:
            return f"Left alone: {decision.reason}"
        if self._migration.script != script:
            await turn.hand_back(decision.id, "migrate.py was changed while this waited.")
            return "I did not run it, because `migrate.py` is no longer the file on the card. Say `migrate` again."
        await self._confirm_table(turn, decision, "customers")
        error = await self._migration.run()
        await turn.report(decision.id, error is None, error or "")
        # After an empty reply, Sayso itself tells the requester of a failure.
        return "Migrated: `customers` has an `email` column." if error is None else ""

    async def _fix(self, turn: Turn) -> str:
        fixed_already = "`migrate.py` is already fixed. Say `migrate` to run it."
        if BROKEN not in self._migration.script:
            return fixed_already
        edit = {"file_path": "migrate.py", "old_string": BROKEN, "new_string": FIXED}
        if not (decision := await turn.ask_to_run("Edit", edit, summary="Give the new column a default")):
            return f"Left alone: {decision.reason}"
        if BROKEN not in self._migration.script:
            await turn.hand_back(decision.id, "migrate.py was fixed while this waited.")
            return fixed_already
        async with turn.running(decision):
            self._migration.fix()
        return "Fixed `migrate.py`. Say `migrate` to run it."

    async def _clean_up(self, turn: Turn) -> str:
        if not (tables := [table for table in ("logs", "sessions") if self._shop.tables().get(table)]):
            return f"There is nothing to clean up. {self._inventory()}"
        await turn.say("I'll queue the work and carry on. Answer by code, or with `yes all` or `no all`.")
        for table in tables:
            await turn.queue("empty_table", {"name": table}, summary=f"Delete every row of {table}")
        return ""

    async def _count(self, turn: Turn) -> str:
        await turn.say("Counting slowly. Meanwhile say `skip logs`, `pause`, `resume`, `status` or `stop`.")
        skipped: set[str] = set()
        total = 0
        for table in self._shop.tables():
            await asyncio.sleep(PACE_S)
            await turn.checkpoint()
            for message in turn.take_messages():
                if "skip" in message.text.lower():
                    skipped.update(re.findall(r"\w+", message.text.lower()))
            if table in skipped:
                await turn.say(f"Skipped `{table}`.")
            elif (rows := self._shop.tables().get(table)) is None:
                await turn.say(f"There is no longer a table called `{table}`.")
            else:
                total += rows
                await turn.say(f"`{table}` has {rows:,} rows.")
        return f"That makes {total:,} rows."


def _table_in(words: list[str]) -> str | None:
    """The table that follows `drop`, whether or not it exists."""
    after = (word for word in words[words.index("drop") + 1 :] if word not in _NAMES_NO_TABLE)
    return next(after, None) or next((word for word in words if word in TABLES), None)
