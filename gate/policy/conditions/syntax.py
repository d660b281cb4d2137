"""Reads a condition into a tree. The CEL library gives none, and the checks need one, with positions."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from sayso.gate.errors import Refused

MAX_LENGTH = 2000
MAX_DEPTH = 20

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LEVELS = (("||",), ("&&",), (*COMPARISONS, "in"), ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops}
_WORDS = {"true": True, "false": False, "null": None}
_TOKEN = re.compile(
    r"""(?P<space>\s+|//[^\n]*)
    |(?P<text>[rR]?(?:"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3})|[rR](?:"[^"\n]*"|'[^'\n]*')
        |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    |(?P<number>0x[0-9a-fA-F]+|(?:[0-9]*\.)?[0-9]+(?:[eE][-+]?[0-9]+)?)
    |(?P<name>[A-Za-z_][A-Za-z0-9_]*)
    |(?P<sign>[=!]==|[=!<>]=|=[<>]|<>|&&|\|\||.)""",
    re.VERBOSE,
)
_THOUSANDS = re.compile(r"[0-9]{1,3}([,_][0-9]{3})+(?![0-9])")
_INSTEAD = {"=": "==", "===": "==", "is": "==", "!==": "!=", "<>": "!=", "≠": "!=", "=<": "<=", "≤": "<=", "=>": ">="}
_INSTEAD |= {"≥": ">=", "and": "&&", "&": "&&", "or": "||", "|": "||", "not": "!", "none": "null", "nil": "null"}
_INSTEAD |= {"true": "true", "false": "false", "null": "null", "in": "in"} | dict.fromkeys("“”‘’`", '"')


@dataclass(slots=True)
class Node:
    op: str  # an operator, or: literal, name, field, index, function, method, list, map
    at: int
    parts: tuple["Node", ...] = ()
    value: Any = None  # of a literal; or the name of a variable, field, function or method
    depth: int = 0


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


def refusal(at: int, problem: str, advice: str = "") -> Refused:
    return Refused(f"At character {at + 1} of the condition, {problem}. {advice}".strip())


def slip(at: int, word: str) -> Refused | None:
    """The refusal for a word that belongs to another language, if this is one."""
    if instead := _INSTEAD.get(word.lower()):
        if instead != word:
            return refusal(at, f"`{word}` is not CEL", f"Write `{instead}`.")
    return None


@lru_cache(maxsize=16)  # a new rule is compiled, and then compared with others
def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise refusal(MAX_LENGTH, f"it passes the limit of {MAX_LENGTH:,} characters", "Split it into several rules.")
    parser = _Parser(source)
    tree = parser.expression()
    if parser.next.kind != "end":
        raise parser.unexpected("an operator such as `==` or `&&`")
    return tree


def _too_deep(at: int) -> Refused:
    return refusal(at, f"it is nested more than {MAX_DEPTH} levels deep", "Split it into several rules.")


def _node(op: str, at: int, *parts: Node, value: Any = None) -> Node:
    if (depth := 1 + max((part.depth for part in parts), default=0)) > MAX_DEPTH:
        raise _too_deep(at)
    return Node(op, at, parts, value, depth)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        tokens = [_Token(found.lastgroup or "", found[0], found.start()) for found in _TOKEN.finditer(source)]
        self.rest = [_Token("end", "", len(source)), *(token for token in reversed(tokens) if token.kind != "space")]
        self.next = self.rest.pop()
        self.open = 0  # expressions that have begun and not ended
        self.lists = 0  # and lists

    def take(self) -> _Token:
        token, self.next = self.next, self.rest.pop()
        return token

    def skip(self, text: str) -> bool:
        return self.next.text == text and bool(self.take())

    def need(self, text: str) -> None:
        if not self.skip(text):
            raise self.unexpected(f"`{text}`")

    def unexpected(self, wanted: str) -> Refused:
        kind, text, at = self.next
        if kind == "end":
            return refusal(at, f"it ends where {wanted} should come")
        if text in ("'", '"'):
            return refusal(at, "a quote is never closed")
        if text in "$€£¥":
            return refusal(at, f"`{text}` is not part of a number", "Write the number alone, such as `100`.")
        if text.lower() == "not" and self.rest[-1].text == "in":
            return refusal(at, "`not in` is not CEL", "Write `!(a in b)`.")
        return slip(at, text) or refusal(at, f"`{text[:40]}` stands where {wanted} should come")

    def expression(self) -> Node:
        if self.open > MAX_DEPTH:
            raise _too_deep(self.next.at)
        self.open += 1
        node = self.binary(0)
        if self.next.text == "?":
            at, then = self.take().at, self.expression()
            self.need(":")
            node = _node("?", at, node, then, self.expression())
        self.open -= 1
        return node

    def binary(self, lowest: int) -> Node:
        left = self.unary()
        while (level := _PRECEDENCE.get(self.next.text, -1)) >= lowest:
            _, op, at = self.take()
            parts = [left, self.binary(level + 1)]
            while op in ("&&", "||") and self.skip(op):  # a long chain is one level
                parts.append(self.binary(level + 1))
            left = _node(op, at, *parts)
        return left

    def unary(self) -> Node:
        signs = []
        while self.next.text in ("!", "-"):
            signs.append(self.take())
        node = self.member()
        for _, sign, at in reversed(signs):
            if sign == "!":
                node = _node("!", at, node)
            elif node.op == "literal" and type(node.value) in (int, float):
                node = Node("literal", at, value=-node.value)
            else:
                node = _node("*", at, Node("literal", at, value=-1), node)
        return node

    def member(self) -> Node:
        node = self.primary()
        while self.next.text in (".", "["):
            _, sign, at = self.take()
            if sign == "[":
                node = _node("index", at, node, self.expression())
                self.need("]")
                continue
            if self.next.kind != "name":
                raise self.unexpected("a field's name")
            _, name, at = self.take()
            if self.skip("("):
                node = _node("method", at, node, *self.items(")"), value=name)
            else:
                node = _node("field", at, node, value=name)
        return node

    def primary(self) -> Node:
        kind, text, at = self.next
        if kind in ("text", "number"):
            self.take()
            return Node("literal", at, value=_text(text, at) if kind == "text" else self.number(text, at))
        if kind == "name" and not slip(at, text):
            self.take()
            if text in _WORDS:
                return Node("literal", at, value=_WORDS[text])
            return _node("function", at, *self.items(")"), value=text) if self.skip("(") else Node("name", at, (), text)
        if self.skip("["):
            self.lists += 1
            node = _node("list", at, *self.items("]"))
            self.lists -= 1
            return node
        if self.skip("{"):
            return _node("map", at, *self.items("}"))
        if not self.skip("("):
            raise self.unexpected("a value")
        node = self.expression()
        self.need(")")
        return node

    def items(self, closer: str) -> list[Node]:
        """What stands between commas. In a map, keys and values take turns."""
        items = []
        while not self.skip(closer):
            items.append(self.expression())
            if closer == "}":
                self.need(":")
                items.append(self.expression())
            if not self.skip(","):
                self.need(closer)
                break
        return items

    def number(self, text: str, at: int) -> int | float:
        if grouped := _THOUSANDS.match(self.source, at):
            # `[100,200]` is two numbers, but nobody who writes `[1,000]` means 1 and 0.
            if not self.lists or re.search("_|,0", grouped[0]):
                plain = re.sub("[,_]", "", grouped[0])
                raise refusal(at, f"the number `{grouped[0]}` has a separator", f"Write `{plain}`.")
        number = int(text) if text.isdigit() else int(text, 16) if text.startswith("0x") else float(text)
        if number > 1e308:
            raise refusal(at, "the number is too large")
        return number


def _text(quoted: str, at: int) -> str:
    if quoted[0] in "\"'" and "\\" not in quoted and quoted[1] != quoted[0]:
        return quoted[1:-1]
    import cel

    try:
        return str(cel.compile(quoted).execute())
    except ValueError:
        advice = 'Double the backslash, or write raw text such as `r"\\d+"`.'
        raise refusal(at, "the text has an escape that CEL does not know", advice) from None
