"""How long a standby takes to serve, under load. Each round also checks every answer, run and card.

python -m bench.failover [ROUNDS]
"""

import asyncio
import signal
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from sayso.bot.slack.manifest import manifest
from sayso.sandbox import Sandbox
from tests.cluster.servers import under_load
from tests.postgres import Cluster
from tests.support import Bots

FAULTS = {"kill -9": signal.SIGKILL, "SIGSTOP": signal.SIGSTOP, "SIGTERM": signal.SIGTERM}


async def take_over(database: str, fault: signal.Signals) -> tuple[float, int]:
    """Seconds from the signal until the standby answers an API call as the leader, and the jobs checked."""
    async with AsyncExitStack() as stack:
        runs = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "runs"
        slack = await stack.enter_async_context(Sandbox(manifest=manifest()))
        bots = Bots(slack, database, "socket", stack)
        async with under_load(bots, runs, stderr=asyncio.subprocess.DEVNULL) as servers:
            leader, standby = await servers.roles()
            started = time.perf_counter()
            servers.processes[leader].send_signal(fault)
            await servers.leads(standby)
            seconds = time.perf_counter() - started
            if fault == signal.SIGSTOP:
                servers.processes[leader].send_signal(signal.SIGCONT)
        return seconds, len(servers.load.jobs)


def main(rounds: int = 5) -> None:
    with Cluster(durable=True) as cluster:
        for name, fault in FAULTS.items():
            results = []
            for _ in range(rounds):
                with cluster.database() as database:
                    results.append(asyncio.run(take_over(database, fault)))
            times, jobs = zip(*results, strict=True)
            print(f"{name}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s, {sum(jobs)} jobs right")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
