"""How a hook's card ends, and what it warns of. The inputs have the shapes that the real agents send."""

import asyncio
import json
import shlex

import pytest

from sayso.cli.hook.calls import read_call
from sayso.cli.hook.checks import findings
from sayso.cli.hook.follow_up import _result, follow_up
from sayso.cli.hook.hosts import HOSTS, NO_SAY
from sayso.cli.hook.request import _is_interactive, ask_about
from sayso.gate.commands.line import read_line
from sayso.settings import Settings
from tests.cli.terminal import serve_clients
from tests.support import cards, closed, code, next_card, reply, said


def event(name, command="make deploy", **more):
    call = {"session_id": "s", "cwd": "/srv", "tool_name": "Bash", "tool_input": {"command": command}}
    return json.dumps(call | {"hook_event_name": name} | more).encode()


async def test_each_card_says_what_came_of_its_call(slack, bots, monkeypatch):
    await serve_clients(bots, monkeypatch)
    claude = HOSTS["claude"]

    async def ask(name, command, answer=None, **more):
        before = len(cards(slack))
        hook = bots.spawn(ask_about(claude, event(name, command, **more), {}, Settings.load(), 5, lambda: None))
        card = await next_card(slack, before)
        if answer:
            await reply(slack, "UALICE", card, f"{answer} {code(card)}")
            await hook
        return card

    async def then(*arguments, **more):
        await asyncio.to_thread(follow_up, claude, event(*arguments, **more), None, None)

    question = event("PermissionRequest", tool_name="AskUserQuestion")
    assert await ask_about(claude, question, {}, Settings.load(), 5, lambda: None) is NO_SAY
    obeyed, ran = await ask("PermissionRequest", "a", "no"), await ask("PermissionRequest", "a", "yes")
    overruled, overtaken = await ask("PermissionRequest", "b", "no"), await ask("PermissionRequest", "c")
    dropped, waiting = await ask("PreToolUse", "d", "yes"), await ask("PreToolUse", "e")
    subagents = await ask("PreToolUse", "f", agent_id="helper")
    for command in "abc":
        await then("PostToolUse", command, tool_use_id=command)
    await then("Stop")
    await closed(slack, ran, "It ran and succeeded")
    await closed(slack, dropped, "did not say whether this ran")
    await closed(slack, waiting, "Nothing ran")
    await closed(slack, obeyed, "may have run on a yes there")
    for card in (overruled, overtaken):
        await closed(slack, card, "It ran without this approval")
        assert "Nothing ran" not in card.text_content
    assert "UALICE" in await said(slack, "Check what it changed")
    assert subagents.buttons
    await then("SessionEnd")
    await closed(slack, subagents, "stopped waiting")


def gemini(text):
    content = f"<untrusted_context>\nOutput: {text}\nProcess Group PGID: 7\n</untrusted_context>"
    return {"tool_name": "run_shell_command", "tool_response": {"llmContent": content}}


@pytest.mark.parametrize(
    ("host", "name", "more", "result"),
    [
        ("claude", "PostToolUseFailure", {"error": "Exit code 3\nhunter2"}, (False, "Exit status 3")),
        ("claude", "PostToolUse", {"tool_response": {"interrupted": True}}, (None, "")),
        ("codex", "PostToolUse", {"tool_response": "no such file"}, None),
        ("gemini", "AfterTool", gemini("x\nExit Code: 3"), (False, "Exit status 3")),
        ("gemini", "AfterTool", gemini("x\nExit Code: 3\nand then fine"), (True, "")),
    ],
)
def test_a_result_is_only_what_the_agent_said(host, name, more, result):
    assert _result(HOSTS[host], read_call(event(name, **more))) == result


def test_an_interactive_program_is_marked_and_no_rule_may_allow_it():
    for line in [
        "bash",
        "/bin/zsh -l",
        "python3.12",
        "python -i a.py",
        "python -m pdb a.py",
        "node",
        "A=1 psql shop",
        "sqlite3 a.db",
        "redis-cli -h db",
        "mysql -u root shop",
        "ssh -p 22 db",
        "ssh db bash",
        "sudo -i",
        "sudo -u app psql",
        "uv run python",
        "docker exec -it app sh",
        "bash -lc python",
        "python manage.py shell",
        "bin/rails c",
        "vim a",
        "cat | sh",
        "uv run pytest --pdb",
        "git rebase -i main",
        "mysql -uJoe",
        "psql -f -",
        "node inspect a.js",
        "cd a && irb",
    ]:
        assert _is_interactive(read_call(event("PreToolUse", line))), line
        assert read_line(line).hidden, line
    for line in [
        "ls",
        "bash a.sh",
        "python -c 1",
        "python -m pytest",
        "python -V",
        "node --test",
        "psql -tAc x",
        "sqlite3 a.db .tables",
        "redis-cli -h db get a",
        "ssh db ls",
        "sudo ls",
        "docker ps",
        "git log -p",
        "mysql -Nse x",
        "echo a | psql",
        "psql < a.sql",
        "python manage.py check",
    ]:
        assert not _is_interactive(read_call(event("PreToolUse", line))), line


@pytest.mark.parametrize(
    ("host", "file", "text", "found"),
    [
        ("claude", "settings.local.json", '{"disableAllHooks": true}', "FAULT `disableAllHooks`"),
        ("claude", "settings.local.json", "{", "note Its cards get no results"),
        ("codex", "config.toml", "[features]\nhooks = false", "FAULT `features.hooks`"),
        ("gemini", "settings.json", '{"hooksConfig": {"disabled": ["sayso"]}} // x', "FAULT `hooksConfig.disabled`"),
        ("gemini", "settings.json", "{}", "note Gemini CLI skips the hook"),
    ],
)
async def test_doctor_finds_a_hook_that_would_be_skipped(tmp_path, monkeypatch, host, file, text, found):
    host = HOSTS[host]
    for name in (host.home_variable, "GEMINI_CLI_TRUST_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    hooks = {host.events[0]: [{"hooks": [{"command": shlex.join(["sayso", "hook", host.name])}]}]}
    for folder, name, content in [("home", host.file, json.dumps({"hooks": hooks})), ("work", file, text)]:
        (tmp_path / folder / f".{host.name}").mkdir(parents=True)
        (tmp_path / folder / f".{host.name}" / name).write_text(content)
    monkeypatch.chdir(tmp_path / "work")
    assert any([" ".join(each).startswith(found) async for each in findings(host)])


@pytest.mark.parametrize(
    ("host", "file", "form", "verdict"),
    [
        ("claude", "settings.local.json", "\ufeff%s", "ok"),
        ("claude", "settings.json", "// mine\n%s", "FAULT"),
        ("codex", "hooks.json", "%s,", "FAULT"),
        ("gemini", "settings.json", "// mine\n%s", "ok"),
        ("gemini", "settings.json", "\ufeff%s", "FAULT"),
    ],
)
async def test_doctor_reads_a_file_as_its_agent_does(tmp_path, monkeypatch, host, file, form, verdict):
    monkeypatch.delenv(HOSTS[host].home_variable, raising=False)
    groups = [{"command": "in no list of hooks"}, {"hooks": [{"command": f"sayso hook {host}"}]}]
    (tmp_path / f".{host}").mkdir()
    (tmp_path / f".{host}" / file).write_text(form % json.dumps({"hooks": {HOSTS[host].events[0]: groups}}))
    monkeypatch.chdir(tmp_path)
    found = [each async for each in findings(HOSTS[host])]
    assert (found[0][0], "plain JSON" in found[0][1]) == (verdict, verdict == "FAULT")
