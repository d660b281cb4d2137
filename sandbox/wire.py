"""The vocabulary of Slack's wire format: JSON, timestamps, entities and errors."""

import re
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

TEAM = "TSANDBOX"
ORGANISATION = "ESANDBOX"
APP = "ASANDBOX"
BOT_USER = "UBOT"
BOT_ID = "BBOT"
SLACKBOT = "USLACKBOT"

_TS = re.compile(r"\d{1,12}\.\d{6}")
_MOMENT = re.compile(r"\d{1,12}(\.\d+)?")


class SlackError(Exception):
    """A refusal, which the Web API reports as `{"ok": false, "error": code}`."""

    def __init__(self, code: str, detail: str = "", **fields: Any) -> None:
        super().__init__(f"{code}: {detail}" if detail else code)
        self.code = code
        self.detail = detail
        self.body: Json = {"ok": False, "error": code, **fields}
        if detail:
            self.body["response_metadata"] = {"messages": [f"[ERROR] {detail}"]}


class RateLimited(SlackError):
    def __init__(self, retry_after: int) -> None:
        super().__init__("ratelimited")
        self.retry_after = retry_after


def is_ts(value: object) -> bool:
    return isinstance(value, str) and _TS.fullmatch(value) is not None


def to_micros(moment: str, error: str = "invalid_arguments") -> int:
    if not _MOMENT.fullmatch(moment):
        raise SlackError(error)
    return int(Decimal(moment) * 1_000_000)


def to_ts(micros: int) -> str:
    return f"{micros // 1_000_000}.{micros % 1_000_000:06d}"


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def as_stored(text: str) -> str:
    """Slack escapes a bare ampersand itself, and measures the text afterwards."""
    return re.sub(r"&(?!amp;|lt;|gt;)", "&amp;", text)


def flag(params: Json, name: str) -> bool:
    return params.get(name) in (True, "1", "true")
