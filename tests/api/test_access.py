"""Tokens, roles, and what a reply may hold."""

import asyncio

import pytest
from yarl import URL

from sayso.bot.api.app import endpoints
from sayso.bot.tokens import Tokens
from sayso.gate.errors import SetupError
from tests.api.support import ROLES, Http, bearer, secret
from tests.cli.terminal import run

ALLOWED = {
    "POST /v1/requests": {"ask"},
    "POST /v1/requests/{id}/wait": {"ask"},
    "POST /v1/requests/{id}/cancel": {"ask"},
    "POST /v1/requests/{id}/result": {"ask"},
    "POST /v1/requests/{id}/decision": {"relay"},
    "POST /v1/requests/{id}/revoke": {"relay"},
    "GET /v1/requests": {"ask", "read", "relay"},
    "GET /v1/requests/{id}": {"ask", "read", "relay"},
    "GET /v1/requests/{id}/names/{who}": {"ask", "read", "relay"},
    "GET /v1/events": {"ask", "read", "relay"},
    "GET /v1/audit": {"read", "relay"},
    "GET /v1/rules": {"read", "relay"},
    "GET /v1/rules/export": {"read", "relay"},
    "GET /v1/rules/suggestions": {"read", "relay"},
    "POST /v1/rules/test": {"read", "relay"},
    "POST /v1/rules/apply": set(),
    "GET /metrics": {"read", "relay"},
    "POST /v1/meetings/{key}/utterances": {"relay"},
    "POST /v1/meetings/{key}/end": {"relay"},
    "POST /v1/admin": set(),
}


async def test_each_role_gets_only_its_calls(http):
    for call, roles in ALLOWED.items():
        method, path = call.format(id="abc", key="abc", who="abc").split()
        for name, role in ROLES.items():
            reply = await http.call(method, f"{path}?unknown=1", who=name)
            assert reply.status == (422 if role in {*roles, "admin"} else 403), (call, role)


async def test_everything_but_health_and_the_document_needs_the_right_token(http):
    wrong = ["", "Bearer", "Bearer ", f"Basic {secret('ci')}", secret("ci"), f"Bearer {secret('ci')[:-1]}", "Bearer é"]
    for each in endpoints:
        if each.path not in ("/healthz", "/readyz", "/openapi.json"):
            for header in wrong:
                reply = await http.call(
                    each.method, each.path.format(id="a", key="a", who="a", name="a"), headers={"Authorization": header}
                )
                assert reply.is_problem(401)
                assert reply.headers["WWW-Authenticate"] == "Bearer"


async def test_a_server_with_no_tokens_admits_nobody(bots):
    http = Http((await bots.start()).url)
    for headers in ({}, {"Authorization": "Bearer "}, bearer("root")):
        assert (await http.get("/v1/requests", who=None, headers=headers)).is_problem(401, "no SAYSO_TOKENS")
    assert (await http.get("/healthz", who=None)).json == {"ok": True}


async def test_an_ask_token_can_neither_decide_nor_touch_another_tokens_request(http):
    path = await http.ask()
    code = (await http.get(path)).json["code"]
    assert (await http.post(f"{path}/decision", {"by": "UALICE", "verdict": "yes"})).is_problem(403)
    assert (await http.get(path, who="other")).is_problem(404)
    for verb, body in {"wait": {"holder": "h"}, "cancel": {}, "result": {"ok": True}}.items():
        assert (await http.post(f"{path}/{verb}", body, who="other")).is_problem(404)
    for query in ("", f"?code={code}", "?status=pending"):
        assert (await http.get(f"/v1/requests{query}", who="other")).json["requests"] == []
        assert [each["status"] for each in (await http.get(f"/v1/requests{query}")).json["requests"]] == ["pending"]


async def test_an_admin_may_withdraw_but_never_collect_someone_elses_request(http):
    path = await http.ask()
    assert (await http.post(f"{path}/wait", {"holder": "h"}, who="root")).is_problem(403, "token that asked")
    assert "root" in (await http.post(f"{path}/cancel", who="root")).json["reason"]


async def test_only_the_token_that_asked_can_report_a_result(http):
    await http.decide(path := await http.ask())
    await http.post(f"{path}/wait", {"holder": "h"})
    for who, status in (("other", 404), ("root", 403)):
        assert (await http.post(f"{path}/result", {"ok": False, "holder": "h"}, who=who)).is_problem(status)
    assert (await http.post(f"{path}/result", {"ok": True})).json["run"] == "succeeded"


async def test_no_reply_holds_a_secret_a_holder_or_anothers_key(http):
    path = await http.ask(args={"password": "hunter2", "sh": "TOKEN=$(cat f)"}, summary="API_KEY=hunter2", key="my-key")
    await http.decide(path)
    own = [
        await http.post(f"{path}/wait", {"holder": "my-holder"}),
        await http.post(f"{path}/result", {"ok": False, "detail": "PASSWORD=hunter2"}),
        await http.post("/v1/requests", {"tool": "x", "requester": "PASSWORD=hunter2"}),
    ]
    others = [await http.get(each, who="root") for each in (path, "/v1/requests")]
    assert own[0].json["args"] == {"password": "[masked]", "sh": "TOKEN=$(cat f)"}
    assert own[0].json["key"] == "my-key"
    assert not [each.text for each in own + others if "hunter2" in each.text or "my-holder" in each.text]
    assert not [each.text for each in others if "my-key" in each.text]


async def test_a_token_with_a_stray_carriage_return_stays_out_of_the_log(http, caplog):
    url = URL(http.url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(f"GET /v1/requests HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {secret('ci')}\r\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert secret("ci") not in caplog.text


async def test_only_the_askers_wait_gets_an_answer_as_typed(http):
    path = await http.ask(tool=None, question="Which flag?")
    await http.post(f"{path}/decision", {"by": "UALICE", "answer": "--token=abc123"}, who="bridge")
    assert (await http.post(f"{path}/wait", {"holder": "h"})).json["answer"] == "--token=abc123"
    assert (await http.get(path, who="auditor")).json["answer"] == "--token=[masked]"


@pytest.mark.parametrize(
    ("setting", "fault"),
    [
        ("hunter2", "three parts"),
        ("ci:hunter2:ask", "role"),
        (":ask:hunter2", "name"),
        ("ci:ask:", "secret"),
        ("ci:ask:'hunter2'", "quotes"),
        ("a:ask:hunter2 b:admin:x", "spaces"),
        ("a:ask:hunter2,b:admin:hunter2", "Entry 2 .* earlier secret"),
        ("a:ask:hunter2,a:admin:x", "another role"),
    ],
)
def test_a_wrong_token_setting_is_named_without_its_secret(setting, fault):
    with pytest.raises(SetupError, match=fault) as caught:
        Tokens(setting)
    assert "hunter2" not in str(caught.value)


def test_a_token_setting_may_be_spaced_out_and_give_a_name_two_secrets():
    tokens = Tokens(" ci : ASK : a:b ,\r\n ci:ask:new, ")
    assert tokens.identify("bearer a:b") == tokens.identify("Bearer  new")
    assert tokens.identify("Bearer new").name == "ci"


async def test_a_wrong_token_setting_stops_serve_with_one_line(bots):
    done = await run("sayso serve", env=bots.env(SAYSO_TOKENS="ci:boss:hunter2"))
    assert done.status == 1
    [line] = done.err.splitlines()
    assert line.startswith("sayso: Entry 1 of SAYSO_TOKENS")
