"""The examples for the client, the command line and the HTTP API, run as written."""

import shlex
import signal

import pytest

from tests.cli.terminal import finish, serve_clients, started
from tests.docs import examples
from tests.support import cards, closed, need


@pytest.fixture(autouse=True)
async def server(bots, monkeypatch):
    await serve_clients(bots, monkeypatch)


def command(page, language, index):
    example = examples(f"docs/{page}.md", language)[index]
    return example if language == "sh" else f"exec python -c {shlex.quote(example)}"


async def card_number(slack, number):
    return (await slack.until(lambda: cards(slack)[number:], timeout=60))[0]


@pytest.mark.parametrize(
    ("example", "clicks", "printed"),
    [
        (("python", "python", 0), ["Approve", "Approve", "EU"], "Dropping.\nDeploying.\nEU\n"),
        (("python", "python", 1), ["Approve"], "Dropping orders.\n"),
        (("python", "python", 1), ["Deny"], "Alice said no.\n"),
        (("cli", "sh", 0), ["Approve", "Approve", "US"], "Deploying.\nMigrating.\nUS\nCODE"),
        (("http-api", "sh", 0), ["Approve"], "Deploying.\n"),
        (("http-api", "sh", 0), ["Deny"], ""),
    ],
)
async def test_an_example_does_what_people_decide(slack, example, clicks, printed):
    if example[0] == "http-api":
        need("curl"), need("jq")
    async with started(command(*example)) as process:
        for number, button in enumerate(clicks):
            await slack.click("UALICE", await card_number(slack, number), button)
        done = await finish(process)
    assert (done.status, done.out.partition("  ")[0]) == (0, printed), done.err


async def test_ctrl_c_in_a_guarded_sync_function_withdraws_its_request(slack):
    async with started(command("python", "python", 1)) as process:
        card = await card_number(slack, 0)
        process.send_signal(signal.SIGINT)
        done = await finish(process)
    assert (done.out, done.err.splitlines()[-1]) == ("", "KeyboardInterrupt")
    await closed(slack, card, "withdrew")
