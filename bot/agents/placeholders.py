"""Fills in the placeholders that editors and coding agents allow in a `servers.json`. None is passed on as text."""

import os
import re
from pathlib import Path

from sayso.placeholders import NAME, POWERSHELL_VARIABLE

_BRACED = r"\$\{[^}]*\}?"
_UNBRACED = (
    POWERSHELL_VARIABLE,
    # `$key`, but not the middle of a password such as `pa$sword`.
    r"(?<![A-Za-z0-9$])\$[A-Za-z_]\w*|(?<!\$)\$[A-Z][A-Z0-9_]{2,}\b",
    # `%KEY%`, but not a URL's escapes such as `%C3%A9`.
    r"%[A-Z_][A-Z0-9_]{2,}%(?![0-9A-Fa-f]{2})|%[G-Zg-z_]\w{2,}%|^%[A-Za-z_]\w{2,}%(?=$|[\\/])",
    r"\{(?:env|file|input):[^}]*\}|\{\{ *[A-Za-z_][\w.:-]* *\}\}|\$\([^)]*\)",
    r"^~(?=/|$)",
)
_ANY = re.compile("|".join([_BRACED, *_UNBRACED]), re.ASCII)
_VARIABLE = re.compile(rf"(?:env:)?({NAME})(?::-([^{{]*))?", re.ASCII)
_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo")


def expand(text: str, file: Path, *, script: bool = False) -> str:
    """Raises `ValueError` for one that cannot be filled in. In a shell's `script`, only `${…}` is a placeholder."""
    return re.sub(_BRACED if script else _ANY, lambda match: _value(match[0], file), text)


def _value(placeholder: str, file: Path) -> str:
    inside = re.fullmatch(r"\$?\{(.*)\}|%(.*)%|\$(.*)", placeholder, re.DOTALL)
    name = "".join(inside.groups("")) if inside else "userHome"  # the only other form is `~`
    match name:
        case "userHome":
            return str(Path.home())
        case "pathSeparator" | "/":
            return os.sep
        case "workspaceFolder" | "workspaceRoot":
            return str(_project(placeholder, file))
        case "workspaceFolderBasename":
            return _project(placeholder, file).name
    if not (variable := _VARIABLE.fullmatch(name)):
        label = re.sub(r"(?s):-.*", ":-…}", placeholder)[:60]  # a default may be a secret
        raise ValueError(f"Sayso cannot fill in {label}. Write the value itself, or ${{NAME}} and set NAME in .env")
    key, default = variable.groups()
    value = os.environ.get(key) if default is None else os.environ.get(key) or expand(default, file)
    if value is None:
        raise ValueError(f"it uses {placeholder}, so set {key}")
    if re.search(r"\$\{[^}]+\}", value):  # as from `KEY=${OTHER}` in .env
        raise ValueError(f"it uses {key}, whose value holds another placeholder. Set {key} to the value itself")
    return value


def _project(placeholder: str, file: Path) -> Path:
    """A file in the home folder serves every project, and a guess could open the whole home folder to a server."""
    folder = Path(os.path.abspath(file)).parent
    if folder.name not in _EDITOR_FOLDERS or folder.parent.resolve() == Path.home().resolve():
        raise ValueError(f"{placeholder} has no value outside a project's .vscode or .cursor folder. Write the path")
    return folder.parent
