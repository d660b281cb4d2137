"""Small helpers for tests that drive the gate alone."""

import asyncio
from contextlib import asynccontextmanager

from sayso.gate.errors import StoreError
from sayso.gate.gate import Statistics
from sayso.gate.policy.commands import parse

NOTHING = Statistics(unfinished=0, waiters=0, routes=0, timers=0)
HERE = {"thread": "t1", "meeting": None, "approvers": ["U1", "U2", "U3"]}


async def until(condition):
    async with asyncio.timeout(20):
        while not (value := condition()):
            await asyncio.sleep(0.002)
    return value


async def submit(gate, tool="refund", args=None, **options):
    return await gate.submit(tool, args or {"order": 42}, **HERE | options)


async def park(gate, **options):
    """Ask in the background. Gives the task and its request."""
    before = len(gate.pending())
    task = asyncio.create_task(gate.ask("refund", {"order": 42}, **HERE | options))
    return task, (await until(lambda: gate.pending()[before:]))[0]


async def set_rules(gate, *lines):
    for line in lines:
        await gate.rules.change(parse(f"set {line}").rule, by="UADMIN", via="typed")


async def put_rules(gate, *rules):
    for rule in rules:
        await gate.rules.change(rule, by="UADMIN", via="typed")


async def kinds(gate, id):
    return [event.kind for event in await gate._store.log.page(request=id)]


async def rows(gate):
    return await gate._store.page()


@asynccontextmanager
async def failing_writes(gate):
    async def fail(batch):
        raise StoreError("The disk is full.")

    gate._store.driver.transact = fail
    try:
        yield
    finally:
        del gate._store.driver.transact


@asynccontextmanager
async def held_writes(gate):
    """Transactions wait until the block ends. Gives an event that is set once one is waiting."""
    driver, reached, release = gate._store.driver, asyncio.Event(), asyncio.Event()
    transact = driver.transact

    async def held(batch):
        reached.set()
        await release.wait()
        await transact(batch)

    driver.transact = held
    try:
        yield reached
    finally:
        release.set()
        del driver.transact


async def spin(steps):
    for _ in range(steps):
        await asyncio.sleep(0)
