"""Hides the arguments that an asker declared `secret`, and their values wherever else they appear.

A request's text is scrubbed before it is stored. Its arguments stay whole, so every view gets them from `shown_args`.
"""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from sayso.gate.asking import MAX_TEXT
from sayso.gate.errors import Refused
from sayso.gate.masking.values import MASK
from sayso.gate.request import Request, Vote

_SHORT = 4  # a shorter value is hidden only where it stands alone, or it would eat parts of ordinary words
_SHORTEST_LINE = 12
_MOST_FORMS = 2000


class Secrets:
    def __init__(self, forms: Iterable[str]) -> None:
        self.forms = sorted(forms, key=len, reverse=True)

    @classmethod
    def of(cls, args: Mapping[str, Any], names: Sequence[str]) -> Self:
        forms: set[str] = set()
        for value in _values([args.get(name) for name in names]):
            forms.update(_forms(value))
            if len(forms) > _MOST_FORMS:
                raise Refused("The secret arguments hold too many values or lines. Pass a reference to them instead.")
        return cls(forms - {""})

    def hide(self, text: str) -> str:
        if not (found := [form for form in self.forms if form in text]):
            return text
        # A mask matches too, so that hiding twice changes nothing.
        return re.sub("|".join(map(_pattern, sorted([*found, MASK], key=len, reverse=True))), MASK, text)

    def hide_in_cut(self, text: str) -> str:
        """For text that may have been cut to its limit, in the middle of a secret."""
        hidden = self.hide(text)
        if len(text) < MAX_TEXT:
            return hidden
        starts = (form[:n] for form in self.forms for n in range(min(len(form), MAX_TEXT), _SHORT - 1, -1))
        start = max(filter(hidden.endswith, starts), key=len, default="")
        return hidden.removesuffix(start) + MASK if start else hidden

    def hide_in(self, value: Any) -> Any:
        if isinstance(value, dict):
            hidden: dict[str, Any] = {}
            for key, item in value.items():
                key = self.hide(key)
                while key in hidden:  # or one value would drop out of sight
                    key += "'"
                hidden[key] = self.hide_in(item)
            return hidden
        if isinstance(value, list):
            return [self.hide_in(item) for item in value]
        if isinstance(value, str):
            return self.hide(value)
        return MASK if type(value) in (int, float) and self.hide(str(value)) != str(value) else value


def without_secrets(args: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    if not names:
        return args
    secrets = Secrets.of(args, names)
    return {name: MASK if name in names else secrets.hide_in(value) for name, value in args.items()}


def scrubbed(request: Request) -> Request:
    """The request with no secret in any text that a view may show. Its arguments are left as they are."""
    secrets = Secrets.of(request.args, request.secret)

    def vote(each: Vote) -> Vote:
        return replace(each, note=each.note and secrets.hide(each.note))

    texts = {name: getattr(request, name) for name in ("summary", "question", "reason", "detail")}
    lists = {name: getattr(request, name) for name in ("why_asked", "rules_in_force", "decided_by_rules")}
    # A grant must say what it covers, so there is none for a program that cannot be named.
    nameless = any(secrets.hide(each) != each for each in request.programs or ())
    return replace(
        request,
        **{name: text and secrets.hide_in_cut(text) for name, text in texts.items()},
        **{name: tuple(map(secrets.hide, each)) for name, each in lists.items()},
        programs=() if nameless else request.programs,
        links=tuple((secrets.hide(label), secrets.hide(url)) for label, url in request.links),
        metadata=tuple((secrets.hide(name), secrets.hide(value)) for name, value in request.metadata),
        files=tuple(replace(each, name=secrets.hide(each.name)) if each.digest else each for each in request.files),
        votes=tuple(map(vote, request.votes)),
    )


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _forms(value: str) -> Iterator[str]:
    """How the value reads once a program has put it in JSON, a URL, a shell line or an indented block."""
    value = value.strip()
    yield from (value, value.replace("\r\n", "\n"), repr(value)[1:-1])
    yield from (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
    yield from (quote(value), quote(value, safe=""), quote_plus(value), quote(value, safe="%/?#:@!$&'()*+,;=[]"))
    if "'" in value:
        yield from (shlex.quote(value)[1:-1], value.replace("'", r"'\''"))
    yield from (line for each in value.splitlines() if len(line := each.strip()) >= _SHORTEST_LINE)


def _pattern(form: str) -> str:
    return re.escape(form) if len(form) >= _SHORT else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
