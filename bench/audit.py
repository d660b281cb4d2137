"""With a long history stored: App Home, filtered audit pages over HTTP, and a full export's memory.

Usage: python bench/audit.py [EVENTS [DATABASE]]. A DATABASE that is filled already is used as it is. Linux only.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import aiohttp

from sayso import Bot
from sayso.bot.slack.manifest import manifest
from sayso.gate.codes import Mint
from sayso.gate.request import Request, Terms, Vote
from sayso.gate.transitions import Draft
from sayso.sandbox import Sandbox
from sayso.settings import Settings
from sayso.storage.requests import saving
from sayso.storage.store import open_store

START, SPAN = datetime(2024, 1, 1, tzinfo=UTC), timedelta(days=365)
EVENTS_EACH, PENDING, REPEATS = 5, 100, 9
TOKEN = "bench-secret"
# Who asks, and who approves, which tool where, and how often. Two are common and share nothing: the worst case.
HABITS = {
    ("UALICE", "UALICE", "deploy", "CDEPLOYS"): 450,
    ("UERIN", "UBOB", "refund", "COPS"): 450,
    ("UCAROL", "UCAROL", "read_logs", "COPS"): 99.9,
    ("UDAVE", "UDAVE", "drop_table", "CGENERAL"): 0.1,
}
PAGES = {
    "no filter": "",
    "a common person": "person=alice",
    "a rare person": "person=dave",
    "a common tool, the last week": "tool=deploy&since=2024-12-24T00:00:00Z",
    "three common values": "person=bob&tool=refund&channel=COPS",
    "a common person, a rare tool": "person=alice&tool=drop_table",
    "a rare person, a common channel": "person=dave&channel=COPS",
    "common person and tool, never together": "person=alice&tool=refund",
    "common person and channel, never together": "person=alice&channel=COPS",
    "common tool and channel, never together": "tool=deploy&channel=COPS",
    "three common values, never together": "person=bob&tool=refund&channel=CDEPLOYS",
    "the same, since the start": "person=alice&tool=deploy&channel=COPS&since=2024-01-01T00:00:00Z",
    "one early hour": "since=2024-01-02T00:00:00Z&until=2024-01-02T00:30:00Z",
    "a common channel, before it began": "channel=COPS&until=2023-12-01T00:00:00Z",
}


async def fill(database: str, count: int) -> None:
    """Requests that were asked, posted, approved, collected and reported, through the real transitions."""
    mint, requests = Mint(), count // EVENTS_EACH
    async with open_store(database) as store:
        if store.log.committed:
            return
        habits = random.Random(1).choices(list(HABITS), list(HABITS.values()), k=requests)
        for number, (asker, person, tool, channel) in enumerate(habits):
            at = START + SPAN * number / requests
            card = f"{at.timestamp():.6f}"
            action = {"tool": tool, "args_json": f'{{"order": {number}, "env": "prod"}}', "summary": "Do the thing"}
            facts = {"terms": Terms(approvers=(person,)), "channel": channel, "requester": asker, "created_at": at}
            draft = Draft(Request(id=mint.id(at), code=mint.code(), **action, **facts), at, new=True)
            draft.log("asked").by = asker
            draft.move("placed", thread=card, card=card)
            draft.cast("approved", Vote(person, "yes", at, "typed", f"{channel}:{card}"))
            draft.move("collected", holder="h")
            draft.move("succeeded")
            for event in draft.events:
                event.unsent = False
            written = store.log.append(draft.events, [saving(draft)])
            if number % 2000 == 0:
                await written


async def report(name: str, work: Callable[[], Awaitable[str]]) -> None:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        found = await work()
        times.append((time.perf_counter() - began) * 1000)
    print(f"{name:44} {statistics.median(times):6.1f} ms median {max(times):6.1f} ms worst   {found}", flush=True)


def resident_mib(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


async def export(url: str, count: int) -> None:
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "sayso", "audit", "--format", "csv"),
        env={"SAYSO_URL": url, "SAYSO_TOKEN": TOKEN},
        stdout=asyncio.subprocess.PIPE,
    )
    assert command.stdout
    began, rows, marks = time.perf_counter(), 0, [count * share // 100 for share in (10, 50, 90)]
    while chunk := await command.stdout.read(1 << 20):
        rows += chunk.count(b"\n")
        if marks and rows >= marks[0]:
            memory = f"command {resident_mib(command.pid):.0f} MiB, server {resident_mib('self'):.0f} MiB"
            print(f"export at {marks.pop(0):>9,} rows: {memory}", flush=True)
    print(f"exported {rows - 1:,} rows in {time.perf_counter() - began:.0f} s, exit status {await command.wait()}")


async def main(count: int, database: str) -> None:
    await fill(database, count)
    own = {"SAYSO_DATABASE": database, "SAYSO_LISTEN": "127.0.0.1:0", "SAYSO_TOKENS": f"bench:read:{TOKEN}"}
    async with (
        Sandbox(manifest=manifest()) as slack,
        Bot(settings=Settings.of(slack.env(), own)) as bot,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as session,
    ):
        slack.add_user("UERIN", "Erin")
        print(f"{bot.service.store.log.committed:,} events")

        async def page(query: str) -> str:
            async with session.get(f"{bot.url}/v1/audit?{query}", raise_for_status=True) as response:
                return f"{len((await response.json())['events'])} entries"

        async def home(user: str) -> str:
            before = slack.home(user).wire.get("hash")
            await slack.open_home(user)
            await slack.until(lambda: slack.home(user).wire.get("hash") != before)
            return f"{len(slack.home(user).blocks)} blocks"

        for name, query in PAGES.items():
            await report(name, partial(page, query))
        waiting = [await bot.gate.submit("wait", channel="COPS") for _ in range(PENDING)]
        await slack.until(lambda: not bot.service.delivery.backlog)
        await report("Home, from opening to published: an admin", partial(home, "UALICE"))
        await report("Home: someone with a short history", partial(home, "UDAVE"))
        await report("Home: a frequent asker who never answers", partial(home, "UERIN"))
        await asyncio.gather(*(bot.gate.cancel(each.id) for each in waiting))
        await export(bot.url, count)


with tempfile.TemporaryDirectory() as folder:
    given = dict(enumerate(sys.argv))
    asyncio.run(main(int(given.get(1, 1_000_000)), given.get(2, f"{folder}/sayso.db")))
