"""Reads what a coding agent's write would replace, so that its card can show the difference."""

import json
import os
import stat
from contextlib import suppress
from typing import Any

from sayso.gate.request import MAX_FILE_BEFORE, FileBefore

_PATH_FIELDS = {"Write": "file_path", "write_file": "file_path", "NotebookEdit": "notebook_path"}
_LARGEST_NOTEBOOK = 8 * 1024 * 1024


def file_before(tool: str, args: dict[str, Any], folder: str) -> FileBefore | None:
    """None if the call is not a write."""
    if tool not in _PATH_FIELDS or not isinstance(named := args.get(_PATH_FIELDS[tool]), str):
        return None
    path, is_notebook = os.path.join(folder, os.path.expanduser(named)), tool == "NotebookEdit"
    most = _LARGEST_NOTEBOOK if is_notebook else MAX_FILE_BEFORE
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return FileBefore(is_known=os.path.isabs(path))
    except (OSError, ValueError):
        return FileBefore(is_known=False)
    text = None
    if stat.S_ISREG(found.st_mode) and found.st_size <= most:  # reading a pipe or a device may never end
        with suppress(OSError, ValueError, RecursionError, LookupError, TypeError), open(path, "rb") as file:
            content = file.read(most + 1).decode()
            content = _cell(content, args) if is_notebook else content
            text = content if len(content.encode()) <= MAX_FILE_BEFORE and "\0" not in content else None
    return FileBefore(size=found.st_size, text=text)


def _cell(notebook: str, args: dict[str, Any]) -> str:
    if args.get("edit_mode") == "insert":
        return ""
    by_id = {each["id"]: each for each in json.loads(notebook)["cells"] if "id" in each}
    return "".join(by_id[args["cell_id"]]["source"])
