"""Compares two texts line by line, in time that grows no faster than they do, and draws lines behind a gutter.

A line's marker is left of the bar, and a caller's text is right of it. So that text cannot forge a marker.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from sayso.bot.slack.messages.markup import reveal

Line = tuple[str, str]  # its marker, and its text

_DEPTH = 4
_AROUND = 3  # unchanged lines beside a change
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BLANKS = re.compile(r" +|\t+")


def diff(old: str, new: str, shown_old: str, shown_new: str) -> list[Line]:
    """The real texts are compared and the masked ones shown, so that a change to a secret is still marked."""
    texts: Iterable[str] = old, new, shown_old, shown_new
    if all_crlf(old, new):
        texts = (text.replace("\r\n", "\n") for text in texts)
    a, b, shown_a, shown_b = map(_LINE.findall, texts)
    if (len(a), len(b)) != (len(shown_a), len(shown_b)):  # one mask stands for several lines
        a, b = _unlike(shown_a, a, "-"), _unlike(shown_b, b, "+")
    if a and b and old.endswith("\n") != new.endswith("\n"):
        unended = shown_b if old.endswith("\n") else shown_a
        unended[-1] += "\n\n"  # see `drawn`
    elif a and b and not old.endswith("\n"):
        a[-1], b[-1] = a[-1] + "\n", b[-1] + "\n"
    lines: list[Line] = []
    i = j = 0
    for x, y in (*_matches(a, b, 0, 0, _DEPTH), (len(a), len(b))):
        lines += [("-", text) for text in shown_a[i:x]] + [("+", text) for text in shown_b[j:y]]
        lines += [(" ", text) for text in shown_b[y : y + 1]]
        i, j = x + 1, y + 1
    return lines


def all_crlf(old: str, new: str) -> bool:
    """Whether every line break is CRLF. A diff's label then says so once, in place of a mark on each line."""
    both = f"{old} {new}"
    return 0 < both.count("\n") == both.count("\r\n")


def _unlike(shown: list[str], real: list[str], side: str) -> list[str]:
    """Lines to compare. One that has been masked matches nothing."""
    unmasked = set(real)
    return [line if line in unmasked else f"\n{side}{line}" for line in shown]


def _matches(a: list[str], b: list[str], i: int, j: int, depth: int) -> Iterator[tuple[int, int]]:
    """Patience diff: equal ends, and then the lines that each side has once. `difflib` can take minutes."""
    most = min(len(a), len(b))
    head = next((n for n in range(most) if a[n] != b[n]), most)
    tail = next((n for n in range(most - head) if a[-1 - n] != b[-1 - n]), most - head)
    yield from ((i + n, j + n) for n in range(head))
    a, b, i, j = a[head : len(a) - tail], b[head : len(b) - tail], i + head, j + head
    if a and b and depth and (anchors := _anchors(a, b)):
        x0 = y0 = 0
        for x, y in (*anchors, (len(a), len(b))):
            if x > x0 and y > y0:
                yield from _matches(a[x0:x], b[y0:y], i + x0, j + y0, depth - 1)
            if x < len(a):
                yield i + x, j + y
            x0, y0 = x + 1, y + 1
    yield from ((i + len(a) + n, j + len(b) + n) for n in range(tail))


def _anchors(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """The longest run, in the same order on both sides, of the lines that each has once."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: y for y, line in enumerate(b) if in_b[line] == in_a[line] == 1}
    ends: list[int] = []
    earlier: dict[int, tuple[int, int | None]] = {}
    for x, line in enumerate(a):
        if (y := place.get(line)) is not None:
            length = bisect_left(ends, y)
            earlier[y] = x, ends[length - 1] if length else None
            ends[length : length + 1] = [y]
    run, last = [], ends[-1] if ends else None
    while last is not None:
        run.append((earlier[last][0], last))
        last = earlier[last][1]
    return run[::-1]


def drawn(lines: Iterable[Line], *, fold: bool = False) -> list[str]:
    """`fold` leaves out the unchanged lines that are far from any change."""
    runs = [(changed, list(run)) for changed, run in groupby(lines, key=lambda line: line[0] in "+-")]
    rows: list[str] = []
    for number, (changed, run) in enumerate(runs):
        blanks_differ = _differ_only_in_blanks(run) if changed else set()
        before, after = _AROUND * (number > 0), _AROUND * (number < len(runs) - 1)
        hidden = len(run) - before - after if fold and not changed else 0
        for place, (marker, text) in enumerate(run):
            if hidden > 1 and before <= place < before + hidden:
                rows += [f"    ⋯ {hidden:,} unchanged lines"] * (place == before)
                continue
            line = visible(text.rstrip("\n"), ends=changed, every_blank=_squeezed(text) in blanks_differ)
            rows.append(f"  {marker} │ {line}" + "⟨no line break⟩" * text.endswith("\n\n"))
    return rows


def visible(line: str, *, ends: bool = True, every_blank: bool = False) -> str:
    """With what cannot be seen spelled out. So is the bar, or a long line that wraps could look like two."""
    line = reveal(line).replace("│", "⟨U+2502⟩")
    body = line.rstrip(" \t") if ends else line
    end = _BLANKS.sub(_spelled, line[len(body) :])
    if every_blank:
        body = _BLANKS.sub(lambda run: " " if run[0] == " " and run.start() else _spelled(run), body)
    return body + end


def _spelled(run: re.Match[str]) -> str:
    name, count = "space" if run[0][0] == " " else "tab", len(run[0])
    return f"⟨{name}⟩" if count == 1 else f"⟨{count} {name}s⟩"


def _differ_only_in_blanks(change: list[Line]) -> set[str]:
    removed, added = ({_squeezed(text) for marker, text in change if marker == side} for side in "-+")
    return removed & added


def _squeezed(text: str) -> str:
    return "".join(text.split())
