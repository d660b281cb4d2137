"""Connects to PostgreSQL, and translates its errors. No message quotes the URL, which may hold a password."""

import os
import ssl
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import urlsplit

import asyncpg
from asyncpg import exceptions

from sayso.gate.errors import Conflict, SetupError, StoreError
from sayso.storage.driver import UNSTORABLE, Disconnected, Unstorable
from sayso.storage.postgres.url_parameters import for_asyncpg

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
CONNECT_S = 5.0
_OLDEST = 14  # for idle_session_timeout

_BAD_URL = (
    "Write the database's URL as postgresql://USER:PASSWORD@HOST:PORT/NAME?sslmode=verify-full,"
    " and percent-encode any @ / ? # or % in the password."
)
_TLS_CURES = {
    "root certificate": "This sslmode needs sslrootcert in the database's URL: `system`, or your provider's CA file.",
    "TLS version": "Write ssl_min_protocol_version and ssl_max_protocol_version as in TLSv1.3.",
    "direct TLS": "sslnegotiation=direct needs sslmode=require, verify-ca or verify-full.",
}
_CURES: dict[type[Exception], str] = {
    exceptions.InvalidAuthorizationSpecificationError: "Check the user and password in the URL, and pg_hba.conf.",
    exceptions.InvalidCatalogNameError: "Make it with `createdb`, or correct its name in the URL.",
    exceptions.InsufficientPrivilegeError: "Make Sayso's user the owner of the database.",
    exceptions.InvalidSchemaNameError: "Make Sayso's user the owner of the database.",
    exceptions.DuplicateTableError: "Give Sayso a database of its own.",
    exceptions.DiskFullError: "Free some disk space.",
    exceptions.TooManyConnectionsError: "Raise max_connections.",
    exceptions.DataCorruptedError: "Restore it from a backup.",
    exceptions.TargetServerAttributeNotMatched: "Name the primary server in the URL.",
}
_DISCONNECTS = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    exceptions.PostgresConnectionError,
    exceptions.OperatorInterventionError,
    exceptions.IdleInTransactionSessionTimeoutError,
)


async def connect(url: str) -> Connection:
    try:
        parts = urlsplit(url)
        # An unescaped @ or # could make part of the password be read as the host.
        if url.count("@") != min(parts.netloc.count("@"), 1) or "#" in url:
            raise ValueError
        url, timeout_s = for_asyncpg(url)
        connection: Connection = await asyncpg.connect(url, timeout=timeout_s or CONNECT_S)
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", None) or error.reason or "a file is not PEM"
        raise Disconnected(f"TLS to PostgreSQL failed ({cause}). Check sslmode, sslrootcert and the host.") from None
    except (ValueError, IndexError, OverflowError) as error:  # their text quotes the URL
        raise SetupError(next((cure for sign, cure in _TLS_CURES.items() if sign in str(error)), _BAD_URL)) from None
    except (exceptions.UndefinedObjectError, exceptions.InvalidParameterValueError) as error:
        cause = str(error).partition("\n")[0]
        raise SetupError(f"PostgreSQL refuses a parameter of the URL: {cause}. Correct or remove it.") from None
    except FAILURES as error:
        raise Disconnected(f"Cannot connect to PostgreSQL: {_with_cure(error)}") from None
    if connection.get_server_version().major < _OLDEST or connection.get_settings().server_encoding != "UTF8":
        connection.terminate()
        raise SetupError(f"Sayso needs PostgreSQL {_OLDEST} or later, and a database made with `createdb -E UTF8`.")
    return connection


def explain(error: Exception) -> StoreError:
    if isinstance(error, exceptions.UniqueViolationError):
        return Conflict("Another write came first.")
    if isinstance(error, exceptions.DataError | exceptions.ProgramLimitExceededError):
        return Unstorable(UNSTORABLE)
    if isinstance(error, _DISCONNECTS):
        return Disconnected(f"The connection to PostgreSQL is lost: {_with_cure(error)}")
    return StoreError(f"The database failed: {_with_cure(error)}")


def _with_cure(error: Exception) -> str:
    if isinstance(error, ConnectionError) and "rejected SSL" in str(error):
        return "it offers no TLS, which the URL asks for. Turn on `ssl` there, or change sslmode."
    if isinstance(error, OSError):
        cause = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error.strerror
        return f"{cause or 'no answer'}. Check that it is running, and the host and port in the URL."
    cure = next((cure for kind, cure in _CURES.items() if isinstance(error, kind)), "")
    first_line = str(error).partition("\n")[0]  # the details may quote a row
    return f"{first_line.rstrip('.')}. {cure}".strip()
