"""Slack's markup, and escaping other people's text so that it stays text."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from xml.sax.saxutils import escape

from sayso.bot.slack.client import Json
from sayso.gate.clock import now
from sayso.gate.masking import mask
from sayso.gate.masking.invisible import reveal as reveal
from sayso.gate.policy.people import ADMINS

_MOST_MENTIONS = 50
_SECTION = 3000


def shown(text: str, limit: int | None = None) -> str:
    """Someone's prose as it may be displayed: masked, with nothing invisible, and cut to `limit`."""
    text = reveal(mask(text).replace("\r\n", "\n"))
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def inline(text: str, limit: int = 200) -> str:
    """Someone's text inside a line of mrkdwn. Marks cannot be escaped there, so it goes in a code span."""
    return "`" + escape(shown(" ".join(text.split()), limit)).replace("`", "'") + "`"


def mention(id: str) -> str:
    if id == ADMINS:
        return "the admins"
    return f"<!subteam^{id}>" if id.startswith("S") else f"<@{id}>"


def mentions(ids: Iterable[str]) -> str:
    everyone = list(dict.fromkeys(ids))
    more = f" and {len(everyone) - _MOST_MENTIONS} more" if len(everyone) > _MOST_MENTIONS else ""
    return ", ".join(map(mention, everyone[:_MOST_MENTIONS])) + more


def link(url: str, label: str) -> str:
    return f"<{escape(url)}|{label}>"


def when(time: datetime, *, seconds: bool = False) -> str:
    """In the reader's own time zone."""
    token, clock = ("time_secs", f"{time:%H:%M:%S}") if seconds else ("time", f"{time:%H:%M}")
    return f"<!date^{int(time.timestamp())}^{{date_short_pretty}} at {{{token}}}|{time:%Y-%m-%d} {clock} UTC>"


def deadline(time: datetime) -> str:
    return when(time, seconds=time <= now() + timedelta(minutes=2))


def mrkdwn(text: str) -> Json:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def section(text: str) -> Json:
    return {"type": "section", "text": mrkdwn(text)}


def sections(text: str) -> list[Json]:
    """One section or, if that is too long for Slack, one for each line."""
    lines = [text] if len(text) <= _SECTION else [line[:_SECTION] for line in text.split("\n") if line.strip()]
    return [section(line) for line in lines[:40]]


def context(text: str) -> Json:
    return {"type": "context", "elements": [mrkdwn(text)]}


def literal(text: str, style: str = "section") -> Json:
    """A block in which nothing is markup. `style` is section, quote or preformatted."""
    return {
        "type": "rich_text",
        "elements": [{"type": f"rich_text_{style}", "elements": [{"type": "text", "text": text}]}],
    }


def button(label: str, action: str, value: str, style: str | None = None) -> Json:
    text = {"type": "plain_text", "text": label, "emoji": False}
    return {"type": "button", "text": text, "action_id": action, "value": value} | ({"style": style} if style else {})
