"""A measured figure, its target, and its line in the report."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

HISTORY_SLOWDOWN = 0.2  # how much worse a figure may be with closed requests stored


@dataclass(frozen=True)
class Figure:
    """With a `reference`, the target is a multiple of that figure. Without, it is in this figure's unit."""

    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    reference: "Figure | None" = None
    unfinished: bool = False  # measuring stopped early, so the true value is higher and the target is not met
    note: str = ""

    @property
    def judged(self) -> float:
        return self.value / self.reference.value if self.reference else self.value

    @property
    def met(self) -> bool | None:
        if self.unfinished:
            return False
        if self.at_least is not None:
            return self.judged >= self.at_least
        return None if self.at_most is None else self.judged <= self.at_most

    def holds_up(self, empty: "Figure") -> bool:
        """Whether it is nearly as good as on an empty database."""
        if self.at_least is not None:
            return self.value >= empty.value * (1 - HISTORY_SLOWDOWN)
        return self.value <= empty.value * (1 + HISTORY_SLOWDOWN)


def median_ms(seconds: Sequence[float]) -> float:
    return statistics.median(seconds) * 1000


def p99_ms(seconds: Sequence[float]) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[-1] * 1000


def line(figure: Figure, checks: dict[str, bool | None]) -> str:
    remarks = [text if met is None else f"{text}: {'met' if met else 'MISSED'}" for text, met in checks.items()]
    remarks += [figure.note] if figure.note else []
    value = f"{'>' if figure.unfinished else ''}{_number(figure.value)}"
    return f"  {figure.name:<50}{value:>9} {figure.unit:<11}{'; '.join(remarks)}".rstrip()


def checks_of(figure: Figure, empty: Figure | None, *, history: bool) -> dict[str, bool | None]:
    """Each comparison in words, and whether it meets its target if it has one."""
    checks: dict[str, bool | None] = {}
    if figure.reference:
        checks[f"{figure.judged:.2f}x {figure.reference.name}"] = None
    for sign, bound in ((">=", figure.at_least), ("<=", figure.at_most)):
        if bound is not None:
            checks[f"target {sign} {bound:g}{'x' if figure.reference else ''}"] = figure.met
    if empty and empty.value:
        checks[f"{figure.value / empty.value:.2f}x empty SQLite"] = None
    if empty and history and figure.met is not None:
        checks[f"within {HISTORY_SLOWDOWN:.0%}"] = figure.holds_up(empty)
    return checks


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
