import pytest

from tests.api.support import bot, http, secret  # noqa: F401


@pytest.fixture(autouse=True)
def quick_home(monkeypatch):
    monkeypatch.setattr("sayso.bot.slack.home.tab.PAUSE_S", 0.01)


@pytest.fixture
def shell(bot, monkeypatch):  # noqa: F811
    """`sayso` in a shell finds the server, as an admin."""
    monkeypatch.setenv("SAYSO_URL", bot.url)
    monkeypatch.setenv("SAYSO_TOKEN", secret("root"))
