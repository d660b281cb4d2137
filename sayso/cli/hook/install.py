"""Puts Sayso's hook into a coding agent's settings, and leaves the rest of them alone."""

import json
import math
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sayso.cli.hook.hosts import PERMISSION, SESSION_END, Host, Verdict
from sayso.cli.hook.responder import SPARE_S
from sayso.files import replace_file
from sayso.gate.errors import SetupError

Hooks = dict[str, Any]  # each event's matcher groups

# -P keeps the agent's working folder off the import path, and -E ignores PYTHONPATH.
_PYTHON = (sys.executable, "-E", "-P")
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_NOT_RUN = Verdict(False, "Sayso blocked this: its hook could not run. Install the hook again.")


def settings_file(host: Host) -> Path:
    moved = os.environ.get(host.home_variable)
    folder = Path(moved) if moved and host.home_is_folder else Path(moved or Path.home()) / f".{host.name}"
    return folder.expanduser() / host.file


def hook_entry(host: Host, event: str, timeout_s: float, flags: list[str]) -> dict[str, Any]:
    limit_s = math.ceil(timeout_s + SPARE_S)
    timing = "--timeout", f"{math.ceil(timeout_s)}s", "--host-timeout", f"{limit_s}s"
    command = shlex.join([*_PYTHON, "-m", "sayso", "hook", host.name, "--event", event, *timing, *flags])
    # For when Python itself cannot start, or is killed.
    fallback = f"echo {shlex.quote(host.reply(event, _NOT_RUN))}" if event == PERMISSION else "exit 2"
    return {
        "type": "command",
        "command": f"{command} || {fallback}",
        "timeout": limit_s * host.ticks_per_s,
    } | host.extras


def _follow_up_entry(host: Host, event: str, server: list[str]) -> dict[str, Any]:
    command = shlex.join([*_PYTHON, "-m", "sayso", "hook", "follow-up", host.name, *server])
    limit_s = 3 if host.name == "codex" and event in ("Interrupt", SESSION_END) else 10  # Codex warns of more
    # Status 2 would keep the agent from stopping.
    entry = {"type": "command", "command": f"{command} || true", "timeout": limit_s * host.ticks_per_s}
    return entry | ({"name": "sayso-follow-up"} if "name" in host.extras else {})


def with_hook(hooks: Hooks, host: Host, event: str, matcher: str, entry: dict[str, Any], server: list[str]) -> Hooks:
    """Add or replace the hook that asks, and those that settle its cards."""
    hooks = hooks | {event: _merged(hooks.get(event, []), {"matcher": matcher, "hooks": [entry]}, host)}
    asks_twice = sum(bool(our_commands(hooks, host, each)) for each in host.events) > 1
    for each in (*host.after_tool, *host.stops):
        tools = {"matcher": ".*" if asks_twice else matcher} if each in host.after_tool else {}
        hooks[each] = _merged(hooks.get(each, []), tools | {"hooks": [_follow_up_entry(host, each, server)]}, host)
    return hooks


def install_hook(host: Host, path: Path, event: str, matcher: str, entry: dict[str, Any], server: list[str]) -> bool:
    """Return whether the file changed."""
    _check_it_can_run()
    return _change_hooks(host, path, lambda hooks: with_hook(hooks, host, event, matcher, entry, server))


def uninstall_hook(host: Host, path: Path) -> bool:
    """Return whether the file changed."""

    def without_ours(hooks: Hooks) -> Hooks:
        left = {each: _merged(hooks[each], None, host) for each in _events(host) if our_commands(hooks, host, each)}
        return {event: groups for event, groups in (hooks | left).items() if groups or event not in left}

    return _change_hooks(host, path, without_ours)


def our_commands(hooks: Hooks, host: Host, event: str) -> list[str]:
    """It passes over other entries that are malformed, as the agents do."""
    groups = filter(_is_group, found if isinstance(found := hooks.get(event), list) else ())
    return [each["command"] for group in groups for each in group["hooks"] if is_ours(each, host)]


def is_ours(hook: object, host: Host) -> bool:
    return isinstance(hook, dict) and names_our_hook(str(hook.get("command")), host)


def names_our_hook(text: str, host: Host) -> bool:
    return bool(re.search(rf"""(?:^|[\s/"])sayso['"]? hook (?:follow-up )?{host.name}\b""", text))


def _hooks_in(settings: Any, host: Host, path: Path) -> Hooks:
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    for event in _events(host):
        groups = hooks.get(event, []) if isinstance(hooks, dict) else None
        if not (isinstance(groups, list) and all(map(_is_group, groups))):
            raise SetupError(f"{path} does not hold `hooks.{event}` as a list of matcher groups. Nothing was changed.")
    return hooks or {}


def _events(host: Host) -> tuple[str, ...]:
    return *host.events, *host.after_tool, *host.stops


def _change_hooks(host: Host, path: Path, change: Callable[[Hooks], Hooks]) -> bool:
    settings = _read(path)
    before = _hooks_in(settings, host, path)
    if (hooks := change(before)) == before:
        return False
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    replace_file(path, text.encode(errors="backslashreplace").decode(), private=False)
    return True


def _check_it_can_run() -> None:
    if os.name != "posix":
        raise SetupError("The installed command needs a POSIX shell. On Windows, install it inside WSL.")
    if subprocess.run([*_PYTHON, "-c", "import sayso.cli"], capture_output=True, timeout=60).returncode:
        raise SetupError(f"{sys.executable} cannot import sayso without PYTHONPATH. Install Sayso with pip or pipx.")


def _is_group(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("hooks"), list)


def _merged(groups: list[dict[str, Any]], ours: dict[str, Any] | None, host: Host) -> list[dict[str, Any]]:
    """Put our hook at the position of an earlier install, because Codex remembers trusted hooks by position."""
    merged = []
    for group in groups:
        others = [each for each in group["hooks"] if not is_ours(each, host)]
        if others or not group["hooks"]:
            merged.append(group | {"hooks": others})
        elif ours and ours not in merged:
            merged.append(ours)
    return [*merged, ours] if ours and ours not in merged else merged


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: found[0] if found[0].startswith('"') else "", text)


def _read(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig").strip() or "{}"
        if without_comments(text) != text:
            raise SetupError(
                f"{path} has comments, which Sayso would lose. Nothing was changed."
                " Edit it by hand (`sayso hook install --print` shows the entries), or remove the comments."
            )
        return json.loads(text, object_pairs_hook=_without_repeats)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(
            f"Cannot read {path} as plain JSON ({error}). Nothing was changed."
            " Put it right, or add by hand what --print shows."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} appears twice, and one would be lost")
    return dict(pairs)
