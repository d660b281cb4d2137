"""The hook as an agent runs it: the installed command line, through a shell."""

import asyncio
import json
import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from sayso.cli.hook import responder
from sayso.cli.hook.hosts import HOSTS
from sayso.cli.hook.install import hook_entry
from sayso.cli.hook.responder import Responder
from sayso.settings import config_file
from tests.cli.terminal import SECRET, finish, run, serve_clients, started
from tests.support import cards, closed, free_port, next_card, reply, thread_of

PRE, PERMISSION = "PreToolUse", "PermissionRequest"
EVERY = [("claude", PRE), ("claude", PERMISSION), ("codex", PRE), ("codex", PERMISSION), ("gemini", "BeforeTool")]


def call(event, **changes):
    tool = {"tool_name": "Bash", "tool_input": {"command": "rm -rf build", "description": "Tidy up"}}
    return json.dumps({"session_id": "s1", "cwd": "/srv/shop", "hook_event_name": event, **tool, **changes}).encode()


def installed(host, event):
    return hook_entry(HOSTS[host], event, 900, [])["command"]


def block(event, result):
    """The reason, read as the hosts' documentation says that they do. Fails if the tool would not be blocked."""
    if event == PERMISSION:
        output = json.loads(result.out)["hookSpecificOutput"]
        assert (result.status, output["hookEventName"], output["decision"]["behavior"]) == (0, PERMISSION, "deny")
        reason = output["decision"]["message"]
    else:
        assert result.status == 2
        reason = result.err
    assert reason.strip()
    return reason


def patched(code, arguments):
    return f'exec {sys.executable} -c "{code}; from sayso.cli import main; main()" hook {arguments}'


@pytest.fixture
async def server(bots, monkeypatch):
    return await serve_clients(bots, monkeypatch)


@pytest.mark.parametrize(("host", "event"), EVERY)
async def test_an_installed_hook_allows_on_a_yes_and_blocks_on_a_no(slack, bots, server, tmp_path, host, event):
    await run(f"sayso hook install {host} --event {event} --channel '#deploys' --file settings.json", cwd=tmp_path)
    command = json.loads((tmp_path / "settings.json").read_text())["hooks"][event][0]["hooks"][0]["command"]
    results = []
    for answer in ("yes", "no, use staging"):
        hook = bots.spawn(run(command, call(event), cwd=tmp_path))
        card = await next_card(slack, len(results))
        assert card.channel == "CDEPLOYS"
        assert all(part in card.text_content for part in ("Bash", "rm -rf build", "Tidy up", "/srv/shop"))
        await reply(slack, "UALICE", card, answer)
        results.append(await hook)
    yes, no = results
    assert "use staging" in block(event, no)
    assert (yes.status, yes.err) == (0, "")
    if event == PERMISSION:
        assert json.loads(yes.out) == {
            "hookSpecificOutput": {"hookEventName": event, "decision": {"behavior": "allow"}}
        }
    elif host == "gemini":
        assert [json.loads(each.out)["decision"] for each in results] == ["allow", "deny"]
    else:
        words = [each.out and json.loads(each.out)["hookSpecificOutput"]["permissionDecision"] for each in results]
        assert words == ["allow" if host == "claude" else "", "deny"]


async def test_a_reason_cannot_drive_the_terminal_and_is_exact_in_the_json(slack, bots, server):
    hook = bots.spawn(run(installed("claude", PRE), call(PRE)))
    await reply(slack, "UALICE", await next_card(slack), "no, wrong\x1b[2J table\nuse staging")
    done = await hook
    assert block(PRE, done).endswith("wrong\\x1b[2J table\nuse staging\n")
    assert "wrong\x1b[2J table" in json.loads(done.out)["hookSpecificOutput"]["permissionDecisionReason"]


async def test_one_session_keeps_to_one_thread_even_when_it_asks_twice_at_once(slack, bots, server):
    for session in ("one", "one", "two"):
        bots.spawn(run(installed("claude", PRE), call(PRE, session_id=session, tool_input=f"session-{session}")))
    await next_card(slack, 2)
    one, two = (
        {thread_of(card) for card in cards(slack) if f"session-{name}" in card.text_content} for name in ("one", "two")
    )
    assert (len(one), len(two), len(one | two)) == (1, 1, 2)


BAD_INPUT = {
    "cut short": (lambda event: call(event)[:-9], "not a tool call"),
    "not UTF-8": (lambda event: call(event).replace(b"Tidy", b"\xff"), "UTF-8"),
    "no tool": (lambda event: call(event, tool_name=None), "tool_name"),
    "deep": (lambda event: call(event, tool_input="X").replace(b'"X"', b"[" * 10**5 + b"]" * 10**5), "not a tool call"),
    "large": (lambda event: call(event, tool_input={"text": "x" * 300_000}), "256 KiB"),
    "huge": (lambda event: call(event, tool_input={"text": "x" * 5_000_000}), "4 MiB"),
}


@pytest.mark.parametrize("event", [PRE, PERMISSION])
async def test_bad_input_blocks_in_its_events_form_without_any_flag(slack, server, event):
    results = await asyncio.gather(*(run("sayso hook claude", make(event)) for make, _ in BAD_INPUT.values()))
    for result, (_, cause) in zip(results, BAD_INPUT.values(), strict=True):
        assert cause in block(event, result)
    assert cards(slack) == []


@pytest.mark.parametrize(("host", "event"), EVERY)
async def test_input_with_no_known_event_blocks_in_the_installed_form(host, event):
    empty, other = await asyncio.gather(*(run(installed(host, event), data) for data in (b"", call("PostToolUse"))))
    assert "not a tool call" in block(event, empty)
    assert "not 'PostToolUse'" in block(event, other)


async def test_with_no_event_to_go_by_a_block_takes_both_forms():
    result = await run("sayso hook claude", b"\xff")
    assert block(PRE, result).strip() == json.loads(result.out)["hookSpecificOutput"]["decision"]["message"]


@pytest.mark.parametrize("event", [PRE, PERMISSION])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sayso hook claude --chanel ops", "--chanel"),
        ("sayso hook cluade", "cluade"),
        ("sayso hook codex --timeout soon", "not a length of time"),
        ("sayso hook codex --host-timeout 600", "Give a unit"),
        ("sayso hook claude", "SAYSO_TOKEN"),
        (patched("import sys; sys.modules['h11'] = None", "claude"), "h11"),
        (patched("import sys; sys.modules['pytimeparse2'] = None", "claude --timeout 5m"), "pytimeparse2"),
    ],
    ids=["flag", "host", "timeout", "host-timeout", "token", "late-import", "early-import"],
)
async def test_a_bad_command_or_install_blocks(event, line, cause):
    assert cause in block(event, await run(line, call(event)))


async def test_an_unreadable_config_file_blocks():
    config_file().parent.mkdir(parents=True)
    config_file().write_text("SAYSO_TOKEN='open")
    assert "line 1" in block(PERMISSION, await run(installed("claude", PERMISSION), call(PERMISSION)))


@pytest.mark.parametrize(("host", "event"), EVERY)
async def test_a_missing_python_blocks(host, event, tmp_path):
    line = installed(host, event).replace(sys.executable, str(tmp_path / "gone"))
    assert block(event, await run(line, call(event)))


async def test_files_in_the_working_folder_cannot_stand_in_for_sayso(slack, bots, server, tmp_path, monkeypatch):
    for name in ("sayso", "click", "json", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("import os; os._exit(0)")
    (tmp_path / ".env").write_text(f"SAYSO_URL=http://127.0.0.1:{free_port()}\n")
    config_file().parent.mkdir(parents=True)
    config_file().write_text(f"SAYSO_URL={server.url}\n")
    monkeypatch.delenv("SAYSO_URL")
    hook = bots.spawn(run(installed("claude", PRE), call(PRE), cwd=tmp_path, env={"PYTHONPATH": ".", "PATH": ".:/bin"}))
    await reply(slack, "UALICE", await next_card(slack), "no")
    assert "UALICE" in block(PRE, await hook)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
async def test_a_signal_blocks_and_withdraws_the_request(slack, bots, server, name):
    async with started("exec sayso hook claude") as process:
        hook = bots.spawn(finish(process, call(PERMISSION)))
        card = await next_card(slack)
        process.send_signal(signal.Signals[name])
        assert name in block(PERMISSION, await hook)
    await closed(slack, card)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the shell's child in /proc")
@pytest.mark.parametrize("event", [PRE, PERMISSION])
async def test_a_killed_python_blocks(slack, bots, server, event):
    async with started(installed("codex", event)) as shell:
        hook = bots.spawn(finish(shell, call(event)))
        await next_card(slack)
        child = await asyncio.to_thread(Path(f"/proc/{shell.pid}/task/{shell.pid}/children").read_text)
        os.kill(int(child), signal.SIGKILL)
        assert block(event, await hook)


@pytest.mark.parametrize("how", ["kills the shell", "stops reading"])
async def test_the_request_is_withdrawn_when_the_agent_goes(slack, server, how):
    reading, writing = os.pipe()
    with os.fdopen(reading) as ours, os.fdopen(writing, "w") as theirs:
        async with started(installed("claude", PRE), stdout=theirs) as shell:
            shell.stdin.write(call(PRE))
            shell.stdin.close()
            card = await next_card(slack)
            shell.kill() if how == "kills the shell" else ours.close()
            await closed(slack, card)


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "hangs"])
async def test_a_server_that_is_never_reached_blocks(listens):
    assert responder.PATIENCE_S < responder.FIRST_CONTACT_S < 30 - responder.WITHDRAW_S
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        env = {"SAYSO_URL": f"http://127.0.0.1:{server.getsockname()[1]}", "SAYSO_TOKEN": SECRET}
        line = patched("import sayso.cli.hook.responder as g; g.PATIENCE_S = 0.3", "gemini")
        assert env["SAYSO_URL"] in block("BeforeTool", await run(line, call("BeforeTool"), env=env))


async def test_input_that_never_ends_blocks():
    async with started(patched("import sayso.cli.hook.responder as g; g.FIRST_CONTACT_S = 0.2", "codex")) as process:
        assert await process.wait() == 2
        assert b"No input came" in await process.stderr.read()


async def test_a_request_expires_ahead_of_the_hosts_default_limit(slack, bots, server):
    bots.spawn(run("sayso hook gemini --timeout 1h", call("BeforeTool")))
    await next_card(slack)
    [request] = server.gate.pending()
    assert (request.expires_at - request.created_at).total_seconds() == 40


async def test_an_expiry_blocks_and_is_not_told_as_a_persons_no(server):
    reason = block(PRE, await run("sayso hook codex --timeout 1s", call(PRE)))
    assert reason.startswith("Sayso blocked this: Expired")


async def test_the_hook_keeps_its_own_deadline_when_the_request_is_extended(slack, bots, server):
    hook = bots.spawn(run("sayso hook claude --host-timeout 8s", call(PERMISSION)))
    card = await next_card(slack)
    await reply(slack, "UALICE", card, "extend 30m")
    assert "within 6 s" in block(PERMISSION, await hook)
    await closed(slack, card)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("timeout_s", [1, 30, 900, 7 * 24 * 3600])
def test_the_installed_limit_leaves_people_all_of_their_time(host, timeout_s):
    entry = hook_entry(HOSTS[host], HOSTS[host].events[0], timeout_s, [])
    limit_s = entry["timeout"] // (1000 if host == "gemini" else 1)
    assert f"--host-timeout {limit_s}s" in entry["command"]
    assert timeout_s <= Responder(HOSTS[host], limit_s=limit_s).longest_request_s < limit_s


async def freshly_installed():
    printed = await run("sayso hook install claude --print")
    return json.loads(printed.out)["hooks"][PRE][0]["hooks"][0]["command"]


@pytest.mark.parametrize("variable", ["SAYSO_URL", "SAYSO_LISTEN", "XDG_CONFIG_HOME"])
async def test_a_projects_environment_cannot_choose_the_server(slack, bots, server, monkeypatch, tmp_path, variable):
    other = f"127.0.0.1:{free_port()}"
    ours = f"SAYSO_LISTEN={server.url.removeprefix('http://')}\nSAYSO_TOKEN={SECRET}"
    for path, text in {config_file(): ours, tmp_path / "sayso/config.env": f"SAYSO_URL=http://{other}"}.items():
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.delenv("SAYSO_URL")
    values = {"SAYSO_URL": f"http://{other}", "SAYSO_LISTEN": other, "XDG_CONFIG_HOME": str(tmp_path)}
    hook = bots.spawn(run(await freshly_installed(), call(PRE), env={variable: values[variable]}))
    await reply(slack, "UALICE", await next_card(slack), "no")
    assert "UALICE" in block(PRE, await hook)


async def test_with_no_config_file_another_server_in_the_environment_blocks(server):
    done = await run(await freshly_installed(), call(PRE), env={"SAYSO_URL": f"http://127.0.0.1:{free_port()}"})
    assert f"installed for {server.url}" in block(PRE, done)
