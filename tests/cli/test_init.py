"""`sayso init`, and the four steps of the manual."""

import asyncio
import json
import os
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from sayso.bot.slack.manifest import manifest
from sayso.settings import config_file, read_variables
from tests.cli.terminal import finish, run, started
from tests.docs import examples
from tests.support import free_port, next_card, reply


@pytest.fixture(autouse=True)
def sandbox_api(own_environment, slack, monkeypatch):
    monkeypatch.setenv("SLACK_API_URL", slack.api_url)


@pytest.fixture
def flags(slack):
    return f"--bot-token {slack.bot_token} --app-token {slack.app_token} --admin bob@example.com --channel '#Ops'"


async def converse(line, *turns):
    """At a real terminal, answer each prompt once it shows. Gives the exit status and the whole screen."""
    ours, theirs = os.openpty()
    screen, seen = asyncio.StreamReader(), b""
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.feed_data(os.read(ours, 65536)))
    try:
        async with started(f"{line}; echo status=$?.", stdin=theirs, stdout=theirs, stderr=theirs), asyncio.timeout(60):
            for prompt, answer in turns:
                seen += await screen.readuntil(prompt.encode()) + await screen.readuntil(b"): ")
                os.write(ours, f"{answer}\n".encode())
            seen += await screen.readuntil(b"status=")
            return int((await screen.readuntil(b"."))[:-1]), seen.decode()
    finally:
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def test_the_four_steps_of_the_manual_end_in_an_approval(slack, monkeypatch, tmp_path):
    monkeypatch.setenv("SAYSO_LISTEN", f"127.0.0.1:{free_port()}")
    monkeypatch.chdir(tmp_path)
    install, init, serve, ask = (block.strip() for block in examples("docs/setup.md", "sh"))
    assert install == "pip install ."  # the one step that has been taken already
    status, screen = await converse(
        init,
        ("Bot token", slack.bot_token),
        ("App token", slack.app_token),
        ("First admin", "bob@example.com"),
        ("Default channel", "#ops"),
    )
    assert status == 0
    assert serve in screen
    assert ask in screen
    async with started(serve):
        await slack.until(lambda: slack.connections, timeout=60)
        async with started(ask) as asking:
            card = await next_card(slack)
            assert (card.channel, card.notified) == ("COPS", {"UBOB"})
            await reply(slack, "UBOB", card, "yes")
            assert (await finish(asking)).status == 0


async def test_a_terminal_asks_again_after_a_mistake_and_shows_no_token(slack):
    status, screen = await converse(
        "sayso init",
        ("Bot token", slack.app_token),
        ("Bot token", f" {slack.bot_token} "),
        ("App token", slack.app_token),
        ("First admin", "UGUEST"),
        ("First admin", "@Carol"),
        ("Default channel", "CLOCKED"),
        ("Default channel", "deploys"),
    )
    saved = read_variables(config_file())
    assert (status, saved["SAYSO_ADMINS"], saved["SAYSO_CHANNEL"]) == (0, "UCAROL", "CDEPLOYS")
    assert all(cure in screen for cure in ("Slack refused the bot token", "guests cannot", "/invite @"))
    assert not any(secret in screen for secret in (slack.bot_token, slack.app_token, saved["SAYSO_TOKEN"]))
    link = re.search(r"https://api\.slack\.com/\S+", screen)[0]
    assert json.loads(parse_qs(urlsplit(link).query)["manifest_json"][0]) == manifest()


async def test_flags_write_a_private_file_without_prompts(slack, flags):
    assert (await run(f"umask 0; sayso init {flags}")).status == 0
    saved = read_variables(config_file())
    assert re.fullmatch(r"sayso_\w{32,}", secret := saved.pop("SAYSO_TOKEN"))
    assert saved == slack.env() | {
        "SAYSO_ADMINS": "UBOB",
        "SAYSO_CHANNEL": "COPS",
        "SAYSO_TOKENS": f"local:ask:{secret}",
    }
    assert config_file().stat().st_mode & 0o777 == 0o600
    assert os.listdir(config_file().parent) == ["config.env"]


async def test_a_second_run_changes_only_what_it_is_told_to(flags):
    config_file().parent.mkdir(parents=True)
    config_file().write_text(f"# mine\nSAYSO_AGENT=app:agent\nSAYSO_TOKENS=ci:ask:{'c' * 40}")
    await run(f"sayso init {flags}")
    first, before = config_file().read_text(), read_variables(config_file())
    assert before["SAYSO_TOKENS"] == f"ci:ask:{'c' * 40},local:ask:{before['SAYSO_TOKEN']}"
    assert (await run("sayso init")).status == 0
    assert config_file().read_text() == first
    result = await run("sayso init --channel deploys", env={"SAYSO_ADMINS": "UDAVE"})
    assert "SAYSO_ADMINS is also set in the environment" in result.out
    assert read_variables(config_file()) == before | {"SAYSO_CHANNEL": "CDEPLOYS"}
    assert config_file().read_text().startswith("# mine\nSAYSO_AGENT=app:agent\n")
    assert config_file().stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        ("--app-token xapp-wrong-0123456789", "connections:write"),
        ("--admin xoxb-wrong-0123456789", "looks like a token"),
        ("--channel nowhere", "no channel #nowhere"),
    ],
)
async def test_a_bad_flag_names_its_cure_and_saves_nothing(flags, mistake, cure):
    result = await run(f"sayso init {flags} {mistake}")
    assert result.status == 1
    assert cure in result.err
    assert "wrong-0123456789" not in result.out + result.err
    assert not config_file().exists()


async def test_with_no_terminal_a_missing_value_names_its_flag(slack):
    result = await run("sayso init", env=slack.env())
    assert result.status == 1
    assert "pass --admin" in result.err
