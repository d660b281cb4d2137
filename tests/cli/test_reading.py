"""`sayso list` and `sayso show`."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from sayso.bot.api import limits
from sayso.cli import sayso as command
from sayso.gate.errors import SaysoError
from tests.api.support import ENV, Http, secret
from tests.support import free_port


@pytest.fixture
async def http(bots):
    return Http((await bots.start(env=ENV)).url)


@pytest.fixture
def sayso(http):
    async def run(*arguments, url=http.url):
        env = {"SAYSO_URL": url, "SAYSO_TOKEN": secret("ci")}
        return await asyncio.to_thread(CliRunner().invoke, command, arguments, env=env, color=True)

    return run


async def test_list_gives_one_line_for_each_of_the_tokens_requests(sayso, http):
    assert "no requests" in (await sayso("list")).stderr
    await http.decide(await http.ask(summary="first"), "no")
    await http.ask(summary="second\n\x1b[2J")
    await http.ask("other", summary="third")
    _, second, first = (await sayso("list")).stdout.splitlines()
    assert "pending, 1" in second
    assert second.endswith("second ↵ \\x1b[2J")
    assert first.split()[1] == "denied"
    denied = json.loads((await sayso("list", "--status", "Denied", "--json")).stdout)
    assert [each["summary"] for each in denied] == ["first"]


async def test_list_follows_pages_up_to_its_limit(sayso, http, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_CHARACTERS", 4)
    for number in range(6):
        await http.ask(summary=str(number))
    listed = json.loads((await sayso("list", "--limit", "5", "--json")).stdout)
    assert [each["summary"] for each in listed] == list("54321")


async def test_show_takes_an_id_or_a_code_as_typed(sayso, http):
    path = await http.ask(args={"password": "hunter2", "note\x1b": "\x9b2J"})
    await http.decide(path, "no", reason="not today")
    request = (await http.get(path)).json
    for name in (request["id"], request["code"], f" `{request['code'].lower()}`"):
        assert json.loads((await sayso("show", name, "--json")).stdout)["id"] == request["id"]
    shown = (await sayso("show", request["code"])).stdout
    for part in ('password = "[masked]"', 'note\\x1b = "\\x9b2J"', "no from Alice (UALICE), relay", "not today"):
        assert part in shown


async def test_show_names_people_and_groups(sayso, http):
    path = await http.ask(requester="UDAVE", approvers=["SSRE", "UALICE"], exclude=["UCAROL"])
    shown = dict(line.split(maxsplit=1) for line in (await sayso("show", path.split("/")[-1])).stdout.splitlines())
    people = [shown[label] for label in ("Requester", "Approvers", "Excluded")]
    assert people == ["Dave (UDAVE)", "@sre (SSRE), Alice (UALICE)", "Carol (UCAROL)"]


async def test_a_token_learns_only_the_names_in_its_own_requests(http):
    path = await http.ask(requester="UDAVE")
    assert (await http.get(f"{path}/names/UDAVE")).json == {"UDAVE": "Dave"}
    assert (await http.get(f"{path}/names/UBOB")).json == {}
    assert (await http.get(f"{path}/names/UDAVE", who="other")).is_problem(404)


async def test_an_unknown_request_or_an_absent_server_is_named(sayso):
    for name in ("K7Q2", "abc123", "../healthz"):
        error = (await sayso("show", name)).exception
        assert isinstance(error, SaysoError)
        assert name in str(error)
    away = await sayso("list", url=f"http://127.0.0.1:{free_port()}")
    assert (away.exit_code, "Cannot reach" in away.stderr) == (13, True)
