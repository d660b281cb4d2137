"""Turns a coding agent's tool call into a request."""

import os
import socket
from collections.abc import Callable, Sequence
from itertools import dropwhile

from sayso.api_models import RequestView
from sayso.cli.hook import open_cards
from sayso.cli.hook.calls import BASH_TOOLS, Call, read_call
from sayso.cli.hook.file_before import file_before
from sayso.cli.hook.hosts import NO_SAY, Host, Verdict
from sayso.cli.pins.scripts import Scripts
from sayso.client import Client
from sayso.gate import shell
from sayso.gate.asking import Options
from sayso.gate.commands.interactive import is_interactive
from sayso.gate.errors import Refused
from sayso.gate.pins import PINNED, Pins
from sayso.settings import Settings

_SHELL_TOOLS = (*BASH_TOOLS, "PowerShell")
_FOLDER_FIELDS = ("dir_path", "directory", "workdir")
_INTERACTIVE = "This may start an interactive program. A yes also covers all that is then typed into it, unseen."
_ALSO_PROMPTS = "Its terminal may be asking too, and the first answer counts."


async def ask_about(
    host: Host,
    data: bytes,
    options: Options,
    settings: Settings,
    patience_s: float,
    on_submit: Callable[[], None],
    spared: Sequence[str] = (),
) -> Verdict:
    """It has no say about the `spared` tools."""
    call = read_call(data)
    if call.hook_event_name not in host.events:
        raise Refused(f"This hook answers {' and '.join(host.events)}, not {call.hook_event_name[:40]!r}.")
    if call.tool_name in (host.question_tool, *spared):
        return NO_SAY
    args, also_prompts = call.args, host.also_prompts(call.hook_event_name)
    options = options | {
        "secret": [name for name in options.get("secret") or () if name in args],  # only some tools have each
        "asked_elsewhere": also_prompts,
        "thread": f"{host.name}:{call.session_id}" if call.session_id else None,
    }
    if call.tool_name in BASH_TOOLS and isinstance(args.get("command"), str | list):
        options["shell"] = "command"
    if PINNED in args:
        raise Refused(f"The tool's input has a field {PINNED!r}, which would pass for Sayso's own on the card.")
    pins = Pins(lambda: _scripts(call))
    warnings = [_INTERACTIVE] * _is_interactive(call) + [_ALSO_PROMPTS] * also_prompts
    options["summary"] = "\n".join([_where(host, call, has_pins=bool(pins.shown)), *warnings])
    shown = args | ({PINNED: pins.shown} if pins.shown else {})
    before = options["file_before"] = file_before(call.tool_name, args, call.cwd)

    def find_change() -> str | None:
        is_same = before == file_before(call.tool_name, args, call.cwd)
        return pins.find_change() if is_same else "The file that it would write has changed since it was asked about."

    cards: list[open_cards.OpenCard] = []

    def submitted(request: RequestView) -> None:
        if also_prompts:  # an earlier no to the same call was obeyed, or the agent would not ask again
            for earlier in open_cards.of_call(host, call):
                if earlier.event == call.hook_event_name:
                    earlier.forget()
        if request.cause != "rule" or (also_prompts and request.status == "denied"):
            cards.append(open_cards.remember(host, call, request.id))
        on_submit()

    async with Client(settings.url, settings.token, patience=patience_s, on_submit=submitted) as sayso:
        decision = await sayso.ask(call.tool_name, shown, **options)
        change = find_change() if decision else None
        if cards and (change or not decision) and not also_prompts:
            cards[0].forget()
        if change:
            await sayso.hand_back(decision.id, change)
            raise Refused(f"{change} Nothing ran; ask again.")
    if decision:
        by_person = f"Approved through Sayso by {decision.by}."
        return Verdict(True, f"Sayso: {decision.reason}" if decision.cause == "rule" else by_person)
    opening = f"Denied in Slack by {decision.by}" if decision.cause == "person" else "Sayso blocked this"
    return Verdict(False, f"{opening}: {decision.reason}")


def _where(host: Host, call: Call, *, has_pins: bool) -> str:
    agent = f"{host.title} on {socket.gethostname()}"
    if not call.cwd:
        return f"{agent}, in a folder that it did not name"
    if host.name == "codex" and call.tool_name in BASH_TOOLS:  # it keeps the command's `workdir` from the hook
        pinned = " So it may run other files than the pinned ones." * has_pins
        return f"{agent}, started in {call.cwd}. It does not say which folder this command runs in.{pinned}"
    return f"{agent}, in {_folder(call) if call.tool_name in _SHELL_TOOLS else call.cwd}"


def _folder(call: Call) -> str:
    within = next((call.args[name] for name in _FOLDER_FIELDS if isinstance(call.args.get(name), str)), "")
    return os.path.abspath(os.path.join(call.cwd, within))


def _is_interactive(call: Call) -> bool:
    command = call.args.get("command") if call.tool_name in BASH_TOOLS else None
    if not isinstance(command, str):
        return isinstance(command, list) and is_interactive([str(word) for word in command])
    return any(
        is_interactive(list(dropwhile(lambda text: "=" in text, (word.text for word in each.words))))
        for each in shell.parse(command).commands
        if not (each.is_value or each.inputs or each.input_files or _has_fixed_pipe(each))
    )


def _has_fixed_pipe(command: shell.Command) -> bool:
    """A bare `cat` passes on what is typed."""
    writer = command.piped_from
    return writer is not None and bool(len(writer.words) > 1 or writer.inputs or writer.input_files)


def _scripts(call: Call) -> list[str]:
    if call.tool_name not in _SHELL_TOOLS:
        return []
    scripts, command = Scripts(_folder(call)), call.args.get("command")
    if isinstance(command, str):
        scripts.line(command)
    elif isinstance(command, list):
        scripts.command([str(word) for word in command])
    return scripts.found
