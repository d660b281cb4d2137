"""The one parser behind `/sayso`, `sayso admin`, `POST /v1/admin` and files of rules."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from sayso.gate.clock import parse_duration
from sayso.gate.errors import Refused
from sayso.gate.policy.action import condition_of, pattern_of
from sayso.gate.policy.conditions import Condition, Undecided
from sayso.gate.policy.rules import DEFAULTS, VERDICTS, Rule, RuleName
from sayso.gate.policy.typed import Typed, split, stray_scope

_LONGEST_PATTERN = 200  # as long as a tool's name
_LONGEST_REASON = 500
_MOST_PEOPLE = 50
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
    "grants": "30m",
    "channel": "#approvals client:ci",
}
_NAMES = (*VERDICTS, *DEFAULTS)
_PERSONAL = ("pending", "away", "back")
_SCOPES = ("tool:", "client:", "command:")
_SWITCH = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}
_FILLERS = ("to", "after", "and", "in", "for", "from", "=")
_ID = re.compile(r"@?([UWS][A-Z0-9]{2,})")
_CLIENT = re.compile(r"[\w.@-]{1,64}")
_READ_ONLY = re.compile(r"\A\s*read[ _]?only\s*\Z", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9.]+")
_TEN_YEARS_S = 3650 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Command:
    """`rule.channel`, `rule.to` and `rule.people` are names as typed, yet to be looked up."""

    verb: Literal["help", "rules", "set", "unset"]
    rule: Rule = DEFAULTS["timeout"]


def parse(text: str, *, from_slack: bool = False) -> Command:
    """Raises `Refused`. Only text `from_slack` has escapes and links to undo between its quotes."""
    typed = split(text, from_slack=from_slack)
    words = typed.words
    if words and words[0].lower() == "/sayso":
        del words[0]
    verb = words[0].lower() if words else "help"
    if verb == "help":
        return Command("help")
    if verb in VERDICTS:
        return Command("set", _rule(typed))
    del words[0]
    if verb == "set":
        return Command("set", _rule(typed))
    if verb == "unset":
        return Command("unset", _rule_to_unset(typed))
    if verb in _PERSONAL:
        raise Refused(f"`{verb}` is about one person, so type it in Slack: `/sayso {verb}`.")
    if verb != "rules":
        nearest = _nearest(
            verb, ["set", "unset", "rules", "help", *_PERSONAL, *VERDICTS, *(f"set {name}" for name in DEFAULTS)]
        )
        raise Refused(f"There is no command {verb[:40]!r}.{nearest} Try `help`.")
    scope = _scoped("timeout", typed)
    if scope.is_conditional or typed.because is not None or _without_fillers(words):
        raise Refused("`rules` takes only a #channel, a tool:NAME and a client:NAME.")
    return Command("rules", scope)


def _rule(typed: Typed) -> Rule:
    name = _take_name(typed.words)
    to = _take_destination(typed.words) if name == "channel" else None
    rule, words = replace(_scoped(name, typed), to=to), _without_fillers(typed.words)
    if name in VERDICTS:
        return _verdict(rule, words, typed.because)
    if typed.because is not None:
        raise Refused("`because` goes only with `allow`, `ask` and `deny`.")
    try:
        return _with_value(rule, words)
    except Refused as error:
        raise Refused(f"{error} Example: `set {name} {EXAMPLES[name]}`.") from None


def _rule_to_unset(typed: Typed) -> Rule:
    """A rule's name and scope, or a whole line as `rules` shows it."""
    words = typed.words
    if words[:1] == ["•"]:
        del words[0]
    first = words[0].lower() if words else ""
    if first == "set":
        del words[0]
    if first == "set" or first in VERDICTS:
        rule = _rule(typed)
        return Rule(rule.name, rule.channel, rule.tool, rule.client, rule.command, rule.when)
    name = _take_name(words)
    rule = _scoped(name, typed)
    if _without_fillers(words):
        raise Refused(f"`unset` takes no value. Example: `unset {name} #ops`.")
    return rule


def _take_name(words: list[str]) -> RuleName:
    start = next((at for at, word in enumerate(words) if not word.lower().startswith(("#", *_SCOPES))), 0)
    if words and "=" in words[start]:
        words[start : start + 1] = filter(None, words[start].split("=", 1))
    for end in (start + 2, start + 1):
        typed = "-".join(words[start:end]).lower().replace("_", "-").removesuffix(":")
        for name in _NAMES:
            if name == typed:
                del words[start:end]
                return name
    problem = f"There is no rule {typed[:40]!r}.{_nearest(typed, _NAMES)}" if typed else "Name a rule."
    raise Refused(f"{problem} The rules are {', '.join(_NAMES)}. Example: `set timeout 30m`.")


def _take_destination(words: list[str]) -> str | None:
    """In `set channel`, the channel after `to`, or else the first. Another is the rule's scope."""
    lower = [word.lower() for word in words]
    free = [at for at, word in enumerate(lower) if word not in _FILLERS and not word.startswith(_SCOPES)]
    before = {at: lower[at - 1] if at else "" for at in free}
    at = next((at for at in free if before[at] == "to"), free[0] if free else None)
    if at is None or before[at] in ("in", "for", "from") or not re.fullmatch(r"#?[^#@:]+", words[at]):
        return None
    if _ID.fullmatch(words[at]):
        return None
    if lower[at] in ("off", "never"):
        raise Refused("`unset channel` removes such a rule, so that cards go where they are asked.")
    return "#" + words.pop(at).removeprefix("#")


def _scoped(name: RuleName, typed: Typed) -> Rule:
    """Takes the scopes out of the words."""
    channel, tool, client = (_take(typed.words, prefix) for prefix in ("#", "tool:", "client:"))
    if tool and len(tool := tool.casefold()) > _LONGEST_PATTERN:
        raise Refused(f"A tool pattern is at most {_LONGEST_PATTERN} characters long.")
    if client and not _CLIENT.fullmatch(client):
        raise Refused('`client:` takes the exact name of one token. For several, use `when client in ["a", "b"]`.')
    for word in typed.words:
        if found := re.match(r"[a-z]+:", word.lower()):
            scopes = f"The scopes are #channel, {', '.join(_SCOPES)} and `when`."
            raise Refused(f"There is no scope `{found[0][:40]}`.{_nearest(found[0], _SCOPES)} {scopes}")
        if word.lower() in ("if", "where", "unless"):
            raise Refused(f"A condition starts with `when`, not `{word}`, as in `when args.amount < 100`.")
    return Rule(
        name,
        channel=channel and f"#{channel}",
        tool=tool,
        client=client and client.casefold(),
        command=None if typed.command is None else pattern_of(_READ_ONLY.sub("read-only", typed.command)).text,
        when=None if typed.when is None else _checked(typed.when),
    )


def _take(words: list[str], prefix: str) -> str | None:
    found = [word for word in words if word.lower().startswith(prefix)]
    if len(found) > 1 or (found and len(found[0]) == len(prefix)):
        raise Refused(f"Give one name after `{prefix}`. A rule has one of each scope at most.")
    if not found:
        return None
    words.remove(found[0])
    return found[0][len(prefix) :]


def _checked(condition: str) -> str:
    if not condition:
        raise Refused("`when` needs a condition, as in `when args.amount < 100`.")
    if isinstance(condition_of(condition), Undecided):  # a good one is now compiled, so no ask waits for that
        if stray := stray_scope(condition):
            raise Refused(f"`when` and its condition come last. Put `{stray}` before them.")
        Condition(condition)  # raises, with the position
    return condition


def _verdict(rule: Rule, words: list[str], because: str | None) -> Rule:
    if words:
        raise Refused(f"`{rule.name}` does not take {words[0][:40]!r}. {_advice(rule, words)}")
    if rule.name == "allow" and not (rule.tool or rule.command):
        raise Refused("`allow` needs a `tool:` or a `command:`, as in `allow tool:search_*`.")
    if not any(rule.key[1:]):
        raise Refused(f"`{rule.name}` needs a scope. For every tool, write `{rule.name} tool:*`.")
    if because and len(because) > _LONGEST_REASON:
        raise Refused(f"A reason is at most {_LONGEST_REASON} characters long.")
    return replace(rule, because=because or None)


def _advice(rule: Rule, words: list[str]) -> str:
    """For words that a verdict has no place for."""
    if words[0].startswith(("args.", "args[")):
        return "Put `when` before a condition."
    if "@" in words[0] or _ID.fullmatch(words[0]):
        return 'For one person\'s requests, add `when requester == "THEIR-ID"`. `set approvers` says who may answer.'
    if words[0].lower() == "read-only":
        return "Write `command:read-only`."
    if rule.command:
        return 'Put a command pattern of several words in quotes, as in `command:"git push *"`.'
    if rule.tool:
        return "A rule has one tool pattern, with no spaces, and a reason comes after `because`."
    return 'Name a tool as in `tool:refund`, or a shell command as in `command:"git push *"`.'


def _with_value(rule: Rule, words: list[str]) -> Rule:
    value = " ".join(words).lower()
    if rule.name == "channel":
        if words or not rule.to:
            raise Refused("`channel` needs the #channel that cards go to. A second one is where they were asked.")
        return rule
    if not value:
        raise Refused(f"`{rule.name}` needs a value.")
    if rule.name not in ("approvers", "escalate") and any("@" in word or _is_id(word) for word in words):
        raise Refused(f"`{rule.name}` takes no people. `approvers` and `escalate` do.")
    match rule.name:
        case "approvers":
            return replace(rule, people=_people(words))
        case "quorum":
            if not (re.fullmatch("[0-9]{1,2}", value) and 1 <= int(value) <= _MOST_PEOPLE):
                raise Refused(f"A quorum is a number from 1 to {_MOST_PEOPLE}.")
            return replace(rule, count=int(value))
        case "self-approval" | "auto-approve":
            if value not in _SWITCH:
                raise Refused(f"`{rule.name}` is `on` or `off`.")
            return replace(rule, on=_SWITCH[value])
        case "retention" if any(rule.key[1:]):
            raise Refused("`retention` holds for the whole workspace.")
        case _ if value in ("never", "off"):
            return rule
        case "retention":
            if (seconds := parse_duration(value, longest_s=_TEN_YEARS_S)) < 24 * 3600:
                raise Refused("A retention is at least 1 day.")
            return replace(rule, seconds=seconds)
        case "escalate":
            return _escalation(rule, words)
        case _ if value in _SWITCH:
            raise Refused(f"`{rule.name}` is a length of time, or `{'never' if 'timeout' in rule.name else 'off'}`.")
        case _ if re.fullmatch(r"[0-9].*[a-z] [a-z]\S*", value):
            last = words[-1][:40]
            raise Refused(f"{value[:80]!r} is not a length of time. For a scope, write `#{last}` or `tool:{last}`.")
        case _:
            return replace(rule, seconds=parse_duration(value))


def _escalation(rule: Rule, words: list[str]) -> Rule:
    """The time is each word that starts with a digit, and the unit after a bare number. The rest are people."""
    time: list[str] = []
    people: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        is_time = word[0].isdigit() or (_NUMBER.fullmatch(before) and not _is_id(word))
        (time if is_time and "@" not in word else people).append(word)
    if not time:
        raise Refused("`escalate` needs a time, after which these people may answer too.")
    seconds = parse_duration(" ".join(time))
    if not people:
        raise Refused("`escalate` needs the people or groups who may answer after that time.")
    return replace(rule, seconds=seconds, people=_people(people))


def _people(words: list[str]) -> tuple[str, ...]:
    if len(words) > _MOST_PEOPLE:
        raise Refused(f"Name from 1 to {_MOST_PEOPLE} people or groups.")
    if everyone := {"@here", "@channel", "@everyone"}.intersection(map(str.lower, words)):
        raise Refused(f"`{min(everyone)}` is not a group of people. Name people or a user group.")
    if words[0].isdigit() and words[1:2] == ["of"]:
        raise Refused("Name only the people here. `set quorum` says how many must approve.")
    return tuple(found[1] if (found := _ID.fullmatch(word)) else word for word in words)


def _is_id(word: str) -> bool:
    """`SECONDS` and `WEEKS` have the shape of an id too."""
    return bool(_ID.fullmatch(word)) and not word.startswith(("SEC", "WEEK", "WK"))


def _without_fillers(words: list[str]) -> list[str]:
    return [word for word in words if word.lower() not in _FILLERS]


def _nearest(typed: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean `{word}`?" for word in difflib.get_close_matches(typed[:40], list(known), n=1))
