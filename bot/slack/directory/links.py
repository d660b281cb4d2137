"""Reads the ways in which people write down a Slack channel or message."""

import re
from decimal import Decimal
from typing import NamedTuple

from yarl import URL

from sayso.gate.errors import Refused

_QUOTES = " \t\"'`“”‘’"
_SLACK_HOST = re.compile(r"(.+\.)?slack(-gov)?\.com")
_PATH = re.compile(
    r"/(?:archives|messages|client/[TE][A-Z0-9]+)/(?P<channel>[CDG][A-Z0-9]{2,})"
    r"(?:/(?:thread/[A-Z0-9]+-)?(?P<ts>p?[0-9][0-9.]*))?/?"
)
_TS = re.compile(r"(?P<p>[pP]?)(?P<seconds>[12][0-9]{9})(?P<dot>\.?)(?P<fraction>[0-9]*)")


class Link(NamedTuple):
    channel: str
    ts: str | None


class Stamp(NamedTuple):
    ts: str
    certain: bool  # or else it may as well be a name, such as a build's number


def unwrapped(text: str) -> str:
    """Without the quotes, or Slack's <address|label>, that came along when it was copied."""
    text = text.strip(_QUOTES)
    if found := re.fullmatch(r"<([^#@!<>][^<>|]*)(?:\|[^<>]*)?>", text):
        return found[1].strip(_QUOTES)
    return text


def read_link(text: str, workspace_url: str) -> Link | None:
    """None if it is not a link into Slack. A reply's link gives its thread."""
    text = unwrapped(text).replace("&amp;", "&").rstrip(".,")
    if "/" not in text:
        return None
    try:
        url = URL(text if "://" in text else f"https://{text}")
        host = url.host or ""
    except ValueError:
        return None
    if not (url.scheme == "slack" or _SLACK_HOST.fullmatch(host) or url.authority == URL(workspace_url).authority):
        return None
    found = _PATH.fullmatch(url.path)
    channel = found["channel"] if found else url.query.get("channel") or url.query.get("id") or ""
    ts = url.query.get("thread_ts") or (found and found["ts"]) or url.query.get("message")
    stamp = read_stamp(ts) if ts else None
    if not re.fullmatch(r"[CDG][A-Z0-9]{2,}", channel) or (ts and not stamp):
        raise Refused(f"{text} is not a whole link to a Slack channel or message. Use Slack's Copy link.")
    return Link(channel, stamp.ts if stamp else None)


def read_stamp(text: str) -> Stamp | None:
    """A `ts` as a link spells it, or as it is left by a program that took it for a number."""
    if not (found := _TS.fullmatch(unwrapped(text))):
        return None
    digits = len(found["fraction"])
    if digits > 6 and not found["dot"]:
        return None
    certain = digits == 6 or (0 < digits < 6 and bool(found["dot"] or found["p"]))
    return Stamp(f"{Decimal(found['seconds'] + '.' + found['fraction']):.6f}", certain)
