"""Settles cards after a tool has run, or after the agent has stopped. It decides nothing, so it never blocks."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.cli.hook import open_cards
from sayso.cli.hook.calls import Call, read_call, read_input
from sayso.cli.hook.hosts import FAILED, SESSION_END, Host
from sayso.cli.hook.open_cards import OpenCard

if TYPE_CHECKING:
    from sayso.client import Client

LARGEST_INPUT = 64 * 1024 * 1024  # it holds the tool's output
PATIENCE_S = 2.0  # the agent waits meanwhile, and Codex allows some events only 3 s
_CLAUDE_STATUS = re.compile(r"Exit code (\d+)")
# Gemini CLI puts these lines after the command's own output.
_GEMINI_STATUS = re.compile(r"^(?:Exit Code|(Signal)): (\w+)\n(?:(?:Signal|Background PIDs): .*\n)*Process Group", re.M)


def follow_up(host: Host, data: bytes, config: Path | None, url: str | None) -> None:
    said = read_input(data)
    if said.hook_event_name in host.after_tool:
        call = read_call(data)
        # The same call may have a card for each event, or may have been made twice at once.
        cards = list({card.event: card for card in reversed(open_cards.of_call(host, call))}.values())
        settle = partial(_report, host, call)
    elif said.hook_event_name in host.stops:
        cards = (open_cards.of_session if said.hook_event_name == SESSION_END else open_cards.of_agent)(host, said)
        settle = partial(_abandon, host)
    else:
        return
    if not cards:  # the usual case, which must not pay for the imports below
        return
    import asyncio

    from sayso.cli.hook.settings import hook_settings
    from sayso.client import Client

    async def settle_all(cards: Sequence[OpenCard]) -> None:
        settings = hook_settings(config, url)
        async with Client(settings.url, settings.token, patience=PATIENCE_S) as sayso:
            await asyncio.gather(*(settle(sayso, card) for card in cards))

    for card in cards:  # first, or a result that was not delivered would later pass for an abandoned call
        card.forget()
    asyncio.run(settle_all(cards))


async def _report(host: Host, call: Call, sayso: "Client", card: OpenCard) -> None:
    if result := _result(host, call):
        ok, detail = result
        instead = f"{host.title} was answered at its terminal." if host.also_prompts(card.event) else ""
        await sayso.report(card.id, ok, detail, bypass=instead)


def _result(host: Host, call: Call) -> tuple[bool | None, str] | None:
    """None if the agent does not say how the tool ended. Its output is never sent, since it may hold secrets."""
    response = call.tool_response if isinstance(call.tool_response, dict) else {}
    if host.name == "codex":  # it gives a command's output, and not its exit status
        return None
    if call.is_interrupt or response.get("interrupted"):
        return None, ""
    if call.hook_event_name == FAILED:
        status = _CLAUDE_STATUS.match(str(call.error))
        return False, f"Exit status {status[1]}" if status else ""
    if response.get("backgroundTaskId") or call.args.get("is_background") is True:
        return True, "It was started in the background, and may still be running."
    if call.tool_name == "run_shell_command":
        text = str(response.get("llmContent"))
        if found := _GEMINI_STATUS.findall(text[-1000:]):
            return False, f"{found[-1][0] or 'Exit status'} {found[-1][1]}"
        if "Process Group" not in text[-200:] and not response.get("error"):  # it was cancelled, or timed out
            return None, ""
    return not (host.name == "gemini" and response.get("error")), ""


async def _abandon(host: Host, sayso: "Client", card: OpenCard) -> None:
    request = await sayso.get(card.id)
    if request.run == "started":
        await sayso.report(card.id, None, f"{host.title} stopped, and did not say whether this ran.")
    elif request.status == "pending" or (request.status == "approved" and request.run is None):
        await sayso.hand_back(card.id, f"{host.title} stopped waiting.")
