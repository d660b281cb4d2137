"""How soon a decision reaches a waiting client, and how soon the command starts. Run: python bench/client.py"""

import asyncio
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from sayso import Client
from sayso.sandbox import Sandbox

DECISIONS = 200
STARTS = 21
SAYSO = str(Path(sys.executable).with_name("sayso"))


async def decision_times(folder: str) -> dict[str, list[float]]:
    """Milliseconds from sending a yes until `ask` returns. The server is a process of its own, on SQLite."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    async with Sandbox() as slack, aiohttp.ClientSession(f"http://{address}") as relay:
        env = {
            **slack.env(),
            "HOME": folder,  # so that nobody's own settings apply
            "SAYSO_DATABASE": os.path.join(folder, "sayso.db"),
            "SAYSO_LISTEN": address,
            "SAYSO_TOKENS": "asker:ask:a,bridge:relay:r",
        }
        server = await asyncio.create_subprocess_exec(SAYSO, "serve", env=env, cwd=folder, stderr=subprocess.DEVNULL)
        stored: asyncio.Queue[str] = asyncio.Queue()
        client = Client(f"http://{address}", "a", on_submit=lambda view: stored.put_nowait(view.id))

        async def ask() -> float:
            decision = await client.ask("deploy", {"env": "prod"}, channel="COPS")
            assert decision, decision.reason
            return time.perf_counter()

        async def one(way: str) -> float:
            posted = len(slack.messages("COPS"))
            asking = asyncio.create_task(ask())
            id = await asyncio.wait_for(stored.get(), 60)
            [card] = await slack.until(lambda: slack.messages("COPS")[posted:])
            await asyncio.sleep(0.03)  # for the poll to be parked, and the server idle
            began = time.perf_counter()
            if way == "relayed over HTTP":
                yes, token = {"by": "UALICE", "verdict": "yes"}, {"Authorization": "Bearer r"}
                (await relay.post(f"/v1/requests/{id}/decision", json=yes, headers=token)).release()
            else:
                await slack.say("UALICE", "COPS", "yes", thread=card.ts)
            return (await asking - began) * 1000

        try:
            ways = ("relayed over HTTP", "typed in the sandbox")
            return {way: [await one(way) for _ in range(DECISIONS)] for way in ways}
        finally:
            server.terminate()
            await server.wait()


def start_time(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for way, times in asyncio.run(decision_times(folder)).items():
            median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"A yes {way} reaches the client: median {median:.1f} ms, 95th percentile {slow:.1f} ms")
    # In turns, so that a change in the machine's load falls on both.
    pairs = [
        (start_time(SAYSO, "ask", "--help"), start_time(sys.executable, "-c", "import aiohttp")) for _ in range(STARTS)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"sayso ask --help: {ours:.0f} ms; import aiohttp: {theirs:.0f} ms; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
