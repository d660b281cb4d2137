"""The command behind `make bench`."""

import asyncio
import os
import platform
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import fields
from importlib.metadata import distributions, version
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import psutil

from bench.rig import ROOT
from bench.rows.limits import SITUATIONS
from bench.run import Run
from bench.sizes import Sizes
from bench.table import ROWS, STORES

PEERS = {
    "LangGraph": "bench.peers.on_langgraph:contender",
    "LangGraph (stores at exit)": "bench.peers.on_langgraph:storing_at_exit",
    "DBOS": "bench.peers.on_dbos:contender",
    "Temporal": "bench.peers.on_temporal:contender",
}
_PEER_NAMES = [name for name in PEERS if " " not in name]
SCRIPTS = [name for name in ("audit", "failover") if (ROOT / "bench" / f"{name}.py").exists()]
_VERSIONED = ("sayso", "slack-bolt", "langgraph", "dbos", "temporalio")
_NO_TELEMETRY = {"LANGSMITH_TRACING_V2": "false", "TEMPORAL_VERSION_CHECK_DISABLED": "1", "DO_NOT_TRACK": "1"}


def _size_options(command: Callable[..., None]) -> Callable[..., None]:
    for size in reversed([each for each in fields(Sizes) if each.metadata]):
        kinds = {int: click.IntRange(2 if size.name == "samples" else 1), float: click.FloatRange(0.001)}
        kind = kinds.get(size.type, click.Path(exists=True, dir_okay=False, path_type=Path))
        flag = f"--{size.name.replace('_', '-')}"
        command = click.option(flag, type=kind, default=size.default, help=size.metadata["help"])(command)
    return command


def _file_system(folder: Path) -> str:
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    kind = str(max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype)
    if kind in ("tmpfs", "ramfs"):
        raise click.UsageError(f"{folder} is in memory ({kind}), where a sync is free. Give a --folder on a disk.")
    return kind


def _installed(peers: tuple[str, ...]) -> dict[str, str]:
    chosen = {name: opener for name, opener in PEERS.items() if name.split()[0] in peers}
    if "Temporal" in chosen and not shutil.which("temporal"):
        print("Temporal is skipped: there is no `temporal` on PATH. conda-forge has it, as temporalio-cli.")
        del chosen["Temporal"]
    return chosen


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice([*ROWS, *SCRIPTS]))
@click.option("--store", "stores", multiple=True, type=click.Choice(STORES), default=STORES, help="Repeat for more.")
@click.option(
    "--peer",
    "peers",
    multiple=True,
    type=click.Choice([*_PEER_NAMES, "none"], case_sensitive=False),
    default=_PEER_NAMES,
    help="Repeat for more.",
)
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="/var/tmp",
    help="Where the databases go. A whole run needs about 4 GB.",
)
@_size_options
@click.option("--situation", "situations", multiple=True, type=click.Choice(list(SITUATIONS)), help="Repeat for more.")
def main(names: tuple[str, ...], stores: tuple[str, ...], peers: tuple[str, ...], folder: Path, **sizes: Any) -> None:
    """Measure these rows, or all. A missed target is reported; only a row that fails gives exit status 1."""
    began = perf_counter()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and databases are cleared away
    print(
        f"{os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}, {_file_system(folder)}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}. The Slack side is the sandbox.\n"
        + ", ".join(f"{name} {version(name)}" for name in _VERSIONED if any(distributions(name=name)))
    )
    os.environ.update(_NO_TELEMETRY, TMPDIR=str(folder))
    tempfile.tempdir = str(folder)
    with tempfile.TemporaryDirectory(prefix="sayso-bench-") as scratch:
        run = Run(Sizes(**sizes), Path(scratch), _installed(peers))
        for name in names or [*ROWS, *SCRIPTS]:
            if name in ROWS:
                asyncio.run(run.row(name, stores))
                continue
            print(f"\n{name}:", flush=True)
            if subprocess.run([sys.executable, "-m", f"bench.{name}"], cwd=ROOT).returncode:
                run.failures.append(name)
    print(f"\n{run.verdicts[True]} met and {run.verdicts[False]} missed, in {perf_counter() - began:.0f} s.")
    if run.failures:
        sys.exit(f"Could not measure: {', '.join(run.failures)}.")


if __name__ == "__main__":
    main()
