"""What people meet when Slack enforces its rate limits. The situations mostly wait, so they run side by side."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict, replace
from typing import NamedTuple

from bench.figures import Figure
from bench.rig import Rig, sandbox
from bench.situations import reads, writes
from bench.situations.scene import Scene

_POSTS = "about 1 post a second in a channel"
_READS = "50 thread reads and 50 pages of history a minute"


class Situation(NamedTuple):
    play: Callable[[Scene], AsyncIterator[Figure]]  # its docstring is its heading, with sizes filled in
    limit: str  # Slack's


SITUATIONS = {
    each.play.__name__: each
    for each in (
        Situation(writes.urgent, _POSTS),
        Situation(writes.hint, _POSTS),
        Situation(writes.abandoned, _POSTS),
        Situation(reads.refresh, _READS),
        Situation(reads.restart, _READS),
        Situation(reads.expiry, f"{_READS}, 50 edits a minute, and {_POSTS}"),
        Situation(writes.click, "50 edits a minute"),
        Situation(reads.directory, "20 pages of members and 20 of channels a minute, of at most 1,000 each"),
        Situation(writes.stuck, _POSTS),
    )
}


async def _play(rig: Rig, name: str, after_s: float, figures: list[Figure]) -> None:
    await asyncio.sleep(after_s)
    (folder := rig.folder / name).mkdir()
    async with sandbox(limits=True, latency=rig.sizes.latency_s) as slack:
        scene = Scene(replace(rig, folder=folder, database=str(folder / "sayso.db")), slack)
        async for figure in SITUATIONS[name].play(scene):
            figures.append(figure)


async def limits(rig: Rig) -> AsyncIterator[Figure | str]:
    """The sandbox enforces Slack's rate limits and adds a latency. Each situation has its own sandbox and server."""
    found: dict[str, list[Figure]] = {name: [] for name in rig.sizes.situations or SITUATIONS}
    starts = sorted(found, key=lambda name: name != "expiry")  # by far the longest
    playing = {
        name: asyncio.create_task(_play(rig, name, number * rig.sizes.stagger_s, found[name]))
        for number, name in enumerate(starts)
    }
    failures: dict[str, Exception] = {}
    try:
        for name, figures in found.items():
            try:
                await playing[name]
            except Exception as error:
                failures[name] = error
            yield f"{name}: {str(SITUATIONS[name].play.__doc__).format(**asdict(rig.sizes))}"
            yield f"Slack allows {SITUATIONS[name].limit}"
            for figure in figures:
                yield figure
    finally:
        for task in playing.values():
            task.cancel()
        await asyncio.gather(*playing.values(), return_exceptions=True)
    if failures:
        raise ExceptionGroup(f"Could not play {', '.join(failures)}", list(failures.values()))
