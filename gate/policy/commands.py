"""The one parser behind `/sayso`, `sayso admin` and `POST /v1/admin`."""

import difflib
import re
from dataclasses import dataclass
from typing import Literal
from xml.sax.saxutils import unescape

from msgspec.structs import replace

from sayso.gate.clock import parse_duration
from sayso.gate.errors import Refused
from sayso.gate.policy.rules import DEFAULTS, Rule, RuleName

MAX_LENGTH = 2000
_LONGEST_PATTERN = 200  # as long as a tool's name
EXAMPLES: dict[RuleName, str] = {
    "timeout": "30m",
    "meeting-timeout": "90s",
    "approvers": "@sre @alice",
    "quorum": "2",
    "self-approval": "off",
    "remind": "5m",
    "escalate": "10m @leads",
    "auto-approve": "on tool:read_*",
    "retention": "365 days",
}
_SWITCH = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}
_ID = re.compile(r"[UWS][A-Z0-9]{2,}")
_SLACK_MARKUP = re.compile(r"<(?:(#)|@|!subteam\^|mailto:)([^<>|]+)(?:\|[^<>]*)?>")
_LINKED = re.compile(r"<https?://[^<>|]*\|([^<>]*)>")  # Slack turns `db.drop` into a link
_QUOTES = re.compile(r"[`\"“”]|(?<!\w)['‘’]|['‘’](?!\w)")  # but not the one in o'brien@example.com
_TEN_YEARS_S = 3650 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Command:
    """`rule.channel` and `rule.people` are names as typed, yet to be looked up."""

    verb: Literal["help", "rules", "set", "unset"]
    rule: Rule = DEFAULTS["timeout"]


def parse(text: str) -> Command:
    if len(text) > MAX_LENGTH:
        raise Refused(f"That command is over {MAX_LENGTH:,} characters long.")
    text = _LINKED.sub(r"\1", _SLACK_MARKUP.sub(lambda match: f" {match[1] or ''}{match[2]} ", text))
    text = re.sub(r"(?i)\btool: ", "tool:", _QUOTES.sub("", unescape(text)))
    words = text.replace(",", " ").split()
    if not all(word.isprintable() for word in words):
        raise Refused("That command holds an invisible character. Type it again.")
    if words[:1] == ["/sayso"]:
        del words[0]
    verb = words.pop(0).lower() if words else "help"
    channel = _take(words, "#")
    tool = _take(words, "tool:")
    if tool and len(tool) > _LONGEST_PATTERN:
        raise Refused(f"A tool pattern is at most {_LONGEST_PATTERN} characters long.")
    scope = Rule("timeout", channel=channel and f"#{channel}", tool=tool and tool.casefold())
    if verb == "help":
        return Command("help")
    if verb not in ("rules", "set", "unset"):
        raise Refused(f"There is no command {verb!r}.{_nearest(verb, ['set', 'unset', 'rules', 'help'])} Try `help`.")
    if verb == "rules" and not words:
        return Command("rules", scope)
    if verb == "rules":
        raise Refused("`rules` takes only a #channel and a tool:NAME.")
    rule = replace(scope, name=_rule_name(words))
    if verb == "set":
        return Command("set", _with_value(rule, words))
    if words:
        raise Refused(f"`unset` takes no value. Example: `unset {rule.name} #ops`.")
    return Command("unset", rule)


def _take(words: list[str], prefix: str) -> str | None:
    found = [word for word in words if word.lower().startswith(prefix)]
    if len(found) > 1 or (found and len(found[0]) == len(prefix)):
        raise Refused(f"Give one name after `{prefix}`; a rule has one channel and one tool pattern at most.")
    if not found:
        return None
    words.remove(found[0])
    return found[0][len(prefix) :]


def _rule_name(words: list[str]) -> RuleName:
    for length in (2, 1):
        typed = "-".join(words[:length]).lower().replace("_", "-")
        for name in DEFAULTS:
            if name == typed:
                del words[:length]
                return name
    problem = f"There is no rule {typed!r}.{_nearest(typed, list(DEFAULTS))}" if typed else "Name a rule."
    raise Refused(f"{problem} The rules are {', '.join(DEFAULTS)}. Example: `set timeout 30m`.")


def _nearest(typed: str, known: list[str]) -> str:
    return "".join(f" Did you mean `{word}`?" for word in difflib.get_close_matches(typed[:40], known, n=1))


def _with_value(rule: Rule, words: list[str]) -> Rule:
    try:
        return _read_value(rule, [word for word in words if word.lower() not in ("to", "after", "and", "in", "for")])
    except Refused as error:
        raise Refused(f"{error} Example: `set {rule.name} {EXAMPLES[rule.name]}`.") from None


def _read_value(rule: Rule, words: list[str]) -> Rule:
    value = " ".join(words).lower()
    if not value:
        raise Refused(f"`{rule.name}` needs a value.")
    match rule.name:
        case "approvers":
            return replace(rule, people=_people(words))
        case "quorum":
            if not (value.isascii() and value.isdigit() and 1 <= int(value) <= 50):
                raise Refused("A quorum is a number from 1 to 50.")
            return replace(rule, count=int(value))
        case "self-approval" | "auto-approve":
            if value not in _SWITCH:
                raise Refused(f"`{rule.name}` is `on` or `off`.")
            return replace(rule, on=_SWITCH[value])
        case "retention" if rule.channel or rule.tool:
            raise Refused("`retention` holds for the whole workspace.")
        case _ if value in ("never", "off"):
            return rule
        case "retention":
            if (seconds := parse_duration(value, longest_s=_TEN_YEARS_S)) < 24 * 3600:
                raise Refused("A retention is at least 1 day.")
            return replace(rule, seconds=seconds)
        case "escalate":
            people = [word for word in words if "@" in word or _ID.fullmatch(word)]
            seconds = parse_duration(" ".join(word for word in words if word not in people))
            return replace(rule, seconds=seconds, people=_people(people))
        case _:
            return replace(rule, seconds=parse_duration(value))


def _people(words: list[str]) -> tuple[str, ...]:
    if not 1 <= len(words) <= 50:
        raise Refused("Name from 1 to 50 people or groups.")
    return tuple(words)
