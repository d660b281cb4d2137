"""What `doctor` looks at on this machine. A check raises a `SaysoError` that names the cure, and changes nothing."""

import asyncio
import os
import shlex
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web

from sayso.bot.api.health import Readiness
from sayso.bot.api.tokens import Tokens
from sayso.bot.server import listening
from sayso.gate.errors import SetupError
from sayso.settings import Settings, config_file
from sayso.storage.schema import scripts
from sayso.storage.store import open_store

_WAIT_S = 5


async def config() -> str:
    path = config_file()
    if not path.exists():
        return f"no {path}; `sayso init` writes it"
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise SetupError(f"Other users can open {path}, which holds tokens. Run: chmod 600 {shlex.quote(str(path))}")
    return str(path)


async def api_tokens(settings: Settings) -> str:
    tokens = Tokens(settings.tokens)
    with suppress(SetupError):  # the port's check reports a bad address
        if settings.url.rstrip("/").replace("//localhost:", "//127.0.0.1:") != settings.local_url:
            return f"{len(tokens)} accepted here; this user's clients ask another server"
    if settings.token and not tokens.identify(f"Bearer {settings.token}"):
        raise SetupError(
            "SAYSO_TOKEN is not in SAYSO_TOKENS, so clients will be refused."
            " Add it there as name:ask:SECRET, or remove it and run `sayso init`."
        )
    return f"{len(tokens)} accepted" if tokens else "none, so the HTTP API admits nobody; `sayso init` makes one"


async def port(settings: Settings) -> str:
    try:
        async with listening(web.Application(), *settings.address):
            return f"{settings.listen} is free, so the server is not running; start it with `sayso serve`"
    except SetupError:
        if not (server := await _running_server(settings)):
            raise
    if not server.ready:
        raise SetupError(f"Sayso is running on {settings.listen}, but is not ready: {' '.join(server.problems)}")
    return f"Sayso is running on {settings.listen}"


async def _running_server(settings: Settings) -> Readiness | None:
    with suppress(SetupError, aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_WAIT_S)) as session,
            session.get(f"{settings.local_url}/readyz", allow_redirects=False) as response,
        ):
            return msgspec.json.decode(await response.content.read(65536), type=Readiness)
    return None


async def database(settings: Settings) -> str:
    if "://" not in settings.database:
        return _file(Path(settings.database))
    if await _running_server(settings):
        return "in use by the running server"
    try:
        async with asyncio.timeout(3 * _WAIT_S), open_store(settings.database):
            return "reachable, and its tables are up to date"
    except TimeoutError:
        raise SetupError("The database does not answer. Check SAYSO_DATABASE and the network.") from None


def _file(path: Path) -> str:
    cure = "Set SAYSO_DATABASE to a file that this user may write."
    if path.name == ":memory:":
        raise SetupError(f"Decisions must survive a restart. {cure}")
    path = path.expanduser().resolve()
    folder = next(each for each in path.parents if os.path.exists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise SetupError(f"Cannot write in {folder}. {cure}")
    if not path.exists():
        return f"{path} will be made at the first start"
    if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
        raise SetupError(f"Cannot write {path}. {cure}")
    version, newest = _format(path), len(scripts())
    if version > newest:
        raise SetupError(f"{path} has format {version}, from a newer Sayso. Upgrade Sayso.")
    return str(path) + (" (it will be upgraded at the next start)" if version < newest else "")


def _format(path: Path) -> int:
    """Not through `open_store`, which would take the server's lock and migrate."""
    cure = "Point SAYSO_DATABASE at a Sayso database, or restore it from a backup."
    # Even a reader makes side files, unless it is told that nobody writes.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=_WAIT_S)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise SetupError(f"{path} is damaged. {cure}")
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return 0
            return int(connection.execute("SELECT COALESCE(MAX(version), 0) FROM migrations").fetchone()[0])
    except sqlite3.Error as error:
        raise SetupError(f"Cannot read {path} ({error}). {cure}") from None
