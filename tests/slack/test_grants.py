"""Giving a grant in Slack, and each way of ending one."""

from tests.slack.scenes import answer, calls, row, submit
from tests.support import closed, code, moving_clock, remarks, reply, said

JOB = {"thread": "job", "requester": "UBOB"}


async def granted(slack, bot, text="yes for 30m", **options):
    """Alice gives a grant on a request of Bob's, which then starts. Gives its card and her message."""
    card = await submit(slack, bot, **{**JOB, **options})
    yes = await answer(slack, bot, "UALICE", card, text)
    assert await bot.gate.wait((await row(bot, card)).id)
    return card, yes


async def is_covered(bot, tool="deploy", **options):
    request = await bot.gate.submit(tool, {"env": "other"}, **{"channel": "COPS", **JOB, **options})
    if request.status == "pending":
        await bot.gate.cancel(request.id)
        return False
    return bool(await bot.gate.wait(request.id))


async def events(bot, kind):
    return [each for each in await bot.service.store.log.page() if each.kind == kind]


async def test_a_typed_grant_covers_its_like_and_says_so(slack, bot):
    other = await submit(slack, bot, **JOB)
    card = await submit(slack, bot, **JOB)
    await answer(slack, bot, "UALICE", card, f"yes {code(card)} for 3 hours")
    [told] = remarks(slack)
    for words in (
        "`deploy` with any arguments",
        "for <@UBOB>",
        "this thread",
        "cut to 1 hour",
        "`revoke`",
        code(other),
    ):
        assert words in told
    await closed(slack, card, "*Grant* from <@UALICE>")
    grant = (await row(bot, card)).grant
    assert (grant.until - grant.at).total_seconds() == 3600

    reads = len(calls(slack, "conversations.replies"))
    assert [await is_covered(bot) for _ in range(3)] == [True] * 3
    assert len(calls(slack, "conversations.replies")) == reads
    assert not await is_covered(bot, "drop_table")
    assert not await is_covered(bot, thread="another")
    with moving_clock() as clock:
        clock.tick(3601)
        assert not await is_covered(bot)


async def test_each_way_of_ending_a_grant(slack, bot):
    ways = ["revoke", "Revoke the grant.", "revoke all", "revoke {code}", "stop", "no", "hold off", "no {code}"]
    for number, how in enumerate([*ways, "edit", "delete", "reaction", "button"]):
        job = f"job {number}"
        card = await submit(slack, bot, **{**JOB, "thread": job})
        stale = card.snapshot()
        yes = await answer(slack, bot, "UALICE", card, "yes for 30m")
        assert await bot.gate.wait((await row(bot, card)).id)
        assert await is_covered(bot, thread=job), how
        match how:
            case "edit":
                await slack.edit(yes, "yes")
            case "delete":
                await slack.delete(yes)
            case "reaction":
                await slack.react("UBOB", card, "x")
            case "button":
                await slack.click("UBOB", stale, "Deny")
            case _:
                await reply(slack, "UBOB", card, how.format(code=code(card)))
        await slack.settled()
        assert not await is_covered(bot, thread=job), how
        told = await said(slack, f"I ended the grant on *{code(card)}*")
        assert "nothing" not in told.lower(), how
        await closed(slack, card, f"revoked by <@{'UALICE' if how in ('edit', 'delete') else 'UBOB'}>")
