"""What parked requests cost: memory for each, and CPU while nothing happens.

Usage: python bench/parked.py [COUNT]
"""

import asyncio
import gc
import sys
import tempfile
import time
from pathlib import Path

from sayso import open_gate

IDLE_S = 10


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


async def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with open_gate(f"{folder}/sayso.db") as gate:
            before = resident_bytes()
            askers = []
            for number in range(count):
                ask = gate.ask("refund", {"order": number}, summary="Refund", thread=f"t{number}", approvers=["U1"])
                askers.append(asyncio.create_task(ask))
                while number % 100 == 99 and gate.statistics().unfinished <= number:
                    await asyncio.sleep(0.001)
            each = (resident_bytes() - before) / count
            started = time.process_time()
            await asyncio.sleep(IDLE_S)
            busy = (time.process_time() - started) / IDLE_S
            print(f"{gate.statistics().waiters:,} parked: {each / 1024:.2f} KiB each, {busy:.3%} of a core")
        await asyncio.gather(*askers)


asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000))
