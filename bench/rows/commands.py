"""Each command as a shell runs it."""

import asyncio
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from time import perf_counter

from bench import stock
from bench.figures import Figure, median_ms
from bench.rig import SAYSO, Rig, run_line
from sayso.cli.hook.hosts import HOSTS
from sayso.cli.hook.install import hook_entry

_SAYSO = shlex.join(SAYSO)
_TOOL_CALL = {"hook_event_name": "PreToolUse", "cwd": "/srv/shop", "tool_name": "Bash", "tool_input": {"command": "ls"}}
_ASKING = {
    "the installed hook": hook_entry(HOSTS["claude"], "PreToolUse", 900, [])["command"],
    "sayso ask": f"{_SAYSO} ask Deploy?",
    "sayso run": f"{_SAYSO} run -- true",
}
_BESIDE = "Python with aiohttp, beside the allowed calls"
_ALLOWED = {
    "the installed hook, allowed by a rule": _ASKING["the installed hook"],
    "sayso ask, allowed by a rule": f"{_SAYSO} ask --tool deploy Deploy?",
    "sayso run, allowed by a rule": _ASKING["sayso run"],
    "the hook after a tool that had no card": f"{_SAYSO} hook follow-up claude",
}
_OTHERS = (
    "ask --help",
    "list",
    "show {id}",
    "audit --request {id}",
    "admin rules",
    "doctor",
    "init --admin UALICE",
    "hook install claude --print",
)


async def commands(rig: Rig) -> AsyncIterator[Figure]:
    """Commands take turns with a Python that only imports aiohttp. Those that ask get a typed yes."""
    times: dict[str, list[float]] = defaultdict(list)
    allowed: dict[str, list[float]] = defaultdict(list)
    python, reference_line = "Python with aiohttp", shlex.join([sys.executable, "-c", "import aiohttp"])
    async with rig.serving() as server:
        for number in range(rig.sizes.rounds):
            for name, command in _ASKING.items():
                arriving, began = server.next_card(), perf_counter()
                async with asyncio.TaskGroup() as tasks:
                    running = tasks.create_task(
                        run_line(server.env, command, json.dumps(_TOOL_CALL | {"session_id": f"{number}"}))
                    )
                    card = await arriving
                    times[f"{name}: start to card"].append(perf_counter() - began)
                    await server.rest()
                    typed = await server.say_yes(card)
                times[f"{name}: typed yes to exit"].append(running.result() - typed)
            [newest] = (await server.call("GET", "/v1/requests?limit=1"))["requests"]
            others = {f"sayso {words.format(id='ID')}": f"{_SAYSO} {words.format(**newest)}" for words in _OTHERS}
            for name, command in {python: reference_line, **others}.items():
                began = perf_counter()
                times[name].append(await run_line(server.env, command) - began)
        await run_line(server.env, f"{_SAYSO} admin 'allow tool:*'")
        for number in range(rig.sizes.rounds):
            for name, command in {_BESIDE: reference_line, **_ALLOWED}.items():
                began = perf_counter()
                event = "PostToolUse" if "follow-up" in command else "PreToolUse"
                given = json.dumps(_TOOL_CALL | {"session_id": f"allowed {number}", "hook_event_name": event})
                allowed[name].append(await run_line(server.env, command, given) - began)
    times["sayso serve: start to ready (once)"].append(server.ready_s)
    yield (reference := Figure(python, median_ms(times.pop(python)), "ms"))
    for name, each in times.items():
        yield Figure(name, median_ms(each), "ms", reference=None if name.endswith("exit") else reference)
    yield (reference := Figure(_BESIDE, median_ms(allowed.pop(_BESIDE)), "ms"))
    for name, each in allowed.items():
        yield Figure(name, median_ms(each), "ms", at_most=0.6, reference=reference)


async def offline(rig: Rig) -> AsyncIterator[Figure]:
    """The commands that need no server, once each. The tour includes the wait for an expiry."""
    count = rig.sizes.copied
    await stock.store_closed(rig.database, count)
    for name, words in (
        (f"sayso copy-database, {count:,} requests", shlex.join(["copy-database", rig.database, "copy.db"])),
        ("sayso demo --tour", "demo --tour"),
    ):
        began = perf_counter()
        yield Figure(name, await run_line(rig.env(), f"{_SAYSO} {words}") - began, "s")
