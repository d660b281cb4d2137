import pytest

from tests.api.support import ENV, Http, secret


@pytest.fixture(autouse=True)
def quick_home(monkeypatch):
    monkeypatch.setattr("sayso.bot.slack.home.tab.PAUSE_S", 0.01)


@pytest.fixture
async def bot(bots):
    return await bots.start(env=ENV)


@pytest.fixture
def http(bot):
    return Http(bot.url)


@pytest.fixture
def shell(bot, monkeypatch):
    """`sayso` in a shell finds the server, as an admin."""
    monkeypatch.setenv("SAYSO_URL", bot.url)
    monkeypatch.setenv("SAYSO_TOKEN", secret("root"))
