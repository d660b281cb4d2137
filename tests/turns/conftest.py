import asyncio

import pytest


class Puppet:
    """An agent whose turns the test drives: `turn = await puppet.next()`, and later `puppet.end(turn)`."""

    def __init__(self):
        self.turns = []
        self._fresh = asyncio.Queue()
        self._ends = {}

    async def __call__(self, turn):
        self._ends[turn] = asyncio.get_running_loop().create_future()
        self.turns.append(turn)
        self._fresh.put_nowait(turn)
        return await self._ends[turn]

    async def next(self):
        return await asyncio.wait_for(self._fresh.get(), 10)

    def end(self, turn, reply=None):
        self._ends[turn].set_result(reply)


@pytest.fixture
def puppet():
    return Puppet()


@pytest.fixture
def mention(slack):
    return lambda text="go", user="UBOB": slack.say(user, "COPS", f"<@UBOT> {text}")
