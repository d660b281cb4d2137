"""Runs rows in turn, each on each of its stores, and prints the figures as they come."""

import shutil
import tempfile
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from bench import stock
from bench.apart import apart
from bench.cycles import Pace
from bench.figures import Figure, checks_of, line
from bench.rig import Rig
from bench.sizes import Sizes
from bench.table import ROWS
from tests.postgres import Cluster


class Run:
    def __init__(self, sizes: Sizes, folder: Path, peers: dict[str, str]) -> None:
        self.verdicts: Counter[bool | None] = Counter()
        self.failures: list[str] = []
        self._sizes, self._folder, self._peers = sizes, folder, peers
        self._paces: dict[str, Pace] = {}
        self._history = folder / "history.db"

    async def row(self, name: str, stores: Sequence[str]) -> None:
        """A row that fails is reported, and the others still run."""
        print(f"\n{name}: {ROWS[name].measure.__doc__}", flush=True)
        on_empty: dict[str, Figure] = {}
        for store in (each for each in ROWS[name].stores if each in stores):
            try:
                with ExitStack() as stack:
                    await self._measure(name, store, await self._rig(store, stack), on_empty)
            except Exception:
                traceback.print_exc()
                self.failures.append(f"{name} on {store}")

    async def _measure(self, name: str, store: str, rig: Rig, on_empty: dict[str, Figure]) -> None:
        began = perf_counter()
        print(f" [{store}]", flush=True)
        async for found in ROWS[name].measure(rig):
            if isinstance(found, str):
                print(f"  ({found})", flush=True)
                continue
            # The targets are for SQLite.
            judged = replace(found, at_least=None, at_most=None) if store == "postgres" else found
            empty = None if store == "empty" else on_empty.get(found.name)
            checks = checks_of(judged, empty, history=store == "history")
            self.verdicts.update(checks.values())
            print(line(found, checks), flush=True)
            if store == "empty":
                on_empty[found.name] = found
        print(f"  (took {perf_counter() - began:.0f} s)", flush=True)

    async def _rig(self, store: str, stack: ExitStack) -> Rig:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        stack.callback(shutil.rmtree, folder)
        if store == "postgres":
            database = stack.enter_context(stack.enter_context(Cluster(durable=True)).database())
        else:
            database = await self._with_history() if store == "history" else str(folder / "sayso.db")
        # The peers run once, in turn with Sayso on the first store.
        return Rig(self._sizes, folder, database, {} if self._paces else self._peers, self._paces)

    async def _with_history(self) -> str:
        database, began = str(self._history), perf_counter()
        if self._history.exists():
            await apart(stock.settle, database)
        else:
            await apart(stock.store_closed, database, self._sizes.closed)
            size_mb, took_s = self._history.stat().st_size / 1e6, perf_counter() - began
            print(f" Stored {self._sizes.closed:,} closed requests ({size_mb:,.0f} MB) in {took_s:.0f} s.")
        return database
