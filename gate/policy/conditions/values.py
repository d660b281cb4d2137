"""Strict operations on values, for where CEL's own would give a wrong answer or do unbounded work.

Each takes the names of its operands as the rule has them, since a `Problem` must never show a value.
"""

import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sayso.gate.policy.conditions.facts import Facts, Problem

BOOL, NUMBER, TEXT, NULL, LIST, MAP = "true or false", "a number", "text", "null", "a list", "a map"
TIME, DURATION, TYPE, ANY = "a timestamp", "a duration", "a type", "any value"
ORDERED = (NUMBER, TEXT, TIME, DURATION)
TYPES = {"bool": bool, "int": int, "double": float, "string": str, "list": list, "map": dict, "null_type": type(None)}

_KINDS = {bool: BOOL, int: NUMBER, float: NUMBER, str: TEXT, type(None): NULL, list: LIST, dict: MAP}
_KINDS |= {datetime: TIME, timedelta: DURATION, type: TYPE}
_PLURALS = {NUMBER: "numbers", LIST: "lists", MAP: "maps", TIME: "timestamps", DURATION: "durations"}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DECIMAL = re.compile(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
# The library stops reading at the first thing that it does not know, so it takes "1m30d" for a minute.
_TIME_FORMS = {
    "duration": re.compile(r"0|-?([0-9]{1,12}(\.[0-9]+)?(h|ms|m|s|us|ns))+"),
    "timestamp": re.compile(r"[0-9-]{10}T[0-9:]{6}[0-5][0-9](\.[0-9]+)?(Z|[-+][0-9:]{5})"),
}
_LONGEST_CONVERTED = 100
_LARGEST = 1e308


def _remainder(left: Any, right: Any) -> Any:
    return abs(left) % abs(right) * (-1 if left < 0 else 1)  # CEL keeps the left sign; Python keeps the right one


def _divide(left: Any, right: Any) -> Any:
    return left / right if left % right else left // right  # exact when it can be


_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_ARITHMETIC |= {"/": _divide, "%": _remainder}
RESULTS = {(NUMBER, op, NUMBER): NUMBER for op in _ARITHMETIC}
RESULTS |= {(TEXT, "+", TEXT): TEXT, (LIST, "+", LIST): LIST, (TIME, "-", TIME): DURATION, (DURATION, "+", TIME): TIME}
RESULTS |= {(kind, op, DURATION): kind for kind in (TIME, DURATION) for op in "+-"}


def kind_of(value: Any) -> str:
    return "not a number" if type(value) is float and value != value else _KINDS.get(type(value), "not JSON")


def is_numeral(value: Any) -> bool:
    """Text such as "1000", which comes before "200" in the order of text."""
    return type(value) is str and len(value) <= _LONGEST_CONVERTED and bool(_DECIMAL.fullmatch(value))


def either(kinds: tuple[str, ...]) -> str:
    return " or ".join(kinds)


def expect(value: Any, name: str, *kinds: str) -> Any:
    if _KINDS.get(type(value)) not in kinds:
        raise Problem(f"{name} is {kind_of(value)}, where the rule needs {either(kinds)}")
    return value


def pick(holder: Any, key: Any, holder_name: str, name: str) -> Any:
    """A map's field, or a list's item."""
    if type(key) is str:
        if key in expect(holder, holder_name, MAP):
            return holder[key]
    elif type(key) not in (int, float):
        raise Problem(f"the index in {name} is {kind_of(key)}")
    elif 0 <= key < len(expect(holder, holder_name, LIST)) and key == int(key):
        return holder[int(key)]
    raise Problem(f"{name} is missing")


def _same_kind(left: Any, right: Any, name: str) -> str:
    kind, other = kind_of(left), kind_of(right)
    if kind != other:
        raise Problem(f"{name} is {kind}, where the rule compares {_PLURALS.get(other, other)}")
    if kind.startswith("not "):
        raise Problem(f"{name} is {kind}")
    return kind


def equal(facts: Facts, left: Any, right: Any, name: str) -> bool:
    kind = _same_kind(left, right, name)
    if kind not in (LIST, MAP):
        if kind == TEXT and len(left) == len(right):
            facts.scan(left, name, 2)
        return bool(left == right)
    facts.spend(3 + 2 * len(left), name)
    pairs = list(zip(left, right, strict=False)) if kind == LIST else [(left[k], right[k]) for k in left if k in right]
    inner = name if name.startswith("an item of ") else f"an item of {name}"
    # Every pair is compared, because a later one may be of two types.
    return sum(equal(facts, *pair, inner) for pair in pairs) == len(left) == len(right)


def ordered(facts: Facts, op: str, left: Any, right: Any, name: str) -> bool:
    if (kind := _same_kind(left, right, name)) not in ORDERED:
        raise Problem(f"{name} is {kind}, which has no order")
    if kind == TEXT:
        if is_numeral(left) and is_numeral(right):
            raise Problem(f"{name} is a number written as text, which needs double() to be compared")
        facts.scan(min(left, right, key=len), name, 8)
    return bool(_ORDERS[op](left, right))


def contains(facts: Facts, holder: Any, item: Any, holder_name: str, name: str, *, written: bool) -> bool:
    """`item in holder`. In a list that is `written` in the rule, null is an explicit test, and fits any type."""
    if type(expect(holder, holder_name, LIST, MAP)) is dict:
        facts.scan(expect(item, name, TEXT), name)
        return item in holder
    facts.spend(len(holder), holder_name)
    problem = None
    for other in holder:
        if written and other is None and item is not None:
            continue
        try:
            if equal(facts, item, other, name) if written else equal(facts, other, item, f"an item of {holder_name}"):
                return True
        except Problem as error:  # like `||`, a later match still decides
            facts.spend(2, holder_name)
            problem = error
    if problem:
        raise problem
    return False


def has_null(facts: Facts, holder: Any, name: str) -> bool:
    facts.spend(len(expect(holder, name, LIST)) // 10, name)
    return None in holder


def calculate(facts: Facts, op: str, left: Any, right: Any, left_name: str, right_name: str) -> Any:
    kinds = kind_of(left), kind_of(right)
    if not (kind := RESULTS.get((kinds[0], op, kinds[1]))):
        raise Problem(f"{left_name} is {kinds[0]} and {right_name} is {kinds[1]}, which `{op}` cannot combine")
    if kind == TEXT:  # memory is the limit here: a budget's worth is 4 million characters
        facts.spend((len(left) + len(right)) // 20, left_name)
    elif kind == LIST:
        facts.spend((len(left) + len(right)) // 10, left_name)
    try:
        if kind == NUMBER and not (abs(left) <= _LARGEST and abs(right) <= _LARGEST):
            raise OverflowError
        result = _ARITHMETIC[op](left, right)
        # Past 2**53 a float has lost whole units, so a comparison could come out wrong.
        if type(result) is float and not max(abs(left), abs(right), abs(result)) < 2**53:
            raise OverflowError
    except ZeroDivisionError:
        raise Problem(f"the rule divides by {right_name}, and cannot") from None
    except OverflowError:
        raise Problem(f"{left_name} {op} {right_name} is too large to work out") from None
    return result


def convert(facts: Facts, function: str, value: Any, name: str) -> Any:
    """`int`, `double`, `string`, `timestamp` or `duration` of a number or of text."""
    if function == "string":
        if type(value) is str:
            return value
        if type(value) is bool:
            return str(value).lower()
    try:
        if len(value) > _LONGEST_CONVERTED if type(value) is str else not abs(value) <= _LARGEST:
            raise ValueError
        if function == "string":
            return str(value).removesuffix(".0")
        if function in _TIME_FORMS:
            import cel

            if not _TIME_FORMS[function].fullmatch(value):
                raise ValueError
            facts.spend(100, name)
            return cel.evaluate(f"{function}(text)", {"text": value})
        if type(value) is str:
            if not _DECIMAL.fullmatch(value):  # Python would also read "NaN", "inf" and "1_0"
                raise ValueError
            value = int(value) if function == "int" or value.lstrip("+-").isdigit() else float(value)
        if not abs(value) <= _LARGEST:
            raise ValueError
        return int(value) if function == "int" else value
    except (ValueError, TypeError, RuntimeError, OverflowError):
        raise Problem(f"{name} is not something that {function}() can read") from None
