"""What retention does with the marks that threads and App Home leave."""

from sayso.bot.housekeeping import tidy
from tests.slack.scenes import Agent, submit
from tests.support import moving_clock, quiet, said
from tests.team.support import open_home, rule


async def marked(bot):
    return {tuple(row) for row in await bot.service.store.driver.fetch("SELECT thread, kind FROM marks")}


async def test_retention_forgets_turns_and_openings_but_not_a_thread_in_use(slack, bots):
    agent = Agent()
    bot = await bots.start(agent)
    await rule(slack, "timeout never")
    done, asked, working = [await slack.say("UBOB", "COPS", f"<@UBOT> {text}") for text in ("one", "two", "work")]
    await said(slack, "Fresh turn: one")
    await said(slack, "Fresh turn: two")
    await submit(slack, bot, thread=asked.ts)
    await slack.say("UCAROL", "COPS", "hm", thread=asked.ts, subtype="bot_message")
    await open_home(slack, bot, "UBOB")
    await quiet(slack, bot)
    before = await marked(bot)
    assert {(done.ts, "turn"), ("home", "home"), (asked.ts, "remark"), (working.ts, "turn")} <= before
    with moving_clock() as clock:
        clock.tick(2 * 24 * 3600)
        await tidy(bot.service.store, bot.gate)
        assert await marked(bot) == before
        await rule(slack, "retention 1 day")
        await tidy(bot.service.store, bot.gate)
    assert await marked(bot) == {each for each in before if each[0] in (asked.ts, working.ts)}
    agent.go_on.set()
