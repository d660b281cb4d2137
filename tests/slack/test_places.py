"""A channel or a thread, written in any of the ways in which people copy one."""

import pytest

from sayso.gate.errors import Refused
from tests.support import cards, next_card, reply

SLACK = "https://acme.slack.com/archives"


@pytest.fixture
async def root(slack, bot):
    return await slack.say("UALICE", "CDEPLOYS", "Release 7")


async def landing(slack, bot, **options):
    before = len(cards(slack))
    await bot.gate.submit("deploy", **options)
    card = await next_card(slack, before)
    return card.channel, card.thread_ts


async def test_a_link_gives_the_thread_and_the_channel(slack, bots):
    bot = await bots.start(env={"SAYSO_CHANNEL": "COPS"})
    root = await slack.say("UALICE", "CDEPLOYS", "Release 7")
    answer = await reply(slack, "UBOB", root, "Ready")
    first, second = (f"{SLACK}/CDEPLOYS/p{each.ts.replace('.', '')}" for each in (root, answer))
    for link in (
        *(first, f" <{first}|here> ", f'"{first}"', first.removeprefix("https://"), second),
        f"{second}?thread_ts={root.ts}&amp;cid=CDEPLOYS",
        f"https://app.slack.com/client/T1/CDEPLOYS/thread/CDEPLOYS-{root.ts}",
        bot.service.channels._web.link("CDEPLOYS", root.ts, root.ts),
    ):
        assert await landing(slack, bot, thread=link) == ("CDEPLOYS", root.ts), link
    assert await landing(slack, bot, thread=first, channel="#deploys") == ("CDEPLOYS", root.ts)


async def test_a_ts_is_read_in_any_spelling(slack, bot, root):
    while not root.ts.endswith("0"):
        root = await slack.say("UALICE", "CDEPLOYS", "Release 7")
    digits = root.ts.replace(".", "")
    for ts in (f"p{digits}", digits, digits[:-1], root.ts[:-1], f"{root.ts}01", f"'{root.ts}'", f"<{root.ts}>"):
        assert await landing(slack, bot, thread=ts, channel="CDEPLOYS") == ("CDEPLOYS", root.ts), ts


@pytest.mark.parametrize("name", ["1798901873", "17989018730", "p1", "https://example.com/archives/CDEV/p1", "'v1'"])
async def test_any_other_text_is_still_a_name(slack, bot, name):
    assert await landing(slack, bot, thread=name, channel="COPS") == ("COPS", None)
    await slack.until(lambda: bot.gate.pending()[0].card)
    assert await landing(slack, bot, thread=name, channel="COPS") == ("COPS", cards(slack)[0].ts)


@pytest.mark.parametrize("link", [f"{SLACK}/CDEPLOYS", f"<{SLACK}/CDEPLOYS/>", f"{SLACK}/CDEPLOYS/p1798901873001700"])
async def test_a_link_serves_as_a_channel(slack, bot, link):
    assert await landing(slack, bot, channel=link) == ("CDEPLOYS", None)


@pytest.mark.parametrize(
    ("thread", "cause"),
    [
        (f"{SLACK}/CDEPLOYS/p1798901873001700", "is in #deploys, but `channel` is COPS"),
        (f"{SLACK}/COPS", "link to a channel"),
        (f"{SLACK}/COPS/p17989", "not a whole link"),
        ("https://acme.slack.com/team/UALICE", "not a whole link"),
        (f"{SLACK}/COPS/p1598901873001700", "#ops has none such"),
        ("1598901873.0017", "#ops has none such"),
    ],
)
async def test_what_is_unclear_is_refused_with_its_cause(slack, bot, thread, cause):
    with pytest.raises(Refused, match=cause):
        await bot.gate.submit("deploy", channel="COPS", thread=thread)
    assert cards(slack) == []
