"""Finds what people have always approved, and writes the narrow `allow` rule for each."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sayso.gate.commands.line import SimpleCommand
from sayso.gate.commands.patterns import CommandPattern
from sayso.gate.commands.runners import CHECKERS
from sayso.gate.errors import Refused
from sayso.gate.masking import MASK
from sayso.gate.policy.action import Action
from sayso.gate.policy.commands import parse
from sayso.gate.policy.lines import line
from sayso.gate.policy.policy import Policy, Ruling
from sayso.gate.policy.replay import Past
from sayso.gate.policy.rules import Rule
from sayso.gate.policy.seen_arguments import SeenArguments

_READ_ONLY = "read-only"
_MOST_GROUPS = 50_000
_LONGEST_COMMAND = 200
# These check or test code whatever their arguments. For any other, a new argument may be `--force` or `/`.
_CHECKS = re.compile(
    rf"(?:python3? -m (?:pytest|unittest|mypy)|{'|'.join(CHECKERS)}|ruff check"
    r"|(?:npm|pnpm|yarn) test|go (?:test|vet)|cargo (?:test|check|clippy))(?= |\Z)"
)
_PLAIN_NAME = re.compile(r"[\w./-]+", re.ASCII)
# A tool with one of these words in its name runs, writes or destroys whatever it is given. `ask` can mean anything.
_OPEN_ENDED = re.compile(
    r"(?<![a-z])(?:ask|run|\w*shell|(?:ba|z|s)?sh|terminal|cmd|command|exec(?:ute)?|eval|python|script|code|\w*sql\w*"
    r"|db|database|write|\w*edit|patch|replace|delete|drop|remove|rm|destroy|purge|truncate|kill)(?![a-z])"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Suggestion(NamedTuple):
    line: str
    approvals: int
    people: int
    first: datetime
    last: datetime
    note: str  # what the rule allows beyond what people saw


class _Scope(NamedTuple):
    client: str | None
    tool: str
    command: str | None = None


@dataclass(slots=True)
class _Evidence:
    first: datetime
    last: datetime
    approvals: int = 0
    people: set[str] = field(default_factory=set)
    arguments: SeenArguments = field(default_factory=SeenArguments)
    example: SimpleCommand | None = None


class Suggestions:
    """Give it requests, newest first."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._approved: dict[_Scope, _Evidence] = {}
        self._ruled_out: set[_Scope] = set()

    @property
    def is_full(self) -> bool:
        return len(self._approved) + len(self._ruled_out) >= _MOST_GROUPS

    def add(self, past: Past) -> None:
        action = past.action
        if action.is_question:
            return
        ruling = self._policy.judge(action)
        whole = _Scope(action.client and action.client.casefold(), action.tool.casefold())
        parts = {whole._replace(command=text): each for text, each in _patterns(action, ruling)}
        objected = past.answer == "no" or past.held
        # A rule for the whole tool would cover every command.
        if objected or action.likely_line or _OPEN_ENDED.search(_WORD_START.sub("_", action.tool).lower()):
            self._ruled_out.add(whole)
        if objected:
            # A no to `cd x && rm y` is not a no to `cd`.
            only_reads = len(parts) == 1 and not (action.likely_line and action.likely_line.hidden)
            self._ruled_out.update(each for each in parts if each.command != _READ_ONLY or only_reads)
        elif past.answer == "yes" and ruling.verdict == "ask" and not ruling.people_only:
            if action.line is None:
                self._count(whole, past).arguments.add(action.args)
            elif not action.line.hidden:
                for scope, command in parts.items():
                    self._count(scope, past).example = command

    def found(self, at_least: int) -> Iterator[Suggestion | None]:
        """The most approved first. None stands for one that no line can say safely."""
        for scope, evidence in sorted(self._approved.items(), key=lambda each: -each[1].approvals):
            if evidence.approvals >= at_least and scope not in self._ruled_out:
                yield _suggestion(scope, evidence)

    def _count(self, scope: _Scope, past: Past) -> _Evidence:
        at = past.request.created_at
        evidence = self._approved.setdefault(scope, _Evidence(first=at, last=at))
        evidence.first = at
        evidence.approvals += 1
        evidence.people.update(vote.by for vote in past.request.votes)
        return evidence


def _patterns(action: Action, ruling: Ruling) -> Iterator[tuple[str, SimpleCommand]]:
    """A pattern for each command in its line that no rule allows yet."""
    likely = action.likely_line.commands if action.likely_line else ()
    for command in ruling.uncovered or likely:
        if command.read_only:
            yield _READ_ONLY, command
        elif check := _CHECKS.match(exact := shlex.join(command.words)):
            yield f"{check[0]} *", command
        else:
            yield exact[: _LONGEST_COMMAND + 1], command


def _suggestion(scope: _Scope, evidence: _Evidence) -> Suggestion | None:
    client, tool, command = scope
    conditions = evidence.arguments.conditions()
    if conditions is None or not _PLAIN_NAME.fullmatch(tool):
        return None
    if client is None:  # a turn has no token, and the rule must not cover those who have one
        conditions.insert(0, 'client == ""')
    try:
        if command and evidence.example:
            pattern = CommandPattern(command)
            if len(command) > _LONGEST_COMMAND or MASK in command or not pattern.allows(evidence.example):
                return None
            command = pattern.text
        rule = Rule("allow", tool=tool, client=client, command=command, when=" && ".join(conditions) or None)
        # Callers wrote these words, so check that the line means this rule and no other.
        if not (words := line(rule)).isprintable() or parse(words).rule != rule:
            return None
    except Refused:
        return None
    note = _note(command, evidence.arguments.unbounded())
    return Suggestion(words, evidence.approvals, len(evidence.people), evidence.first, evidence.last, note)


def _note(command: str | None, unbounded: list[str]) -> str:
    if command == _READ_ONLY:
        return "This allows every command that only reads, of any file."
    if command:
        return f"This allows {'any arguments, and ' * command.endswith(' *')}any folder."
    names = ", ".join(json.dumps(name[:40]) for name in unbounded)
    return names and f"This allows any value of {names}."
