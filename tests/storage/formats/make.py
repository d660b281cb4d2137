"""Makes the fixture for a format that is about to be released: `python -m tests.storage.formats.make`."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso import Bot
from sayso.gate.asking import make_ask
from sayso.gate.clock import now
from sayso.gate.routing.incoming import Incoming
from sayso.sandbox import Sandbox
from sayso.storage import schema, threads
from tests.api.support import ENV
from tests.api.test_webhooks import KEY
from tests.support import Bots, free_port, next_card, quiet, reply, said


async def agent(turn):
    await turn.remember({"greeted": True})
    await turn.queue("pay", {"order": 42}, summary="queued")
    return "Queued."


async def fill(slack, bots):
    bot = Bot(agent)
    bot.action(name="pay")(lambda order: None)
    hook = f"ci:http://127.0.0.1:{free_port()}/:{KEY}"  # nobody listens, so its webhooks stay owed
    await bots.start(bot, env=ENV | {"SAYSO_WEBHOOKS": hook})
    gate = bot.gate
    for rule in ("timeout never", "approvers @sre #deploys", "quorum 2 #deploys", "escalate 10m @alice tool:drop_*"):
        await slack.command("UALICE", "COPS", f"set {rule}")
    for rule in ("allow tool:refund when args.amount < 100", 'deny command:"rm *" client:ci because "No."'):
        await slack.command("UALICE", "COPS", rule)
    await slack.command("UBOB", "COPS", "away 3d @carol")
    await slack.say("UBOB", "COPS", "<@UBOT> pay")
    await said(slack, "Queued.")

    async def file(summary, number, **options):
        ask = make_ask(
            {"channel": "COPS", "summary": summary}, **{"tool": "deploy", "args": {"note": "naïve 🙂"}} | options
        )
        return (await gate.file(ask, client="ci"))[0].id, await next_card(slack, number)

    id, card = await file("succeeded", 1, key="release-1")
    await reply(slack, "UALICE", card, "yes")
    await gate.poll(id, "holder", 10)
    await gate.finish(id, True, "exit 0")
    await reply(slack, "UALICE", (await file("denied", 2))[1], "no, not today")
    await reply(slack, "UALICE", (await file("answered", 3, question="Where?", choices=["EU", "US"]))[1], "eu")
    await gate.cancel((await file("cancelled", 4, meeting="standup", thread="named"))[0])
    await reply(slack, "UBOB", (await file("one vote", 5, channel="CDEPLOYS"))[1], "yes")
    id, card = await file("granted", 6, tool="Bash", args={"line": "pytest -q"}, shell="line", thread="session")
    await reply(slack, "UALICE", card, "yes for 30m")
    await gate.poll(id, "holder", 10)
    id, card = await file("edited", 7, editable=["note"], attachments={"plan.txt": "naïve plan"})
    await slack.until(lambda: card.buttons and "Approve" in card.buttons)
    await reply(slack, "UALICE", card, "edit note=plain")
    await reply(slack, "UALICE", await next_card(slack, 8), "no")
    await gate.file(make_ask({"channel": "COPS"}, tool="refund", args={"amount": 5}, holder="holder"), client="ci")
    await said(slack, "refund")
    await quiet(slack, bot)
    unread = Incoming(key="COPS:1.0", kind="typed", at=now(), user="UBOB", channel="COPS", thread="1.0", text="hello")
    await bot.service.store.writer.write([threads.receive(unread), threads.begin_turn("COPS", "1.0", "UBOB")])


async def main():
    with TemporaryDirectory() as folder:
        async with Sandbox() as slack, AsyncExitStack() as stack:
            await fill(slack, Bots(slack, f"{folder}/sayso.db", "socket", stack))
        shutil.copyfile(f"{folder}/sayso.db", Path(__file__).with_name(f"{len(schema.scripts())}.sqlite"))


if __name__ == "__main__":
    asyncio.run(main())
