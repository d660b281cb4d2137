"""Puts the proxy in front of each server in a client's config file, or takes it out. The other text stays as it is."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from sayso.cli.mcp import jsonc
from sayso.cli.mcp.jsonc import Edit, Node
from sayso.cli.mcp.pipes import SLACK_SECRETS
from sayso.files import replace_file
from sayso.gate.errors import SetupError
from sayso.mcp_config import SERVERS, TYPE, URL, named_transport, plain, tool_prefix, transport_at

_PYTHON = json.dumps(sys.executable)
_LARGEST = 32 * 2**20
# -P keeps the client's working folder off the import path, and -E ignores a PYTHONPATH that is meant for the server.
_SAYSO = ("-E", "-P", "-m", "sayso", "mcp")
_SIGN_IN = ("oauth", "auth", "authProviderType", "headersHelper")

Change = Callable[[str, Node], list[Edit]]  # from the file's text and one entry. Raises `ValueError`


class _Proxy(NamedTuple):
    """An entry that starts the proxy."""

    command: Node
    args: Node
    words: list[str]
    marker: int  # where `--` or `--url` is or, with neither, the word after `mcp`


def change_file(path: Path, change: Change, only: Sequence[str]) -> list[tuple[str, bool | str]]:
    """Returns each server's name, with whether it changed, or why it could not."""
    try:
        with path.open("rb") as file:
            if len(data := file.read(_LARGEST + 1)) > _LARGEST:
                raise ValueError(f"it is over {_LARGEST >> 20} MiB")
        entries = list(_entries(jsonc.parse(text := data.decode())))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SetupError(f"Cannot read {path} as JSON in UTF-8: {cause}. Nothing was changed.") from None
    if not entries:
        raise SetupError(f"{path} has no server under `mcpServers` or `servers`. Nothing was changed.")
    if missing := set(only) - {entry.name for entry in entries}:
        raise SetupError(f"{path} has no server named {min(missing)!r}. Nothing was changed.")
    edits: list[Edit] = []
    outcomes: list[tuple[str, bool | str]] = []
    for entry in (each for each in entries if not only or each.name in only):
        try:
            edits += (own := change(text, entry))
            outcomes.append((entry.name, bool(own)))
        except ValueError as error:
            outcomes.append((entry.name, str(error)))
    if edits:
        replace_file(path, jsonc.edited(text, edits), private=False)
    return outcomes


def wrap_entry(entry: Node, config: Path, flags: Sequence[str]) -> list[Edit]:
    if own := _proxy_in(entry):
        return _update(own, flags)
    kind, command, url = _field(entry, *TYPE), _field(entry, "command"), _field(entry, *URL)
    transport = named_transport(_text(kind) if kind else "")
    words = [*_SAYSO, f"--name={tool_prefix(entry.name)}", f"--config={config}", *flags]
    if command and url:
        raise ValueError("it has both a command and a URL. Take one out")
    if command:
        return _wrap_command(entry, command, words)
    if not url:
        raise ValueError("it has no `command` or `url`")
    if transport == "stdio" or _field(entry, "args"):
        raise ValueError("it has a URL, but the type or the `args` of a command")
    if sign_in := _field(entry, *_SIGN_IN):
        raise ValueError(f"it signs in through `{sign_in.name}`, which the proxy cannot do")
    if not find_spec("mcp"):
        raise ValueError("a URL needs the MCP library. Install Sayso with its `mcp` extra")
    edits = [_put(kind, '"stdio"')] if kind else []
    if (headers := _field(entry, "headers")) and headers.members:
        if _field(entry, "env"):
            raise ValueError("it has both `headers` and `env`. Take `env` out")
        # They become variables, because other users of a machine can read a command line.
        edits.append(_rename(headers, "env"))
        words += [f"--header={each.name}" for each in headers.members]
    transport = transport or ("http" if plain(url.name) == "httpurl" else transport_at(_text(url)))
    words += [f"--transport={transport}", f"--was={url.name}:{_text(kind) if kind else ''}", "--url"]
    return [*edits, _rename(url, "command"), _put(url, f'{_PYTHON}, "args": [{_listed(words)}, {url.source}]')]


def _wrap_command(entry: Node, command: Node, words: list[str]) -> list[Edit]:
    _text(command)
    if env := _field(entry, "env"):
        words += [f"--pass-env={each.name}" for each in env.members if each.name in SLACK_SECRETS]
    if not (args := _field(entry, "args")):
        return [_put(command, f'{_PYTHON}, "args": [{_listed([*words, "--was=command:", "--"])}, {command.source}]')]
    if args.kind != "[":
        raise ValueError("its `args` is not a list")
    first = f"{_listed([*words, '--'])}, {command.source}{', ' if args.children else ''}"
    return [_put(command, _PYTHON), (args.start + 1, args.start + 1, first)]


def _update(own: _Proxy, flags: Sequence[str]) -> list[Edit]:
    """Give an entry that already starts the proxy these flags, and this Python if its own has gone."""
    words, nodes = own.words[: own.marker], own.args.children
    gone = tuple(words[: len(_SAYSO)]) == _SAYSO and not shutil.which(_text(own.command))
    edits, added = [_put(own.command, _PYTHON)] if gone else [], ""
    for flag in flags:
        same = [at for at, word in enumerate(words) if word.partition("=")[0] == flag.partition("=")[0]]
        if not same or "=" not in words[same[-1]]:  # of two, the last one counts
            added += f"{json.dumps(flag)}, "
        elif words[same[-1]] != flag:
            edits.append(_put(nodes[same[-1]], json.dumps(flag)))
    return edits + [(each.start, each.start, added) for each in nodes[own.marker :][:1] if added]


def unwrap_entry(text: str, entry: Node) -> list[Edit]:
    if not (own := _proxy_in(entry)):
        return []
    command, args, words, at = own
    if at + 1 >= len(words) or (marker := words[at]) not in ("--", "--url"):
        raise ValueError("its `args` have no `--` or `--url` with a server after it. Edit it by hand")
    target = args.children[at + 1]
    ours = words[:at] if marker == "--" else words
    was = next((each.removeprefix("--was=") for each in ours if each.startswith("--was=")), "")
    edits, no_args = [_put(command, target.source)], jsonc.removal(text, entry, args, args)
    if marker == "--":
        bare = was and target is args.children[-1]
        return [*edits, no_args if bare else jsonc.removal(text, args, args.children[0], target)]
    if not was:
        raise ValueError("`wrap` did not write it. Edit it by hand")
    field, _, kind = was.partition(":")
    if type_now := _field(entry, *TYPE):
        transport = "sse" if "--transport=sse" in words else "http"
        edits.append(_put(type_now, json.dumps(kind or transport)))
    headers = {each.removeprefix("--header=") for each in words if each.startswith("--header=")}
    if headers and (env := _field(entry, "env")):
        if other := {each.name for each in env.members} - headers:
            raise ValueError(f"`{min(other)}` in its `env` would be sent to the server as a header. Take it out")
        edits.append(_rename(env, "headers"))
    return [*edits, _rename(command, field), no_args]


def _entries(top: Node) -> Iterator[Node]:
    # Claude Code keeps each project's servers under `projects`.
    for scope in (top, *(project for each in _fields(top, "projects") for project in each.members)):
        for path in SERVERS:
            groups = _fields(scope, path) if "." in path else []  # VS Code's settings may spell it with the dot
            nested = [scope]
            for step in path.split("."):
                nested = [found for each in nested for found in _fields(each, step)]
            yield from (entry for group in (*groups, *nested) for entry in group.members)


def _proxy_in(entry: Node) -> _Proxy | None:
    command, args = _field(entry, "command"), _field(entry, "args")
    if not (command and args and args.kind == "["):
        return None
    words = [each.text or "" for each in args.children]
    line = [_text(command), *words]
    at = line.index("mcp") if "mcp" in line else 0
    if not (at and re.search(r"(^|[/\\])sayso(\.exe)?$", line[at - 1])) or "--" in line[:at]:
        return None
    marker = next((n for n, word in enumerate(words) if word == "--" or word.partition("=")[0] == "--url"), None)
    if marker is None and at > 1 and line[at - 2].startswith("--"):  # a folder, as in `uv run --directory ~/sayso mcp`
        return None
    return _Proxy(command, args, words, at if marker is None else marker)


def _fields(node: Node, *names: str) -> list[Node]:
    wanted = set(map(plain, names))
    return [each for each in node.members if plain(each.name) in wanted]


def _field(entry: Node, *names: str) -> Node | None:
    if len(found := _fields(entry, *names)) > 1:
        raise ValueError(f"it has both `{found[0].name}` and `{found[1].name}`. Take one out")
    return found[0] if found else None


def _text(node: Node) -> str:
    if not (text := node.text):
        raise ValueError(f"its `{node.name}` is not text")
    return text


def _put(node: Node, source: str) -> Edit:
    return node.start, node.end, source


def _rename(node: Node, name: str) -> Edit:
    assert node.key
    return _put(node.key, json.dumps(name))


def _listed(words: Sequence[str]) -> str:
    return ", ".join(map(json.dumps, words))
