"""How a command calls the server. Imports are inside the functions, so that `--help` is quick."""

import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from sayso.cli.exit_status import UNREACHABLE
from sayso.cli.terminal import note
from sayso.gate.errors import SaysoError, SetupError, Unavailable

if TYPE_CHECKING:
    from sayso.client.transport import Transport

T = TypeVar("T")
_NAME_S = 1


def make_transport() -> "Transport":
    """Make a transport from the settings, for the calls that `Client` does not offer."""
    from sayso.client.transport import Transport
    from sayso.settings import Settings

    settings = Settings.load()
    return Transport(settings.url, settings.token)


def run_or_exit(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run the coroutine that `work` returns. Exit with status 13 if the server cannot be reached."""
    import asyncio

    try:
        return asyncio.run(work())
    except (Unavailable, SetupError) as error:
        note(str(error))
        sys.exit(UNREACHABLE)


async def display_name(request: str, who: str) -> str:
    """Return `Alice (U012AB)`, with the id since anyone can take any name. If the look-up is slow, only the id."""
    import asyncio

    with suppress(SaysoError, TimeoutError):
        async with asyncio.timeout(_NAME_S):
            names = await make_transport().call(f"v1/requests/{request}/names/{who}", dict[str, str], within_s=_NAME_S)
        if who in names:
            return f"{names[who]} ({who})"
    return who
