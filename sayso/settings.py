"""Settings: the environment first, then the user's own config file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec
import platformdirs
from dotenv import dotenv_values

from sayso.gate.errors import SetupError

DEFAULT_LISTEN = "127.0.0.1:8470"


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

    def __repr__(self) -> str:
        return "Settings(…)"  # they hold secrets

    @classmethod
    def load(cls, *, dotenv: bool = False) -> Self:
        """Only servers pass `dotenv`: a client's working folder may be one that an agent can write to."""
        files = [config_file(), Path(".env")] if dotenv else [config_file()]
        return cls.of(*map(_read, files), os.environ)

    @classmethod
    def of(cls, *layers: Mapping[str, str | None]) -> Self:
        """From variables, later layers winning. A blank value counts as unset."""
        values = {name: value.strip() for layer in layers for name, value in layer.items() if value and value.strip()}
        return msgspec.convert(values, cls)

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


def _read(path: Path) -> Mapping[str, str | None]:
    try:
        return dotenv_values(path, encoding="utf-8-sig", interpolate=False)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Cannot read {path} ({error}). Make it a readable UTF-8 file.") from None
