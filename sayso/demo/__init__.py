"""`sayso demo`: the real bot, a local stand-in for Slack, and a small agent with a scratch database."""

import asyncio
import signal
import webbrowser
from contextlib import suppress

from sayso.demo.stage import open_stage
from sayso.demo.tour import Tour

_SUGGESTIONS = [
    {"label": "Ask for something risky", "text": "@sayso drop orders"},
    {"label": "Run a command that fails", "text": "@sayso migrate"},
    {"label": "Review a diff", "text": "@sayso fix the migration"},
    {"label": "Correct a refund", "text": "@sayso refund"},
    {"label": "Ask as Bob, in a DM", "text": "drop sessions", "dm": "UBOB"},
    {"label": "See what waits", "text": "/sayso pending"},
    {"label": "Let small refunds through", "text": "/sayso allow tool:refund when args.amount < 100"},
    {"label": "Let Carol approve", "text": "/sayso set approvers @alice @carol"},
    {"label": "Then go away", "text": "/sayso away 3d @carol"},
    {"label": "More", "text": "@sayso help"},
]


def run_demo(*, tour: bool, port: int, browser: bool) -> None:
    with suppress(KeyboardInterrupt):
        asyncio.run(_tour(port) if tour else _page(port, browser))


async def _tour(port: int) -> None:
    async with open_stage(port) as stage:
        await Tour(stage).play()


async def _page(port: int, browser: bool) -> None:
    stop = asyncio.Event()
    with suppress(NotImplementedError):  # Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with open_stage(port) as stage:
        stage.slack.suggestions = _SUGGESTIONS
        print(f"The Sayso demo is at {stage.slack.url}", flush=True)
        print("Write `@sayso drop orders` there, then answer in the thread. Ctrl-C ends it and deletes its data.")
        print("After `@sayso refund`, press Edit or reply `edit amount=5`. To be asked less, reply `yes for 30m`.")
        print("Alice is the approver: she gets a copy of what Bob asks in a DM, and her App Home shows what waits.")
        print("\nOr ask from another terminal:")
        print(f"  SAYSO_URL={stage.bot.url} SAYSO_TOKEN={stage.token} {stage.command} run -- echo hello")
        print("In place of `run -- echo hello`, `audit` shows who asked and who answered.", flush=True)
        if browser and (opener := _graphical_browser()):
            await asyncio.to_thread(opener.open, stage.slack.url)
        await stop.wait()


def _graphical_browser() -> webbrowser.BaseBrowser | None:
    try:
        found = webbrowser.get()
    except webbrowser.Error:
        return None
    # A text browser would take over this terminal.
    return None if type(found) is webbrowser.GenericBrowser or isinstance(found, webbrowser.Elinks) else found
