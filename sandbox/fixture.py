"""A pytest plugin. Load it with `pytest_plugins = ["sayso.sandbox.fixture"]`; it needs pytest-asyncio."""

from collections.abc import AsyncIterator

import pytest
import pytest_asyncio

from .server import Sandbox
from .wire import Json


@pytest.fixture
def slack_manifest() -> Json | None:
    """Override this fixture to hold the app to its manifest."""
    return None


@pytest_asyncio.fixture
async def slack(slack_manifest: Json | None, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Sandbox]:
    # slack-sdk sends even loopback calls through a proxy, as it ignores NO_PROXY.
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    async with Sandbox(slack_manifest) as sandbox:
        yield sandbox
