"""What stops `sayso serve --model`, and what it says."""

import codecs
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pydantic_ai
import pytest
from click.testing import CliRunner
from pydantic_ai.models import infer_model

from sayso.bot.agents.builtin import builtin_agent
from sayso.cli.serve import serve
from sayso.gate.errors import SetupError
from tests.agent.conftest import MODEL
from tests.docs import examples
from tests.support import QUICK, said


@pytest.fixture
def refusal(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def refusal(*arguments):
        with pytest.raises(SetupError) as caught:
            CliRunner().invoke(serve, arguments, catch_exceptions=False)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--model", "gpt-5"], "PROVIDER:NAME"),
        (["--model", "openai:"], "PROVIDER:NAME"),
        (["--model", "opnai:gpt-5"], "Name a provider such as openai"),
        (["--model", "anthropic:claude"], "ANTHROPIC_API_KEY"),
        (["--mcp", "servers.json"], "Add --model"),
        (["--model", MODEL, "--agent", "a:b"], "not both"),
        (["--model", MODEL, "--mcp", "none.json"], "Cannot read none.json"),
        (["--model", MODEL, "--instructions", "@none.md"], "Cannot read none.md"),
    ],
)
def test_bad_options_name_the_cure(refusal, arguments, cure):
    os.environ.pop("ANTHROPIC_API_KEY", None)
    assert cure in refusal(*arguments)


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (b'{"mcpServers": {}\n"a": 1}', "line 2"),
        (b'{"server": {}}', "`mcpServers`"),
        (b'{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "args"),
        (b'{"mcpServers": {"a": {}}}', "server 'a': give it a `command`"),
        (b'{"mcpServers": {"a": {"command": "${NOT_SET_ANYWHERE}"}}}', "set NOT_SET_ANYWHERE"),
        ('{"mcpServers": {}}'.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_servers_file_names_the_cure(refusal, servers, content, cure):
    servers.write_bytes(content)
    assert cure in refusal("--model", MODEL, "--mcp", str(servers))


def test_a_key_may_be_in_dot_env(refusal, tmp_path):
    os.environ.pop("ANTHROPIC_API_KEY", None)
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=not-a-real-key\n")
    assert "Cannot read none.json" in refusal("--model", "anthropic:claude", "--mcp", "none.json")


async def test_a_file_saved_on_windows_works_and_the_library_stays_quiet(slack, start, servers, model, mention):
    entries = json.loads(servers.read_text())["mcpServers"]
    shared = {"mcpServers": {"my shop": entries["shop"], "off": {"command": "no-such-program", "disabled": True}}}
    servers.write_bytes(codecs.BOM_UTF8 + json.dumps(shared, indent=2).replace("\n", "\r\n").encode())
    await start()
    model.will("Hello.")
    await mention()
    await said(slack, "Hello.")
    assert {each["function"]["name"] for each in model.requests[0]["tools"]} == {
        "my_shop_refund",
        "my_shop_environment",
    }
    assert not pydantic_ai.BANNER_ENABLED
    assert "PYDANTIC_AI_NO_VERSION_CHECK" in os.environ


@pytest.mark.parametrize("entry", [{"command": "no-such-program"}, {"command": sys.executable, "args": ["-c", ""]}])
async def test_a_server_that_will_not_start_stops_the_bot(start, servers, entry):
    servers.write_text(json.dumps({"mcpServers": {"shop": entry}}))
    with pytest.raises(SetupError, match=r"^The MCP server 'shop' did not start .* by hand"):
        await start()


def test_the_manuals_servers_file_loads(model, servers, monkeypatch):
    monkeypatch.setenv("TICKETS_TOKEN", "not-a-real-token")
    servers.write_text(examples("docs/agents.md", "json")[0])
    toolsets = builtin_agent(MODEL, servers, None, QUICK).toolsets
    assert [each.prefix for each in toolsets if hasattr(each, "prefix")] == ["shop", "tickets"]


def test_the_manual_names_no_retired_model(model):
    names = re.findall(r"openai:[\w.-]+", (Path(__file__).parents[2] / "docs/agents.md").read_text())
    assert names
    assert [name for name in names if infer_model(name).profile.get("deprecation")] == []


def test_without_the_extra_the_bot_loads_and_model_says_what_to_install(tmp_path):
    program = "import sys; sys.modules['pydantic_ai'] = None; import sayso.bot.bot, sayso.cli; sayso.cli.main()"
    command = [sys.executable, "-c", program, "serve", "--model", MODEL]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (
        1,
        "sayso: --model needs pydantic_ai. In Sayso's folder, run: pip install '.[agent]'\n",
    )
