"""An agent's answer arrives whole, however Slack counts its blocks."""

import pytest

from sayso.bot.slack.messages import notices
from sayso.sandbox.chat_methods import content_of
from tests.support import said

PIECES = {
    "headings": "## Step {0}\nDo {0}.\n",
    "paragraphs": "Do {0}.\n\n",
    "tables": "| a | b |\n|---|---|\n| {0} | x |\n\n",
    "rules": "{0}\n***\n",
    "fences": "```py\n# {0}\n\nx\n```\n",
    "underlined headings": "{0}\r\n===\r\n",
    "lists": "- {0}\n\n1. x\n\n> y\n\n",
    "code in a list": "1. {0}\n   ```\n   x\n   ```\n",
    "inline code that looks like a fence": "```{0}``` x\n\n",
}


def posted(markdown):
    """The sandbox raises for a part that Slack would refuse."""
    return [content_of(notices.notice(part, []))[1][0]["text"] for part in notices.speech("C1", "1.1", markdown)]


@pytest.mark.parametrize("piece", PIECES.values(), ids=PIECES)
def test_many_small_blocks_are_split_and_none_is_lost(piece):
    answer = "".join(piece.format(number) for number in range(120))
    parts = posted(answer)
    assert 1 < len(parts) < 20
    assert "\n".join(parts).split() == answer.split()


@pytest.mark.parametrize("answer", ["- x\n" * 200 + "- y", "```\n" + "# x\n\n" * 200 + "```"], ids=["list", "code"])
def test_one_block_of_many_lines_is_one_message(answer):
    assert posted(answer) == [answer]


@pytest.mark.parametrize(("head", "tail"), [("| a | b |\n|---|---|\n", ""), ("````sql\n", "````")])
def test_a_table_or_code_that_is_cut_goes_on_as_one(head, tail):
    rows = [f"| {number} | row |" for number in range(1000)]
    parts = posted(head + "\n".join([*rows, tail]))
    assert len(parts) > 1
    assert all(part.startswith(head) and part.endswith(tail) for part in parts)
    assert [line for part in parts for line in part.split("\n") if "row" in line] == rows


async def answering(bots, answer):
    async def agent(turn):
        return answer

    await bots.start(agent)


async def test_an_answer_with_30_headings_arrives_as_markdown(slack, bots, mention):
    await answering(bots, "".join(f"## Step {number}\nDo {number}.\n" for number in range(30)))
    root = await mention()
    await said(slack, "Do 29.")
    assert [part.blocks[0]["type"] for part in root.replies] == ["markdown"] * 2


@pytest.mark.parametrize("error", ["invalid_blocks", "msg_blocks_too_long", "invalid_arguments"])
async def test_markdown_that_slack_refuses_goes_as_plain_text(slack, bots, mention, error):
    await answering(bots, "# Done <!channel> <@UALICE>")
    slack.fail("chat.postMessage", error)
    root = await mention()
    await said(slack, "# Done")
    [answer] = root.replies
    assert answer.blocks[0]["type"] == "rich_text"
    assert not answer.notified
