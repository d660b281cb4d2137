"""A Temporal workflow that waits for a signal, on the dev server, which is a process of its own."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any

from temporalio import workflow
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bench.cycles import ARGS, Contender, require

_PRAGMAS = ["synchronous=FULL", "journal_mode=WAL"]


@workflow.defn
class Ask:
    verdict = ""

    @workflow.run
    async def run(self, args: dict[str, Any]) -> tuple[str, float]:
        await workflow.wait_condition(lambda: bool(self.verdict))
        return self.verdict, perf_counter()

    @workflow.signal
    def decide(self, verdict: str) -> None:
        self.verdict = verdict


@asynccontextmanager
async def contender(database: str) -> AsyncIterator[Contender]:
    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=shutil.which("temporal"),
        dev_server_database_filename=database,
        dev_server_log_level="never",
        dev_server_extra_args=[f"--sqlite-pragma={each}" for each in _PRAGMAS],
    )

    async def cycle(name: str) -> float:
        handle = await server.client.start_workflow(Ask.run, ARGS, id=name, task_queue="bench")
        began = perf_counter()
        await handle.signal(Ask.decide, "yes")
        verdict, resumed = await handle.result()
        require(verdict == "yes", "a yes")
        return resumed - began

    runner = UnsandboxedWorkflowRunner()  # the quicker of its two
    async with server, Worker(server.client, task_queue="bench", workflows=[Ask], workflow_runner=runner):
        yield Contender(cycle, f"{', '.join(_PRAGMAS)} (passed as flags; the server cannot be asked)")
