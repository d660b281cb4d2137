"""Turns a coding agent's tool call into a request."""

import socket
from collections.abc import Callable
from typing import Any

import msgspec

from sayso import Client
from sayso.cli.hook_hosts import Host, Verdict
from sayso.gate.asking import Options
from sayso.gate.errors import Refused


class _Call(msgspec.Struct):
    tool_name: str
    tool_input: Any
    hook_event_name: str
    session_id: str = ""
    cwd: str = ""


async def ask_about(
    host: Host, data: bytes, options: Options, patience_s: float, on_submit: Callable[[], None]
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
        "thread": f"{host.name}:{call.session_id}" if call.session_id else None,
    }
    async with Client(patience=patience_s, on_submit=lambda _: on_submit()) as sayso:
        decision = await sayso.ask(call.tool_name, args, **options)
    if decision:
        return Verdict(True, f"Approved through Sayso by {decision.by or 'a rule'}.")
    opening = f"Denied in Slack by {decision.by}" if decision.cause == "person" else "Sayso blocked this"
    return Verdict(False, f"{opening}: {decision.reason}")
