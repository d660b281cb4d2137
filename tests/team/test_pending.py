"""`/sayso pending`."""

import re

import pytest

from tests.slack.scenes import links_of, submit
from tests.support import cards, closed, code, quiet


def codes(reply):
    return re.findall(r"• \*(\w+)\*", reply)


async def test_it_lists_what_is_theirs_soonest_first_with_links_that_open(slack, bot):
    later = [await submit(slack, bot, approvers=["UCAROL"], timeout=3600) for _ in range(10)]
    hidden = await submit(slack, bot, approvers=["UCAROL"], channel="UBOB", timeout=120)
    own = await submit(slack, bot, requester="UCAROL")
    await submit(slack, bot, summary="Not hers")
    await quiet(slack, bot)
    posts = len(slack.writes)
    first, second = [await slack.command("UCAROL", "COPS", text) for text in ("Pending", "pending 2")]
    assert codes(first) + codes(second) == [code(each) for each in (hidden, *later, own)]
    assert [code(slack.follow("UCAROL", url)) for url in links_of(first + second)] == codes(first + second)
    assert first.startswith("*Waiting for you: 11*")
    assert ("`/sayso pending 2`" in first, len(slack.writes)) == (True, posts)
    for user, text, reply in [
        ("UDAVE", "pending", "Nothing is waiting for you."),
        ("UDAVE", "pending all of them", "takes only a page number"),
        ("UDAVE", "pendng", "pending"),
        ("UGUEST", "pending", "I can't act on that"),
    ]:
        assert reply in await slack.command(user, "COPS", text)


async def test_it_sends_the_card_to_an_approver_who_has_no_copy(slack, bots):
    bot = await bots.start(people_cache_s=0.001)
    await submit(slack, bot, approvers=["@sre"], channel="UBOB")
    await quiet(slack, bot)
    slack.groups["SSRE"].members.append("UALICE")
    assert "Look for its card in your direct messages" in await slack.command("UALICE", "COPS", "pending")
    await quiet(slack, bot)
    [url] = links_of(await slack.command("UALICE", "COPS", "pending"))
    assert slack.messages(slack.dm("UALICE")) == [slack.follow("UALICE", url)]


@pytest.mark.parametrize("heard", [True, False])
async def test_it_sends_a_deleted_copy_again_with_its_files(slack, bot, heard):
    await submit(slack, bot, channel="UBOB", attachments={"plan.txt": "13 resources"})
    await quiet(slack, bot)
    await slack.delete(cards(slack)[1], deliver=heard)
    if not heard:
        bot.service.inbox.note_gap()
    await quiet(slack, bot)
    assert links_of(await slack.command("UALICE", "COPS", "pending")) == []
    await quiet(slack, bot)
    [url] = links_of(await slack.command("UALICE", "COPS", "pending"))
    copy = slack.follow("UALICE", url)
    assert copy.replies[0].files[0].content == "13 resources"
    await slack.click("UALICE", copy, "Approve")
    await closed(slack, cards(slack)[0], "approved by <@UALICE>")
