"""`sayso demo`: the real bot, a local stand-in for Slack, and a small agent with a scratch database."""

import asyncio
import signal
import webbrowser
from contextlib import suppress

from sayso.demo.stage import open_stage
from sayso.demo.tour import Tour

_SUGGESTIONS = [
    ("Ask for something risky", "@sayso drop orders"),
    ("Get asked a question", "@sayso drop a table"),
    ("Queue two actions", "@sayso clean up"),
    ("Steer, pause or stop a job", "@sayso count"),
    ("Make five refunds", "@sayso refund"),
    ("Let small refunds through", "/sayso allow tool:refund when args.amount < 100"),
    ("Never drop customers", '/sayso deny tool:drop_table because "We need them." when args.name == "customers"'),
    ("Expire sooner", "/sayso set timeout 20s"),
    ("See the rules", "/sayso rules"),
    ("Let @sre approve", "/sayso set approvers @sre @alice"),
    ("Then need two approvals", "/sayso set quorum 2"),
    ("Put the tables back", "@sayso reset"),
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
        stage.slack.suggestions = [{"label": label, "text": text} for label, text in _SUGGESTIONS]
        print(f"The Sayso demo is at {stage.slack.url}", flush=True)
        print("Write `@sayso drop orders` there, then answer in the thread. Ctrl-C ends it and deletes its data.")
        print("To be asked less, write `@sayso refund` and answer `yes for 30m`, or set a rule from the suggestions.")
        print("A request made in a huddle's chat expires sooner. App Home shows what waits for you.")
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
