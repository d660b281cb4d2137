"""Plays a yes, a no, an expiry, a teardown, a rule, an edit and a grant in the terminal, and checks what each did."""

import re

import click

from sayso.demo.shop import CLAIMS
from sayso.demo.stage import Stage
from sayso.gate.errors import SaysoError
from sayso.sandbox import Message

_CHANNEL = "COPS"
_CORRECTED = 150  # for order 103
_SUMMARY = "Decided without asking"
_EMOJI = re.compile(r":[a-z][a-z_\d]*: ?")
_DATE = re.compile(r"<!date[^|]*\|([^>]*)>")


class Tour:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._slack = stage, stage.slack
        self._root = ""
        self._printed: dict[str, str] = {}

    async def play(self) -> None:
        click.echo("The real bot, against a local stand-in for Slack. In this made-up workspace, alice is the admin.")
        await self._ask("1. A yes runs the action", "orders")
        await self._reply("UBOB", "yes", "does not count")
        await self._reply("UALICE", "yes", "Dropped")
        await self._check("orders", there=False)

        await self._ask("2. A no does not, however it is worded", "customers")
        await self._reply("UALICE", "ok", "still waiting")
        await self._reply("UALICE", "not approved, we still need it", "Left alone")
        await self._check("customers", there=True)

        await self._command("set timeout 2s", "3. Silence is a denial")
        await self._ask(None, "logs")
        await self._until("expired, so nothing ran")
        await self._until("Left alone")
        await self._check("logs", there=True)
        await self._command("unset timeout")

        await self._ask("4. A torn-down turn leaves nothing behind", "sessions")
        await self._reply("UBOB", "stop", "Stopped.")
        await self._reply("UALICE", "yes", "fresh turn")
        await self._check("sessions", there=True)
        left = self._stage.bot.gate.statistics()
        click.secho(f"  Left behind: {left.waiters} waiters, {left.routes} routes, {left.timers} timers.", fg="green")
        if left.waiters or left.routes or left.timers:
            raise SaysoError("The tour found something left behind.")

        await self._command("allow tool:refund when args.amount < 100", "5. A rule lets small refunds through")
        await self._start("refund")
        await self._until("allowed by rules")
        _head("6. An edit corrects a large one, and a grant covers the other")
        await self._reply("UALICE", f"edit amount={_CORRECTED}", "Edited by")
        await self._reply("UALICE", "yes for 30m", "Refunded")
        await self._until("approved under a grant")
        await self._check_refunds()
        await self._reply("UALICE", "revoke", "I ended the grant")
        if self._stage.bot.gate.granting():
            raise SaysoError("The tour expected the grant to have ended.")

    async def _command(self, text: str, heading: str | None = None) -> None:
        _head(heading)
        self._line("UALICE", f"/sayso {text}")
        self._line(self._slack.bot_user, await self._slack.command("UALICE", _CHANNEL, text))

    async def _ask(self, heading: str | None, table: str) -> None:
        _head(heading)
        await self._start(f"drop {table}")

    async def _start(self, job: str) -> None:
        self._root = (await self._slack.say("UBOB", _CHANNEL, f"<@{self._slack.bot_user}> {job}")).ts
        await self._until("Approval needed")

    async def _reply(self, user: str, text: str, expected: str) -> None:
        await self._slack.say(user, _CHANNEL, text, thread=self._root)
        await self._until(expected)

    async def _until(self, expected: str) -> None:
        await self._slack.until(lambda: any(expected in each.text_content for each in self._thread()))
        self._print_news()

    async def _check(self, table: str, *, there: bool) -> None:
        await self._slack.until(lambda: not any(each.buttons for each in self._thread()))
        self._print_news()
        found = table in self._stage.shop.tables()
        click.secho(f"  In the database, {table} is {'still there' if found else 'gone'}.", fg="green")
        if found != there:
            raise SaysoError(f"The tour expected {table} to be {'there' if there else 'gone'}.")

    async def _check_refunds(self) -> None:
        refunded, claimed = self._stage.shop.refunded(), sum((CLAIMS | {103: _CORRECTED}).values())
        click.secho(f"  In the database, ${refunded} is refunded.", fg="green")
        if refunded != claimed:
            raise SaysoError(f"The tour expected ${claimed} to be refunded.")

    def _thread(self) -> list[Message]:
        return self._slack.messages(_CHANNEL, self._root)

    def _print_news(self) -> None:
        # What a person typed comes before the edit that it caused.
        typed = (each for each in self._thread() if each.user != self._slack.bot_user and each.ts not in self._printed)
        for message in (*typed, *self._thread()):
            text, before = message.text_content, self._printed.get(message.ts)
            self._printed[message.ts] = text
            if before is None:
                buttons = "\n".join(message.buttons)
                pressable = " ".join(f"[{label}]" for label in message.buttons)
                self._line(message.user, text.replace(f"\n{buttons}\n", f"\n{pressable}\n") if buttons else text)
            elif before != text and _SUMMARY in text.splitlines()[0]:
                self._line(message.user, f"(the summary now reads: {text.splitlines()[1]})")
            elif before.splitlines()[0] != text.splitlines()[0]:
                self._line(message.user, f"(the card now reads: {text.splitlines()[0]})")

    def _line(self, user: str, text: str) -> None:
        text = text.replace(":white_check_mark: or :x:", "a tick or a cross")
        text = re.sub(r"<@(\w+)>", lambda match: f"@{self._name(match[1])}", _DATE.sub(r"\1", _EMOJI.sub("", text)))
        name = click.style(f"{self._name(user):>7}", fg="cyan" if user == self._slack.bot_user else "yellow")
        click.echo(f"{name} | " + text.replace("*", "").replace("\n", "\n        | "))

    def _name(self, user: str) -> str:
        return str(self._slack.users[user]["name"])


def _head(heading: str | None) -> None:
    if heading:
        click.secho(f"\n{heading}", bold=True)
