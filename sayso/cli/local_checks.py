"""The checks that `doctor` makes on this machine. Each changes nothing, and raises a `SaysoError` with the fix."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web

from sayso.bot.api.health import Readiness
from sayso.bot.api.server import listening
from sayso.bot.tokens import Tokens
from sayso.bot.webhooks.receivers import receivers
from sayso.gate.errors import SetupError
from sayso.settings import Settings, config_file
from sayso.storage.engines import postgres_url, stored_format
from sayso.storage.schema import scripts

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
    receivers(settings)  # raises if SAYSO_WEBHOOKS does not fit them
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
    if postgres_url(settings.database):
        name = "the PostgreSQL database"
    else:
        path = _writable(Path(settings.database))
        if not path.exists():
            return f"{path} will be made at the first start"
        name = str(path)
    version, newest = await stored_format(settings.database), len(scripts())
    if version > newest:
        raise SetupError(f"Format {version} of {name} is from a newer Sayso. Upgrade Sayso.")
    return name + (" (it will be upgraded at the next start)" if version < newest else "")


def _writable(path: Path) -> Path:
    cure = "Set SAYSO_DATABASE to a file that this user may write."
    if path.name == ":memory:":
        raise SetupError(f"Decisions must survive a restart. {cure}")
    path = path.expanduser().resolve()
    folder = next(each for each in path.parents if os.path.exists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise SetupError(f"Cannot write in {folder}. {cure}")
    if path.exists() and not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
        raise SetupError(f"Cannot write {path}. {cure}")
    return path
