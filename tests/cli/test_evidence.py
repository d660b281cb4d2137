"""Evidence from the command line."""

import pytest

from sayso.cli.hook.hosts import HOSTS
from sayso.cli.hook.install import hook_entry
from tests.cli.terminal import run, serve_clients
from tests.cli.test_asking import card_of
from tests.cli.test_hook import PRE, call
from tests.slack.test_files import approvable
from tests.support import reply


@pytest.fixture
async def bot(bots, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return await serve_clients(bots, monkeypatch)


async def test_run_shows_its_evidence_and_the_command_still_gets_its_input(slack, bot, bots, tmp_path):
    (tmp_path / "plan.txt").write_bytes("\x1b[32m+\x1b[0m naïve\r\n".encode("utf-16"))
    flags = "--arg env=prod --arg word=opensesame --secret word --link PR=https://a.example/7?a=b --attach plan.txt"
    running = bots.spawn(run(f"sayso run {flags} --attach q.sql=- -- sh -c cat opensesame", b"DROP x;\r\n"))
    await approvable(slack, card := await card_of(slack))
    assert {each.name: each.content for each in slack.files.values()} == {"plan.txt": "+ naïve\n", "q.sql": "DROP x;\n"}
    assert ("prod" in card.text_content, "a.example/7?a=b" in str(card.blocks)) == (True, True)
    await reply(slack, "UALICE", card, "yes")
    assert (await running)[:2] == (0, "DROP x;\r\n")
    assert "opensesame" not in repr([each.params for each in slack.calls])


async def test_ask_exits_12_if_a_pinned_file_has_changed(slack, bot, bots, tmp_path):
    (plan := tmp_path / "plan.out").write_text("shown")
    asking = bots.spawn(run("sayso ask Apply? --pin plan.out"))
    card = await card_of(slack)
    plan.write_text("other")
    await reply(slack, "UALICE", card, "yes")
    result = await asking
    assert (result.status, "plan.out has changed" in result.err) == (12, True)


async def test_a_hook_hides_the_secret_fields_that_a_tool_has(slack, bot, bots):
    line = hook_entry(
        HOSTS["claude"], PRE, 900, ["--secret=description", "--secret=other", "--link=Docs=https://a.example"]
    )["command"]
    bots.spawn(run(line, call(PRE)))
    card = await card_of(slack)
    assert ("Tidy up" in str(card.blocks), "a.example" in card.text_content) == (False, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sayso run --arg ' Host=prod' -- true", "for Sayso to fill in"),
        ("sayso ask x --link nowhere", "LABEL=URL"),
        ("sayso ask x --attach none.txt", "No such file"),
        ("sayso ask x --attach huge", "10 MiB"),
        ("yes | sayso ask x --attach -", "10 MiB"),
        ("sayso ask x --attach /bin/sh", "binary"),
    ],
)
async def test_wrong_evidence_is_refused_with_no_server(line, cause, tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2**36)
    result = await run(line, cwd=tmp_path)
    assert (result.status, cause in result.err) == (2, True)
