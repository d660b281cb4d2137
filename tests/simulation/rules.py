"""The rules that the admin may set, and what each means. The meanings are written out here, apart from Sayso's own."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from operator import lt
from typing import NamedTuple

GRANT_S = 3600
BAND = 100_000  # of replicas. An edit into a higher band comes under a stricter rule


class Line(NamedTuple):
    programs: frozenset  # all that it is seen to run
    hidden: bool = False  # it may do more than that


LINES = {
    text: Line(frozenset(programs.split(", ")), hidden)
    for text, programs, hidden in (
        ("git status", "git status", False),
        ("ls -l | wc -l", "ls, wc", False),
        ("pytest -q", "pytest", False),
        ("pytest -x tests/api", "pytest", False),
        ("git status && pytest -q", "git status, pytest", False),
        ("git push origin main", "git push", False),
        ("pytest -q && git push origin main", "pytest, git push", False),
        ("rm -r build", "rm", False),
        ("ls; rm -r build", "ls, rm", False),
        ("sudo rm -r build", "rm", True),
        ("pytest $(ls tests)", "pytest, ls", True),
        ("ls > listing", "ls", True),
    )
}
READ_ONLY = {"git status", "ls", "wc"}
EVERY_PROGRAM = frozenset().union(*(line.programs for line in LINES.values()))
AMOUNTS = (20, 20, 99.5, 100, 300, 300, 300, 800, 5000, "50", None)  # None leaves it out


@dataclass(frozen=True)
class Rule:
    name: str  # allow, ask, deny or grants
    scope: str  # as it is typed
    tool: str = "*"
    client: str | None = None
    channel: str | None = None
    programs: set | None = None
    when: Callable = lambda args: True  # None if it cannot be evaluated
    seconds: float = 0

    __hash__ = object.__hash__

    def holds(self, ask):
        here = self.client in (None, ask.client) and self.channel in (None, ask.channel)
        runs_it = self.programs is None or bool(self.programs & programs_in(ask))
        return here and runs_it and fnmatch(ask.tool, self.tool) and self.when(ask.args)


def _number(name, compare):
    return lambda args: compare(args[name]) if isinstance(args.get(name), int | float) else None


_amount, _replicas = partial(_number, "amount"), partial(_number, "replicas")


RULES = (
    Rule("allow", "tool:refund when args.amount < 100", "refund", when=_amount(lambda amount: amount < 100)),
    Rule("allow", "tool:refund client:ci", "refund", "ci"),
    Rule("allow", "tool:re* <#COPS>", "re*", channel="COPS"),
    Rule("allow", "tool:deploy", "deploy"),
    Rule("allow", "command:read-only", programs=READ_ONLY),
    Rule("allow", 'command:"pytest *"', programs={"pytest"}),
    Rule("allow", "tool:shell client:cron", "shell", "cron"),
    Rule("allow", "tool:question", "question"),
    Rule("ask", "tool:refund when args.amount > 500", "refund", when=_amount(lambda amount: amount > 500)),
    Rule("ask", 'command:"git push *"', programs={"git push"}),
    Rule("deny", "tool:refund when args.amount > 1000", "refund", when=_amount(lambda amount: amount > 1000)),
    Rule("deny", 'tool:deploy when args.target.endsWith("7")', "deploy", when=lambda args: args["target"][-1] == "7"),
    Rule("deny", "client:cron <#CDEPLOYS>", client="cron", channel="CDEPLOYS"),
    Rule("deny", 'command:"rm *"', programs={"rm"}),
    Rule("grants", "tool:refund", "refund", seconds=45),
    Rule("grants", "tool:restock", "restock"),
)
# A request starts with no replicas, so only an edit brings it under these.
EDIT_RULES = tuple(
    Rule(name, f"tool:{tool} when args.replicas > {band * BAND}", tool, when=_replicas(partial(lt, band * BAND)))
    for tool in ("deploy", "restock")
    for band, name in enumerate(("allow", "ask", "deny"), 1)
)


def programs_in(ask):
    return LINES[ask.args["command"]].programs if ask.tool == "shell" else frozenset()


def denies(rules, ask):
    return any(rule.name == "deny" and rule.holds(ask) for rule in rules)


def needs_a_person(rules, ask):
    """Whether no `allow` and no grant may approve it."""
    stricter = any(rule.name in ("ask", "deny") and rule.holds(ask) is not False for rule in rules)
    hidden = ask.tool == "shell" and LINES[ask.args["command"]].hidden
    return stricter or hidden or ask.names_people or ask.question is not None


def allows(rules, ask, granted=frozenset()):
    """`granted` are the programs that need no rule."""
    allowing = [rule for rule in rules if rule.name == "allow" and rule.holds(ask)]
    left = programs_in(ask).difference(granted, *(rule.programs or EVERY_PROGRAM for rule in allowing))
    return bool(allowing or granted) and not left and not needs_a_person(rules, ask)


def longest_grant_s(rules, ask):
    return next((rule.seconds for rule in rules if rule.name == "grants" and rule.holds(ask)), GRANT_S)
