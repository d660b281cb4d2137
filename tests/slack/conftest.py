import pytest

from tests.slack.scenes import Agent


@pytest.fixture
def agent():
    return Agent()


@pytest.fixture
async def agent_bot(bots, agent):
    return await bots.start(agent)
