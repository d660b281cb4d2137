"""Sets the demo up in a temporary folder. It reads none of the user's settings."""

import secrets
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.bot.bot import Bot
from sayso.bot.limits import Limits
from sayso.bot.slack.manifest import manifest
from sayso.demo.agent import shopkeeper
from sayso.demo.migration import Migration
from sayso.demo.shop import Shop
from sayso.gate.errors import SetupError
from sayso.sandbox import Sandbox
from sayso.settings import Settings


@dataclass(frozen=True)
class Stage:
    slack: Sandbox
    bot: Bot
    shop: Shop
    token: str
    command = f"{shlex.quote(sys.executable)} -m sayso"


@asynccontextmanager
async def open_stage(port: int) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="sayso-demo-")))
        shop = stack.enter_context(closing(Shop(folder / "shop.db")))
        try:
            slack = await stack.enter_async_context(Sandbox(manifest=manifest(), port=port))
        except OSError as error:
            raise SetupError(f"Cannot use port {port} ({error.strerror}). Pass another --port, or none.") from None
        token = f"sayso_{secrets.token_hex(16)}"
        own = {
            "SAYSO_DATABASE": str(folder / "sayso.db"),
            "SAYSO_LISTEN": "127.0.0.1:0",
            "SAYSO_CHANNEL": "#ops",  # the channel that the page opens on
            "SAYSO_TOKENS": f"terminal:admin:{token}",
        }
        bot = shopkeeper(shop, Migration(folder))
        bot.settings = Settings.of(slack.env(), own)
        bot.limits = Limits(summary_s=1)  # someone is watching, and this Slack has no rate limits
        yield Stage(slack, await stack.enter_async_context(bot), shop, token)
