"""The server's log: a line for each event, as text or JSON, with secrets masked."""

import json
import logging
from collections.abc import Callable
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from sayso.gate.errors import SetupError
from sayso.gate.events import Event
from sayso.gate.masking import MASK, mask, mask_args, shown_metadata
from sayso.settings import Settings, webhook_entries

log = logging.getLogger("sayso.events")

# Not `detail`, which holds people's words unless a rule or a grant decided.
_FIELDS = ("seq", "request", "tool", "channel", "thread", "by", "via", "cause", "traceparent")
_SHORTEST_SECRET = 8  # masking a shorter secret would also mask ordinary words


def log_event(event: Event) -> None:
    if event.kind != "notice" and log.isEnabledFor(logging.INFO):
        fields = {name: value for name in _FIELDS if (value := getattr(event, name)) is not None}
        if event.tool:
            fields["tool"] = mask(event.tool)  # here too, since the handler may be the user's own
        if event.cause == "rule" and event.detail:
            fields["why"] = " ".join(mask(event.detail).split())
        if event.thread:
            fields["thread_ts"] = fields.pop("thread")  # a log record has a `thread` of its own
        words = " ".join(f"{name}={value}" for name, value in fields.items())
        if event.metadata:
            fields["metadata"] = shown_metadata(event.metadata)
            words += f" metadata={json.dumps(fields['metadata'])}"
        log.info("%s %s", event.kind, words, extra={"event": event.kind, **fields})


def set_up_logging(settings: Settings) -> None:
    """Log to stderr, unless the program has set up logging itself."""
    formatter = _FORMATS.get(settings.log_format.lower())
    if formatter is None:
        raise SetupError(f"SAYSO_LOG_FORMAT is {settings.log_format!r}; set it to {' or '.join(_FORMATS)}.")
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(_hiding(settings)))
    logging.basicConfig(handlers=[handler])
    ours = logging.getLogger("sayso")
    ours.setLevel(ours.level or logging.INFO)


def _hiding(settings: Settings) -> Callable[[str], str]:
    """The server's own secrets are masked by value, since they may not look like secrets."""
    tokens = (entry.split(":", 2)[-1].strip() for entry in settings.tokens.replace("\n", ",").split(","))
    own = {settings.slack_bot_token, settings.slack_app_token, settings.slack_signing_secret, settings.token, *tokens}
    own |= {secret for _, _, secret in webhook_entries(settings.webhooks)}
    secrets = sorted((each for each in own if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)

    def hide(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, MASK)
        return mask(text)

    return hide


class _Text(logging.Formatter):
    def __init__(self, hide: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._hide = hide

    def format(self, record: logging.LogRecord) -> str:
        return self._hide(super().format(record))


class _Json(JsonFormatter):
    def __init__(self, hide: Callable[[str], str]) -> None:
        super().__init__(
            ["levelname", "name", "message"],
            rename_fields={"levelname": "level", "name": "logger"},
            timestamp=True,
            json_default=lambda value: hide(str(value)),
        )
        self._hide = hide

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data["timestamp"] = log_data["timestamp"].isoformat()
        fields = mask_args(log_data).items()
        return {name: self._hide(value) if isinstance(value, str) else value for name, value in fields}


_FORMATS: dict[str, type[_Text | _Json]] = {"text": _Text, "json": _Json}
