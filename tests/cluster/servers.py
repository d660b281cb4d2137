"""Two real servers behind a load balancer, under load."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp

from sayso import Client
from tests.crashes.test_kills import ASKER, READER, ROOT, SERVE, Load, every_request, faults
from tests.postgres import sql
from tests.relay import Relay
from tests.support import free_port

AT_ONCE = 8


class Servers:
    def __init__(self, bots, runs):
        self.bots, self.runs = bots, runs
        self.ports = [free_port(), free_port()]
        self.processes = {}
        self.load = None

    async def start(self, port, **options):
        env = {
            "RUNS": str(self.runs),
            "SAYSO_TOKENS": f"ci:ask:{ASKER},auditor:read:{READER}",
            "SAYSO_LISTEN": f"127.0.0.1:{port}",
        }
        self.processes[port] = await self.bots.serve(*SERVE, env=env, cwd=ROOT, **options)

    async def roles(self):
        """The leader's port, and the other."""
        rows = await sql(self.bots.database, "SELECT address FROM leader")
        leading = [port for port in self.ports if (f"http://127.0.0.1:{port}",) in rows]
        return leading and [*leading, *set(self.ports) - set(leading)]

    async def leads(self, port):
        async with asyncio.timeout(60):
            while (await self.roles())[:1] != [port]:
                await asyncio.sleep(0.05)
        await self.serves(port)

    async def serves(self, port):
        """Wait until an API call to this server succeeds."""
        url, headers = f"http://127.0.0.1:{port}/v1/requests?limit=1", {"Authorization": f"Bearer {READER}"}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(1)) as session:
            async with asyncio.timeout(60):
                while True:
                    try:
                        async with session.get(url) as response:
                            if response.status == 200:
                                return
                    except (aiohttp.ClientError, TimeoutError):
                        pass
                    await asyncio.sleep(0.02)

    async def busy(self):
        """Wait until several more actions have run."""
        enough = len(self.runs.read_text().split()) + 4
        async with asyncio.timeout(60):
            while len(self.runs.read_text().split()) < enough:
                await asyncio.sleep(0.02)


@asynccontextmanager
async def under_load(bots, runs, **options):
    """On the way out, checks every job: its answer, its runs and its card."""
    runs.touch()
    servers = Servers(bots, runs)
    await asyncio.gather(*(servers.start(port, **options) for port in servers.ports))
    async with Relay(*servers.ports) as balancer:
        url = f"http://127.0.0.1:{balancer.port}"
        async with Client(url, ASKER, patience=90) as client:
            load = servers.load = Load(bots.slack, client, runs)
            workers = [bots.spawn(load.work()) for _ in range(AT_ONCE)]
            await servers.busy()
            yield servers
            await servers.busy()
            load.ending = True
            await asyncio.gather(*workers)
        for _ in range(100):  # the last results and notices are still on their way
            rows, ran = {}, Counter(map(int, runs.read_text().split()))
            for row in await every_request(Client(url, READER)):
                rows.setdefault(row.args["job"], []).append(row)
            wrong = [(job, why) for job in load.jobs for why in faults(job, rows.get(job.number, []), ran[job.number])]
            if not wrong:
                break
            await asyncio.sleep(0.1)
        assert not wrong, [(job.owner, job.via, why, [each.text for each in job.root.replies]) for job, why in wrong]
