"""Settings: the environment first, then the user's own config file."""

import io
import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import msgspec
import platformdirs

from sayso import placeholders
from sayso.gate.errors import SetupError

DEFAULT_LISTEN = "127.0.0.1:8470"
_OURS = re.compile("SAYSO_|SLACK_", re.IGNORECASE)
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_SECRETS = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
    "SAYSO_TOKEN",
    "SAYSO_TOKENS",
    "SAYSO_WEBHOOKS",
)
# One statement of a config file: a line, or several lines if a quoted value spans them.
_STATEMENT = re.compile(r"""(?:[^\n=#]*=[ \t]*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"))?[^\n]*\n?""", re.DOTALL)


def config_file() -> Path:
    return platformdirs.user_config_path("sayso") / "config.env"


def _variable(field: str) -> str:
    return field.upper() if field.startswith("slack_") else f"SAYSO_{field.upper()}"


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename=_variable):
    """The settings of a server or a client. Instances cannot be changed.

    Each field comes from a variable: `slack_bot_token` from SLACK_BOT_TOKEN, and `database`, like every field that does
    not start with `slack_`, from SAYSO_DATABASE. Use `Settings.load()` to read them, or pass fields by name. A value
    that still holds a placeholder, such as `${TOKEN}`, raises `SetupError`.

    Attributes:
        slack_bot_token: The bot's token, `xoxb-…`.
        slack_app_token: The app-level token for Socket Mode, `xapp-…`.
        slack_signing_secret: Verifies the events that Slack sends by HTTP, when there is no app token.
        slack_api_url: The address of Slack's Web API.
        database: The path of a SQLite file, or a postgresql:// URL.
        listen: The host and port that the server listens on.
        admins: The admins' ids, handles or emails, separated by commas or spaces.
        channel: Where cards go when a request names no channel.
        agent: The agent that `sayso serve` runs, as MODULE:NAME.
        tokens: The API tokens that the server accepts, as NAME:ROLE:SECRET, separated by commas.
        webhooks: Where to post when a token's requests close, as NAME:URL:SECRET, separated by commas.
        url: Where a client finds the server.
        token: The secret that a client sends.
        advertise: Where standbys reach this server.
        log_format: `text` or `json`.
    """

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
    webhooks: str = ""
    url: str = f"http://{DEFAULT_LISTEN}"
    token: str = ""
    advertise: str = ""
    log_format: str = "text"

    def __post_init__(self) -> None:
        for name, value in zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True):
            if found := _placeholder(name, str(value)):
                secret = name in _SECRETS or "@" in value  # a URL's password ends at an @
                shown = f" {found}" if not secret or placeholders.names_a_variable(found) else ""
                raise SetupError(
                    f"{name} holds a placeholder{shown}, which Sayso does not fill in. Write the value itself,"
                    " or have your shell expand it."
                )

    def __repr__(self) -> str:
        return "Settings(…)"  # the values include secrets

    @classmethod
    def load(cls, *, dotenv: bool = False) -> Self:
        """Read the user's config file, then the environment, which overrides it.

        With `dotenv`, `./.env` is read between the two. Only a server should pass it, because an agent may be able to
        write to a client's working folder.
        """
        files = [config_file(), Path(".env")] if dotenv else [config_file()]
        return cls.of(*map(read_variables, files), os.environ)

    @classmethod
    def of(cls, *layers: Mapping[str, str | None]) -> Self:
        """Build settings from mappings of variables. A later mapping overrides an earlier one. Blank means unset."""
        values = {name: value.strip() for layer in layers for name, value in layer.items() if value and value.strip()}
        settings = msgspec.convert(values, cls)
        if "SAYSO_URL" in values or "SAYSO_LISTEN" not in values:
            return settings
        with suppress(SetupError):  # the server reports a bad address when it starts
            return msgspec.structs.replace(settings, url=settings.local_url)
        return settings

    @property
    def admin_names(self) -> list[str]:
        """The names in `admins`, as a list."""
        return self.admins.replace(",", " ").split()

    @property
    def address(self) -> tuple[str, int]:
        """The host and port in `listen`. Raises `SetupError` if it does not have both."""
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


def webhook_entries(setting: str) -> list[tuple[str, str, str]]:
    """The name, URL and secret of each entry of SAYSO_WEBHOOKS, unchecked."""
    named = (entry.partition(":") for entry in re.split(r"[,\n]", setting) if entry.strip())
    split = ((name, *rest.rpartition(":")) for name, _, rest in named)
    return [(name.strip(), url.strip(), secret.strip()) for name, url, _, secret in split]


def _placeholder(name: str, value: str) -> str | None:
    if name == "SAYSO_WEBHOOKS":
        found = (placeholders.in_url(url) or placeholders.in_secret(key) for _, url, key in webhook_entries(value))
        return placeholders.in_secret(value) or next(filter(None, found), None)
    if name == "SAYSO_TOKENS":
        entries = [entry.split(":", 2) for entry in re.split(r"[,\n]", value)]
        # Check the whole entry too: if a part is missing, we cannot tell which part is the secret.
        parts = (part.strip() for entry in entries for part in (":".join(entry), entry[-1]))
        return next(filter(None, map(placeholders.in_secret, parts)), None)
    if name in _SECRETS:
        return placeholders.in_secret(value)
    if "://" in value:
        return placeholders.in_url(value)
    if name == "SAYSO_DATABASE":
        # libpq's `password=…` form is refused when it is opened, by a message that repeats none of it.
        return None if "password=" in value.lower() else placeholders.in_path(value)
    return placeholders.in_text(value)


def read_variables(path: Path) -> dict[str, str]:
    """Return the variables that a config file sets, without blank ones. A missing file sets none."""
    lines = _lines(path)
    last = {line.key.upper(): (line.value or "").strip() for line in lines if line.key}
    # Other programs' names are also kept as written, since `${shop_key}` in a servers.json is not `${SHOP_KEY}`.
    last |= {line.key: (line.value or "").strip() for line in lines if line.key and not _OURS.match(line.key)}
    return {name: value for name, value in last.items() if value}


def save_variables(path: Path, values: Mapping[str, str]) -> None:
    """Set these variables in a config file, and keep every other line as it is."""
    from sayso.files import replace_file

    kept = "".join(line.text for line in _lines(path) if (line.key or "").upper() not in values)
    escaped = {name: re.sub(r"['\\]", r"\\\g<0>", value) for name, value in values.items()}
    lines = [kept.rstrip("\n"), *(f"{name}='{value}'" for name, value in escaped.items())]
    replace_file(path, "".join(f"{line}\n" for line in lines if line), private=True)


class _Line(NamedTuple):
    text: str
    key: str | None
    value: str | None


def _parsed(text: str) -> _Line:
    """Parse one statement. Given a whole file, dotenv would skip a bad statement and not tell us which."""
    from dotenv import dotenv_values  # a command with no config file starts sooner without it

    def silence(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger(dotenv_values.__module__)
    logger.addFilter(silence)  # its warning would always name line 1
    try:
        values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    finally:
        logger.removeFilter(silence)
    return _Line(text, *next(iter(values.items()), (None, None)))


def _lines(path: Path) -> list[_Line]:
    try:
        lines = [_parsed(text) for text in _STATEMENT.findall(path.read_text("utf-8-sig"))]
    except (FileNotFoundError, IsADirectoryError):  # `.env` is also a common name for a virtual environment
        return []
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Cannot read {path} ({error}). Make it a readable UTF-8 file.") from None
    number, before = 1, None
    for line in lines:
        if problem := _problem(line, before):
            raise SetupError(f"{path}, line {number}: {problem}")
        number += line.text.count("\n")
        before = line if line.text.strip() else before
    return lines


def _problem(line: _Line, before: _Line | None) -> str | None:
    """Say what is wrong with a line, without quoting it: it may hold a secret.

    Skipping a bad line is not safe. If SAYSO_ADMINS were lost, for example, other people could approve.
    """
    name, value = (line.key or "").upper(), line.value or ""
    known = Settings.__struct_encode_fields__
    if "\0" in line.text:
        return "this is not UTF-8 text. Save the file as UTF-8."
    wrapped = before and (before.key or "").upper() in known and (before.value or "").endswith(",")
    unread = line.value is None and line.text.strip()[:1] not in ("", "#")
    if unread and (wrapped or _OURS.search(line.text)):
        return "write it as NAME=value, and close any quote."
    if name == "SAYSO_CHANNEL" and not value and re.search(r"=\s+#\w", line.text):
        return "after a space, # starts a comment. Write SAYSO_CHANNEL='#name'."
    if "\n" in value and re.search(rf"\n\s*({'|'.join(known)})\s*=", value):
        return "a quote is left open, and takes in the settings below it."
    if name in known and value.startswith(("“", "‘", "„")):
        return f"{name} is in curly quotes. Use straight ones, or none."
    if name not in known and "SAYSO" in name:
        import difflib

        if meant := difflib.get_close_matches(name, known, 1, 0.9):
            return f"there is no setting {name!a}. Did you mean {meant[0]}?"
    return None
