"""`sayso serve` as a real process."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from sayso import Bot
from sayso.gate.errors import SetupError
from sayso.settings import Settings
from tests.docs import ROOT, examples
from tests.slack.scenes import Agent, parked_turn
from tests.support import QUICK, both_transports, cards, closed, free_port, kill, reply, said

served = Agent()


async def serve(bots):
    return await bots.serve("--agent", f"{__name__}:served", cwd=ROOT)


@both_transports
@pytest.mark.slow
async def test_after_kill_9_the_dead_turns_card_closes_and_a_yes_starts_a_fresh_turn(slack, bots):
    process = await serve(bots)
    hold = slack.hold("chat.postMessage") if bots.transport == "http" else None  # and so it dies mid-send
    card = await parked_turn(slack)
    await kill(process)
    if hold:
        hold.release()
    await serve(bots)
    await closed(slack, card, "Cancelled")
    await said(slack, "Sayso restarted during this turn")
    await reply(slack, "UALICE", card, "yes")
    await said(slack, "That came too late")
    await said(slack, "Fresh turn: yes")
    assert cards(slack) == [card]


async def test_sigterm_ends_a_parked_turn_with_a_notice(slack, bots):
    process = await serve(bots)
    card = await parked_turn(slack)
    process.terminate()
    assert await asyncio.wait_for(process.wait(), 30) == 0
    assert card.buttons == []
    assert "Cancelled" in card.text_content
    await said(slack, "Sayso is shutting down, so this turn has ended")


async def refusal(bots, tmp_path, **changes):
    """What `serve` prints when it will not start."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "sayso", "serve", env=os.environ | bots.env(**changes), cwd=tmp_path, stderr=PIPE
    )
    try:
        _, errors = await asyncio.wait_for(process.communicate(), 60)
    finally:
        await kill(process)
    [line] = errors.decode().splitlines()
    assert process.returncode != 0
    return line


async def test_a_wrong_token_stops_serve_with_one_line_that_does_not_show_it(bots, tmp_path):
    line = await refusal(bots, tmp_path, SLACK_BOT_TOKEN="xoxb-mistyped")
    assert "Set SLACK_BOT_TOKEN to the Bot User OAuth Token" in line
    assert "mistyped" not in line


async def test_a_second_server_on_one_database_is_refused_in_one_line(bots, bot, tmp_path):
    if bots.database.startswith("postgres"):
        pytest.skip("On PostgreSQL a second server stands by.")
    assert "SAYSO_DATABASE" in await refusal(bots, tmp_path)


@pytest.mark.parametrize(
    ("variable", "value", "cure"),
    [
        ("SLACK_BOT_TOKEN", "", "SLACK_BOT_TOKEN is not set. Copy the Bot User OAuth Token"),
        ("SLACK_BOT_TOKEN", "'xoxb-1'", "holds a space, a quote or a stray character"),
        ("SLACK_BOT_TOKEN", "{app_token}", "Set SLACK_BOT_TOKEN to the Bot User OAuth Token"),
        ("SLACK_APP_TOKEN", "", "Set SLACK_APP_TOKEN (Socket Mode) or SLACK_SIGNING_SECRET (HTTP)"),
        ("SLACK_APP_TOKEN", "xapp-mistyped", "Make an app-level token"),
        ("SLACK_APP_TOKEN", "{bot_token}", "Make an app-level token"),
        ("SLACK_API_URL", "http://127.0.0.1:{closed_port}/api/", "Check the network and SLACK_API_URL"),
        ("SLACK_API_URL", "127.0.0.1:{closed_port}", "give a full http(s) address"),
        ("SLACK_API_URL", "http://[::1/api/", "give a full http(s) address"),
        ("SAYSO_LISTEN", "8470", "set it to a host and a port"),
        ("SAYSO_LISTEN", "127.0.0.1:{busy_port}", "change SAYSO_LISTEN"),
        ("SAYSO_ADMINS", "U404", "Set SAYSO_ADMINS to member ids"),
        ("SAYSO_ADMINS", "UGUEST", "UGUEST cannot be an admin"),
    ],
)
async def test_a_missing_or_wrong_setting_stops_the_server_with_one_line_naming_the_cure(
    slack, bots, variable, value, cure
):
    known = {"app_token": slack.app_token, "bot_token": slack.bot_token, "closed_port": free_port()}
    value = value.format(**known, busy_port=urlsplit(slack.url).port)
    bot = Bot(settings=Settings.of(bots.env(**{variable: value})), limits=replace(QUICK, lookup_s=0.1))
    with pytest.raises(SetupError) as stopped:
        await asyncio.wait_for(bot.serve(), 20)
    [line] = str(stopped.value).splitlines()
    assert cure in line


async def test_the_manuals_env_file_is_enough_once_it_holds_real_tokens(slack, bots, tmp_path, monkeypatch):
    [example] = examples("docs/setup.md", "dotenv")
    (tmp_path / ".env").write_text(example.replace("xoxb-…", slack.bot_token).replace("xapp-…", slack.app_token))
    monkeypatch.chdir(tmp_path)
    for name, value in bots.env().items():
        if not name.endswith("_TOKEN"):
            monkeypatch.setenv(name, value)
    async with Bot(settings=Settings.load(dotenv=True)) as bot:
        assert (await bot.gate.submit("deploy")).channel == "COPS"
