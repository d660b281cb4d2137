"""`sayso mcp wrap` and `unwrap`, on files as clients and people write them."""

import json
import sys
from itertools import takewhile

import json5
import pytest
from click.testing import CliRunner

from sayso.cli import sayso
from sayso.gate.errors import SetupError
from sayso.settings import config_file

ENTRIES = [
    '{"command": "npx", "args": ["-y", "shop", "--", "--url", "${HOME}"], "env": {"KEY": "k"}}',
    '{"command": "shop"}',
    '{"args": [], "command": "C:\\\\shop é.exe",}',
    '{ // ours\r\n\t"command" : "uvx" /* why */ ,\r\n\t"args": [ // first\r\n\t\t"shop", // "args"\r\n\t]\r\n}',
    "{command: 'shop', args: ['a', 1.10], disabled: true}",
    '{"command": "sh", "args": ["-c", "echo sayso", "mcp"]}',
    '{"url": "https://shop.example/mcp" // here\n}',
    '{"type": "streamable-http", "url": "${env:URL}", "headers": {/* secret */ "Authorization": "Bearer ${K}"}}',
    '{"headers": {}, "httpUrl": "https://shop.example/sse", "timeout": 5}',
    '{"serverUrl": "https://shop.example/sse", "env": {"A": "b"}}',
    '{"url": "https://shop.example/mcp", "env": {}}',
    '{"url": "https://shop.example/mcp", "env": {}, "headers": {}}',
    '{"command": "uv", "args": ["run", "--directory", "/srv/sayso", "mcp", "run", "shop.py"]}',
]
FILES = [
    '{"mcpServers": {"my shop": %s}}',
    '\ufeff// Mine\n{"inputs": [{"command": "x"}], "servers": {"my shop": %s,},}\n',
    '{"mcp": {"servers": {"my shop": %s}}}',
    '{"mcp.servers": {"my shop": %s}}',
    '{"projects": {"/srv": {"mcpServers": {"my shop": %s}}}, "mcpServers": {}}',
]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mcp.json"


def mcp(*words):
    return CliRunner().invoke(sayso, ["mcp", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("text", [FILES[0] % each for each in ENTRIES] + [each % ENTRIES[0] for each in FILES[1:]])
def test_wrapping_can_be_repeated_and_undone_to_the_byte(file, text):
    file.write_bytes(text.encode())
    assert "my shop: now asks first." in mcp("wrap", file).stdout
    wrapped = file.read_bytes()
    assert '"sayso", "mcp", "--name=my_shop"' in json.dumps(json5.loads(wrapped.decode("utf-8-sig")))
    assert (mcp("wrap", file).stdout, file.read_bytes()) == ("my shop: already asks first.\n", wrapped)
    assert (mcp("unwrap", file).exit_code, file.read_bytes()) == (0, text.encode())
    assert mcp("unwrap", file).stdout == "my shop: was not wrapped.\n"


@pytest.mark.parametrize("entry", ENTRIES)
def test_it_can_be_undone_after_the_client_has_rewritten_the_file(file, entry):
    file.write_text(text := FILES[0] % entry)
    mcp("wrap", file)
    file.write_text(json.dumps(json5.loads(file.read_text()), indent=2, sort_keys=True))
    mcp("unwrap", file)
    assert json.loads(file.read_text()) == json5.loads(text)


@pytest.mark.parametrize("entry", [ENTRIES[0], ENTRIES[7]])
def test_wrapping_again_applies_new_options_and_replaces_a_python_that_has_gone(file, entry):
    file.write_text(text := FILES[0] % entry)
    mcp("wrap", file, "--channel", "#old", "--wait", "20s")
    file.write_text(file.read_text().replace(sys.executable, "/gone/python"))
    assert "now asks first" in mcp("wrap", file, "--channel", "#new", "--requester", "UBOB").stdout
    found = json5.loads(file.read_text())["mcpServers"]["my shop"]
    ours = set(takewhile(lambda word: word not in ("--", "--url"), found["args"]))
    assert (found["command"], "--channel=#old" in ours) == (sys.executable, False)
    assert {"--channel=#new", "--requester=UBOB", "--wait=20s"} < ours
    assert "already" in mcp("wrap", file, "--channel", "#new").stdout
    assert (mcp("unwrap", file).exit_code, file.read_text()) == (0, text)


@pytest.mark.parametrize("words", [["mcp", "shop"], ["mcp", "--", "shop"], ["mcp", "--url=https://shop.example"]])
def test_an_entry_written_by_hand_is_not_wrapped_twice(file, words):
    file.write_text(FILES[0] % json.dumps({"command": "sayso", "args": words}))
    assert mcp("wrap", file).stdout == "my shop: already asks first.\n"


def test_unwrapping_turns_no_added_variable_into_a_header(file):
    file.write_text(FILES[0] % ENTRIES[7])
    mcp("wrap", file)
    file.write_text(text := file.read_text().replace("/* secret */", '"SAYSO_TOKEN": "t",'))
    result = mcp("unwrap", file)
    assert (result.exit_code, "`SAYSO_TOKEN` in its `env`" in result.stdout, file.read_text()) == (1, True, text)


def test_what_is_written(file, tmp_path, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKEN", "hidden")
    chat = {"command": "chat", "args": ["-v"], "env": {"SLACK_BOT_TOKEN": "its-own"}}
    shop = {"type": "sse", "url": "https://shop.example", "headers": {"X-Key": "k"}}
    (real := tmp_path / "real.json").write_text(json.dumps({"servers": {"chat": chat, "shop": shop, "other": chat}}))
    real.chmod(0o640)
    file.symlink_to(real)
    result = mcp("wrap", file, "--only", "chat", "--only", "shop", "--wait", "2 min")
    assert f"Put SAYSO_URL and SAYSO_TOKEN in {config_file()}" in result.stderr
    assert (file.is_symlink(), real.stat().st_mode & 0o777, "hidden" in real.read_text()) == (True, 0o640, False)

    def started(name, *words):
        ours = ["-E", "-P", "-m", "sayso", "mcp", f"--name={name}", f"--config={config_file()}", "--wait=120s"]
        return {"command": sys.executable, "args": [*ours, *words]}

    to_shop = started("shop", "--header=X-Key", "--transport=sse", "--was=url:sse", "--url", shop["url"])
    assert json.loads(real.read_text())["servers"] == {
        "chat": chat | started("chat", "--pass-env=SLACK_BOT_TOKEN", "--", "chat", "-v"),
        "shop": {"type": "stdio", "env": {"X-Key": "k"}} | to_shop,
        "other": chat,
    }


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('{"url": "https://a.example", "oauth": {}}', "signs in through `oauth`"),
        ('{"type": "ws", "url": "wss://a.example"}', "the type 'ws'"),
        ('{"command": "a", "command": "b"}', "both `command` and `command`"),
        ('{"command": "a", "url": "https://a.example"}', "both a command and a URL"),
        ('{"command": ["a"]}', "`command` is not text"),
        ('{"command": "a", "args": "b"}', "not a list"),
        ("null", "no `command` or `url`"),
    ],
)
def test_a_server_that_cannot_be_gated_is_named_and_left(file, entry, cause):
    file.write_text(f'{{"mcpServers": {{"odd": {entry}, "good": {{"command": "a"}}}}}}')
    result = mcp("wrap", file)
    odd, good = result.stdout.splitlines()[:2]
    assert (result.exit_code, good, entry in file.read_text()) == (1, "good: now asks first.", True)
    assert odd.startswith("odd: NOT gated, because ")
    assert cause in odd


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "No such file"),
        (b"", "line 1 is not JSON"),
        (b'{"mcpServers": {\n"a": {"command": "a"}\n"b": {}}}', "line 3 lacks a comma"),
        (b'[mcp_servers.shop]\ncommand = "a"', "line 2 is not JSON"),
        (b"[" * 5000, "nested"),
        ('{"servers": {}}'.encode("utf-16"), "UTF-8"),
        (b'{"theme": "dark"}', "has no server"),
    ],
)
def test_a_bad_file_is_left_alone(file, data, cause):
    if data is not None:
        file.write_bytes(data)
    with pytest.raises(SetupError, match=f"{cause}.*Nothing was changed"):
        mcp("wrap", file)
    assert (file.read_bytes() if file.exists() else None) == data
