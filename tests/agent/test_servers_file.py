"""Other programs' server files mean to Sayso what they mean there, or are refused by name."""

import json
import sys

import pytest

from sayso.bot.agents.servers_file import read_servers
from sayso.gate.errors import SetupError
from tests.agent.conftest import MODEL, refund
from tests.support import cards, said


@pytest.fixture
def read(tmp_path, monkeypatch):
    for name, value in {"KEY": "v", "EMPTY": "", "ODD": "a$KEY", "NESTED": "${KEY}", "HOME": "/home/me"}.items():
        monkeypatch.setenv(name, value)

    def read(entry, at="servers.json", **top):
        (path := tmp_path / at).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"mcpServers": {"shop": entry}, **top}) if isinstance(entry, dict) else entry)
        return read_servers(path)

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((form, "v") for form in ("${KEY}", "${env:KEY}", "$KEY", "%KEY%", "{env:KEY}", "$env:KEY", "${KEY:-d}")),
        *((form, "d") for form in ("${UNSET:-d}", "${EMPTY:-d}", "${env:UNSET:-d}")),
        *((form, "/home/me/x") for form in ("${userHome}${/}x", "~/x", "$HOME/x", "${UNSET:-$HOME}/x")),
        *((same, same) for same in ("pa$sword", "caf%C3%A9%20x", "5$", "a~b", '{"a":{"b":1}}', "{{.Name}}")),
        ("Bearer $KEY", "Bearer v"),
        ("${ODD}", "a$KEY"),
    ],
)
def test_placeholders_are_filled_in_every_field(read, text, value):
    [local] = read({"command": text, "args": [text], "env": {"A": text}, "cwd": text})
    assert [local.command, *local.args, local.env["A"], local.cwd] == [value] * 4
    [remote] = read({"url": "http://127.0.0.1/${KEY}", "headers": {"A": text}})
    assert (remote.url, remote.headers) == ("http://127.0.0.1/v", {"A": value})


@pytest.mark.parametrize(
    "text",
    [
        *("${input:key}", "${env:UNSET}", "$UNSET", "%UNSET%", "${config:a.b}", "${command:pick}", "${KEY", "${}"),
        *("${workspaceFolder}", "${KEY:?x}", "${{ secrets.KEY }", "{{KEY}}", "{file:key}", "$(pass key)", "${file}"),
    ],
)
def test_a_placeholder_that_cannot_be_filled_is_refused_by_name(read, text):
    local = [{"args": [text]}, {"env": {"A": text}}, {"env": {text: "a"}}, {"cwd": text}, {"excludeTools": [text]}]
    remote = [{"url": text}, {"url": "http://127.0.0.1", "headers": {"A": text}}]
    for entry in (*({"command": "x", **each} for each in local), {"command": text}, *remote):
        with pytest.raises(SetupError, match="server 'shop'") as caught:
            read(entry)
        assert text in str(caught.value)


def test_a_shells_script_keeps_its_own_variables(read):
    [entry] = read({"command": "/bin/sh", "args": ["-c", "run $TOKEN $(pwd) ${KEY}", "$KEY"]})
    assert entry.args == ["-c", "run $TOKEN $(pwd) v", "v"]


def test_a_vs_code_file(read, tmp_path):
    (tmp_path / "shop.env").write_text("A=1\nPORT=1\n")
    text = """\ufeff{ // the shop's server
      "inputs": [{"id": "key"}], /* C:\\Users */
      "servers": {
        "shop": {"type": "stdio", "command": "x", "args": ["${workspaceFolder}", 80, 1.10,],
          "envFile": "${workspaceFolder}/shop.env", "env": {"PORT": 8080, "DEBUG": true, "NONE": null},},
        "off": {"enabled": false, "url": "${input:key}", "args": 1},
      },
    }"""
    [entry] = read(text, at=".vscode/mcp.json")
    assert (entry.args, entry.env) == ([str(tmp_path), "80", "1.10"], {"A": "1", "PORT": "8080", "DEBUG": "true"})


@pytest.mark.parametrize(
    ("entry", "top"),
    [
        ({"enabled": False}, {}),
        ({"enabled": True, "disabled": True}, {}),
        ({}, {"mcp": {"excluded": ["shop"]}}),
        ({}, {"mcp": {"allowed": ["other"]}}),
        ({}, {"disabledMcpjsonServers": ["shop"]}),
    ],
)
def test_a_server_that_is_off_is_left_out(read, entry, top):
    assert read({"command": "x", **entry}, **top) == []


@pytest.mark.parametrize(
    ("entry", "top"),
    [
        *(({name: ["refund"]}, {}) for name in ("disabledTools", "excludeTools", "disabled_tools", "blockedTools")),
        *(({name: ["look"]}, {}) for name in ("includeTools", "enabled_tools", "allowedTools", "tools")),
        *(({"excludeTools": [name]}, {}) for name in ("ref*", "Refund", "shop_refund", "refund(order)")),
        ({"tools": ["*"], "includeTools": ["look", "refund"], "excludeTools": ["refund"]}, {}),
        ({"autoApprove": ["refund"], "toolTimeout": 5}, {"tools": {"exclude": ["shop__refund"]}}),
        ({}, {"permissions": {"deny": ["mcp__shop__refund", "Bash(rm:*)"]}}),
    ],
)
def test_a_tool_is_switched_off_in_any_programs_words(read, entry, top):
    [entry] = read({"command": "x", **entry}, **top)
    assert (entry.offers("look"), entry.offers("refund")) == (True, False)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "x", "toolFilter": {"block": ["refund"]}}, "`toolFilter`"),
        ({"command": "x", "disabledTools": "refund"}, "`disabledTools`"),
        ({"command": "x", "enabled": "no"}, "`enabled`"),
        ({"command": "${NESTED}"}, "NESTED, whose value holds another placeholder"),
        ({"type": "ws", "url": "http://127.0.0.1"}, "'ws'"),
        ({"type": "sse", "command": "x"}, "`url`"),
        ('{"servers": {"a": {"disabled": true, "disabled": false}}}', "Duplicate key"),
        ('{"servers": {"a": {}}, "mcpServers": {"a": {}}}', "'a' is there twice"),
        ('{"servers": {\n"a": {"command": "C:\\Users\\x.exe"}}}', "line 2 has a single backslash"),
        ("[]", "`mcpServers`"),
    ],
)
def test_what_cannot_be_honoured_is_refused(read, entry, cause):
    with pytest.raises(SetupError, match=cause):
        read(entry)


async def test_a_tool_that_is_off_is_neither_offered_nor_callable(slack, start, servers, model, mention, runs):
    shop = json.loads(servers.read_text())["mcpServers"]["shop"]
    servers.write_text(json.dumps({"mcpServers": {"shop": {**shop, "disabledTools": ["refund"]}}}))
    await start()
    model.will(refund(41), "I cannot.")
    await mention()
    await slack.until(lambda: model.requests)
    assert list(model.offered()) == ["shop_environment"]
    await said(slack, "I cannot.")
    assert (cards(slack), runs()) == ([], [])


@pytest.mark.slow
async def test_a_name_in_dot_env_keeps_its_case(slack, bots, servers, model, mention, tmp_path):
    script = json.loads(servers.read_text())["mcpServers"]["shop"]["args"]
    shop = {"command": sys.executable, "args": script, "env": {"MORE_TOOLS": '["${shop_key}", "${SHOP_KEY}"]'}}
    servers.write_text(json.dumps({"mcpServers": {"shop": shop}}))
    (tmp_path / ".env").write_text("SHOP_KEY=upper\nshop_key=lower\n")
    await bots.serve("--model", MODEL, "--mcp", str(servers), cwd=tmp_path)
    model.will("Hello.")
    await mention()
    await said(slack, "Hello.")
    assert {"shop_lower", "shop_upper"} <= model.offered().keys()
