"""Reads a `servers.json`, as Claude Desktop, Cursor, VS Code, Cline or Gemini CLI writes it."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from io import StringIO
from pathlib import Path
from typing import Any

import json5
import msgspec
from dotenv import dotenv_values

from sayso.bot.agents.agent import one_line
from sayso.bot.agents.placeholders import expand
from sayso.gate.errors import SetupError
from sayso.mcp_config import SERVERS, TYPE, URL, Transport, named_transport, plain, tool_prefix, transport_at

_SHAPE = '{"mcpServers": {"NAME": {"command": "…", "args": ["…"]}}}'
_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')""", re.DOTALL)
_SHELLS = {"sh", "bash", "zsh", "dash"}

# Each program has its own name for the same field. A dot means a nested field.
_ONLY_SERVERS = ("mcp.allowed", "allowMCPServers")
_SERVERS_OFF = ("mcp.excluded", "excludeMCPServers", "disabledMcpServers", "disabledMcpjsonServers")
_TOOLS_OFF_EVERYWHERE = ("excludeTools", "disabledTools", "tools.exclude", "permissions.deny")
_ON = ("enabled", "enable", "active", "isActive")
_OFF = ("disabled", "disable")
_ONLY_TOOLS = ("includeTools", "includedTools", "enabledTools", "allowedTools", "tools")
_TOOLS_OFF = ("excludeTools", "excludedTools", "disabledTools", "disallowedTools", "blockedTools", "deniedTools")

_Object = dict[str, Any]
_Scalar = str | int | bool  # a fraction is read as text, so that 1.10 keeps its zero


@dataclass(repr=False)  # it holds secrets
class Entry:
    """A server that is switched on, with its placeholders filled in."""

    name: str
    transport: Transport
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    only_tools: list[list[str]] = field(default_factory=list)  # a tool must be in every one of these lists
    tools_off: list[str] = field(default_factory=list)

    @property
    def prefix(self) -> str:
        return tool_prefix(self.name)

    def offers(self, tool: str) -> bool:
        ours, server = f"{self.prefix}_{tool}", self.name
        # Other programs prefix a tool with its server's name. These guesses only switch tools off, never on.
        theirs = (f"{server}__{tool}", f"mcp__{server}__{tool}", f"mcp_{server}_{tool}", f"{server}/{tool}")
        spellings = [each.casefold() for each in (tool, ours, *theirs, f"mcp__{server}")]
        off = _listed(spellings, [each.casefold() for each in self.tools_off])
        return not off and all(_listed([tool, ours], names) for names in self.only_tools)


def read_servers(path: Path) -> list[Entry]:
    try:
        top = _parse(read_text(path))
        servers = _servers(top)
        only, off = _all(top, _ONLY_SERVERS, list[str]), _names(top, _SERVERS_OFF)
        tools_off = _names(top, _TOOLS_OFF_EVERYWHERE)
    except ValueError as error:
        raise SetupError(f"{path}: {one_line(error)}.") from None
    entries = []
    for name, raw in servers.items():
        if not _listed([name], off) and all(_listed([name], names) for names in only):
            try:
                if not isinstance(raw, dict):
                    raise ValueError(f"it is not an object. Write the file as {_SHAPE}")
                if all(_all(raw, _ON, bool)) and not any(_all(raw, _OFF, bool)):
                    entry = _connection(name, raw, path)
                    entry.only_tools, own_off = _tool_lists(raw, path)
                    entry.tools_off = [*own_off, *tools_off]
                    entries.append(entry)
            except ValueError as error:
                raise SetupError(f"{path}, server {name!r}: {one_line(error)}.") from None
    return entries


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _parse(text: str) -> Any:
    # JSON5 drops a backslash that it does not know, which would turn C:\Users into C:Users.
    for match in _COMMENT_OR_STRING.finditer(text):
        if set(re.findall(r"(?s)\\(.)", match[1] or "")) - set("\"'\\/bfnrtu\n"):
            line = text.count("\n", 0, match.start()) + 1
            raise ValueError(f"line {line} has a single backslash. Write each as \\\\")
    try:
        return json5.loads(text, allow_duplicate_keys=False, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{one_line(error).replace('<string>:', 'line ')}. Write it as {_SHAPE}") from None


def _servers(top: Any) -> _Object:
    if not (groups := _all(top, SERVERS, _Object)):
        raise ValueError(f"it has no `mcpServers` or `servers`. Write it as {_SHAPE}")
    servers: _Object = {}
    for group in groups:
        if twice := servers.keys() & group.keys():
            raise ValueError(f"the server {min(twice)!r} is there twice. Take one out")
        servers |= group
    return servers


def _connection(name: str, raw: _Object, path: Path) -> Entry:
    def text(*fields: str) -> str:
        return expand(next(filter(None, _all(raw, fields, str)), ""), path)

    def texts(name: str) -> dict[str, str]:
        pairs = (pair for each in _all(raw, (name,), dict[str, _Scalar | None]) for pair in each.items())
        return {expand(key, path): expand(_as_text(value), path) for key, value in pairs if value is not None}

    kind = text(*TYPE)
    transport = named_transport(kind)
    if transport in (None, "stdio") and (command := text("command")):
        args = [_as_text(arg) for each in _all(raw, ("args",), list[_Scalar]) for arg in each]
        env = (_env_file(Path(file)) if (file := text("envFile")) else {}) | texts("env")
        return Entry(name, "stdio", command, _expanded_args(command, args, path), env, text("cwd") or None)
    if transport == "stdio":
        raise ValueError(f"its type is {kind}, so give it a `command`")
    if not (url := text(*URL)).startswith(("http://", "https://")):
        raise ValueError(f"give it {'' if kind else 'a `command`, or '}a `url` that starts with https:// or http://")
    return Entry(name, transport or transport_at(url), url=url, headers=texts("headers"))


def _expanded_args(command: str, args: list[str], path: Path) -> list[str]:
    """Fill in placeholders. In a script after `sh -c`, `$name` is left for the shell."""
    expanded, in_shell = [], False
    for before, arg in zip([command, *args], args, strict=False):
        in_shell |= Path(before).name in _SHELLS
        expanded.append(expand(arg, path, script=in_shell and bool(re.fullmatch(r"-[a-z]*c", before))))
    return expanded


def _env_file(path: Path) -> dict[str, str]:
    values = dotenv_values(stream=StringIO(read_text(path)), interpolate=False)
    for name, value in values.items():
        if value and "${" in value:
            raise ValueError(f"{name} in {path} holds a placeholder. Write its value, or move it to `env`")
    return {name: value for name, value in values.items() if value is not None}


def _tool_lists(raw: _Object, path: Path) -> tuple[list[list[str]], list[str]]:
    """The allow lists, and the tools that are switched off."""
    known = {plain(name) for name in (*_ONLY_TOOLS, *_TOOLS_OFF)}
    for name, value in raw.items():
        # Refuse an unknown list of tools. Ignoring it could offer a tool that the user meant to switch off.
        if "tool" in plain(name) and plain(name) not in known and value and isinstance(value, list | dict):
            raise ValueError(f"Sayso does not know `{name}`. Use `includeTools` or `excludeTools`, or take it out")
    only = [[expand(tool, path) for tool in tools] for tools in _all(raw, _ONLY_TOOLS, list[str])]
    return only, [expand(tool, path) for tool in _names(raw, _TOOLS_OFF)]


def _all(node: Any, fields: tuple[str, ...], kind: Any) -> list[Any]:
    """The values of the `fields` that are present, in any spelling such as `disabled_tools`. Each must be a `kind`."""
    found = []
    for name in fields:
        values = [node]
        for step in name.split("."):
            objects = (each for each in values if isinstance(each, dict))
            values = [value for each in objects for key, value in each.items() if plain(key) == plain(step)]
        try:
            found += [msgspec.convert(value, kind) for value in values if value is not None]
        except msgspec.ValidationError as error:
            raise ValueError(f"`{name}` is not valid ({error})") from None
    return found


def _names(node: Any, fields: tuple[str, ...]) -> list[str]:
    return [name for names in _all(node, fields, list[str]) for name in names]


def _listed(spellings: list[str], patterns: list[str]) -> bool:
    """A pattern may hold `*`. Gemini CLI also allows `name(arguments)`."""
    bare = [each.partition("(")[0].strip() for each in patterns]
    return any(name in patterns or any(fnmatchcase(name, each) for each in bare) for name in spellings)


def _as_text(value: _Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
