"""Names an action in one line, for a notification or a list. Two different actions should get different lines."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

WIDTH = 120
_LEAST = 16  # characters of a value. With fewer it would say nothing
_BESIDE_A_COMMAND = 50
# Beside a command these only repeat it, or are its author's own account of it.
_SAYS_NOTHING_NEW = {"program", "description", "timeout"}
_IDENTIFIES = re.compile(r"(?i:(?:\A|_)(?:ids?|name|path|number|order))\Z|[a-z]I[dD]s?\Z")
_PLAIN = re.compile(r"[\w./:@%+~-]+")
_PATCHED_FILE = re.compile(r"^\s*\*\*\* (Add|Update|Delete) File: (.+)", re.MULTILINE)
_LINE_BREAK = re.compile(r"\r?\n")


def command_line(command: str | list[str]) -> str:
    """A list of words is quoted as a shell would read it."""
    if isinstance(command, str):
        return command
    line = shlex.join(command)
    if command and "=" in command[0] and line.startswith(command[0]):  # bare, it would read as an assignment
        return f"'{command[0]}'{line.removeprefix(command[0])}"
    return line


def action_title(tool: str, args: Mapping[str, Any], shell: str | None, summary: str) -> str:
    """Everything that is passed must be masked already, since a secret that is cut short is no longer recognised."""
    if not args:
        return _cut(summary.strip() or tool, WIDTH)
    command = args.get(shell or "")
    if isinstance(command, str | list) and (line := _cut(command_line(command).strip(), WIDTH)):
        others = {name: each for name, each in args.items() if name != shell and name not in _SAYS_NOTHING_NEW}
        others = {name: each for name, each in others.items() if not isinstance(each, dict | list)}
        room = min(WIDTH - len(line), _BESIDE_A_COMMAND)
        return f"{line} · {_pairs(others, room)}" if others and room >= 2 * _LEAST else line
    tool = _cut(tool, WIDTH // 2)
    if tool == "apply_patch" and (files := _PATCHED_FILE.findall(str(args.get("command"))[:20_000])):
        return _cut(f"{tool} " + ", ".join(f"{verb.lower()} {path}" for verb, path in files), WIDTH)
    if tool == "ask" and summary.strip():  # the default of `sayso ask`, whose summary is the action
        tool = _cut(summary.strip(), WIDTH // 2)
    return f"{tool} {_pairs(args, WIDTH - len(tool) - 1)}"


def _pairs(args: Mapping[str, Any], room: int) -> str:
    """Long values are shortened first. If that is not enough, those that say which thing it is are kept."""
    names = list(args)[:200]
    values = {name: _value(args[name]) for name in names}

    def joined(names: list[str], width: int) -> str:
        return " ".join(f"{_cut(name, 30)}={_cut(values[name], width)}" for name in names)

    for width in range(room, _LEAST - 1, -4) if len(names) <= room // 4 else ():
        if len(line := joined(names, width)) <= room:
            return line
    names.sort(key=lambda name: not _IDENTIFIES.search(name))
    return joined(names[:30], 40)[: room - 1] + "…"


def _value(value: Any) -> str:
    text = value if isinstance(value, str) and _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
    return _cut(text, WIDTH)


def _cut(text: str, width: int) -> str:
    """The middle goes, since paths, ids and commands often differ only at their end."""
    if len(text) > 2 * width:
        text = text[:width] + text[-width:]
    text = _LINE_BREAK.sub(" ↵ ", text)  # so that it cannot pass for another entry of a list
    tail = width * 2 // 5
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"
