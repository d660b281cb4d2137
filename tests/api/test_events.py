"""The event stream."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from sayso.bot.api import limits
from sayso.gate.clock import now
from sayso.gate.events import Event
from tests.api.support import ENV, Http, bearer
from tests.support import quiet


class Stream:
    def __init__(self, response):
        self.response, self.last_id = response, None

    async def frame(self):
        text = (await asyncio.wait_for(self.response.content.readuntil(b"\n\n"), 20)).decode()
        assert text, "the stream ended"
        fields = dict(line.split(": ", 1) for line in text.split("\n") if ": " in line)
        self.last_id = fields.get("id", self.last_id)
        return json.loads(fields["data"]) if "data" in fields else text

    async def take(self, count):
        return [await self.frame() for _ in range(count)]


@asynccontextmanager
async def following(http, query="", last_id=None):
    headers = bearer("auditor") | ({"Last-Event-ID": last_id} if last_id else {})
    async with aiohttp.request("GET", f"{http.url}/v1/events{query}", headers=headers) as response:
        assert (response.status, response.content_type) == (200, "text/event-stream")
        stream = Stream(response)
        await stream.frame()  # its position
        yield stream


async def log(bot, count, detail=None):
    await bot.service.store.log.append([Event(at=now(), kind="rule", detail=detail) for _ in range(count)])


async def test_a_reader_hears_what_happens_from_now_masked_and_without_notices(http, bot, slack):
    await log(bot, 3)
    async with following(http) as stream:
        path = await http.ask(summary="PASSWORD=hunter2\n\ndata: forged")
        await quiet(slack, bot)
        await http.post(f"{path}/cancel", who="root")  # with a notice
        await log(bot, 1)
        events = await stream.take(4)
    assert [each["kind"] for each in events] == ["asked", "placed", "denied", "rule"]
    assert events[0]["detail"] == "PASSWORD=[masked]\n\ndata: forged"
    assert not {"unsent", "topic"} & set(events[0])


async def test_resuming_while_events_pour_in_has_no_gap_and_no_repeat(http, bot, bots):
    async def pour():
        for _ in range(100):
            await log(bot, 7)

    await log(bot, 300)
    bots.spawn(pour())
    heard, last_id = [], None
    for _ in range(4):
        async with following(http, "?after=0", last_id) as stream:
            heard += await stream.take(250)
            last_id = stream.last_id
    assert [each["seq"] for each in heard] == list(range(1, 1001))


async def test_a_reader_that_heard_nothing_resumes_across_a_restart(http, bot, bots, slack):
    path = await http.ask()
    await quiet(slack, bot)
    await http.post(f"{path}/cancel", who="root")  # the log now ends with a notice, which leaves it
    await quiet(slack, bot)
    async with following(http) as stream:
        await bots.stop(bot)
        assert await stream.response.content.read() == b""
    http = Http((await bots.start(env=ENV)).url)
    await http.ask(summary="missed")
    async with following(http, last_id=stream.last_id) as stream:
        assert (await stream.frame())["detail"] == "missed"


async def test_a_position_that_this_log_never_gave_is_refused(http):
    for id, cause in {"x": "whole number", "-1": "whole number", "9" * 18: "another database"}.items():
        assert (await http.get("/v1/events", who="auditor", headers={"Last-Event-ID": id})).is_problem(422, cause)


async def test_streams_are_limited_and_a_quiet_one_gets_heartbeats(http, monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 1)
    monkeypatch.setattr(limits, "HEARTBEAT_S", 0.01)
    async with following(http) as stream:
        assert (await http.get("/v1/events", who="auditor")).is_problem(429, "event streams")
        assert await stream.frame() == ":\n\n"


async def test_a_reader_that_stops_reading_is_cut_off(http, bot, slack, monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 1)
    monkeypatch.setattr(limits, "SLOW_READER_S", 0.3)
    monkeypatch.setattr("sayso.bot.api.views.mask", str)  # only to be quick
    loop, url = asyncio.get_running_loop(), URL(http.url)

    async def status():
        async with aiohttp.request("GET", url / "v1/events", headers=bearer("auditor")) as response:
            return response.status

    async def has_room():
        return await status() == 200

    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        reader.setblocking(False)
        await loop.sock_connect(reader, (url.host, url.port))
        call = f"GET /v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: {bearer('auditor')['Authorization']}\r\n\r\n"
        await loop.sock_sendall(reader, call.encode())
        await loop.sock_recv(reader, 1)
        assert await status() == 429
        await log(bot, 3000, "x" * 4000)
        await slack.until(has_room, timeout=30)
