"""The real client in front of the proxy, and real servers behind it."""

import asyncio
import json
import os
import shlex
import sys

import pytest

from sayso.settings import config_file, save_variables
from tests.cli.terminal import SECRET, run, started
from tests.docs import examples
from tests.mcp.support import HERE, PROXY, Wire, listening, mcp_client, npm_server, text_of
from tests.support import cards, closed, code, next_card, reply, thread_of


async def test_the_manuals_example_gates_a_real_file_server(bot, bots, slack, tmp_path):
    notes, file = tmp_path / "notes", tmp_path / "home/.cursor/mcp.json"
    notes.mkdir()
    node, script = npm_server("filesystem")
    file.parent.mkdir(parents=True)
    file.write_text(before := json.dumps({"mcpServers": {"files": {"command": node, "args": [script, str(notes)]}}}))
    save_variables(config_file(), {"SAYSO_URL": bot.url, "SAYSO_TOKEN": SECRET})
    wrap, unwrap = examples("docs/mcp.md", "sh")[0].splitlines()
    assert (await run(wrap))[::2] == (0, "")
    assert SECRET not in file.read_text()
    for line in (line for block in examples("docs/mcp.md", "text") for line in block.splitlines()):
        assert "Nothing was changed" not in await slack.command("UALICE", "COPS", line.removeprefix("/sayso "))
    entry = json.loads(file.read_text())["mcpServers"]["files"]

    async with mcp_client([entry["command"], *entry["args"]], env={}) as client:

        async def write(name, answer):
            seen = len(cards(slack))
            calling = bots.spawn(client.call_tool("write_file", {"path": str(notes / name), "content": "hello"}))
            card = await next_card(slack, seen)
            assert "files_write_file" in card.text_content
            assert not (notes / name).exists()
            await reply(slack, "UALICE", card, answer.format(code(card)))
            return await calling, card

        denied, first = await write("a.txt", "no {} wrong folder")
        assert (denied.is_error, "wrong folder" in text_of(denied)) == (True, True)
        failed, card = await write("../outside.txt", "yes {}")
        assert failed.is_error
        await closed(slack, card, "The tool reported an error.")
        done, card = await write("b.txt", "yes {} for 30m")
        assert not done.is_error
        assert thread_of(card) == thread_of(first)
        assert not (await client.call_tool("write_file", {"path": str(notes / "c.txt"), "content": "x"})).is_error
        assert "rule" in text_of(await client.call_tool("write_file", {"path": str(notes / ".env"), "content": "x"}))
        assert text_of(await client.call_tool("read_text_file", {"path": str(notes / "b.txt")})) == "hello"
        assert "c.txt" in text_of(await client.call_tool("list_directory", {"path": str(notes)}))
    assert (sorted(os.listdir(notes)), len(cards(slack))) == (["b.txt", "c.txt"], 3)
    assert ((await run(unwrap)).status, file.read_text()) == (0, before)


async def test_the_manuals_command_line_starts_a_real_server(tmp_path):
    (tmp_path / "home/notes").mkdir(parents=True)
    line = examples("docs/mcp.md", "sh")[1].splitlines()[0]
    line = line.replace("npx -y @modelcontextprotocol/server-filesystem", shlex.join(npm_server("filesystem")))
    async with started(line) as process:
        wire = Wire(process, None)
        wire.send({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        assert "write_file" in [each["name"] for each in (await wire.reply(1))["result"]["tools"]]


@pytest.mark.parametrize(("kind", "path"), [("stdio", ""), ("streamableHttp", "/mcp"), ("sse", "/sse")])
async def test_everything_else_passes_both_ways(bot, bots, slack, stack, kind, path):
    from mcp import types

    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(text="a sample"))

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def on_progress(done, total, message):
        progress.append((done, message))

    server, progress = [*npm_server("everything"), kind], []
    behind = ["--url", await listening(stack, server) + path] if path else ["--", *server]
    env = {**os.environ, "SAYSO_TOKENS": "a:ask:hidden-1", "SLACK_APP_TOKEN": "hidden-2", "COPY": f"Bearer {SECRET}"}
    env |= {"SLACK_BOT_TOKEN": "its-own", "SHOP_KEY": "kept"}
    command = [*PROXY, "--pass-env", "SLACK_BOT_TOKEN", *behind]
    await slack.command("UALICE", "COPS", "allow tool:mcp_*-request")
    await slack.command("UALICE", "COPS", "allow tool:mcp_get-env")
    async with mcp_client(command, env, sampling_callback=sample, elicitation_callback=elicit) as client:
        resource = (await client.list_resources()).resources[0]
        assert (await client.read_resource(resource.uri)).contents[0].text
        assert (await client.get_prompt("simple-prompt")).messages
        assert "a sample" in text_of(await client.call_tool("trigger-sampling-request", {"prompt": "hi"}))
        assert "Ada" in text_of(await client.call_tool("trigger-elicitation-request"))
        if not path:
            theirs = text_of(await client.call_tool("get-env"))
            assert [each in theirs for each in (SECRET, "hidden-", "its-own", "kept")] == [False, False, True, True]

        arguments = {"duration": 0.02, "steps": 2}
        calling = bots.spawn(client.call_tool("trigger-long-running-operation", arguments, None, on_progress))
        card = await next_card(slack)
        await slack.until(lambda: progress)
        await slack.click("UALICE", card, "Approve")
        assert "completed" in text_of(await calling)
        assert progress[0][1] == f"Waiting for approval in Slack ({code(card)})."
        steps = [done for done, _ in progress]
        assert (steps, 1 in steps) == (sorted(set(steps)), True)

        calling = bots.spawn(client.call_tool("echo", {"message": "hi"}))
        card = await next_card(slack, 1)
        calling.cancel()
        await closed(slack, card, "The MCP client cancelled the call.")


async def test_one_yes_covers_each_round_of_the_newest_protocol_with_its_edit(bot, bots, slack, stack):
    url = await listening(stack, [sys.executable, str(HERE / "modern_server.py")])
    line = examples("docs/mcp.md", "sh")[1].splitlines()[1].replace("https://shop.example", url)
    async with mcp_client([sys.executable, "-m", *shlex.split(line)]) as client:
        assert client.protocol_version >= "2026"
        calling = bots.spawn(client.call_tool("refund", {"region": "EU"}))
        await next_card(slack)
        [request] = await slack.until(lambda: [each for each in bot.gate.pending() if each.card])
        assert await bot.gate.edit(request.id, {"region": "Zürich"}, by="UALICE", approve=True) == "ok"
        result, note = text_of(await asyncio.wait_for(calling, 60)).splitlines()
    assert result == "refunded in Zürich for support"
    assert 'changed these arguments before approving the call: {"region": "Zürich"}' in note
    assert [(each.tool, each.run) for each in await bot.service.store.page(limit=9)] == [("shop_refund", "succeeded")]
