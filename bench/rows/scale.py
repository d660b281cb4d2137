"""Each feature on a large input, through the interfaces that people use. Every step checks that it did its work."""

import asyncio
import json
import secrets
import shlex
import sys
from collections.abc import Awaitable
from typing import Any

from aiohttp import web

from bench import stock, workloads
from bench.apart import apart
from bench.cycles import ARGS, require
from bench.growth import Job, growing
from bench.rig import PATIENCE_S, SAYSO, run_line
from sayso import Client
from sayso.bot.api.server import listening
from sayso.sandbox.models import Message

_OPEN_GATE = """import asyncio, sys, sayso
async def main():
    async with sayso.open_gate("own.db", rules="rules.txt") as gate:
        assert len(gate.rules) == int(sys.argv[1])
asyncio.run(main())"""


async def _cli(job: Job, words: str, given: str = "") -> None:
    await run_line(job.server.env, f"{shlex.join(SAYSO)} {words}", given)


async def _slash(job: Job, words: str, expected: str) -> None:
    reply = await job.slack.command("UALICE", "COPS", words, timeout=PATIENCE_S)
    require(expected in reply, f"{expected!r} in {reply!r}")


async def _home(job: Job, expected: str) -> None:
    before = job.slack.home("UALICE").wire.get("hash")
    await job.slack.open_home("UALICE")
    await job.server.until(lambda: job.slack.home("UALICE").wire.get("hash") != before)
    require(expected in json.dumps(job.slack.home("UALICE").blocks), f"{expected!r} in App Home")


async def _typed(job: Job, card: Message, text: str) -> None:
    """Until the bot has answered."""
    before = len(card.replies)
    await job.server.say_yes(card, text)
    await job.server.until(lambda: len(card.replies) > before + 1)


async def _needs_nobody(job: Job, tool: str, args: dict[str, Any], **options: Any) -> None:
    async with Client(job.server.url, job.server.token) as client:
        decision = await asyncio.wait_for(client.ask(tool, args, **options), PATIENCE_S)
        require(decision and decision.cause == "rule", "an approval by a rule or a grant")


async def _submit(job: Job, tool: str, args: dict[str, Any], **options: Any) -> str:
    async with Client(job.server.url, job.server.token) as client:
        return await client.submit(tool, args, **options)


async def _to_approve(job: Job, asking: Awaitable[object]) -> Message:
    """Until its card offers Approve, which is once its files are shared."""
    return (await asyncio.gather(job.server.next_card("Approve"), asking))[0]


async def _cards(job: Job) -> list[Message]:
    return [await job.slack.say("UBOT", "COPS", "A card", deliver=False) for _ in range(job.size)]


async def _newest(job: Job) -> Any:
    return (await job.server.call("GET", "/v1/requests?limit=1"))["requests"][0]


async def _read_back(job: Job) -> None:
    async with asyncio.timeout(PATIENCE_S):
        while sum(each.method == "conversations.replies" for each in job.slack.calls) < job.size:
            await asyncio.sleep(0.1)


@growing("rules")
async def many_rules(job: Job) -> None:
    """A file of eight kinds of rule is applied. An eighth are conditions on one tool, and a quarter are commands."""
    (job.rig.folder / "rules.txt").write_text(text := workloads.company_rules(job.size - 1) + "allow command:read-only")
    refund, read = {"customer": "c0", "amount": 1}, {"command": "git status && ls -la | wc -l"}
    async with job.serving() as server:
        await job.steps(
            {
                "sayso rules apply": _cli(job, "rules apply rules.txt"),
                "HTTP: a dry run of the same file": server.call("POST", "/v1/rules/apply", text=text, dry_run=True),
                "sayso rules": _cli(job, "rules"),
                "sayso rules export": _cli(job, "rules export"),
                "sayso admin rules": _cli(job, "admin rules"),
                "open_gate(rules=…)": run_line(
                    server.env, shlex.join([sys.executable, "-c", _OPEN_GATE, str(job.size)])
                ),
            }
        )
    async with job.serving("restart"):
        await job.steps(
            {
                "App Home, first": _home(job, "Rules"),
                "Client: a command, first": _needs_nobody(job, "bash", read, shell="command"),
                "Client: a command, again": _needs_nobody(job, "bash", read, shell="command"),
                "/sayso rules": _slash(job, "rules", "Rules in"),
                "/sayso unset": _slash(job, "unset allow command:read-only", "is unset"),
                "/sayso allow": _slash(job, "allow tool:refund when args.amount < 5", "is now a rule"),
                "App Home, after a change": _home(job, "Rules"),
                "Client: a refund, first": _needs_nobody(job, "refund", refund),
                "Client: a refund, again": _needs_nobody(job, "refund", refund),
                "sayso rules test": _cli(job, f"rules test refund --args '{json.dumps(refund)}' --expect allow"),
            }
        )


@growing("grants")
async def many_grants(job: Job) -> None:
    """The server starts with live grants, each in a thread of its own. The redrawing of their cards is not timed."""
    cards = await _cards(job)
    await apart(stock.store_granting, job.rig.database, [each.ts for each in cards])
    async with job.serving("restart"):
        await job.steps(
            {
                "Client: a call under one": _needs_nobody(job, "refund", ARGS, thread=cards[-1].ts, requester="UBOB"),
                "their threads are read back": _read_back(job),
                "App Home": _home(job, "Live grants"),
                "a typed `status`": _typed(job, cards[0], "status"),
                "/sayso set grants off": _slash(job, "set grants off", "is now off"),
            }
        )


@growing("pending")
async def many_pending(job: Job) -> None:
    """The server starts with requests that wait for one person. One more is submitted, edited and collected."""
    await apart(stock.store_pending, job.rig.database, [each.ts for each in await _cards(job)])
    posts = job.slack.channels["COPS"].top_level
    async with job.serving("restart") as server:
        await server.rest(0.1)
        await job.steps(
            {
                "/sayso pending": _slash(job, "pending", f"Waiting for you: {job.size:,}"),
                "App Home": _home(job, f"{job.size:,} waiting"),
                "sayso list": _cli(job, "list --status pending"),
                "Client.submit, to its card": _to_approve(job, _submit(job, "refund", ARGS, editable=["order"])),
            }
        )
        await job.steps({"a typed edit": _typed(job, card := posts[-1], "edit order=43")})
        edited = await _newest(job)
        await job.steps(
            {
                "a typed yes": server.say_yes(card, f"yes {edited['code']}"),
                "sayso wait": _cli(job, f"wait --json {edited['id']}"),
            }
        )


@growing("line_kib")
async def long_lines(job: Job) -> None:
    """Shell lines that no rule decides, from the ask until their card offers Approve."""
    lines = {name: {"command": line, "tries": 1} for name, line in workloads.shell_lines(job.size * 1024).items()}
    trial = {"tool": "bash", "args": lines["a script"], "shell": "command"}

    def ask(args: dict[str, Any]) -> Awaitable[Message]:
        return _to_approve(job, _submit(job, "bash", args, shell="command", editable=["tries"]))

    async with job.serving() as server:
        await server.call("POST", "/v1/rules/apply", text='allow command:read-only\ndeny command:"git push *"')
        card = await ask(lines["a script"])
        await job.steps(
            {
                **{f"Client: {name}": ask(args) for name, args in lines.items()},
                "HTTP: rules/test of the script": server.call("POST", "/v1/rules/test", ask=trial),
                "a typed edit beside the script": _typed(job, card, "edit tries=2"),
            }
        )


@growing("attached_kib")
async def large_files(job: Job) -> None:
    """An attachment, from the ask until its card offers Approve."""
    texts = workloads.attachments(job.size * 1024)

    def ask(text: str) -> Awaitable[Message]:
        return _to_approve(job, _submit(job, "apply", {}, attachments={"a": text}))

    async def download() -> None:
        async with job.server.http.get(f"/v1/requests/{(await _newest(job))['id']}/attachments/a") as response:
            require(b"aws_instance" in await response.read(), "the plan")

    async with job.serving():
        await job.steps(
            {
                **{f"Client: {name}": ask(text) for name, text in texts.items()},
                "sayso ask: a plan": _to_approve(job, _cli(job, "ask Apply? --no-wait --attach a=-", texts["a plan"])),
                "HTTP: reading that back": download(),
            }
        )


@growing("owed")
async def many_webhooks(job: Job) -> None:
    """The server starts with webhooks owed. The receiver refuses them, and later takes them."""
    await apart(stock.store_closed, job.rig.database, job.size, "bench")
    taken: set[str] = set()
    is_up, enough = asyncio.Event(), asyncio.Event()

    async def receive(post: web.Request) -> web.Response:
        if not is_up.is_set():
            return web.Response(status=503)
        taken.add(post.headers["webhook-id"])
        if len(taken) >= job.size / 10:
            enough.set()
        return web.Response()

    async def recover() -> None:
        is_up.set()
        await asyncio.wait_for(enough.wait(), PATIENCE_S)

    (app := web.Application()).router.add_post("/", receive)
    async with (
        listening(app, "127.0.0.1", 0) as url,
        job.serving("restart", SAYSO_WEBHOOKS=f"bench:{url}/:{secrets.token_hex(16)}"),
    ):
        await job.steps(
            {
                "sayso ask --no-wait, while it refuses": _to_approve(job, _cli(job, "ask Deploy? --no-wait")),
                "a tenth of them are delivered": recover(),
            }
        )


ROWS = (many_rules, many_grants, many_pending, long_lines, large_files, many_webhooks)
