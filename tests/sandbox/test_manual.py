"""The example in docs/sandbox.md, run as written."""

from tests.docs import examples


async def test_the_manuals_test_passes(slack):
    names = {}
    exec(examples("docs/sandbox.md", "python")[0], names)
    await names["test_the_bot_answers"](slack)
