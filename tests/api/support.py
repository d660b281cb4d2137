"""A server with one token of each role, and plain HTTP calls to it."""

from dataclasses import dataclass

import aiohttp
import pytest

ROLES = {"ci": "ask", "other": "ask", "auditor": "read", "bridge": "relay", "root": "admin"}


def secret(name):
    return f"secret-of-{name}"


ENV = {
    "SAYSO_TOKENS": ",".join(f"{name}:{role}:{secret(name)}" for name, role in ROLES.items()),
    "SAYSO_CHANNEL": "COPS",
}


def bearer(name):
    return {"Authorization": f"Bearer {secret(name)}"}


@dataclass
class Reply:
    status: int
    headers: dict
    json: dict
    text: str

    def is_problem(self, status, fragment=""):
        assert (self.status, self.headers["Content-Type"]) == (status, "application/problem+json"), self.text
        assert self.json["status"] == status
        assert self.json["title"]
        assert fragment in self.json["detail"]
        return True


class Http:
    def __init__(self, url):
        self.url = url

    async def call(self, method, path, json=None, *, who="ci", headers=None, **more):
        headers = {**(bearer(who) if who else {}), **(headers or {})}
        async with aiohttp.request(method, self.url + path, json=json, headers=headers, **more) as response:
            return Reply(response.status, response.headers, await response.json(), await response.text())

    async def get(self, path, **more):
        return await self.call("GET", path, **more)

    async def post(self, path, json=None, **more):
        return await self.call("POST", path, json, **more)

    async def ask(self, who="ci", **fields):
        """Gives the path of a new request."""
        reply = await self.post("/v1/requests", {"tool": "deploy", **fields}, who=who)
        assert reply.status == 201, reply.text
        return reply.headers["Location"]

    async def decide(self, path, verdict="yes", by="UALICE", **fields):
        reply = await self.post(f"{path}/decision", {"by": by, "verdict": verdict, **fields}, who="bridge")
        return reply.json["result"]


@pytest.fixture
async def bot(bots):
    return await bots.start(env=ENV)


@pytest.fixture
def http(bot):
    return Http(bot.url)
