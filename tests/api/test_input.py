"""Bad input gets a problem that names the cause, and stores nothing."""

import asyncio
import gzip
import json
import sys
from unittest.mock import AsyncMock

import pytest

from sayso.bot.api import limits
from sayso.bot.api.app import endpoints
from sayso.gate.errors import StoreError
from tests.api.support import bearer
from tests.support import kill


def nested(depth):
    return b'{"tool":"x","args":{"a":' + b"[" * depth + b"]" * depth + b"}}"


BODIES = [
    (b'{"tool": ', 400, "not JSON"),
    (b'{"tool": "\xff"}', 400, "UTF-8"),
    (b'{"tool": "x", "args": {"a": "\\ud800"}}', 400, "not JSON"),
    (b'{"tool": "x", "args": {"a": NaN}}', 400, "not JSON"),
    ('{"tool": "x"}'.encode("utf-16"), 400, "UTF-8"),
    (b"", 422, "`tool`"),
    (b"[]", 422, "object"),
    (b'{"tool": "x", "aprovers": ["UBOB"]}', 422, "aprovers"),
    (b'{"tool": "x", "timeout_s": 0}', 422, "timeout_s"),
    (b'{"tool": "x", "approvers": ["nobody@example.com"]}', 422, "nobody@example.com"),
    (b'{"tool": "x", "quorum": 2}', 422, "quorum"),
    (nested(33), 422, "nested"),
    (nested(200_000), 422, "nested"),
    (json.dumps({"tool": "x", "args": {"a": "x" * 300_000}}).encode(), 422, "256 KiB"),
    (b" " * (limits.BODY_BYTES + 1), 413, "1024 KiB"),
]


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_a_bad_body_is_refused_with_its_cause(http):
    for body, status, cause in BODIES:
        assert (await http.post("/v1/requests", data=body)).is_problem(status, cause)
    assert (await http.get("/v1/requests")).json["requests"] == []


async def test_the_size_limit_holds_for_a_chunked_or_compressed_body(http):
    async def chunks():
        for _ in range(17):
            yield b" " * 65536

    assert (await http.post("/v1/requests", data=chunks())).is_problem(413)
    packed = {"Content-Encoding": "gzip"}
    assert (await http.post("/v1/requests", data=gzip.compress(b" " * 2**21), headers=packed)).is_problem(413)
    assert (await http.post("/v1/requests", data=b"not gzip", headers=packed)).is_problem(400, "Content-Encoding")


async def test_a_body_that_stalls_is_given_up_on(http, monkeypatch):
    monkeypatch.setattr(limits, "BODY_S", 0.05)

    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    assert (await http.post("/v1/requests", data=stalled())).is_problem(408)


async def test_a_body_saved_with_a_bom_and_sent_as_a_form_is_read(http):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await http.post("/v1/requests", data=b'\xef\xbb\xbf{"tool": "x"}\r\n', headers=headers)).status == 201


async def test_wrong_paths_methods_and_queries_are_problems_too(http):
    assert (await http.get("/v2")).is_problem(404, "openapi.json")
    assert (await http.get("/v1/requests/%00%ff")).is_problem(404)
    wrong_method = await http.call("DELETE", "/v1/requests")
    assert wrong_method.is_problem(405, "GET or POST")
    assert wrong_method.headers["Allow"] == "GET,POST"
    for query, cause in {"limit=0": "limit", "state=x": "state", "code=%00": "code", "limit=1&limit=2": "once"}.items():
        assert (await http.get(f"/v1/requests?{query}")).is_problem(422, cause)


@pytest.mark.parametrize(("error", "status"), [(StoreError("The disk is full."), 503), (KeyError("PRIVATE"), 500)])
async def test_a_failure_inside_is_a_problem_that_shows_no_internals(http, bot, monkeypatch, error, status):
    monkeypatch.setattr(bot.gate, "file", AsyncMock(side_effect=error))
    reply = await http.post("/v1/requests", {"tool": "x"})
    assert reply.is_problem(status, "disk" if status == 503 else "log")
    assert "PRIVATE" not in reply.text


async def test_the_document_lists_every_endpoint_with_the_bounds_that_are_enforced(http):
    document = (await http.get("/openapi.json", who=None)).json
    listed = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    assert listed == {(each.method, each.path) for each in endpoints}
    ask = document["components"]["schemas"]["Ask"]
    assert ask["additionalProperties"] is False
    assert (await http.post("/v1/requests", {"tool": "x", "summary": "x" * 4001})).is_problem(422, "4000")
    assert ask["properties"]["summary"]["maxLength"] == 4000


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_document(http, tmp_path):
    # A real id, so that generated bodies get past the look-up. It is closed, so that no poll waits.
    path = await http.ask("root")
    await http.decide(path)
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{path.rpartition("/")[2]}"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{http.url}/openapi.json", "--checks", checks),
        *("--header", f"Authorization: {bearer('root')['Authorization']}", "--exclude-path", "/v1/events"),
        *("--phases", "coverage,fuzzing", "--max-examples", "25", "--seed", "1", "--suppress-health-check", "all"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        output = (await process.communicate())[0].decode()
    finally:
        await kill(process)
    assert process.returncode == 0, output
    assert f"Tested: {len(endpoints) - 2}" in output, output  # all but the stream and the document itself
