"""Chooses the server that a hook asks.

The user's choice at install time overrides the agent's environment, which a project's files may set.
"""

import os
from pathlib import Path

from sayso.gate.errors import SetupError
from sayso.settings import Settings, config_file, read_variables


def server_flags() -> list[str]:
    """Return the flags that make the installed hook use the server that this shell uses."""
    url, path = Settings.load().url, config_file()
    if "@" in url:  # it would be written into the agent's settings
        raise SetupError("SAYSO_URL must hold no user or password.")
    return [f"--config={path}", *([f"--url={url}"] if url != Settings.of(read_variables(path)).url else [])]


def hook_settings(config: Path | None, url: str | None) -> Settings:
    if not (config or url):
        return Settings.load()
    saved, given = read_variables(config) if config else {}, {"SAYSO_URL": url}
    own = Settings.of(saved, given)
    if os.environ.get("SAYSO_URL", "").strip().rstrip("/") in ("", own.url.rstrip("/")):
        return Settings.of(saved, given, {"SAYSO_TOKEN": os.environ.get("SAYSO_TOKEN")})
    if not own.token:  # the token in the environment belongs to the other server, so it is not used
        raise SetupError(
            f"The hook was installed for {own.url}, but SAYSO_URL in the agent's environment names another server."
            " Unset it or, if that server is yours, install the hook again with it set."
        )
    return own
