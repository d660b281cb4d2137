"""A card shows what runs: the one encoder of arguments, and the options beside them."""

import enum
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python

from sayso import Client, Refused
from sayso.gate.arguments import expand_arguments, freeze_args
from tests.gate.support import HERE, rows, submit


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Row:
    id: int


class Quiet(msgspec.Struct, omit_defaults=True):
    cascade: bool = True


class Shy(pydantic.BaseModel):
    table: str = pydantic.Field(exclude=True)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (b"rm -rf /", "b'rm -rf /'"),
        (bytearray(b"\x00a"), "b'\\x00a'"),
        (memoryview(b"a"), "b'a'"),
        ({b"k": {b"v"}}, {"b'k'": ["b'v'"]}),
        ({7: 1, None: 2, Colour.RED: 3}, {"7": 1, "null": 2, "red": 3}),
        ((Path("/a"), date(2027, 1, 2), Decimal("1.10")), ["/a", "2027-01-02", "1.10"]),
        ({Row(2), Row(1)}, [{"id": 1}, {"id": 2}]),
        (Quiet(), {"cascade": True}),
        (Shy(table="orders"), {"table": "orders"}),
    ],
)
async def test_every_part_of_a_value_is_shown(gate, value, shown):
    assert (await submit(gate, args={"a": value})).args == {"a": shown}


@pytest.mark.parametrize("other", [None, to_jsonable_python])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({7: 1_000_000, "7": 5}, "both be shown as '7'"),
        ({True: 1, "true": 2}, "both be shown"),
        ({Colour.RED: 1, "red": 2}, "both be shown"),
        ({Path("a"): 1, "a": 2}, "both be shown"),
        ({(1, 2): 3}, "Use text keys"),
        (pydantic.SecretStr("orders"), "type SecretStr"),
        (object(), "type object"),
    ],
)
def test_what_a_card_would_misstate_is_refused(value, cause, other):
    with pytest.raises(Refused, match=cause):
        expand_arguments({"a": [value]}, other=other)


def test_shared_references_cannot_make_the_walk_endless():
    value = [0]
    for _ in range(30):
        value = [value] * 10
    with pytest.raises(Refused, match="256 KiB"):
        expand_arguments({"a": value})


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
json_values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10)


@given(st.dictionaries(st.text(), json_values, max_size=3))
def test_json_values_are_stored_as_they_are(args):
    assert json.loads(freeze_args(expand_arguments(args))) == args


@pytest.mark.parametrize("option", [{"question": "Drop it?"}, {"choices": ["a"]}, {"lease_s": 5}, {"aprovers": None}])
async def test_an_unknown_option_is_refused_however_one_asks(gate, option):
    async def approved():
        async with gate.approved("drop", **HERE, **option):
            pytest.fail("It ran.")

    async def guard():
        Client("http://127.0.0.1:1", "unused").guard(**option)(print)

    for asking in (approved(), guard(), gate.ask("drop", **HERE, **option), submit(gate, **option)):
        with pytest.raises(Refused, match=f"no option `{next(iter(option))}`"):
            await asking
    assert await rows(gate) == []
