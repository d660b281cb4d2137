"""Situations in which there is more to read than Slack will give."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from bench.cycles import require
from bench.figures import Figure
from bench.rig import SAYSO
from bench.situations.scene import PROMPT_S, READS, Scene
from sayso.sandbox import Message

_CLICK_EVERY_S = 0.05
_TIMELY_YESES = 5
_MOST_READS, _MOST_429S = 20, 25
_HOPELESS = 4  # times the target


async def _reads(scene: Scene, since: float, at_most: int) -> Figure:
    def count() -> int:
        return len(scene.calls(since, *READS))

    ended = await scene.calls_end(READS, hopeless=lambda: count() > _HOPELESS * _MOST_READS, within_s=60)
    return Figure("reads", count(), "calls", at_most=at_most, unfinished=not ended)


async def refresh(scene: Scene) -> AsyncIterator[Figure]:
    """Slack refreshes the socket while {threads:,} threads wait, and people go on clicking"""
    slack = scene.slack
    async with scene.serving():
        *waiting, last = await scene.waiting(scene.sizes.threads)
        began, handshakes, clicked = time.time(), slack.handshakes, []

        def is_over() -> bool:
            return slack.handshakes > handshakes and slack.connections == 1

        await slack.announce_refresh()
        async with asyncio.TaskGroup() as clicks:
            while waiting and not (clicked and is_over()):
                request, card = waiting.pop()
                clicked.append(request)
                clicks.create_task(slack.click("UALICE", card, "Approve"))
                await asyncio.sleep(_CLICK_EVERY_S)
        await scene.until(is_over)
        yield await scene.timed("a fresh yes to its asker", scene.answer(*last), PROMPT_S)
        yield await _reads(scene, began, at_most=0)
        now = [await scene.server.call("GET", f"/v1/requests/{request['id']}") for request in clicked]
        lost = sum(each["status"] != "approved" for each in now)
        yield Figure(f"clicks not counted, of {len(clicked)}", lost, "clicks", at_most=0)


async def restart(scene: Scene) -> AsyncIterator[Figure]:
    """The server is killed while {threads:,} threads wait, and one yes is typed before it is back"""
    async with scene.serving():
        waiting = await scene.waiting(scene.sizes.threads)
    request, card = waiting[len(waiting) // 2]
    await scene.slack.say("UALICE", "COPS", "yes", card.ts, deliver=False)
    began = time.time()
    async with scene.serving():
        for figure in await asyncio.gather(
            scene.timed("the start to that yes reaching its asker", scene.granted(request), 10, since=began),
            scene.timed("a fresh yes to its asker", scene.answer(*waiting[len(waiting) // 3]), PROMPT_S),
        ):
            yield figure
        yield await _reads(scene, began, at_most=_MOST_READS)


async def expiry(scene: Scene) -> AsyncIterator[Figure]:
    """{expiring:,} requests expire together, and the events of a few timely yeses are lost"""

    def refused() -> int:
        return sum(call.error == "ratelimited" for call in scene.slack.calls)

    sizes = scene.sizes
    async with scene.serving(), asyncio.TaskGroup() as tasks:
        deadline = time.time() + sizes.lead_s
        waiting = await scene.waiting(sizes.expiring, deadline=deadline)
        askers = [tasks.create_task(scene.told(request)) for request, _ in waiting]
        await asyncio.sleep(deadline - 2 - time.time())
        answered = range(0, len(waiting), max(2, len(waiting) // _TIMELY_YESES))
        for number in answered:
            await scene.slack.say("UALICE", "COPS", "yes", waiting[number][1].ts, deliver=False)
        require(time.time() < deadline, "the yeses to be in time. Give a longer --lead-s")
        await asyncio.sleep(deadline - time.time())
        yield await scene.timed("the deadline to the last asker being told", asyncio.wait(askers), 10, since=deadline)
        # Every card is redrawn and every thread gets a notice, which takes Slack's time.
        ended = await scene.calls_end(
            (), hopeless=lambda: refused() > _HOPELESS * _MOST_429S, within_s=1.2 * sizes.expiring + sizes.give_up_s
        )
        lost = sum(not (askers[each].done() and askers[each].result()["granted"]) for each in answered)
        for asker in askers:
            asker.cancel()
    yield Figure(f"timely yeses not counted, of {len(answered)}", lost, "yeses", at_most=0)
    yield Figure("calls that got 429", refused(), "calls", at_most=_MOST_429S, unfinished=not ended)
    yield Figure("calls that worked", sum(call.ok for call in scene.calls(deadline)), "calls")


async def directory(scene: Scene) -> AsyncIterator[Figure]:
    """The first `sayso ask`, with default admins, among {members:,} members and {channels:,} channels"""
    slack, sizes = scene.slack, scene.sizes
    slack.populate(sizes.members, sizes.channels)
    # The worst case: both come last in Slack's lists.
    admin, channel = slack.users[f"UM{sizes.members:06}"], slack.channels[f"CC{sizes.channels:06}"]
    admin["is_admin"] = channel.member = True

    async def card_in(place: str, *options: str) -> Message:
        env, posts = scene.server.env, slack.channels[place].top_level
        process = await asyncio.create_subprocess_exec(
            *SAYSO, "ask", "Deploy?", *options, env=env, cwd=env["HOME"], stdout=DEVNULL, stderr=PIPE
        )
        commands.append(process)
        await scene.until(lambda: posts or process.returncode is not None)
        if not posts:
            require(False, f"a card; `sayso ask` said {(await process.communicate())[1].decode()!r}")
        return posts[0]

    async def admins_yes() -> None:
        await slack.say(admin["id"], "COPS", "yes", slack.channels["COPS"].top_level[0].ts)
        require(await commands[0].wait() == 0, "an approval")

    commands: list[asyncio.subprocess.Process] = []
    async with scene.serving():
        try:
            yield Figure("start to ready", scene.server.ready_s, "s")
            yield (first := await scene.timed("`sayso ask` to card", card_in("COPS"), 5))
            if not first.unfinished:
                yield await scene.timed("the last-listed admin's yes to its exit", admins_yes(), PROMPT_S)
            by_name = card_in(channel.id, "--channel", f"#{channel.name}")
            yield await scene.timed("`sayso ask` to card in the last-listed #name", by_name, 5)
        finally:
            for process in commands:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()
