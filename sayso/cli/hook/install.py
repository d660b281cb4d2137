"""Puts Sayso's hook into a coding agent's settings, and leaves the rest of them alone."""

import json
import math
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from sayso.cli.hook.hosts import PERMISSION, Host, Verdict
from sayso.cli.hook.responder import SPARE_S
from sayso.files import replace_file
from sayso.gate.errors import Refused, SetupError

# -P keeps the agent's working folder off the import path, and -E ignores PYTHONPATH.
_PYTHON = (sys.executable, "-E", "-P")
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|//|/\*')  # a // inside a string is no comment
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


def install_hook(host: Host, path: Path, event: str, matcher: str, entry: dict[str, Any]) -> bool:
    """Add or replace Sayso's hook in the settings file. Return whether the file changed."""
    _check(matcher)
    settings = _read(path)
    before = json.dumps(settings)
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    groups = hooks.setdefault(event, []) if isinstance(hooks, dict) else None
    if not (isinstance(groups, list) and all(map(_is_group, groups))):
        raise SetupError(f"{path} does not hold `hooks.{event}` as a list of matcher groups. Nothing was changed.")
    groups[:] = _merged(groups, {"matcher": matcher, "hooks": [entry]}, host)
    if changed := json.dumps(settings) != before:
        text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
        replace_file(path, text.encode(errors="backslashreplace").decode(), private=False)
    return changed


def switched_off(path: Path) -> str | None:
    """The setting, if any, that keeps the host from running hooks."""
    settings = _read(path)
    if settings.get("disableAllHooks") is True:
        return "disableAllHooks"
    own = settings.get("hooksConfig")
    return "hooksConfig.enabled" if isinstance(own, dict) and own.get("enabled") is False else None


def _check(matcher: str) -> None:
    if os.name != "posix":
        raise SetupError("The installed command needs a POSIX shell. On Windows, install it inside WSL.")
    try:
        re.compile(".*" if matcher == "*" else matcher)
    except re.error as error:
        raise Refused(f"--matcher is not a regular expression ({error}), so the hook would never run.") from None
    if subprocess.run([*_PYTHON, "-c", "import sayso.cli"], capture_output=True, timeout=60).returncode:
        raise SetupError(f"{sys.executable} cannot import sayso without PYTHONPATH. Install Sayso with pip or pipx.")


def _is_group(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("hooks"), list)


def _merged(groups: list[dict[str, Any]], ours: dict[str, Any], host: Host) -> list[dict[str, Any]]:
    """Put our hook at the position of an earlier install, because Codex remembers trusted hooks by position."""
    earlier = re.compile(rf"(?:^|[\s/])sayso['\"]? hook {host.name}\b")

    def is_earlier(hook: object) -> bool:
        return isinstance(hook, dict) and bool(earlier.search(str(hook.get("command"))))

    merged = []
    for group in groups:
        others = [each for each in group["hooks"] if not is_earlier(each)]
        if others or not group["hooks"]:
            merged.append(group | {"hooks": others})
        elif ours not in merged:
            merged.append(ours)
    return merged if ours in merged else [*merged, ours]


def _read(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig").strip() or "{}"
        if any(not found[0].startswith('"') for found in _STRING_OR_COMMENT.finditer(text)):
            raise SetupError(
                f"{path} has comments, which installing would lose. Nothing was changed."
                " Run this again with --print and add what it shows by hand, or remove the comments."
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
