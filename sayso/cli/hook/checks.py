"""Finds why a coding agent would skip an installed hook. None of them says so itself."""

import asyncio
import json
import os
import shlex
import shutil
import tomllib
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sayso.cli.hook.hosts import Host
from sayso.cli.hook.install import is_ours, names_our_hook, our_commands, settings_file, without_comments

_CODEX_S = 10
# The settings that turn hooks off, each with the value that does. A list does so by naming the hook.
_SWITCHES: dict[str, dict[str, object]] = {
    "claude": {"disableAllHooks": True, "allowManagedHooksOnly": True},
    "codex": {"features.hooks": False, "features.codex_hooks": False, "allow_managed_hooks_only": True},
    "gemini": {"hooksConfig.enabled": False, "hooksConfig.disabled": "sayso"},
}
_PROJECT_FILES = {
    "claude": ("settings.json", "settings.local.json"),
    "codex": ("config.toml",),
    "gemini": ("settings.json",),
}
_MACHINE_FILES = {
    "claude": (
        "/etc/claude-code/managed-settings.json",
        "/Library/Application Support/ClaudeCode/managed-settings.json",
    ),
    "codex": ("/etc/codex/requirements.toml",),
    "gemini": ("/etc/gemini-cli/settings.json", "/Library/Application Support/GeminiCli/settings.json"),
}


async def findings(host: Host) -> AsyncIterator[tuple[str, str]]:
    """Each verdict and its text, for `sayso doctor`. There are none for an agent that has no Sayso hook."""
    names = _PROJECT_FILES["claude"] if host.name == "claude" else [host.file]
    in_project = (folder / name for folder in _project_folders(host) for name in names)
    for path in dict.fromkeys([settings_file(host), *in_project]):
        if problem := _unreadable(host, path):
            yield "FAULT", problem
            continue
        if not isinstance(hooks := _load(path).get("hooks"), dict):
            continue
        if not (commands := [command for event in host.events for command in our_commands(hooks, host, event)]):
            continue
        again = f"Run `sayso hook install {host.name}` again."
        notes = [skipped_here(host)]
        if not our_commands(hooks, host, host.after_tool[0]):
            notes.append(f"Its cards get no results, and it may miss tools such as a web fetch. {again}")
        fault = switched_off(host, path)
        if not all(map(_can_start, commands)):
            fault = f"Its program has gone, so every call is blocked. {again}"
        if host.name == "codex" and not fault:
            if (trusted := await _codex_trusts(host)) is None:
                notes.append("Codex could not be asked whether it trusts the hooks. Look under /hooks.")
            elif not trusted:
                fault = "Codex skips Sayso's hooks, which are new, changed or disabled. Trust them under /hooks."
        yield ("FAULT", fault) if fault else ("ok", f"installed in {path}")
        for note in filter(None, notes):
            yield "note", note


def _unreadable(host: Host, path: Path) -> str | None:
    """Only Claude Code takes a byte order mark, and only Gemini CLI takes comments."""
    try:
        text = path.read_text("utf-8-sig" if host.name == "claude" else "utf-8", "replace")
    except OSError:
        return None
    try:
        if names_our_hook(text, host):
            json.loads(without_comments(text) if host.name == "gemini" else text)
    except (ValueError, RecursionError) as error:
        why = "it begins with a byte order mark" if text.startswith("\ufeff") else error
        return f"{host.title} cannot read {path} ({why}), so the hook does not run. Make it plain JSON."
    return None


def switched_off(host: Host, installed_in: Path) -> str | None:
    """Say which setting, if any, turns the hook off for this user or in this folder."""
    folders = [settings_file(host).parent, *_project_folders(host)]
    files = [folder / name for folder in folders for name in _PROJECT_FILES[host.name]]
    for path in (installed_in, *files, *map(Path, _MACHINE_FILES[host.name])):
        settings = _load(path)
        for name, off in _SWITCHES[host.name].items():
            if (value := _setting(settings, name)) is off or (isinstance(value, list) and off in value):
                return f"`{name}` in {path} turns the hook off, so nothing is asked until you remove it."
    return None


def skipped_here(host: Host) -> str | None:
    """Gemini CLI runs no hook in a folder that it does not trust."""
    if host.name != "gemini" or os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return None
    path, here = settings_file(host), Path.cwd()
    if _setting(_load(path), "security.folderTrust.enabled") is False:
        return None
    rules = _load(path.with_name("trustedFolders.json"))
    for folder, rule in sorted(rules.items(), key=lambda each: -len(each[0])):  # the nearest rule holds
        if here.is_relative_to(Path(folder).parent if rule == "TRUST_PARENT" else folder):
            if rule != "DO_NOT_TRUST":
                return None
            break
    return f"Gemini CLI skips the hook in a folder that it does not trust, such as {here}. Trust each that it works in."


def _project_folders(host: Host) -> Iterator[Path]:
    """Those from here up to the repository's root."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return (folder / f".{host.name}" for folder in (here, *here.parents) if folder.is_relative_to(root))


def _load(path: Path) -> dict[str, Any]:
    """A file that is missing or broken sets nothing."""
    with suppress(OSError, ValueError, RecursionError):
        text = path.read_text("utf-8-sig")
        settings = tomllib.loads(text) if path.suffix == ".toml" else json.loads(without_comments(text))
        return settings if isinstance(settings, dict) else {}
    return {}


def _setting(settings: Any, name: str) -> Any:
    for part in name.split("."):
        settings = settings.get(part) if isinstance(settings, dict) else None
    return settings


def _can_start(command: str) -> bool:
    with suppress(ValueError):
        program = shlex.split(command)[0]
        return not os.path.isabs(program) or os.access(program, os.X_OK)
    return False


async def _codex_trusts(host: Host) -> bool | None:
    """Only Codex knows how it hashes a hook, so ask it. None if that fails."""
    if not (codex := shutil.which("codex")):
        return None
    messages = (
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "sayso", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [os.getcwd()]}},
    )
    with suppress(OSError, ValueError, LookupError, TypeError):  # a timeout is an OSError
        server = await asyncio.create_subprocess_exec(
            codex, "app-server", stdin=PIPE, stdout=PIPE, stderr=DEVNULL, limit=2**22
        )
        assert server.stdin
        assert server.stdout
        try:
            server.stdin.write("".join(f"{json.dumps(each)}\n" for each in messages).encode())
            async with asyncio.timeout(_CODEX_S):
                while (reply := json.loads(await server.stdout.readline())).get("id") != 2:
                    pass
                server.stdin.close()
                await server.wait()
            ours = [each for each in reply["result"]["data"][0]["hooks"] if is_ours(each, host)]
            return bool(ours) and all(e["enabled"] and e["trustStatus"] in ("trusted", "managed") for e in ours)
        finally:
            server.stdin.close()
            if server.returncode is None:
                server.terminate()
    return None
