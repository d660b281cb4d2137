"""What rules and grants save people, and what they cost."""

import asyncio
import json
import re
import statistics
import sys
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

from bench import workloads
from bench.cycles import Cycle, repeat, require
from bench.figures import Figure, median_ms
from bench.rig import PATIENCE_S, Rig, Server
from bench.rows.rates import relaying
from sayso import Client, open_gate
from sayso.cli.hook.hosts import HOSTS
from sayso.cli.hook.request import ask_about
from sayso.client.transport import Transport
from sayso.gate.policy.commands import parse
from sayso.gate.store import RuleChange
from sayso.sandbox.models import Message
from sayso.settings import Settings


async def _set(server: Server, lines: Iterable[str]) -> None:
    for line in lines:
        reply = await server.slack.command("UALICE", "COPS", line)
        require("Nothing was changed" not in reply, f"`{line}` to be set; the bot said {reply!r}")


class _Approver:
    """Answers each card from now on, and counts what else the bot posts."""

    def __init__(self, server: Server) -> None:
        self.cards: set[str] = set()
        self._server = server
        self._before = {each.ts for each in server.slack.all_messages()}

    def other_messages(self) -> list[Message]:
        slack, known = self._server.slack, self._before | self.cards
        return [each for each in slack.all_messages() if each.user == slack.bot_user and each.ts not in known]

    async def see_through(self, call: Coroutine[Any, Any, object], words: str = "") -> None:
        """If the call gets a card, say yes, followed by these words."""
        asking = asyncio.create_task(call)
        arriving = asyncio.create_task(self._server.until(self._new_card))
        await asyncio.wait([asking, arriving], return_when=asyncio.FIRST_COMPLETED)
        if not arriving.cancel():
            self.cards.add((card := arriving.result()).ts)
            # With its code: a bare yes so soon after the last card would be doubtful.
            await self._server.say_yes(card, f"yes {card.text_content.split('`')[1]} {words}".strip())
        require(await asyncio.wait_for(asking, PATIENCE_S), "an approval")

    def _new_card(self) -> Message | None:
        return next((each for each in self.other_messages() if "Deny" in each.buttons), None)


async def coding(rig: Rig) -> AsyncIterator[Figure]:
    """30 calls by Claude Code. Those that its hook matches go through the hook's code. Each card gets a typed yes."""
    host = HOSTS["claude"]

    async def hook(session: str, tool: str, args: dict[str, Any]) -> bool:
        call = {"hook_event_name": "PreToolUse", "session_id": session, "tool_name": tool, "tool_input": args}
        data = json.dumps(call | {"cwd": str(rig.folder)}).encode()
        settings = Settings.of({"SAYSO_URL": server.url, "SAYSO_TOKEN": server.token})
        return (await ask_about(host, data, {}, settings, PATIENCE_S, lambda: None)).allowed

    async def cards(session: str, words: str = "") -> int:
        approver = _Approver(server)
        for tool, args in workloads.CODING_SESSION:
            if re.match(host.matcher, tool):
                is_push = args.get("command", "").startswith("git push")
                await approver.see_through(hook(session, tool, args), "" if is_push else words)
        return len(approver.cards)

    async with rig.serving() as server:
        yield Figure("No rule and no grant", await cards("plain"), "cards")
        await _set(server, workloads.CODING_RULES)
        yield Figure("`allow command:read-only`", await cards("rule"), "cards")
        yield Figure("That rule, and `yes for 30m`", await cards("grants", "for 30m"), "cards", at_most=5)


async def support(rig: Rig) -> AsyncIterator[Figure]:
    """24 calls through `Client`, in one thread. Each card gets a typed yes."""

    async def job(thread: str) -> _Approver:
        approver = _Approver(server)
        for tool, args in workloads.SUPPORT_JOB:
            await approver.see_through(client.ask(tool, args, thread=thread))
        await server.rest()
        return approver

    async with rig.serving() as server, Client(server.url, server.token) as client:
        yield Figure("No rules", len((await job("plain")).cards), "cards")
        await _set(server, workloads.SUPPORT_RULES)
        approver = await job("rules")
        await server.until(approver.other_messages)
        await server.rest(rig.sizes.summary_s)
        yield Figure("Three rules", len(approver.cards), "cards", at_most=3)
        yield Figure("Three rules: summaries, and any other message", len(approver.other_messages()), "", at_most=1)


def _commits(database: str) -> int:
    """SQLite counts transactions in the header of its WAL index."""
    with Path(f"{database}-shm").open("rb") as index:
        return int.from_bytes(index.read(12)[8:], sys.byteorder)


async def _cost(rig: Rig, server: Server, cycle: Cycle) -> tuple[float, float, float]:
    """For one cycle: the client's HTTP calls, the median of commits, and their mean with those for Slack's sake."""
    await server.rest()
    first, commits = _commits(rig.database), []
    with patch.object(Transport, "call", autospec=True, side_effect=Transport.call) as http:
        for number in range(count := rig.sizes.samples):
            before = _commits(rig.database)
            await cycle(f"counted-{number}")
            commits.append(_commits(rig.database) - before)
    await server.rest()
    return http.call_count / count, statistics.median(commits), (_commits(rig.database) - first) / count


async def allowed(rig: Rig) -> AsyncIterator[Figure]:
    """Through `Client`, calls that a rule allows take turns with calls that get a yes, relayed over HTTP."""
    async with rig.serving() as server, relaying(server) as by_person, Client(server.url, server.token) as client:
        await _set(server, ["allow tool:credit when args.amount < 100"])

        async def by_rule(name: str) -> float:
            decision = await client.ask("credit", {"order": 42, "amount": 19.9}, summary=name)
            require(decision and decision.cause == "rule", "a rule's approval")
            return 0

        trips, commits, in_all = await _cost(rig, server, by_person)
        yield Figure("A person: the client's HTTP round trips", trips, "a call")
        yield Figure("A person: commits, with those for the card", in_all, "a call")
        trips, commits, in_all = await _cost(rig, server, by_rule)
        yield Figure("A rule: HTTP round trips", trips, "a call", at_most=1)
        yield Figure("A rule: commits, median", commits, "a call", at_most=1)
        yield Figure("A rule: commits, with those for the summary", in_all, "a call")
        for askers in (1, rig.sizes.askers):
            rates: dict[Cycle, list[float]] = {by_person: [], by_rule: []}
            for _ in range(rig.sizes.rounds):
                for cycle, found in rates.items():
                    found.append((await repeat(cycle, askers, rig.sizes.seconds))[0])
                    await server.rest()  # so that one's cards are not posted in the other's time
            person, rule = map(statistics.median, rates.values())
            yield (reference := Figure(f"a person, {askers} at once", person, "cycles/s"))
            yield Figure(f"a rule, {askers} at once", rule, "cycles/s", at_least=2.5, reference=reference)


async def rules(rig: Rig) -> AsyncIterator[Figure]:
    """`open_gate` stores requests that no rule decides. Three gates, each with its own database, take turns."""
    tools = workloads.TEAM_TOOLS
    books = {"no rules": [], "team": workloads.team_rules(), "one tool": workloads.one_tool_rules(tools[0])}
    times: dict[str, list[float]] = {name: [] for name in books}
    async with AsyncExitStack() as stack:
        gates = {name: await stack.enter_async_context(open_gate(str(rig.folder / f"{name}.db"))) for name in books}
        for name, lines in books.items():
            changes = [RuleChange(parse(line).rule, line, False) for line in lines]
            await gates[name].rules.change_all(changes, by=None, via="bench")
            require(len(gates[name].rules) == len(lines), "each line to be a rule of its own")
        for number in range(rig.sizes.rounds * rig.sizes.samples):
            names = list(books)
            for name in names[number % 3 :] + names[: number % 3]:
                tool, began = tools[0 if name == "one tool" else number % len(tools)], perf_counter()
                request = await gates[name].submit(tool, workloads.UNDECIDED_ARGS, approvers=["U1"])
                times[name].append(perf_counter() - began)
                require(request.status == "pending" and not request.why_asked, "a request that no rule decides")
    none, team, one_tool = map(median_ms, times.values())
    yield (reference := Figure("an ask with no rules", none, "ms"))
    yield Figure("1,000 rules over 200 tools", team, "ms", at_most=1.2, reference=reference)
    yield Figure("1,000 rules, all for the tool that is asked for", one_tool, "ms", at_most=1.2, reference=reference)
