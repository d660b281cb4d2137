"""Checks the names and types in a condition's tree, and writes the `Program` for it."""

from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from sayso.gate.policy.conditions import values
from sayso.gate.policy.conditions.facts import Facts, Problem
from sayso.gate.policy.conditions.program import Guard, Program, Term, handles_for
from sayso.gate.policy.conditions.syntax import COMPARISONS, Node, refusal
from sayso.gate.policy.conditions.values import ANY, BOOL, DURATION, LIST, MAP, NULL, NUMBER, TEXT, TIME, TYPE

MAX_PATTERN_SIZE = 1000  # in RE2's instructions

_VARIABLES = {"args": MAP, "tool": TEXT, "client": TEXT, "requester": TEXT}
_ANY_CASE = ("tool", "client")  # as in `tool:` and `client:`, so that `DROP_TABLE` gets past no rule
_EDITS: dict[str, Callable[[bytes], bytes]] = {
    "lowerAscii": bytes.lower,
    "upperAscii": bytes.upper,
    "trim": bytes.strip,
}
_MACROS = ("all", "exists", "exists_one", "filter", "map")
_SEARCHES = {"contains": 8, "startsWith": 1, "endsWith": 1}  # how many times slower than a copy, at worst
_CONVERSIONS = {  # what each gives, and what it takes
    "int": (NUMBER, (NUMBER, TEXT)),
    "double": (NUMBER, (NUMBER, TEXT)),
    "string": (TEXT, (TEXT, NUMBER, BOOL)),
    "timestamp": (TIME, (TEXT,)),
    "duration": (DURATION, (TEXT,)),
}
_USAGE = {name: f"list.{name}(x, …)" for name in _MACROS}
_USAGE |= {name: f'text.{name}("…")' for name in (*_SEARCHES, "matches")}
_USAGE |= {name: f"{name}(args.name)" for name in (*_CONVERSIONS, "has", "size", "type")}
_USAGE |= {name: f"text.{name}()" for name in _EDITS}
_OTHER_NAMES = {"len": "size", "length": "size", "float": "double", "str": "string", "any": "exists"}
_OTHER_NAMES |= {"includes": "contains", "lower": "lowerAscii", "toLowerCase": "lowerAscii"}
_OTHER_NAMES |= {"upper": "upperAscii", "toUpperCase": "upperAscii", "strip": "trim"}
_GUARD_STEPS = 5
_NO_FACTS = Facts({}, "", "", None)


def compile_tree(tree: Node) -> tuple[Program, frozenset[str]]:
    """The program, and the variables that it reads. Raises `Refused` for a tree that could never be evaluated."""
    writer = _Writer()
    code = writer.truth(writer.term(tree))
    return Program(code, writer.guards), frozenset(writer.names)


def _written(value: Any, name: str, at: int) -> Term:
    return Term(values.kind_of(value), _short(name), at, read=lambda _: value, written=True)


def _value(term: Term) -> Any:
    assert term.read
    return term.read(_NO_FACTS)


def _short(name: str) -> str:
    return name if len(name) <= 80 else f"{name[:79]}…"


def _require(term: Term, *kinds: str) -> None:
    if term.kind not in (ANY, *kinds):
        raise refusal(term.at, f"`{term.name}` is {term.kind}, where {values.either(kinds)} is needed")


def _in_one_case(parts: list[Term]) -> list[Term]:
    """If `tool` or `client` is compared with what is written in the rule, both in lower case."""

    def folded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key.casefold(): item for key, item in value.items()}
        return (
            list(map(folded, value)) if isinstance(value, list) else value.casefold() if type(value) is str else value
        )

    def fold(term: Term) -> Term:
        if term.written:
            return _written(folded(_value(term)), term.name, term.at)
        read = term.read
        assert read
        return replace(term, read=lambda facts: folded(read(facts)))

    applies = any(part.any_case for part in parts) and all(part.any_case or part.written for part in parts)
    return list(map(fold, parts)) if applies else parts


def _hyphened_field(minus: Node) -> str | None:
    """The name that was meant in `args.dry-run`."""
    match minus.parts:
        case Node("field", _, _, first), Node("name", at, _, second) if at == minus.at + 1:
            return f"{first}-{second}"
    return None


class _Writer:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self.names: set[str] = set()
        self.loop_variables: dict[str, Term] = {}
        self.terms = 0

    def call(
        self, action: Callable[..., Any], *operands: Term, handle: bool = False, steps: int = 0, name: str = "the rule"
    ) -> str:
        """The code that calls `action(facts, *values)`."""
        steps += _GUARD_STEPS + sum(term.steps for term in operands)
        name = next((term.name for term in operands if not term.written), name)
        self.guards.append(Guard(action, operands, handle, steps, name))
        return f"guard({len(self.guards) - 1}, [{', '.join(term.code for term in operands if not term.read)}])"

    def guarded(self, kind: str, name: str, at: int, action: Callable[..., Any], *operands: Term) -> Term:
        return Term(kind, _short(name), at, self.call(action, *operands, handle=kind != BOOL))

    def truth(self, term: Term) -> str:
        _require(term, BOOL)
        if term.computed:
            raise refusal(term.at, f"`{term.name}` is never true or false", "Compare it with something.")
        if term.kind == BOOL and not term.read:
            return term.code
        return self.call(lambda _, value: values.expect(value, term.name, BOOL), term)

    def handle(self, term: Term) -> str:
        return self.call(lambda _, value: value, term, handle=True)

    def text(self, term: Term, times: int) -> str:
        def give(facts: Facts, value: Any) -> Any:
            facts.scan(values.expect(value, term.name, TEXT), term.name, times * (1 if value.isascii() else 2))
            return value

        _require(term, TEXT)
        return self.call(give, term)

    def term(self, node: Node) -> Term:
        self.terms += 1
        op, at = node.op, node.at
        if op == "literal":
            shown = f'"{node.value}"' if isinstance(node.value, str) else str(node.value).lower()
            return _written(node.value, "null" if node.value is None else shown, at)
        if op == "name":
            return self.variable(node.value, at)
        if op in ("function", "method"):
            return self.function(node)
        if op == "-" and node.parts[1].value not in self.loop_variables and (hyphened := _hyphened_field(node)):
            raise refusal(
                at, "`-` subtracts", f'For a name with a hyphen, write `["{hyphened}"]` in place of the dot and name.'
            )
        parts = [self.term(part) for part in node.parts]
        parts = _in_one_case(parts) if op in ("==", "!=", "in") else parts
        if op == "field":
            return self.pick(parts[0], _written(node.value, node.value, at), f"{parts[0].name}.{node.value}")
        if op == "index":
            return self.pick(parts[0], parts[1], f"{parts[0].name}[{parts[1].name}]")
        if op in ("list", "map"):
            return self.collection(op, parts, at)
        if op == "!":
            return Term(BOOL, _short(f"!{parts[0].name}"), at, f"(!{self.truth(parts[0])})")
        name = _short(f" {op} ".join(part.name for part in parts))
        if op in ("&&", "||"):
            return Term(BOOL, name, at, f"({f' {op} '.join(map(self.truth, parts))})")
        if op == "?":
            test, then, otherwise = parts
            kind = then.kind if then.kind == otherwise.kind else ANY
            branch = self.truth if kind == BOOL else self.handle
            name = _short(f"{test.name} ? {then.name} : {otherwise.name}")
            code = f"({self.truth(test)} ? {branch(then)} : {branch(otherwise)})"
            computed = all(part.computed or part.kind not in (BOOL, ANY) for part in (then, otherwise))
            return Term(kind, name, test.at, code, computed=computed)
        build = self.comparison if op in COMPARISONS else self.membership if op == "in" else self.arithmetic
        kind, action = build(op, at, *parts)
        term = self.guarded(kind, name, parts[0].at, action, *parts)
        term.computed = kind != BOOL
        return term

    def variable(self, name: str, at: int) -> Term:
        def read(facts: Facts) -> Any:
            if name not in facts.variables:
                raise Problem(f"{name} is missing")
            return facts.variables[name]

        if name in self.loop_variables:
            return replace(self.loop_variables[name], at=at)
        if name in values.TYPES:
            return _written(values.TYPES[name], name, at)
        if name not in _VARIABLES:
            close = get_close_matches(name.lower(), _VARIABLES, 1, 0.8)
            advice = f'Write `args.{name}` for an argument, or `"{name}"` for text.'
            raise refusal(at, f"`{name}` is not known", f"Did you mean `{close[0]}`?" if close else advice)
        self.names.add(name)
        return Term(_VARIABLES[name], name, at, read=read, any_case=name in _ANY_CASE)

    def pick(self, holder: Term, key: Term, name: str) -> Term:
        def action(facts: Facts, value: Any, index: Any) -> Any:
            if type(index) is str:
                facts.scan(index, name)
            return values.pick(value, index, holder.name, name)

        _require(key, TEXT, NUMBER)
        _require(holder, *{TEXT: [MAP], NUMBER: [LIST]}.get(key.kind, [MAP, LIST]))
        name = _short(name)
        if (read := holder.read) and key.written:
            index = _value(key)

            def read_on(facts: Facts) -> Any:
                return values.pick(read(facts), index, holder.name, name)

            return Term(ANY, name, holder.at, read=read_on, steps=holder.steps + 1)
        return self.guarded(ANY, name, holder.at, action, holder, key)

    def collection(self, op: str, parts: list[Term], at: int) -> Term:
        def build(_: Facts, *items: Any) -> Any:
            if op == "list":
                return list(items)
            return {values.expect(k, "a key", TEXT): v for k, v in zip(items[::2], items[1::2], strict=True)}

        if op == "map":
            for key in parts[::2]:
                _require(key, TEXT)
        name = f"[{', '.join(part.name for part in parts)}]" if op == "list" else "{…}"
        if all(part.written for part in parts):
            return _written(build(_NO_FACTS, *map(_value, parts)), name, at)
        return self.guarded(LIST if op == "list" else MAP, name, at, build, *parts)

    def comparison(self, op: str, at: int, left: Term, right: Term) -> tuple[str, Callable[..., Any]]:
        equality, wanted = op in ("==", "!="), op == "=="
        if equality and NULL in (left.kind, right.kind):
            return BOOL, lambda _, a, b: (a is b) == wanted
        for one, other in (left, right), (right, left):
            if one.kind == TYPE and other.kind != TYPE:
                raise refusal(one.at, f"`{one.name}` is a type", "Compare it with `type(…)`.")
        if left.kind != right.kind and ANY not in (left.kind, right.kind):
            problem = f"`{op}` compares {left.kind} with {right.kind}, which can never be decided"
            raise refusal(at, problem, "Join two comparisons with `&&`." if left.kind == BOOL and left.code else "")
        if not equality:
            _require(left, *values.ORDERED)
            _require(right, *values.ORDERED)
            for side in (left, right):
                if side.written and values.is_numeral(_value(side)):
                    advice = f"Write `{_value(side)}` with no quotes, and `double(…)` around an argument that is text."
                    raise refusal(side.at, f"`{op}` would compare `{side.name}` letter by letter", advice)
        if left.kind != ANY and right.kind == ANY:  # the message blames the side that can be wrong
            if equality:
                return BOOL, lambda facts, a, b: values.equal(facts, b, a, right.name) == wanted
            mirrored = op.translate(str.maketrans("<>", "><"))
            return BOOL, lambda facts, a, b: values.ordered(facts, mirrored, b, a, right.name)
        if equality:
            return BOOL, lambda facts, a, b: values.equal(facts, a, b, left.name) == wanted
        return BOOL, lambda facts, a, b: values.ordered(facts, op, a, b, left.name)

    def membership(self, op: str, at: int, item: Term, holder: Term) -> tuple[str, Callable[..., Any]]:
        if holder.kind == TEXT:
            raise refusal(at, "`in` cannot search text", f"Write `{holder.name}.contains({item.name})`.")
        _require(holder, LIST, MAP)
        if holder.written and (kinds := dict.fromkeys(map(values.kind_of, _value(holder)))):
            _require(item, *kinds)
        if item.kind == NULL:
            return BOOL, lambda facts, _, b: values.has_null(facts, b, holder.name)
        return BOOL, lambda facts, a, b: values.contains(facts, b, a, holder.name, item.name, written=holder.written)

    def arithmetic(self, op: str, at: int, left: Term, right: Term) -> tuple[str, Callable[..., Any]]:
        kinds = {
            result
            for (first, sign, second), result in values.RESULTS.items()
            if sign == op and left.kind in (first, ANY) and right.kind in (second, ANY)
        }
        if not kinds:
            raise refusal(at, f"`{op}` cannot combine {left.kind} and {right.kind}")
        if op in "/%" and right.written and _value(right) == 0:
            raise refusal(at, "it divides by zero")
        kind = kinds.pop() if len(kinds) == 1 else ANY
        return kind, lambda facts, a, b: values.calculate(facts, op, a, b, left.name, right.name)

    def function(self, node: Node) -> Term:
        name, at, is_method = node.value, node.at, node.op == "method"
        if name not in _USAGE:
            close = _OTHER_NAMES.get(name) or next(iter(get_close_matches(name, _USAGE, 1, 0.7)), None)
            advice = f"Did you mean `{_USAGE[close]}`?" if close else f"The functions are {', '.join(sorted(_USAGE))}."
            raise refusal(at, f"there is no function `{name}`", advice)
        misused = refusal(at, f"`{name}` is not used that way", f"Write it like `{_USAGE[name]}`.")
        count = 3 if name in _MACROS else 2 if name in (*_SEARCHES, "matches") else 1
        wrong_form = is_method == _USAGE[name].startswith(name) and name not in ("size", "matches")
        if len(node.parts) != count or wrong_form:
            raise misused
        first = node.parts[0]
        if name in _MACROS:
            if node.parts[1].op != "name":
                raise misused
            return self.macro(name, self.term(first), node.parts[1].value, node.parts[2])
        if name == "has":
            if first.op != "field":
                raise refusal(at, "`has` needs a field", 'Write `has(args.name)` or `"name" in args`.')
            _require(holder := self.term(first.parts[0]), MAP)
            key, shown = first.value, f"has({holder.name}.{first.value})"
            return self.guarded(BOOL, shown, at, lambda _, value: key in values.expect(value, holder.name, MAP), holder)
        term, *others = map(self.term, node.parts)
        shown = f"{term.name}.{name}({', '.join(o.name for o in others)})" if is_method else f"{name}({term.name})"
        if name in _SEARCHES:
            within, wanted = (self.text(part, _SEARCHES[name]) for part in _in_one_case([term, others[0]]))
            return Term(BOOL, _short(shown), term.at, f"{within}.{name}({wanted})")
        kind, takes, action = _matcher(term, others[0]) if name == "matches" else _function(name, term.name)
        _require(term, *takes)

        def checked(facts: Facts, value: Any) -> Any:
            return action(facts, values.expect(value, term.name, *takes))

        if term.written and kind != BOOL:
            try:
                return _written(checked(Facts({}, "", "", None), _value(term)), shown, at)
            except Problem as problem:
                raise refusal(term.at, str(problem)) from None
        return self.guarded(kind, shown, min(at, term.at), checked, term)

    def macro(self, macro: str, holder: Term, variable: str, body: Node) -> Term:
        def handles(facts: Facts, value: Any) -> list[int]:
            count = len(values.expect(value, holder.name, LIST, MAP))
            # The library copies the list that it is building for each item that it adds.
            facts.spend(count // 2 + (count * count // 20 if macro in ("filter", "map") else 0), holder.name)
            return handles_for(value)

        _require(holder, LIST, MAP)
        outer, terms_before, item = self.loop_variables, self.terms, f"item{self.terms}"
        self.loop_variables = outer | {variable: Term(ANY, _short(f"{holder.name}[…]"), holder.at, item)}
        inner = self.term(body)
        self.loop_variables = outer
        step = self.handle(inner) if macro == "map" else self.truth(inner)
        # Each turn pays first. A failure here ends the loop, and no `||` in the body can drop it.
        turn = self.call(lambda *_: True, steps=self.terms - terms_before, name=holder.name)
        code = f"{self.call(handles, holder)}.{macro}({item}, {turn} ? {step} : false)"
        kind = LIST if macro in ("filter", "map") else BOOL
        return Term(kind, _short(f"{holder.name}.{macro}(…)"), holder.at, code)


_Function = tuple[str, tuple[str, ...], Callable[[Facts, Any], Any]]  # what it gives, what it takes, and the work


def _function(function: str, name: str) -> _Function:
    def edit(facts: Facts, text: str) -> str:
        facts.scan(text, name, 100)  # priced for its memory
        return _EDITS[function](text.encode()).decode()

    if function == "size":
        return NUMBER, (TEXT, LIST, MAP), lambda _, value: len(value)
    if function == "type":
        return TYPE, (BOOL, NUMBER, TEXT, NULL, LIST, MAP), lambda _, value: type(value)
    if function in _EDITS:
        return TEXT, (TEXT,), edit
    return *_CONVERSIONS[function], lambda facts, value: values.convert(facts, function, value, name)


def _matcher(text: Term, pattern: Term) -> _Function:
    """The CEL library would compile the pattern at every call, and cannot say what it costs. RE2 can."""
    import re2

    def matches(facts: Facts, value: str) -> bool:
        facts.scan(value, text.name, 20 * size * (1 if value.isascii() else 4))
        return compiled.search(value.encode()) is not None

    if not pattern.written:
        raise refusal(pattern.at, "the cost of this pattern cannot be known", "Write the pattern in quotes.")
    _require(pattern, TEXT)
    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 256 * 1024
    options.case_sensitive = not text.any_case
    try:
        compiled = re2.compile(_value(pattern).encode(errors="replace"), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:80]
        raise refusal(pattern.at, f"the pattern is not one that RE2 can run ({cause})") from None
    if (size := compiled.programsize) > MAX_PATTERN_SIZE:
        raise refusal(pattern.at, "the pattern is too costly", "Use fewer or smaller repeats.")
    return BOOL, (TEXT,), matches
