"""The installed hook, with real coding agents. `make agents` runs it."""

import asyncio
import json
import os
import signal
import socket
import sys

import pytest

from sayso.cli.hook.hosts import HOSTS
from sayso.cli.hook.install import settings_file
from sayso.settings import config_file
from tests.agents.agents import PACKAGES, Claude, Codex, Gemini
from tests.agents.model import Model
from tests.cli.terminal import SECRET, run, serve_clients
from tests.support import cards, code, reply, said

every_agent = pytest.mark.parametrize("kind", [Claude, Codex, Gemini])
claude, codex, gemini = (pytest.mark.parametrize("kind", [kind]) for kind in (Claude, Codex, Gemini))
AT_THE_TERMINAL = {"arguments": ["--permission-mode", "default", "Go."], "typed_at": True}


@pytest.fixture
async def agent(kind, bots, monkeypatch, tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use `make agents`, which leaves only loopback."
    async with Model().serving() as model:
        agent = kind(tmp_path, model)
        agent.server = await serve_clients(bots, monkeypatch)
        monkeypatch.setenv("HOME", str(agent.home))
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
            monkeypatch.delenv(name, raising=False)
        config_file().parent.mkdir(parents=True)
        config_file().write_text(f"SAYSO_URL={agent.server.url}\nSAYSO_TOKEN={SECRET}\n")
        yield agent


async def sayso(agent, words):
    path = f"{PACKAGES / '.bin'}:$PATH"
    return await run(f"PATH={path} sayso {words}", cwd=agent.work)


async def install(agent, flags=""):
    assert (await sayso(agent, f"hook install {agent.name} {flags}")).status == 0


async def until(condition):
    """Some of these are files, which give no event to wait on. `Agent.started` has the time limit."""
    while not (found := condition()):
        await asyncio.sleep(0.05)
    return found


async def card(slack, number=0):
    return (await until(lambda: cards(slack)[number:]))[0]


async def answer(slack, number, word, reason=""):
    asked = await card(slack, number)
    await reply(slack, "UALICE", asked, f"{word} {code(asked)}{reason}")
    return asked


async def says(card, text):
    await until(lambda: text in card.text_content)


@every_agent
async def test_a_yes_runs_a_no_blocks_and_each_card_ends_truthfully(agent, slack):
    await install(agent)
    async with agent.started(*map(agent.shell, ["touch yes", "touch no", "ls missing"])) as process:
        good, denied = await answer(slack, 0, "yes"), await answer(slack, 1, "no", ", use staging")
        bad = await answer(slack, 2, "yes")
        assert await process.wait() == 0
        await says(denied, "Nothing ran")
        if agent.name == "codex":
            await says(good, "may not report how it ends")
            await says(bad, "may not report how it ends")
            assert [each.run for each in await agent.server.service.store.page(limit=3)] == ["started", None, "started"]
        else:
            await says(good, "It ran and succeeded")
            await says(bad, "Exit status 2")
    assert os.listdir(agent.work) == ["yes"]
    assert "use staging" in agent.model.heard
    assert list(agent.home.rglob("open-cards/*")) == []


@every_agent
async def test_ctrl_c_closes_the_card(agent, slack):
    await install(agent)
    async with agent.started(agent.shell("touch x")) as process:
        asked = await card(slack)
        os.killpg(process.pid, signal.SIGINT)
        async with asyncio.timeout(15):  # the lease would close it after 30 s
            await says(asked, "Cancelled")
    assert os.listdir(agent.work) == []


@pytest.mark.parametrize(
    ("kind", "harmless", "other"),
    [
        (Claude, ("Read", {"file_path": "/etc/hostname"}), ("Skill", {"skill": "init"})),
        (Codex, ("view_image", {"path": "a.png"}), ("exec_command", {"cmd": "ls"})),
        (Gemini, ("list_directory", {"dir_path": "."}), ("web_fetch", {"prompt": "Read http://127.0.0.1/"})),
    ],
)
async def test_only_a_harmless_tool_gets_no_card(agent, slack, harmless, other):
    await install(agent)
    async with agent.started(harmless, other) as process:
        asked = await answer(slack, 0, "no")
        await process.wait()
    assert cards(slack) == [asked]
    assert other[0].replace("exec_command", "Bash") in asked.text_content


@claude
async def test_a_yes_at_the_terminal_closes_the_card_as_having_run(agent, slack):
    await install(agent, "--event PermissionRequest")
    async with agent.started(agent.shell("touch x"), **AT_THE_TERMINAL):
        asked = await card(slack)
        await enter(agent, "x")
        await says(asked, "It ran without this approval")
    assert not asked.buttons
    assert "Nothing ran" not in asked.text_content


async def enter(agent, file):
    await until(lambda: agent.shows("Do you want to proceed?"))
    while not (agent.work / file).exists():  # a new prompt ignores keys for a moment
        agent.type("\r")
        await asyncio.sleep(0.5)


@claude
async def test_a_no_while_it_runs_on_the_terminals_yes_is_corrected(agent, slack):
    await install(agent, "--event PermissionRequest")
    async with agent.started(agent.shell("touch x; until [ -e end ]; do sleep 0.1; done"), **AT_THE_TERMINAL):
        await card(slack)
        await enter(agent, "x")
        await says(asked := await answer(slack, 0, "no"), "Denied")
        (agent.work / "end").touch()
        await says(asked, "It ran without this approval")
        assert "UALICE" in await said(slack, "Check what it changed")


@claude
async def test_a_tool_that_the_terminal_started_and_interrupted_is_not_said_never_to_have_run(agent, slack):
    await install(agent, "--event PermissionRequest")
    async with agent.started(agent.shell("touch x; until [ -e end ]; do sleep 0.1; done"), **AT_THE_TERMINAL):
        asked = await card(slack)
        await enter(agent, "x")
        agent.type("\x1b")
        await says(asked, "may have run on a yes there")
    assert "Nothing ran" not in asked.text_content


@claude
async def test_a_question_is_left_to_the_terminal(agent, slack):
    await install(agent)
    await install(agent, "--event PermissionRequest")
    options = [{"label": name, "description": name} for name in ("Teal", "Plum")]
    question = {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False}
    async with agent.started(("AskUserQuestion", {"questions": [question]}), agent.shell("touch x"), **AT_THE_TERMINAL):
        await until(lambda: agent.shows("Plum"))
        await asyncio.sleep(2)  # a new prompt ignores keys for a moment
        agent.type("\r")
        assert "touch x" in (await card(slack)).text_content
    assert r"\"Which colour?\"=\"Teal\"" in agent.model.heard


@claude
async def test_a_yes_that_the_agent_does_not_act_on_is_not_left_as_approved(agent, slack):
    await install(agent)
    arguments = ["-p", "Go.", "--settings", json.dumps({"permissions": {"deny": ["Bash(touch *)"]}})]
    async with agent.started(agent.shell("touch x"), arguments=arguments):
        await says(await answer(slack, 0, "yes"), "did not say whether this ran")
    assert os.listdir(agent.work) == []


@codex
async def test_a_card_claims_no_folder_and_no_rule_allows_an_interactive_shell(agent, slack):
    await install(agent)
    await slack.command("UALICE", "COPS", "allow tool:Bash")
    (agent.work / "prod").mkdir()
    calls = agent.shell("touch allowed"), agent.shell("bash", tty=True, workdir=str(agent.work / "prod"))
    async with agent.started(*calls) as process:
        asked = await answer(slack, 0, "no")
        await process.wait()
    assert (agent.work / "allowed").exists()
    assert "does not say which folder" in asked.text_content
    assert "all that is then typed into it" in asked.text_content


@codex
async def test_a_command_that_only_reads_gets_no_pager_to_type_into(agent):
    async with agent.started(agent.shell('echo "$GIT_PAGER $PAGER" > pagers', tty=True)) as process:
        await process.wait()
    assert (agent.work / "pagers").read_text() == "cat cat\n"


@every_agent
async def test_a_hook_that_version_0_1_1_installed_still_asks(agent, slack):
    event, tool, ticks = (
        ("BeforeTool", "run_shell_command", 1000) if agent.name == "gemini" else ("PreToolUse", "Bash", 1)
    )
    flags = f"--event {event} --timeout 900s --host-timeout 920s"
    agent.env["XDG_CONFIG_HOME"] = os.environ["XDG_CONFIG_HOME"]
    command = f"{sys.executable} -E -P -m sayso hook {agent.name} {flags} || exit 2"
    hooks = {event: [{"matcher": tool, "hooks": [{"type": "command", "command": command, "timeout": 920 * ticks}]}]}
    path = settings_file(HOSTS[agent.name])
    path.write_text(json.dumps(json.loads(path.read_text() if path.exists() else "{}") | {"hooks": hooks}))
    async with agent.started(agent.shell("touch yes"), agent.shell("touch no")) as process:
        await answer(slack, 0, "yes")
        await answer(slack, 1, "no")
        await process.wait()
    assert os.listdir(agent.work) == ["yes"]
    assert "get no results" in await doctor(agent)


@claude
async def test_a_subagents_call_is_asked_about_and_gets_its_result(agent, slack):
    await install(agent)
    subagent = "Agent", {"description": "Help", "prompt": "Go.", "run_in_background": False}
    async with agent.started(subagent, agent.shell("touch x")):
        await answer(slack, 0, "yes")
        await says(await answer(slack, 1, "yes"), "It ran and succeeded")


@codex
async def test_code_mode_asks_once_for_each_command(agent, slack):
    config = agent.home / ".codex/config.toml"
    config.write_text(config.read_text().replace('model = "gpt-5.5"', ""))
    await install(agent)
    async with agent.started(("exec", 'await tools.exec_command({cmd: "touch x"})')) as process:
        asked = await answer(slack, 0, "yes")
        assert "Bash" in asked.text_content
        await process.wait()
    assert (cards(slack), os.listdir(agent.work)) == ([asked], ["x"])


def turn_off(agent):
    if agent.name == "codex":
        config = agent.home / ".codex/config.toml"
        config.write_text(f"features.hooks = false\n{config.read_text()}")
        return "features.hooks"
    off = {"disableAllHooks": True} if agent.name == "claude" else {"hooksConfig": {"disabled": ["sayso"]}}
    (agent.work / f".{agent.name}").mkdir()
    (agent.work / f".{agent.name}/settings.json").write_text(json.dumps(off))
    return next(iter(off))


async def runs_unasked(agent, slack, arguments=None):
    arguments = arguments or [*agent.arguments, *["--allowedTools", "Bash"] * (agent.name == "claude")]
    async with agent.started(agent.shell("touch x"), arguments=arguments) as process:
        await process.wait()
    return (agent.work / "x").exists() and not cards(slack)


async def doctor(agent):
    return "\n".join(line for line in (await sayso(agent, "doctor")).out.splitlines() if f"{agent.name} hook" in line)


@every_agent
async def test_doctor_names_the_setting_that_turns_the_hook_off(agent, slack):
    await install(agent)
    setting = turn_off(agent)
    assert await runs_unasked(agent, slack)
    assert (found := await doctor(agent)).startswith("FAULT")
    assert setting in found


@pytest.mark.parametrize("kind", [Claude, Codex])
async def test_doctor_finds_that_a_comment_turns_the_hook_off(agent, slack):
    await install(agent)
    path = settings_file(HOSTS[agent.name])
    path.write_text(f"// mine\n{path.read_text()}")
    assert await runs_unasked(agent, slack)
    assert "Make it plain JSON" in await doctor(agent)


@every_agent
async def test_a_matcher_that_is_typed_as_a_list_asks(agent, slack):
    await install(agent, "--matcher 'bash, RUN_SHELL_COMMAND'")
    async with agent.started(agent.shell("touch x")):
        assert "touch x" in (await card(slack)).text_content


@codex
async def test_doctor_finds_that_codex_does_not_trust_the_hook(agent, slack):
    await install(agent)
    assert await runs_unasked(agent, slack, ["exec", "--skip-git-repo-check", "Go."])
    assert "Trust them" in await doctor(agent)
    await agent.trust_hooks()
    assert (await doctor(agent)).startswith("ok")
    await install(agent, "--timeout 1h")
    assert "Trust them" in await doctor(agent)


@gemini
async def test_doctor_finds_an_untrusted_folder(agent, slack):
    await install(agent)
    assert "does not trust" not in await doctor(agent)
    (agent.home / ".gemini/trustedFolders.json").unlink()
    assert "does not trust" in await doctor(agent)


@every_agent
async def test_after_uninstalling_nothing_is_asked(agent, slack):
    await install(agent)
    await sayso(agent, f"hook uninstall {agent.name}")
    assert await runs_unasked(agent, slack)
    assert await doctor(agent) == ""
