"""Checks what an ask brings beside its action: links, attachments and the names of its secret arguments."""

import ipaddress
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from sayso.gate.errors import Refused

MAX_LINKS = MAX_ATTACHMENTS = 10
MAX_ATTACHED_BYTES = 10 * 1024 * 1024
TOO_LARGE = f"The attachments are over {MAX_ATTACHED_BYTES // 2**20} MiB in all, which is the limit."

_LINKS_ROOM = 3000  # characters of JSON, since all the links must fit on the card
_LONGEST_LABEL = 60
_LONGEST_NAME = 100  # bytes
_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*\.?")
_KEPT_IN_A_URL = "%/?#:@!$&'()*+,;=[]"


def check(
    args: Mapping[str, Any], links: Mapping[str, str], attached: Mapping[str, str], secret: Sequence[str]
) -> None:
    """Raises `Refused`. No message quotes a value or a URL, which may be a secret."""
    if any(name not in args for name in secret):
        known = ", ".join(name[:40] for name in list(args)[:20]) or "none"
        raise Refused(f"`secret` has a name that is not one of the arguments, which are: {known}.")
    if len(links) > MAX_LINKS:
        raise Refused(f"A request can have {MAX_LINKS} links at most.")
    if len(json.dumps(clean_links(links))) > _LINKS_ROOM:
        raise Refused(f"The links are over {_LINKS_ROOM:,} characters in all, which is more than a card holds.")
    if len(attached) > MAX_ATTACHMENTS:
        raise Refused(f"A request can have {MAX_ATTACHMENTS} attachments at most.")
    if sum(map(len, attached.values())) > MAX_ATTACHED_BYTES or sum(map(_size, attached.values())) > MAX_ATTACHED_BYTES:
        raise Refused(TOO_LARGE)
    for name, text in attached.items():
        if not (name.strip() and name.isprintable() and _size(name) <= _LONGEST_NAME):
            raise Refused(f"An attachment needs a name on one line, of up to {_LONGEST_NAME} bytes, such as plan.txt.")
        if "\0" in text:
            raise _binary(name)


def clean_links(links: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Each URL in ASCII, and in a form that a browser can read in only one way."""
    if not all(0 < len(label.strip()) <= _LONGEST_LABEL and label.isprintable() for label in links):
        raise Refused(f"A link needs a label on one line, of up to {_LONGEST_LABEL} characters, such as PR.")
    return tuple((label.strip(), _clean_url(label, url.strip())) for label, url in links.items())


def _clean_url(label: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not url.isprintable() or len(url) > _LINKS_ROOM:
            raise ValueError
        host, port = _ascii_host(parts.hostname or ""), parts.port
    except ValueError:
        raise Refused(
            f"The link {label!r} must be an http(s) address of up to {_LINKS_ROOM:,} characters,"
            " as in https://example.com/pull/7."
        ) from None
    if "@" in parts.netloc:
        raise Refused(f"The link {label!r} has a user or a password before its host, which hides where it goes.")
    rest = url[len(f"{parts.scheme}://{parts.netloc}") :]
    return f"{parts.scheme}://{host}{'' if port is None else f':{port}'}{quote(rest, _KEPT_IN_A_URL)}"


def _ascii_host(host: str) -> str:
    """Letters from other scripts become Punycode, so that they cannot pass for the ones that they look like."""
    if ":" in host:
        return f"[{ipaddress.IPv6Address(int(ipaddress.IPv6Address(host)))}]"
    if not host.isascii():
        import idna

        host = idna.encode(host, uts46=True).decode()
    if not _HOST.fullmatch(host):
        raise ValueError
    return host


def as_texts(attachments: object) -> dict[str, str]:
    """What a Python caller passed, with the bytes of a text file decoded."""
    if not (isinstance(attachments, Mapping) and all(isinstance(each, str | bytes) for each in attachments.values())):
        raise Refused('`attachments` maps each name to its text, as in {"plan.txt": path.read_text()}.')
    if sum(map(len, attachments.values())) > MAX_ATTACHED_BYTES:
        raise Refused(TOO_LARGE)
    return {name: each if isinstance(each, str) else _decode(name, each) for name, each in attachments.items()}


def _decode(name: str, data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, -16 or -32, with or without a byte order mark
    except UnicodeDecodeError:
        raise _binary(name) from None
    # Some binary formats begin as UTF-16 does, and then decode without an error.
    if b"\0\0\0\0\0\0\0\0" in data:
        raise _binary(name)
    return text


def _binary(name: str) -> Refused:
    return Refused(
        f"The attachment {name!r} is not text in UTF-8 or UTF-16. If it is binary, attach a readable form of it,"
        " such as what `terraform show` prints."
    )


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
