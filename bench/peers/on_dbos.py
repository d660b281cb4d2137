"""A DBOS workflow that waits in `recv`, with the poll shortened from 1 s to 10 ms, and SQLite in WAL mode."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any

import sqlalchemy
from dbos import DBOS, SetWorkflowID

from bench.cycles import ARGS, Contender, require, sqlite_durability


@DBOS.workflow()
async def ask(args: dict[str, Any]) -> tuple[str, float]:
    return await DBOS.recv_async(), perf_counter()


async def cycle(name: str) -> float:
    with SetWorkflowID(name):
        handle = await DBOS.start_workflow_async(ask, ARGS)
    await asyncio.sleep(0)
    began = perf_counter()
    await DBOS.send_async(name, "yes")
    verdict, resumed = await handle.get_result()
    require(verdict == "yes", "a yes")
    return resumed - began


@asynccontextmanager
async def contender(database: str) -> AsyncIterator[Contender]:
    url = f"sqlite:///{database}"
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"})

    async def pragma(text: str) -> Any:
        with engine.connect() as connection:
            return connection.exec_driver_sql(text).all()

    await pragma("PRAGMA journal_mode=WAL")
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "system_database_engine": engine,
            "notification_listener_polling_interval_sec": 0.01,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield Contender(cycle, await sqlite_durability(pragma))
    finally:
        DBOS.destroy()
