"""The demo's migration: a real script, which fails until one line of it is fixed."""

import asyncio
import sys
from pathlib import Path

# The script ignores the password. It is there so that the card has something to mask.
COMMAND = ["python", "migrate.py", "--db-password", "demo-Tr0ub4dor"]
BROKEN = """\
db = sqlite3.connect("shop.db")
change = "ADD email TEXT NOT NULL"
db.execute(f"ALTER TABLE customers {change}")
"""
FIXED = BROKEN.replace("NOT NULL", "NOT NULL DEFAULT ''")


class Migration:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "migrate.py"
        self._path.write_text(f"import sqlite3\n\n{BROKEN}")

    @property
    def script(self) -> str:
        return self._path.read_text()

    def fix(self) -> None:
        self._path.write_text(self.script.replace(BROKEN, FIXED))

    async def run(self) -> str | None:
        """Return the last line of its error, if it fails."""
        child = await asyncio.create_subprocess_exec(
            sys.executable, *COMMAND[1:], cwd=self._path.parent, stderr=asyncio.subprocess.PIPE
        )
        _, errors = await child.communicate()
        return errors.decode(errors="replace").strip().rpartition("\n")[2] if child.returncode else None
