"""The README's examples, run as written."""

from pathlib import Path

from tests.cli.terminal import finish, run, serve_clients, started
from tests.docs import examples
from tests.support import closed, next_card, reply


async def test_from_a_shell(slack, bots, monkeypatch, tmp_path):
    await serve_clients(bots, monkeypatch)
    script = tmp_path / "deploy.sh"
    script.write_text('#!/bin/sh\necho "Deploying to $1."\n')
    script.chmod(0o700)
    async with started(examples("README.md", "sh")[1], cwd=tmp_path) as process:
        await reply(slack, "UALICE", await next_card(slack), "yes")
        assert (await finish(process)).out == "Deploying to prod.\n"


async def test_the_hook_and_the_proxy_are_installed(monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    servers = Path.home() / ".cursor/mcp.json"
    servers.parent.mkdir(parents=True)
    servers.write_text('{"mcpServers": {"shop": {"command": "shop-server"}}}')
    assert (await run("set -e\n" + "".join(examples("README.md", "sh")[2:]))).status == 0
    assert "hook claude" in (Path.home() / ".claude/settings.json").read_text()
    assert '"sayso", "mcp"' in servers.read_text()


async def test_from_python(slack, bots, monkeypatch, capsys):
    await serve_clients(bots, monkeypatch)
    exec(examples("README.md", "python")[0], names := {})
    release = bots.spawn(names["release"]())
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    await release
    await closed(slack, card, "succeeded")
    assert capsys.readouterr().out == "Deploying.\n"
