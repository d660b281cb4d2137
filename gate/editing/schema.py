"""Checks edited arguments against a JSON Schema. The library is slow to load, so only an edit imports this."""

import json
import re
import time
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from sayso.gate.errors import BadValue, Refused

_LONGEST_S = 1.0  # a small schema can ask for endless work
_FORMATS: dict[str, tuple[type, str]] = {
    "date": (date, "a date, as in 2030-12-31"),
    "date-time": (datetime, "a date and time, as in 2030-12-31T09:30:00Z"),
    "time": (time_of_day, "a time, as in 09:30:00"),
    "duration": (timedelta, "a duration, as in PT90S"),
    "decimal": (Decimal, "a number, as in 12.50, with no commas, currency or unit"),
}
_DEMANDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "enum": "must be one of {}",
    "const": "must be {}",
    "type": "must have the type {}",
    "pattern": "must match {}",
    "format": "must have the format {}",
    "required": "must have the keys {}",
}


def check(schema_json: str, before: dict[str, Any], changes: dict[str, Any]) -> None:
    """Raises `Refused`. A fault that the asker's own arguments have does not stand in the way of an edit to others."""
    try:
        validator = _validator(schema_json, {*_keys(before), *_keys(changes)})
        known = {(each.message, *each.absolute_schema_path) for each in validator.iter_errors(before)}
        errors = list(validator.iter_errors(before | changes))
    except Unresolvable:
        raise Refused("Its schema refers to one that it does not contain, so no edit can be checked.") from None
    except TimeoutError:
        raise Refused("Its schema takes too long to check.") from None
    except Exception:  # the library raises all kinds of error for a bad schema
        raise Refused("Its schema is not valid JSON Schema, so no edit can be checked.") from None
    for error in errors:
        name = str(error.absolute_path[0]) if error.absolute_path else None
        if name in changes or (error.message, *error.absolute_schema_path) not in known:
            if name is None:
                raise Refused(f"Together, the arguments {_demand(error)}.")
            raise BadValue(name, f"{'has a part that ' if len(error.absolute_path) > 1 else ''}{_demand(error)}.")


def _validator(schema_json: str, keys: set[str]) -> Any:
    deadline = time.monotonic() + _LONGEST_S

    def in_time(keyword: Callable[..., Any], *arguments: Any) -> Any:
        if time.monotonic() > deadline:
            raise TimeoutError
        return keyword(*arguments)

    def pattern(validator: Any, wanted: str, value: object, schema: object) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _matches(wanted, value):
            yield ValidationError(f"{value!r} does not match")

    def with_limits(part: dict[str, Any]) -> dict[str, Any]:
        if isinstance(part.get("$schema"), str):
            del part["$schema"]  # or this part would go back to the draft's own keywords
        if isinstance(patterns := part.get("patternProperties"), dict):
            # Three keywords run these with no time limit. So each becomes a list of the keys that it matches.
            part["patternProperties"] = {
                _one_of([key for key in keys if in_time(_matches, wanted, key)], number): each
                for number, (wanted, each) in enumerate(patterns.items())
            }
            if not all(isinstance(each, dict | bool) for each in patterns.values()):
                raise TypeError("It is a property with that name, and not the keyword.")
        return part

    written = json.loads(schema_json)
    draft = validators.validator_for(written, default=Draft202012Validator)
    draft.check_schema(written, format_checker=None)
    schema = json.loads(schema_json, object_hook=with_limits)
    keywords = {name: partial(in_time, each) for name, each in {**draft.VALIDATORS, "pattern": pattern}.items()}
    formats = FormatChecker(["email", "ipv4", "ipv6", "uuid"])
    for name, (kind, _) in _FORMATS.items():
        formats.checks(name, raises=msgspec.ValidationError)(partial(_reads_as, kind))
    extend: Any = validators.extend
    # With an empty registry, a reference to another document fails. By default it would be downloaded.
    return extend(draft, keywords)(schema, registry=Registry(), format_checker=formats)


def _matches(pattern: str, text: str) -> bool:
    return regex.search(pattern, text, timeout=_LONGEST_S, concurrent=True) is not None


def _one_of(keys: list[str], number: int) -> str:
    """A pattern for exactly these. The number keeps it apart from another for the same keys."""
    return rf"(?#{number})\A(?:{'|'.join(map(re.escape, keys)) if keys else '(?!)'})\Z"


def _keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(each)


def _reads_as(kind: type, value: object) -> bool:
    if not isinstance(value, str):
        return True
    read: object = msgspec.convert(value, kind)
    return not isinstance(read, Decimal) or read.is_finite()


def _demand(error: ValidationError) -> str:
    """In the schema's terms. The library's own message quotes the value, which may be a secret."""
    while error.context:  # of several alternatives, the one that has the value's type
        error = min(error.context, key=lambda each: each.validator == "type")
    keyword, wanted = str(error.validator), error.validator_value
    if keyword == "format" and wanted in _FORMATS:
        return f"must be {_FORMATS[str(wanted)][1]}"
    words = _DEMANDS.get(keyword)
    return words.format(json.dumps(wanted, ensure_ascii=False)[:200]) if words else f"must meet the schema's {keyword}"
