"""Turns a coding agent's tool call into a request."""

import os
import socket
from collections.abc import Callable
from typing import Any

import msgspec

from sayso.cli.hook.file_before import file_before
from sayso.cli.hook.hosts import Host, Verdict
from sayso.cli.pins.scripts import Scripts
from sayso.client import Client
from sayso.gate.asking import Options
from sayso.gate.errors import Refused
from sayso.gate.pins import PINNED, Pins
from sayso.settings import Settings

_BASH_TOOLS = ("Bash", "run_shell_command")
_SHELL_TOOLS = (*_BASH_TOOLS, "PowerShell")
_FOLDER_FIELDS = ("dir_path", "directory", "workdir")


class _Call(msgspec.Struct):
    tool_name: str
    tool_input: Any
    hook_event_name: str
    session_id: str = ""
    cwd: str = ""


async def ask_about(
    host: Host, data: bytes, options: Options, settings: Settings, patience_s: float, on_submit: Callable[[], None]
) -> Verdict:
    try:
        call = msgspec.json.decode(data.decode("utf-8-sig"), type=_Call)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(f"The hook's input is not a tool call in UTF-8 JSON ({error}).") from None
    if call.hook_event_name not in host.events:
        raise Refused(f"This hook answers {' and '.join(host.events)}, not {call.hook_event_name[:40]!r}.")
    args = call.tool_input if isinstance(call.tool_input, dict) else {"input": call.tool_input}
    options = options | {
        "summary": f"{host.title} on {socket.gethostname()}, in {call.cwd or 'a folder that it did not name'}",
        "secret": [name for name in options.get("secret") or () if name in args],  # only some tools have each
        "thread": f"{host.name}:{call.session_id}" if call.session_id else None,
    }
    if call.tool_name in _BASH_TOOLS and isinstance(args.get("command"), str | list):
        options["shell"] = "command"
    if PINNED in args:
        raise Refused(f"The tool's input has a field {PINNED!r}, which would pass for Sayso's own on the card.")
    pins = Pins(lambda: _scripts(call, args))
    shown = args | ({PINNED: pins.shown} if pins.shown else {})
    before = options["file_before"] = file_before(call.tool_name, args, call.cwd)

    def find_change() -> str | None:
        is_same = before == file_before(call.tool_name, args, call.cwd)
        return pins.find_change() if is_same else "The file that it would write has changed since it was asked about."

    async with Client(settings.url, settings.token, patience=patience_s, on_submit=lambda _: on_submit()) as sayso:
        decision = await sayso.ask(call.tool_name, shown, **options)
        if decision and (change := find_change()):
            await sayso.hand_back(decision.id, change)
            raise Refused(f"{change} Nothing ran; ask again.")
    if decision:
        by_person = f"Approved through Sayso by {decision.by}."
        return Verdict(True, f"Sayso: {decision.reason}" if decision.cause == "rule" else by_person)
    opening = f"Denied in Slack by {decision.by}" if decision.cause == "person" else "Sayso blocked this"
    return Verdict(False, f"{opening}: {decision.reason}")


def _scripts(call: _Call, args: dict[str, Any]) -> list[str]:
    if call.tool_name not in _SHELL_TOOLS:
        return []
    within = next((args[name] for name in _FOLDER_FIELDS if isinstance(args.get(name), str)), "")
    scripts, command = Scripts(os.path.abspath(os.path.join(call.cwd, within))), args.get("command")
    if isinstance(command, str):
        scripts.line(command)
    elif isinstance(command, list):
        scripts.command([str(word) for word in command])
    return scripts.found
