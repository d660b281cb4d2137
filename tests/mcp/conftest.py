import pytest

from tests.cli.terminal import serve_clients


@pytest.fixture
async def bot(bots, monkeypatch):
    return await serve_clients(bots, monkeypatch)
