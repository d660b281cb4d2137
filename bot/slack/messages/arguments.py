"""Draws an action's arguments, so that no value can pass for another: a command as a command, an edit as a diff."""

import json
from typing import Any

from sayso.bot.slack.messages.diffs import Line, all_crlf, diff, drawn, visible
from sayso.bot.slack.messages.markup import reveal
from sayso.gate.asking import is_command_line
from sayso.gate.masking import MASK, mask
from sayso.gate.request import Request
from sayso.gate.titles import command_line

_SPREAD = range(81, 6001)  # JSON of such a length gets a line for each item
_PAIR = ("old_string", "new_string")
_WRITTEN = {"Write": "content", "write_file": "content", "NotebookEdit": "new_source"}

Drawn = dict[str, list[str]]


def drawn_arguments(request: Request, args: dict[str, Any]) -> dict[str, str]:
    """The text for each of the masked `args`, by name. A diff of two of them goes under both names."""
    rest = dict(args)
    first, last = _command(request, rest), _change(request, rest)
    plain = {name: _plain(name, value) for name, value in rest.items()}
    if last.keys() & plain.keys():  # an argument has the diff's own name, and must not drop out of sight
        last, plain = {}, {name: _plain(name, value) for name, value in args.items() if name not in first}
    return {name: "\n".join(lines) for name, lines in (first | plain | last).items()}


def is_drawn_plainly(name: str, args: dict[str, Any], text: str) -> bool:
    return name in args and text == "\n".join(_plain(name, args[name]))


def effect(request: Request) -> str:
    """What a write does to its file, as its asker found it. It goes beside the tool's name."""
    if (before := request.file_before) is None or request.tool == "NotebookEdit":
        return ""
    if before.size is None:
        return " creates a new file" if before.is_known else " overwrites the file if there is one"
    return f" overwrites a file of {before.size:,} bytes" + (", which is not shown" if before.text is None else "")


def _plain(name: str, value: Any) -> list[str]:
    if isinstance(value, str) and any(special in value for special in '\n"\\'):
        # Scripts are easier to check as they are than behind a second layer of escapes.
        return [f"  {_label(name)}:", *(f"    │ {line}" for line in reveal(value).split("\n"))]
    text = _json(value, indent=2).replace("\n", "\n  ") if len(compact := _json(value)) in _SPREAD else compact
    return [f"  {_label(name)}: {reveal(text)}"]


def _command(request: Request, rest: dict[str, Any]) -> Drawn:
    """This and `_change` take what they draw out of `rest`."""
    name = request.shell
    if name is None or not is_command_line(rest.get(name)):
        return {}
    first, *more = map(visible, command_line(rest.pop(name)).split("\n"))
    label = [] if name == "command" else [f"  {_label(name)}:"]
    return {name: [*label, f"  $ {first}", *(f"  │ {line}" for line in more)]}


def _change(request: Request, rest: dict[str, Any]) -> Drawn:
    tool = request.tool
    if request.secret:  # a diff could show which of a secret's lines are in another argument
        return {}
    if tool in ("Edit", "replace") and _is_an_edit(rest):
        return {" and ".join(_PAIR): _edit(request.args, rest)}
    if tool == "MultiEdit" and isinstance(edits := rest.get("edits"), list) and edits and all(map(_is_an_edit, edits)):
        lines = []
        for number, (real, shown) in enumerate(zip(request.args["edits"], rest.pop("edits"), strict=True), 1):
            change = _edit(real, others := dict(shown))
            own = [row for name, value in others.items() for line in _plain(name, value) for row in line.split("\n")]
            lines += [f"  edit {number} of {len(edits)}:", *(f"  {line}" for line in (*own, *change))]
        return {"edits": lines}
    if tool in _WRITTEN and isinstance(text := rest.get(name := _WRITTEN[tool]), str) and text != MASK:
        return _write(request, name, rest)
    if tool == "apply_patch" and isinstance(text := rest.get("command"), str) and text.startswith("*** Begin Patch"):
        return {"command": ["  command:", *drawn(map(_patch_line, rest.pop("command").rstrip("\n").split("\n")))]}
    return {}


def _is_an_edit(args: object) -> bool:
    return isinstance(args, dict) and all(isinstance(args.get(name), str) for name in _PAIR)


def _edit(real: dict[str, Any], rest: dict[str, Any]) -> list[str]:
    old, new = _PAIR
    lines = diff(str(real[old]), str(real[new]), rest.pop(old), rest.pop(new))
    return [f"  {old} → {new}{_line_ends(str(real[old]), str(real[new]))}:", *(drawn(lines) or ["    both are empty"])]


def _write(request: Request, name: str, rest: dict[str, Any]) -> Drawn:
    old = (request.file_before and request.file_before.text) or ""
    if rest.get("edit_mode") == "delete":  # its `new_source` is not written, and stays among the other arguments
        return {"the deleted cell": ["  the deleted cell:", *drawn(diff(old, "", mask(old), ""))]} if old else {}
    lines = diff(old, new := str(request.args[name]), mask(old), rest.pop(name))
    label = f"  {name}{', against what is there now' if old else ''}{_line_ends(old, new)}:"
    return {name: [label, *drawn(lines, fold=True)] if lines else [f'  {name}: ""']}


def _line_ends(old: str, new: str) -> str:
    return " (lines end in CRLF)" if all_crlf(old, new) else ""


def _patch_line(line: str) -> Line:
    """Codex may read an indented `***` as a new file's heading, so that is never drawn as an unchanged line."""
    is_content = line[:1] in "+- " and not line.lstrip().startswith("***")
    return (line[:1] or " ", line[1:]) if is_content else ("»", line)


def _label(name: str) -> str:
    return name if name.isidentifier() and name.isascii() else reveal(_json(name))


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
