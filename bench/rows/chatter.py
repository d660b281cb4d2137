"""Signed events that are not for Sayso, beside an empty Bolt listener."""

import asyncio
import itertools
import json
import re
import sqlite3
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import closing

from slack_sdk.signature import SignatureVerifier
from yarl import URL

from bench.cycles import ARGS, repeat, require
from bench.figures import Figure
from bench.rig import Rig, Server, sandbox
from sayso.sandbox import Sandbox

_DISTINCT = 20_000  # events a second, for a round. Beyond that they repeat.


def _signed(slack: Sandbox, **fields: str) -> bytes:
    """A whole HTTP call. Sending ready bytes costs little, so the sender is not what is measured."""
    event = {"type": "message", "channel": "COPS", "channel_type": "channel", "user": "UBOB", **fields}
    body = json.dumps({"type": "event_callback", "team_id": slack.team, "api_app_id": slack.app_id, "event": event})
    now = str(int(time.time()))
    signature = SignatureVerifier(slack.signing_secret).generate_signature(timestamp=now, body=body)
    return (
        f"POST /slack/events HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        f"\r\nX-Slack-Request-Timestamp: {now}\r\nX-Slack-Signature: {signature}\r\n\r\n{body}"
    ).encode()


def _chatter(slack: Sandbox, count: int, *, threaded: bool) -> list[bytes]:
    """Each reply is in another thread, which is the worst case for a look-up."""
    now = time.time()

    def place(number: int) -> dict[str, str]:
        thread = {"thread_ts": f"{now - 60 - number:.6f}", "parent_user_id": "UCAROL"} if threaded else {}
        return {"ts": f"{now + number / 1e6:.6f}", **thread}

    return [_signed(slack, text=f"Build {each} is green, so lunch at noon?", **place(each)) for each in range(count)]


async def _send(server: Server, calls: list[bytes], connections: int, seconds: float) -> float:
    url, following = URL(server.url), itertools.cycle(calls)
    free = [await asyncio.open_connection(url.host, url.port) for _ in range(connections)]

    async def send(_: str) -> float:
        reader, writer = free.pop()
        writer.write(next(following))
        head = await reader.readuntil(b"\r\n\r\n")
        require(head.startswith(b"HTTP/1.1 200"), "an acknowledgement")
        await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
        free.append((reader, writer))
        return 0

    rate, _ = await repeat(send, connections, seconds)
    for _, writer in free:
        writer.close()
    return rate


async def chatter(rig: Rig) -> AsyncIterator[Figure]:
    """Signed HTTP, in a channel where a request waits. Each listener has its own process; they take turns."""
    sizes = rig.sizes
    async with (
        sandbox() as slack,
        rig.serving(slack, http=True, command=(sys.executable, "-m", "bench.empty_bolt")) as bolt,
        rig.serving(slack, http=True) as sayso,
    ):
        slack.request_url = f"{sayso.url}/slack/events"
        arriving = sayso.next_card()
        await sayso.call("POST", "/v1/requests", tool="refund", args=ARGS)
        await arriving
        await sayso.rest(0.2)
        with closing(sqlite3.connect(rig.database)) as watcher:

            def version() -> int:
                """It changes when another connection has committed."""
                return int(watcher.execute("PRAGMA data_version").fetchone()[0])

            for name in ("top-level", "threaded"):
                rates: dict[str, list[float]] = {bolt.url: [], sayso.url: []}
                writing_rounds = 0
                for _ in range(sizes.rounds):
                    calls = _chatter(slack, int(_DISTINCT * sizes.seconds), threaded=name == "threaded")
                    before = version()
                    for server in (sayso, bolt):
                        rates[server.url].append(await _send(server, calls, sizes.connections, sizes.seconds))
                    writing_rounds += version() != before
                empty = Figure("the empty Bolt listener", statistics.median(rates[bolt.url]), "events/s")
                yield Figure(f"{name}: the empty Bolt listener", empty.value, empty.unit)
                yield Figure(f"{name}: Sayso", statistics.median(rates[sayso.url]), empty.unit, 0.8, reference=empty)
                yield Figure(f"{name}: rounds with a database write", writing_rounds, "rounds", at_most=0)

            before = version()
            await _send(sayso, [_signed(slack, text="<@UBOT> ping", ts=f"{time.time():.6f}")], 1, 0)
            require(version() != before, "a mention, sent the same way, to be seen as a write")
