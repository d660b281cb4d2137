"""Converts a PostgreSQL URL's parameters into those that asyncpg knows.

asyncpg would send an unknown parameter to the server as a setting. No error quotes a value, which may be a secret.
"""

import os
import ssl
from urllib.parse import parse_qsl, urlencode

from sayso.gate.errors import SetupError

_VERIFY = "Use sslmode=verify-full&sslrootcert=system in its place, or your provider's CA file as sslrootcert."
_REMOVE = "Remove it."
_SESSION = "Sayso holds a lock for a whole session. Use the direct or session-mode URL, without that parameter."
_OFF = ("0", "false", "off", "no")

# Parameters that Sayso supports only in part: the values that it accepts, and the advice to give for any other value.
_LIMITED: dict[str, tuple[tuple[str, ...], str]] = {
    "channel_binding": (("disable", "prefer"), _VERIFY),
    "gssencmode": (("disable", "prefer"), _VERIFY),
    "require_auth": ((), _VERIFY),
    "sslaccept": (("accept_invalid_certs",), _VERIFY),
    "requirepeer": ((), "Remove it, and keep the socket in a folder that only PostgreSQL can write to."),
    "hostaddr": ((), "Give the address as the URL's host, or put the name in /etc/hosts."),
    "sslcrldir": ((), "Give the revocation lists as one file, in sslcrl."),
    "sslcertmode": (("allow",), "Remove it. A certificate is sent if there is one and the server asks."),
    "sslidentity": ((), "Give PEM files as sslcert and sslkey."),
    "sslsni": (("1",), _REMOVE),
    "sslkeylogfile": ((), "Set SSLKEYLOGFILE in its place."),
    "gssdelegation": (_OFF, _REMOVE),
    "replication": (_OFF, _REMOVE),
    "min_protocol_version": (("3.0",), _REMOVE),
    "target_session_attrs": (("any", "read-write", "primary", "prefer-standby"), "Sayso needs the primary. Remove it."),
    "pgbouncer": (_OFF, _SESSION),
    "pool_mode": (("session",), _SESSION),
    **dict.fromkeys(
        (
            "scram_client_key",
            "scram_server_key",
            "oauth_issuer",
            "oauth_client_id",
            "oauth_client_secret",
            "oauth_scope",
        ),
        ((), "Log in with a password or a client certificate."),
    ),
}
# Safe to ignore: they do not affect security, and Sayso chooses its own encoding, pooling and server.
_IGNORED = {
    *("client_encoding", "sslcompression", "load_balance_hosts", "max_protocol_version", "keepalives"),
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "uselibpqcompat", "supa"),
}
# asyncpg does not expose its socket, so these become server settings, and the server sends the keepalive probes.
_KEEPALIVES = ("keepalives_idle", "keepalives_interval", "keepalives_count")
_RENAMED = {
    "fallback_application_name": "application_name",
    "schema": "search_path",
    "currentSchema": "search_path",
    **{name: f"tcp_{name}" for name in _KEEPALIVES},
}
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_CHOICES = {"sslmode": _MODES, "sslnegotiation": ("postgres", "direct"), "gsslib": ("gssapi", "sspi")}
_CERTIFICATES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


def for_asyncpg(url: str) -> tuple[str, int | None]:
    """Return the URL to connect with, and its `connect_timeout`. Raise ValueError if the query is malformed."""
    base, _, query = url.partition("?")
    given = dict(parse_qsl("&".join(filter(None, query.split("&"))), strict_parsing=True))
    _check(given)
    timeout_s = int(given.pop("connect_timeout", 0))
    _normalize_tls(given)
    unwanted = {*_LIMITED, *_IGNORED, *(_KEEPALIVES if given.get("keepalives") == "0" else ())}
    kept = {name: value for name, value in given.items() if name not in unwanted}
    for old, new in _RENAMED.items():
        if old in kept:
            kept.setdefault(new, kept.pop(old))
    kept["target_session_attrs"] = "read-write"  # a replica grants advisory locks too, so never connect to one
    # In libpq, zero means no time limit. Sayso limits every wait, so zero gets the default.
    return f"{base}?{urlencode(kept)}", timeout_s if timeout_s > 0 else None


def _check(given: dict[str, str]) -> None:
    for name, value in given.items():
        if name in _LIMITED and value.lower() not in _LIMITED[name][0]:
            raise SetupError(f"Sayso cannot do what `{name}` in the database's URL asks. {_LIMITED[name][1]}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise _wrong(name, f"must be one of {', '.join(_CHOICES[name])}")
        if name in ("connect_timeout", "keepalives", *_KEEPALIVES) and not value.removeprefix("-").isdecimal():
            raise _wrong(name, "must be a whole number")


def _normalize_tls(given: dict[str, str]) -> None:
    for name in ("ssl", "requiressl"):  # older spellings
        if (value := given.pop(name, "0").lower()) in _OFF:
            continue
        if value not in ("1", "true", "require") or given.setdefault("sslmode", "require") in _MODES[:3]:
            raise _wrong(name, "is unclear. Give only `sslmode`")
    if given.get("sslrootcert") == "system":
        # Anyone can get a certificate from a public authority, so it proves nothing unless the name is checked.
        if given.setdefault("sslmode", "verify-full") != "verify-full":
            raise _wrong("sslrootcert=system", "needs sslmode=verify-full")
        if not (bundle := ssl.get_default_verify_paths().cafile):
            raise _wrong("sslrootcert=system", "finds no CA file on this machine. Give the path of one")
        given["sslrootcert"] = bundle
    for name in given.keys() & {*_CERTIFICATES, "passfile"}:
        given[name] = os.path.expanduser(given[name])
        if name != "passfile" and given.get("sslmode") != "disable" and not os.access(given[name], os.R_OK):
            raise _wrong(name, "names a file that is missing or unreadable")


def _wrong(name: str, fault: str) -> SetupError:
    return SetupError(f"`{name}` in the database's URL {fault}.")
