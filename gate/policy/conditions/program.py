"""Runs a condition in the CEL library, behind guards.

The library runs the logic, the macros and the searches in text. On its own it calls values of two types unequal, rounds
large integers, copies a whole map to read one field, and counts no work. So the arguments stay in Python, and the
program reaches them through guards: `args.n < 5 || args.ok` becomes `(guard(0, []) || guard(1, []))`. Any value but
true, false and text to search goes through the library as a handle, which is its place in `_Run.values`.
"""

import logging
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from sayso.gate.policy.conditions.facts import Facts, Problem, Undecided
from sayso.gate.policy.conditions.syntax import refusal
from sayso.gate.policy.conditions.values import BOOL

_PROBLEM_STEPS = 10


@dataclass(slots=True)
class Term:
    """A checked part of a condition. The library evaluates its `code`, or else a guard calls its `read`."""

    kind: str
    name: str  # for people
    at: int
    code: str = ""
    read: Callable[[Facts], Any] | None = None
    written: bool = False  # its value is in the rule, so `read` needs no facts
    steps: int = 1  # what `read` costs
    any_case: bool = False  # it is a name, whose letter case means nothing
    computed: bool = False  # whatever its kind turns out to be, it is not true or false


@dataclass(slots=True)
class Guard:
    action: Callable[..., Any]
    operands: tuple[Term, ...]
    gives_handle: bool
    steps: int
    name: str  # of what it works on


@dataclass(slots=True)
class _Run:
    """One evaluation of one program."""

    facts: Facts
    guards: list[Guard]
    values: list[Any]
    problems: list[str]

    def keep(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1


_run: ContextVar[_Run] = ContextVar("run")


def _guard(number: int, given: list[Any]) -> Any:
    run = _run.get()
    guard, facts = run.guards[number], run.facts
    try:
        facts.spend(guard.steps, guard.name)
        operands = []
        for term in guard.operands:
            if term.read:
                operands.append(term.read(facts))
            else:
                value = given.pop(0)
                operands.append(value if term.kind == BOOL else _look_up(run, value))
        result = guard.action(facts, *operands)
    except Problem as problem:
        # `||` and `&&` may drop an error. The number tells which one the library gave back in the end.
        facts.steps_left -= _PROBLEM_STEPS
        run.problems.append(str(problem))
        raise Problem(f"problem {len(run.problems) - 1}") from None
    return run.keep(result) if guard.gives_handle else result


def handles_for(items: Iterable[Any]) -> list[int]:
    """For a guard that gives the library something to loop over."""
    kept = _run.get().values
    first = len(kept)
    kept.extend(items)
    return list(range(first, len(kept)))


def _look_up(run: _Run, handle: int | list[int]) -> Any:
    return run.values[handle] if isinstance(handle, int) else [run.values[item] for item in handle]


@cache
def _context() -> Any:
    import cel

    logging.getLogger("cel").setLevel(logging.ERROR)  # it warns of each `Problem`
    return cel.Context(functions={"guard": _guard})


def _compiled(code: str) -> Callable[[], object]:
    if code == "guard(0, [])":  # a single comparison does not need the library, which takes 0.25 s to load
        return lambda: _guard(0, [])
    import cel

    try:
        program = cel.compile(code)
    except ValueError:
        raise refusal(0, "it is nested too deeply", "Split it into several rules.") from None
    return lambda: program.execute(_context())


class Program:
    """CEL code, and the guards that it calls."""

    def __init__(self, code: str, guards: list[Guard]) -> None:
        self._guards, self._execute = guards, _compiled(code)

    def run(self, facts: Facts) -> bool | Undecided:
        if facts.steps_left <= 0:
            return Undecided("checking the rules takes more work than one request is given")
        # Half is held back, so that one costly condition does not leave all the later ones undecided.
        facts.steps_left -= (held := facts.steps_left // 2)
        token = _run.set(run := _Run(facts, self._guards, [], []))
        try:
            return bool(self._execute())
        except Problem:
            return Undecided(run.problems[-1])
        except Exception as error:  # its text may hold a value, so it is never shown
            ours = re.search(r"Problem: problem (\d+)", str(error)) if run.problems else None
            return Undecided(run.problems[int(ours[1])] if ours else "the condition cannot read these arguments")
        finally:
            _run.reset(token)
            facts.steps_left += held
