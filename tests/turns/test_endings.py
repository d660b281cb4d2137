"""However an agent or an action ends, the thread is told the truth and goes on working."""

import asyncio
import threading

import pytest

from sayso import Bot
from tests.support import closed, next_card, remarks, reply, said


async def test_a_denial_inside_a_task_group_is_not_an_error(slack, bots, mention):
    async def agent(turn):
        async def deploy():
            async with turn.approved("deploy"):
                pass

        async with asyncio.TaskGroup() as group:
            group.create_task(deploy())

    await bots.start(agent)
    await mention()
    await reply(slack, "UALICE", await next_card(slack), "no, not today")
    await said(slack, "Not done: not today")


async def test_a_turn_that_finishes_during_shutdown_does_not_invite_a_second_run(slack, bots, mention):
    begun = asyncio.Event()

    async def agent(turn):
        async with turn.approved("pay"):
            begun.set()
            await slack.until(lambda: turn.stopped)
        return "Paid."

    bot = await bots.start(agent, drain_s=5)
    await mention()
    await slack.click("UALICE", await next_card(slack), "Approve")
    await begun.wait()
    await bots.stop(bot)
    assert remarks(slack) == ["Paid."]


async def test_an_agent_function_is_not_kept_over_a_restart_even_with_a_key(slack, bots, mention):
    async def agent(turn):
        await turn.ask("pay", key="once")

    bot = await bots.start(agent)
    await mention()
    card = await next_card(slack)
    await bots.stop(bot)
    await closed(slack, card, "shutting down")
    await said(slack, "Ask again when it is back")


@pytest.mark.parametrize("ending", [asyncio.CancelledError, SystemExit])
async def test_an_action_or_listener_that_gives_up_does_not_stall_the_queue(slack, bots, mention, ending):
    async def agent(turn):
        await turn.queue("give_up")
        await turn.queue("pay")

    bot = Bot(agent)
    bot.action(name="pay")(lambda: "Paid.")

    @bot.on("submitted")
    @bot.action
    async def give_up(request=None):
        raise ending

    await bots.start(bot)
    await mention()
    await reply(slack, "UALICE", await next_card(slack, 1), "yes all")
    await said(slack, "Paid.")
    await closed(slack, await next_card(slack), "failed")


async def test_plain_actions_leave_the_loops_own_workers_free(slack, bots, mention):
    async def agent(turn):
        await turn.queue("where")

    bot = Bot(agent)
    bot.action(name="where")(lambda: threading.current_thread().name)
    await bots.start(bot)
    await mention()
    await slack.click("UALICE", await next_card(slack), "Approve")
    await said(slack, "sayso-action")
