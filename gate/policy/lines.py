"""Writes a rule as the line that would set it."""

import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from sayso.gate.clock import describe_duration
from sayso.gate.policy.rules import VERDICTS, Rule
from sayso.gate.request import Request

CITED_ID = re.compile(r"(?<!\S)([#@][A-Z0-9]+)(?![^\s;)])")  # or a word that only looks like one
_FREE_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"| when .*', re.DOTALL)


def line(rule: Rule, name: Callable[[str], str] = str) -> str:
    """`name` gives what to write for the id of a person, a group or a channel."""
    words = [
        rule.name if rule.name in VERDICTS else f"set {rule.name} {typed_value(rule, name)}",
        rule.tool and f"tool:{rule.tool}",
        rule.command and f"command:{rule.command if rule.command == 'read-only' else _quoted(rule.command)}",
        rule.client and f"client:{rule.client}",
        rule.channel and f"#{name(rule.channel)}",
        rule.because and f"because {_quoted(rule.because)}",
        rule.when and f"when {rule.when}",
    ]
    return " ".join(filter(None, words))


@lru_cache(maxsize=10_000)
def cite(rule: Rule, *, because: bool = True) -> str:
    """How a reason, a card and the audit trail name a rule."""
    return line(rule if because else replace(rule, because=None))


def cited_ids(request: Request) -> set[str]:
    """The channels and people that its rules can name, each with its `#` or `@`. No caller's word is among them."""
    rules = *request.rules_in_force, *request.decided_by_rules
    ids = {id for each in rules for id in CITED_ID.findall(_FREE_TEXT.sub("", each))}
    return ids | {f"#{id}" for id in (request.channel, request.asked_in) if id}


def with_names(text: str, names: Mapping[str, str]) -> str:
    """A sentence that cites rules, as a person outside Slack should read it."""
    return CITED_ID.sub(lambda id: id[0][0] + names.get(id[0][1:], id[0][1:]), text)


def typed_value(rule: Rule, name: Callable[[str], str] = str) -> str:
    """A setting's value, as it is typed."""
    people = " ".join(f"@{name(id)}" for id in rule.people)
    match rule.name:
        case "approvers":
            return people
        case "quorum":
            return str(rule.count)
        case "self-approval" | "auto-approve":
            return "on" if rule.on else "off"
        case "channel":
            return f"#{name(rule.to or '')}"
        case _ if rule.seconds is None:
            return "never" if rule.name.endswith("timeout") else "off"
        case _:
            return f"{describe_duration(rule.seconds)} {people}".rstrip()


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
