"""Edits, through the gate alone."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sayso import Refused, open_gate
from sayso.gate.clock import now
from sayso.gate.editing.values import changed_values, read_values
from sayso.gate.errors import KeyInUse
from sayso.gate.pins import PINNED
from sayso.gate.request import MOST_EDITS, FileBefore, Hold
from tests.gate.support import held_writes, kinds, set_rules, spin, submit
from tests.support import both_engines

ARGS = {"order": 42, "amount": 500}


async def refund(gate, **options):
    return await submit(gate, "refund", ARGS, **{"editable": ["amount"], **options})


@both_engines
async def test_an_edit_starts_the_votes_again_and_the_asker_gets_the_changes(database):
    async with open_gate(database) as gate:
        first = await refund(gate, quorum=2, key="k")
        assert await gate.decide(first.id, "yes", by="U1") == "counted"
        assert await gate.edit(first.id, {"amount": 50}, by="U2", message="m") == "ok"
    async with open_gate(database) as gate:
        assert await gate.edit(first.id, {"amount": 50}, by="U2", message="m") == "duplicate"
        edited = await refund(gate, quorum=2, key="k")
        assert (edited.id, edited.args, edited.votes) == (first.id, {"order": 42, "amount": 50}, ())
        assert [each.id for each in await gate._store.page(code=edited.code)] == [first.id]
        with pytest.raises(KeyInUse):  # this caller would run 500 on a yes to 50
            await refund(gate, quorum=2, key="k", editable=[])
        for code in (None, first.code):
            assert await gate.decide(first.id, "yes", by="U1", code=code) == "outdated"
            assert await gate.edit(first.id, {"amount": 5}, by="U1", code=code) == "outdated"
        assert await gate.decide(first.id, "yes", by="U1", code=edited.code) == "counted"
        assert await gate.decide(first.id, "yes", by="U2", code=edited.code.lower()) == "ok"
        assert await gate.edit(first.id, {"amount": 5}, by="U1", code=edited.code) == "duplicate"
        assert (await gate.wait(first.id)).changes == {"amount": 50}
        assert (await gate.wait(first.id)).changes == {}
        [event] = [each for each in await gate._store.log.page(request=first.id) if each.kind == "edited"]
        assert (event.by, event.detail) == ("U2", f"{edited.code} replaces {first.code}. amount: 500 → 50")


async def test_what_is_refused_changes_nothing(gate):
    plain, request = await submit(gate, "refund", ARGS), await refund(gate)
    with pytest.raises(Refused, match="not made it editable"):
        await gate.edit(plain.id, {"amount": 50}, by="U1")
    for changes, why in [
        ({"order": 1}, "order cannot be edited. You can edit: amount"),
        ({"amount": "50"}, "whole number"),
        ({"amount": True}, "whole number"),
        ({"amount": None}, "whole number"),
        ({"amount": float("nan")}, "finite"),
        ({"amount": 500}, "already"),
        ({}, "already"),
    ]:
        with pytest.raises(Refused, match=why):
            await gate.edit(request.id, changes, by="U1")
    assert await gate.edit(request.id, {"amount": 50}, by="U9") == "forbidden"
    assert await gate.edit("nothing", {"amount": 50}, by="U1") == "unknown"
    assert await gate.get(request.id) == request
    assert await kinds(gate, request.id) == ["asked", "refused"]
    with pytest.raises(Refused, match="not one of the arguments"):
        await refund(gate, editable=["amont"])


async def test_edits_are_bounded_and_only_one_of_two_at_once_counts(gate):
    request = await refund(gate)
    both = (gate.edit(request.id, {"amount": n}, by=f"U{n}", code=request.code) for n in (1, 2))
    assert sorted(await asyncio.gather(*both)) == ["ok", "outdated"]
    for amount in range(501 - MOST_EDITS + 1, 501):
        assert await gate.edit(request.id, {"amount": amount}, by="U1", code=gate.peek(request.id).code) == "ok"
    request = gate.peek(request.id)
    assert (request.changes, len(set(request.codes))) == ({}, MOST_EDITS + 1)
    with pytest.raises(Refused, match="limit"):
        await gate.edit(request.id, {"amount": 1}, by="U1", code=request.code)


RULES = [
    "set approvers @alice @bob",
    "allow tool:refund when args.amount < 10",
    "set approvers @finance tool:refund when args.amount > 1000",
    "set timeout 1m tool:refund when args.amount > 1000",
    "set quorum 3 tool:refund when args.amount == 777",
    "deny tool:refund when args.amount > 9000",
]


async def test_the_rules_are_applied_again(database):
    async with open_gate(database, rules=RULES) as gate:

        async def edited(amount, *, held_by=None):
            request = await refund(gate, approvers=None)
            if held_by:
                await gate.hold(
                    request.id, Hold(held_by, now(), "typed", "m"), await gate.directory.permissions(held_by, request)
                )
            assert await gate.edit(request.id, {"amount": amount}, by="alice", approve=True) == "ok"
            return await gate.get(request.id)

        for amount, held_by, outcome in [
            (50, None, ("approved", "person")),
            (5, None, ("approved", "rule")),
            (9999, None, ("denied", "rule")),
            (5, "alice", ("approved", "rule")),
            (5, "bob", ("pending", None)),
            (50, "bob", ("pending", None)),
        ]:
            request = await edited(amount, held_by=held_by)
            assert (request.status, request.cause, request.cardless) == (*outcome, False)
        raised = await edited(5000)
        assert (raised.status, raised.votes, raised.terms.approvers) == ("pending", (), ("finance",))
        assert (raised.expires_at - now()).total_seconds() <= 60
        assert await gate.decide(raised.id, "yes", by="bob", code=raised.code) == "forbidden"
        assert await gate.decide(raised.id, "no", by="bob") == "ok"
        with pytest.raises(Refused, match="quorum of 3 cannot be reached"):
            await edited(777)


async def test_an_editor_is_an_author(database):
    async with open_gate(database, rules=["set self-approval off"]) as gate:
        request = await refund(gate, requester="U9", approvers=["U1", "U2"])
        assert await gate.edit(request.id, {"amount": 50}, by="U1", approve=True) == "ok"
        code = gate.peek(request.id).code
        assert await gate.decide(request.id, "yes", by="U1", code=code) == "forbidden"
        with pytest.raises(Refused, match="an editor cannot approve it"):
            await gate.edit(request.id, {"amount": 5}, by="U2", code=code)
        assert await gate.decide(request.id, "yes", by="U2", code=code) == "ok"


async def test_typed_values_keep_their_types(gate):
    args = {"n": 500, "x": 1.5, "s": "500", "b": False, "l": ["a"], "d": {}, "none": None, "any": 1, "name": None}
    schema = {"properties": {"any": {"type": ["number", "null"]}, "name": {"anyOf": [{"type": "string"}]}}}
    request = await submit(gate, "t", args, editable=list(args), schema=schema)

    def value(name, text):
        return changed_values(request, read_values(request, {name: text}))[name.lower()]

    for name, text, expected in [
        *[("n", text, 50) for text in ("50", " +50 ", "50.0", "050")],
        ("N", "−5", -5),
        ("x", "2", 2.0),
        ("s", "50", "50"),
        ("s", "null", "null"),
        ("b", "True", True),
        ("l", "[“b”, 1]", ["b", 1]),
        ("l", '["“b”"]', ["“b”"]),
        ("none", "7", 7),
        ("none", "seven", "seven"),
        ("any", "49.5", 49.5),
        ("any", "null", None),
        ("name", "7", "7"),
    ]:
        assert repr(value(name, text)) == repr(expected)
    for name, text, why in [
        ("n", "1,000", "no commas"),
        ("n", "$50", "no currency"),
        ("n", "49.5", "whole number"),
        ("n", "9" * 5000, "digits"),
        ("x", "1e999", "finite"),
        ("x", "nan", "a number"),
        ("b", "maybe", "true or false"),
        ("l", "a, b", "JSON list"),
        ("l", "[" * 5000, "JSON list"),
        ("d", "[]", "JSON object"),
        ("s", "key=[masked]", "hidden value"),
    ]:
        with pytest.raises(Refused, match=why):
            value(name, text)


async def test_a_schema_checks_an_edit_and_fetches_nothing(gate):
    fetched = []

    async def serve(request):
        fetched.append(request.path)
        return web.json_response({})

    app = web.Application()
    app.router.add_get("/schema", serve)
    async with TestServer(app) as server:
        for amount, why in [
            ({"maximum": 40}, "amount must be at most 40"),
            ({"anyOf": [{"type": "null"}, {"$ref": "#/$defs/round"}]}, r"amount must be one of \[100, 500\]"),
            ({"$ref": str(server.make_url("/schema"))}, "does not contain"),
            ({"type": "money"}, "not valid JSON Schema"),
            ({"$ref": "#/properties/amount"}, "not valid JSON Schema"),
        ]:
            schema = {"properties": {"amount": amount}, "$defs": {"round": {"enum": [100, 500]}}}
            with pytest.raises(Refused, match=why):
                await gate.edit((await refund(gate, schema=schema)).id, {"amount": 50}, by="U1")
    assert not fetched
    request = await refund(gate, schema={"properties": {"order": {"type": "string"}}})
    assert await gate.edit(request.id, {"amount": 50}, by="U1") == "ok"


async def test_no_regular_expression_in_a_schema_can_hold_up_the_server(gate):
    slow, text = "^(a|a)*$", "a" * 27 + "!"
    nested = {"$schema": "http://json-schema.org/draft-07/schema#", "patternProperties": {"^n": {"pattern": "^\\pL$"}}}
    for schema, value, why in [
        ({"patternProperties": {slow: {}}, "additionalProperties": False}, {text: 1}, "too long|additionalProperties"),
        ({"patternProperties": {"^n": {"maximum": 1}, "1$": {"minimum": 0}}}, {"n1": 2}, "at most 1"),
        ({"patternProperties": {"^n": {}}, "unevaluatedProperties": False}, {"m": 2}, "unevaluatedProperties"),
        (nested, {"n": "7"}, "must match"),  # only the engine that has a time limit knows this syntax
    ]:
        request = await submit(gate, "t", {"map": {}}, editable=["map"], schema={"properties": {"map": schema}})
        with pytest.raises(Refused, match=why):
            await gate.edit(request.id, {"map": value}, by="U1")
    assert await gate.edit(request.id, {"map": {"n": "é", "m": "7"}}, by="U1") == "ok"


async def test_an_edit_cannot_leave_a_pin_on_a_file_that_is_no_longer_used(gate):
    args = {"line": "sh ./up.sh 5", "files": ["up.sh"], PINNED: [{"file": "/srv/up.sh", "sha256": "0"}]}
    request = await submit(gate, "t", args, editable=list(args))
    for changes in ({"line": "sh ./down.sh 5"}, {"line": "sh old/up.sh 5"}, {"files": []}, {PINNED: []}):
        with pytest.raises(Refused, match="pinned"):
            await gate.edit(request.id, changes, by="U1")
    assert await gate.edit(request.id, {"line": "sh ./up.sh 6"}, by="U1") == "ok"


async def test_what_the_asker_found_at_one_path_is_not_shown_for_another(gate):
    args = {"file_path": "new.txt", "content": "x"}
    request = await submit(gate, "Write", args, editable=list(args), file_before=FileBefore())
    await gate.edit(request.id, {"file_path": "precious.txt"}, by="U1")
    assert gate.peek(request.id).file_before == FileBefore(is_known=False)


async def test_a_ruling_on_the_old_values_does_not_approve_the_new(database):
    rules = ["set approvers @alice", "ask tool:refund when args.amount > 1000"]
    async with open_gate(database, rules=rules) as gate:
        request = await refund(gate, approvers=None)
        await set_rules(gate, "allow tool:refund")
        async with held_writes(gate) as reached:
            editing = asyncio.create_task(gate.edit(request.id, {"amount": 5000}, by="alice"))
            await reached.wait()
            its_turn = asyncio.create_task(gate.apply_rule(request.id))
            await spin(5)
        await asyncio.gather(editing, its_turn)
        assert (await gate.get(request.id)).status == "pending"


async def test_a_code_that_an_edit_replaced_is_not_given_out_again(database, monkeypatch):
    monkeypatch.setattr("secrets.randbelow", lambda _: 0)  # each start gives the same codes
    async with open_gate(database) as gate:
        first = await refund(gate)
        await gate.edit(first.id, {"amount": 50}, by="U1")
    async with open_gate(database) as gate:
        assert (await refund(gate)).code not in gate.peek(first.id).codes
