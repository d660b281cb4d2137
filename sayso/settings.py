"""Settings: the environment first, then the user's own config file."""

import difflib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec
import platformdirs
from dotenv.parser import Binding, parse_stream

from sayso.gate.errors import SetupError

DEFAULT_LISTEN = "127.0.0.1:8470"
_OURS = re.compile("SAYSO_|SLACK_", re.IGNORECASE)
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def config_file() -> Path:
    return platformdirs.user_config_path("sayso") / "config.env"


def _variable(field: str) -> str:
    return field.upper() if field.startswith("slack_") else f"SAYSO_{field.upper()}"


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename=_variable):
    slack_bot_token: str = ""
    slack_app_token: str = ""
    slack_signing_secret: str = ""
    slack_api_url: str = "https://slack.com/api/"
    database: str = msgspec.field(default_factory=lambda: str(platformdirs.user_data_path("sayso") / "sayso.db"))
    listen: str = DEFAULT_LISTEN
    admins: str = ""
    channel: str = ""
    agent: str = ""
    tokens: str = ""
    url: str = f"http://{DEFAULT_LISTEN}"
    token: str = ""
    advertise: str = ""
    log_format: str = "text"

    def __repr__(self) -> str:
        return "Settings(…)"  # they hold secrets

    @classmethod
    def load(cls, *, dotenv: bool = False) -> Self:
        """Only servers pass `dotenv`: a client's working folder may be one that an agent can write to."""
        files = [config_file(), Path(".env")] if dotenv else [config_file()]
        return cls.of(*map(read_variables, files), os.environ)

    @classmethod
    def of(cls, *layers: Mapping[str, str | None]) -> Self:
        """From variables, later layers winning. A blank value counts as unset."""
        values = {name: value.strip() for layer in layers for name, value in layer.items() if value and value.strip()}
        settings = msgspec.convert(values, cls)
        if "SAYSO_URL" in values or "SAYSO_LISTEN" not in values:
            return settings
        with suppress(SetupError):  # a bad address is the server's to report
            return msgspec.structs.replace(settings, url=settings.local_url)
        return settings

    @property
    def admin_names(self) -> list[str]:
        return self.admins.replace(",", " ").split()

    @property
    def address(self) -> tuple[str, int]:
        try:
            parts = urlsplit(f"//{self.listen}")
            if parts.hostname and parts.port is not None and not parts.path:
                return parts.hostname, parts.port
        except ValueError:
            pass
        raise SetupError(f"SAYSO_LISTEN is {self.listen!r}; set it to a host and a port, as in {DEFAULT_LISTEN}.")

    @property
    def local_url(self) -> str:
        """Where a client on this machine finds the server."""
        host, port = self.address
        host = _LOOPBACK.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def read_variables(path: Path) -> dict[str, str]:
    last = {line.key.upper(): (line.value or "").strip() for line in _lines(path) if line.key}
    # Other programs' names are also kept as written, since `${shop_key}` in a servers.json is not `${SHOP_KEY}`.
    last |= {line.key: (line.value or "").strip() for line in _lines(path) if line.key and not _OURS.match(line.key)}
    return {name: value for name, value in last.items() if value}


def save_variables(path: Path, values: Mapping[str, str]) -> None:
    """Set these, and keep every other line as it is."""
    from sayso.files import replace_file

    kept = "".join(line.original.string for line in _lines(path) if (line.key or "").upper() not in values)
    escaped = {name: re.sub(r"['\\]", r"\\\g<0>", value) for name, value in values.items()}
    lines = [kept.rstrip("\n"), *(f"{name}='{value}'" for name, value in escaped.items())]
    replace_file(path, "".join(f"{line}\n" for line in lines if line), private=True)


def _lines(path: Path) -> list[Binding]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except (FileNotFoundError, IsADirectoryError):  # `.env` is also a common name for a virtual environment
        return []
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Cannot read {path} ({error}). Make it a readable UTF-8 file.") from None
    for before, line in zip([None, *lines], lines, strict=False):
        if problem := _problem(line, before):
            text = line.original.string
            number = line.original.line + text.removesuffix(text.lstrip()).count("\n")
            raise SetupError(f"{path}, line {number}: {problem}")
    return lines


def _problem(line: Binding, before: Binding | None) -> str | None:
    """Skipping a line is not safe: without its SAYSO_ADMINS, other people approve. Never quote it; it may be secret."""
    name, value = (line.key or "").upper(), line.value or ""
    known = Settings.__struct_encode_fields__
    if "\0" in line.original.string:
        return "this is not UTF-8 text. Save the file as UTF-8."
    wrapped = before and (before.key or "").upper() in known and (before.value or "").endswith(",")
    if (line.error or (name and line.value is None)) and (wrapped or _OURS.search(line.original.string)):
        return "write it as NAME=value, and close any quote."
    if name == "SAYSO_CHANNEL" and not value and re.search(r"=\s+#\w", line.original.string):
        return "after a space, # starts a comment. Write SAYSO_CHANNEL='#name'."
    if re.search(rf"\n\s*({'|'.join(known)})\s*=", value):
        return "a quote is left open, and takes in the settings below it."
    if name in known and value.startswith(("“", "‘", "„")):
        return f"{name} is in curly quotes. Use straight ones, or none."
    if name not in known and "SAYSO" in name and (meant := difflib.get_close_matches(name, known, 1, 0.9)):
        return f"there is no setting {name!a}. Did you mean {meant[0]}?"
    return None
