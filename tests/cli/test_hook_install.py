"""`sayso hook install` adds one entry to an agent's settings, and loses nothing."""

import json
import re
import shlex
from pathlib import Path

import pytest

from sayso import Refused
from sayso.cli.hook.hosts import HOSTS
from sayso.cli.hook.matchers import read_matcher
from tests.cli.terminal import run
from tests.docs import examples

THEIRS = {"type": "command", "command": "./lint.sh"}


@pytest.fixture(autouse=True)
def usual_folders(monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def settings():
    path = Path.home() / ".claude" / "settings.json"
    path.parent.mkdir(parents=True)
    return path


def groups(file, event="PreToolUse"):
    return json.loads((Path.home() / file).read_text())["hooks"][event]


async def test_the_manuals_commands_write_each_agents_own_format():
    for block in examples("docs/hooks.md", "sh"):
        assert (await run(f"set -e\n{block}")).status == 0
    for file, event, timeout, asked, spared in [
        (
            ".claude/settings.json",
            "PreToolUse",
            920,
            ["Bash", "Skill", "WebFetch", "ReadAndWipe", "mcp__db__drop"],
            "TodoWrite",
        ),
        (".codex/hooks.json", "PreToolUse", 920, ["Bash", "apply_patch"], None),
        (
            ".gemini/settings.json",
            "BeforeTool",
            920_000,
            ["run_shell_command", "web_fetch", "mcp_db_drop"],
            "read_file",
        ),
    ]:
        [group] = groups(file, event)
        [hook] = group["hooks"]
        assert [tool for tool in [*asked, spared] if tool and re.search(group["matcher"], tool)] == asked
        assert (hook["type"], hook["timeout"]) == ("command", timeout)
        assert re.fullmatch(r"'?/.* \|\| exit 2", hook["command"])
        assert hook.get("onFailure") == ("block" if "claude" in file else None)
    assert groups(".claude/settings.json", "PermissionRequest")[0]["hooks"][0]["timeout"] == 3620


async def test_everything_else_is_kept_and_a_second_install_replaces_the_first(settings):
    by_hand = {"type": "command", "command": "sayso hook claude"}
    other = {"model": "café \ud83d", "permissions": {"allow": ["Read"]}}
    hooks = {"Stop": [{"hooks": [THEIRS]}], "PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS, by_hand]}]}
    settings.write_bytes(b"\xef\xbb\xbf" + json.dumps(other | {"hooks": hooks}).encode() + b"\r\n")
    settings.chmod(0o640)
    assert (await run("sayso hook install claude")).out.endswith("\n/sayso allow command:read-only\n")
    first = settings.stat().st_ino, settings.read_bytes()
    assert "Already installed" in (await run("sayso hook install Claude")).out
    assert (settings.stat().st_ino, settings.read_bytes()) == first
    await run("sayso hook install claude --matcher Bash --timeout '30 min'")
    merged = json.loads(settings.read_text())
    ours = merged["hooks"]["PreToolUse"].pop()
    assert [len(each) for each in merged["hooks"].values()] == [2, 1, 1, 1, 1]
    assert "Removed" in (await run("sayso hook uninstall claude")).out
    theirs = other | {"hooks": hooks | {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}]}}
    assert json.loads(settings.read_text()) == theirs
    assert "no Sayso hook" in (await run("sayso hook uninstall claude")).out
    assert (ours["matcher"], ours["hooks"][0]["timeout"]) == ("Bash", 1820)
    assert (settings.stat().st_mode & 0o777, list(settings.parent.iterdir())) == (0o640, [settings])


@pytest.mark.parametrize(
    "data",
    [b'{"a": 1,}', b"// mine\n{}", b"\xff", b"[]", b'{"hooks": {"PreToolUse": {}}}', b'{"a": 1, "a": 2}'],
)
async def test_a_file_that_cannot_be_parsed_is_refused_untouched(settings, data):
    settings.write_bytes(data)
    result = await run("sayso hook install claude")
    assert (result.status, settings.read_bytes()) == (1, data)
    assert "Nothing was changed" in result.err


@pytest.mark.parametrize(
    "flags", ["--matcher '('", "--timeout 30", "--timeout 30d", "--event BeforeTool", "--approver ''"]
)
async def test_a_bad_flag_installs_nothing(settings, flags):
    result = await run(f"sayso hook install claude {flags}")
    assert result.status in (1, 2)
    assert "Traceback" not in result.err
    assert not settings.exists()


def test_a_matcher_is_written_as_the_agent_needs_it_or_refused():
    for host, given, written in [
        ("claude", " bash, edit,", "Bash|Edit"),
        ("claude", r"^(?!Read$)(?:a{1,2}|\\A|\(?i)", r"^(?!Read$)(?:a{1,2}|\\A|\(?i)"),
        ("codex", "(?i)bash", "(?i)bash"),
        ("codex", "*", "*"),
        ("gemini", "Run_Shell_Command | mcp_.*", "run_shell_command|mcp_.*"),
    ]:
        assert read_matcher(HOSTS[host], given) == written
    for host, given in [("claude", "(?i)bash"), ("claude", r"\ABash"), ("gemini", "(?P<a>x)"), ("codex", "^(?!x).*")]:
        with pytest.raises(Refused, match="would never run"):
            read_matcher(HOSTS[host], given)


async def test_a_linked_file_stays_a_link_and_a_moved_folder_is_followed(tmp_path):
    (tmp_path / "dotfile").write_text("")
    (tmp_path / "hooks.json").symlink_to("dotfile")
    await run("sayso hook install codex", env={"CODEX_HOME": str(tmp_path)})
    assert (tmp_path / "hooks.json").is_symlink()
    assert len(groups(tmp_path / "dotfile")) == 1


async def test_settings_that_turn_hooks_off_are_reported(settings):
    settings.write_text('{"disableAllHooks": true}')
    result = await run("sayso hook install claude")
    assert result.status == 1
    assert "disableAllHooks" in result.err


async def test_print_changes_nothing_and_a_name_stays_text(settings):
    name = "#it's $(here); `now`"
    result = await run(f"sayso hook install claude --print --channel {shlex.quote(name)}")
    command = json.loads(result.out)["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    assert f"--channel={name}" in (await run(f"printf '%s\\n' {command}")).out.splitlines()
    assert not settings.exists()


@pytest.mark.parametrize("text", ["// mine\n{}", '{"a": "\\"", /* mine */ "b": 1,}', '{"a": 1} // mine'])
async def test_comments_that_would_be_lost_are_named_with_the_way_out(settings, text):
    settings.write_text(text)
    result = await run("sayso hook install claude")
    assert (result.status, settings.read_text()) == (1, text)
    assert "has comments" in result.err
    assert "--print" in result.err


async def test_slashes_in_a_string_are_no_comment(settings):
    settings.write_text('{"$schema": "https://example.com/*.json"}')
    assert (await run("sayso hook install claude")).status == 0
