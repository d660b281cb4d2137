"""Finds where each value stands in JSON with comments, so that a file can be edited and keep the rest of its text."""

import json
import re
from dataclasses import dataclass, field

import json5

_SKIPPED = re.compile(r"(?:[\s\ufeff]+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|[\w$.+-]+""")
_DEEPEST = 100

Edit = tuple[int, int, str]  # start, end, and the text to put there


@dataclass
class Node:
    start: int
    end: int
    kind: str  # `{`, `[`, or empty for anything else
    source: str = ""  # of a scalar
    key: "Node | None" = None  # if it is in an object
    children: list["Node"] = field(default_factory=list)

    @property
    def text(self) -> str | None:
        """Its value, if it is a string."""
        if self.source[:1] not in ("'", '"'):
            return None
        return str((json.loads if self.source[0] == '"' else json5.loads)(self.source))

    @property
    def name(self) -> str:
        if self.key is None:
            return ""
        return self.key.source if (text := self.key.text) is None else text

    @property
    def members(self) -> list["Node"]:
        return self.children if self.kind == "{" else []


def parse(text: str) -> Node:
    """Raises `ValueError`, which names the line."""

    def skip(at: int) -> int:
        found = _SKIPPED.match(text, at)
        return found.end() if found else at

    def fault(at: int, problem: str) -> ValueError:
        return ValueError(f"line {text.count(chr(10), 0, at) + 1} {problem}")

    def scalar(at: int) -> Node:
        if not (found := _SCALAR.match(text, at)):
            raise fault(at, "is not JSON")
        return Node(at, found.end(), "", found[0])

    def value(at: int, depth: int) -> Node:
        if not (closer := {"{": "}", "[": "]"}.get(text[at : at + 1])):
            return scalar(at)
        if depth > _DEEPEST:
            raise fault(at, f"is nested more than {_DEEPEST} levels deep")
        node, at = Node(at, at, text[at]), skip(at + 1)
        while not text.startswith(closer, at):
            key = scalar(at) if closer == "}" else None
            if key:
                if not text.startswith(":", at := skip(key.end)):
                    raise fault(at, "lacks a colon")
                at = skip(at + 1)
            node.children.append(child := value(at, depth + 1))
            child.key, at = key, skip(child.end)
            if text.startswith(",", at):
                at = skip(at + 1)
            elif not text.startswith(closer, at):
                raise fault(at, f"lacks a comma or a {closer}")
        node.end = at + 1
        return node

    top = value(skip(0), 0)
    if (rest := skip(top.end)) < len(text):
        raise fault(rest, "is not JSON")
    return top


def removal(text: str, parent: Node, first: Node, last: Node) -> Edit:
    """The edit that takes these children, and those between them, out of their parent, with one comma."""
    start = (first.key or first).start
    if first is parent.children[0] or parent.kind == "[":
        comma = re.compile(r"\s*, ?").match(text, last.end)
        return start, comma.end() if comma else last.end, ""
    before = parent.children[parent.children.index(first) - 1].end
    comma_at = _SKIPPED.match(text, before).end()  # type: ignore[union-attr]  # it matches empty text too
    between = text[comma_at + 1 : start]
    return comma_at, last.end, between if between.strip() else ""


def edited(text: str, edits: list[Edit]) -> str:
    parts, at = [], 0
    for start, end, new in sorted(edits):
        parts += [text[at:start], new]
        at = end
    return "".join([*parts, text[at:]])
