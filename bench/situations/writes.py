"""Situations in which there is more to post or redraw than Slack will take."""

import asyncio
import time
from collections.abc import AsyncIterator

from bench.figures import Figure
from bench.situations.scene import POST, PROMPT_S, Scene
from sayso.sandbox import Call, Message

_HOPELESS = 10  # posts too many


async def _burst(scene: Scene) -> list[Message]:
    """Gives the cards that are in Slack, as they arrive."""
    cards = scene.slack.channels["COPS"].top_level
    await scene.ask_many(scene.sizes.burst)
    await scene.limited(POST, or_done=lambda: len(cards) >= scene.sizes.burst)
    return cards


async def _other_card(scene: Scene) -> None:
    await scene.card(await scene.ask(other=True, timeout_s=60))


async def urgent(scene: Scene) -> AsyncIterator[Figure]:
    """{burst:,} asks into a channel, then another asker's urgent one"""
    async with scene.serving():
        await _burst(scene)
        yield await scene.slowest("ask to card", lambda _: _other_card(scene))


async def hint(scene: Scene) -> AsyncIterator[Figure]:
    """A person is answered during {burst:,} asks into the channel"""

    async def unclear_answer(number: int) -> None:
        card = await scene.until(lambda: len(cards) > number and cards[number])
        await scene.slack.say("UALICE", "COPS", "yes?", card.ts)
        await scene.until(lambda: card.replies[-1].user == "UBOT")

    async def mention(_: int) -> None:
        root = await scene.slack.say("UDAVE", "COPS", "<@UBOT> ping")
        await scene.until(lambda: root.replies)

    async with scene.serving():
        cards = await _burst(scene)
        yield await scene.slowest("unclear answer to hint", unclear_answer)
        yield await scene.slowest("mention to the agent's reply", mention)


async def abandoned(scene: Scene) -> AsyncIterator[Figure]:
    """An agent asks {abandoned:,} times and dies, and then the server restarts"""

    def posts() -> list[Call]:
        """In the channel itself, and with no buttons."""
        sent = (call for call in scene.calls(0, POST) if call.ok and "thread_ts" not in call.params)
        return [call for call in sent if all(block["type"] != "actions" for block in call.params.get("blocks", ()))]

    async def posting_ends() -> bool:
        return await scene.calls_end([POST], hopeless=lambda: len(posts()) > _HOPELESS, within_s=2 * sizes.give_up_s)

    sizes = scene.sizes
    async with scene.serving():
        await scene.ask_many(sizes.abandoned, lease_s=sizes.lease_s)
        yield await scene.timed("another's card, before the leases end", _other_card(scene), PROMPT_S)
        deadline = time.time() + sizes.lease_s + sizes.give_up_s
        while time.time() < deadline:
            if not (await scene.server.call("GET", "/v1/requests?status=pending&requester=UBOB&limit=1"))["requests"]:
                break
            await asyncio.sleep(0.1)
        yield await scene.timed("another's card, as they have ended", _other_card(scene), PROMPT_S)
        ended = await posting_ends()
    async with scene.serving():
        ended = ended and await posting_ends()
    dead = sum("*Cancelled*" in call.params["text"].partition("`")[0] for call in posts())
    yield Figure("cards posted for dead requests", dead, "cards", at_most=0, unfinished=bool(dead) and not ended)
    yield Figure("summaries", len(posts()) - dead, "posts", at_most=1, unfinished=not ended)


async def click(scene: Scene) -> AsyncIterator[Figure]:
    """A click on one card while {redrawn:,} others are redrawn"""

    async def press(number: int) -> None:
        _, card = waiting[scene.sizes.redrawn + number]
        await scene.slack.click("UALICE", card, "Approve")
        await scene.until(lambda: not card.buttons)

    async with scene.serving():
        waiting = await scene.waiting(scene.sizes.redrawn + scene.sizes.rounds)
        others = waiting[: scene.sizes.redrawn]
        paths = (f"/v1/requests/{request['id']}/cancel" for request, _ in others)
        await asyncio.gather(*(scene.server.call("POST", path, reason="Not needed.") for path in paths))
        await scene.limited("chat.update", or_done=lambda: not any(card.buttons for _, card in others))
        yield await scene.slowest("click to redrawn card", press)


async def stuck(scene: Scene) -> AsyncIterator[Figure]:
    """Slack keeps failing one thread's post"""

    async def same_askers_card(_: int) -> None:
        await scene.card(await scene.ask())

    async with scene.serving():
        root = await scene.slack.say("UBOB", "COPS", "Refunds", deliver=False)
        scene.slack.fail(POST, status=500, thread=root.ts, times=None)
        await scene.ask(thread=root.ts)
        await scene.until(lambda: any(call.error for call in scene.calls(0, POST)))
        yield await scene.slowest("ask to card elsewhere in the channel", same_askers_card)
