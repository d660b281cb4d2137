"""Metrics and logs."""

import json
import re
from asyncio.subprocess import PIPE

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.support import ENV, bearer, secret
from tests.cli.terminal import run
from tests.docs import ROOT
from tests.slack.scenes import answer, submit
from tests.support import closed, moving_clock, next_card, quiet, reply, said

AGENT = """
import os

async def agent(turn):
    await turn.ask("drop_table", {"name": "private-table"}, summary="private summary")
    raise RuntimeError(f"password=hunter2 {os.environ['SLACK_BOT_TOKEN']} {os.environ['SAYSO_TOKENS']}")
"""


async def scrape(bot):
    async with aiohttp.request("GET", f"{bot.url}/metrics", headers=bearer("auditor")) as response:
        families = text_string_to_metric_families(await response.text())
    samples = (sample for family in families for sample in family.samples if sample.name.startswith("sayso_"))
    return {" ".join([each.name.removeprefix("sayso_"), *each.labels.values()]): each.value for each in samples}


async def test_metrics_follow_requests(slack, bot):
    with moving_clock() as clock:
        decided, expired, _ = [await submit(slack, bot, timeout=seconds) for seconds in (900, 60, 900)]
        assert (await scrape(bot))["pending_requests"] == 3
        clock.tick(100)
        await answer(slack, bot, "UBOB", decided, "yes")
        await answer(slack, bot, "UALICE", decided, "yes")
        await closed(slack, expired)
        found = await scrape(bot)
    expected = {"pending_requests": 1, "requests_total": 3, "refused_answers_total": 1, "decision_seconds_count": 1}
    expected |= {"outcomes_total person approved": 1, "outcomes_total expired denied": 1}
    expected |= {
        "outcomes_total person denied": 0,
        "decision_seconds_bucket 60.0": 0,
        "decision_seconds_bucket 120.0": 1,
    }
    assert {name: found[name] for name in expected} == expected
    manual = (ROOT / "docs/operating.md").read_text("utf-8")
    alerts = set(re.findall(r"`sayso_(\w+)`", manual))
    assert alerts
    assert alerts <= {name.split()[0] for name in found}


async def test_a_restart_keeps_the_pending_count(slack, bot, bots):
    await submit(slack, bot)
    await bots.stop(bot)
    found = await scrape(await bots.start(env=ENV))
    assert (found["pending_requests"], found["requests_total"]) == (1, 0)


async def test_metrics_show_a_backlog_and_a_dead_socket(slack, bot):
    async def health():
        found = await scrape(bot)
        return found["delivery_backlog"], found["socket_connected"], found["ready"]

    async def is_now(*wanted):
        return await health() == wanted

    assert await health() == (0, 1, 1)
    slack.fail("*", times=None, error="service_unavailable")
    await slack.drop_sockets()
    await slack.until(lambda: is_now(0, 0, 0))
    slack.heal()
    hold = slack.hold("chat.postMessage")
    await bot.gate.submit("x")
    await slack.until(lambda: is_now(1, 1, 1))
    hold.release()
    await quiet(slack, bot)
    assert await health() == (0, 1, 1)


@pytest.mark.parametrize("form", ["text", "JSON"])
async def test_the_log_tells_each_event_and_holds_no_secret_or_message_text(slack, bots, tmp_path, form):
    (tmp_path / "app.py").write_text(AGENT)
    env = {"SAYSO_TOKENS": f"ci:ask:{secret('ci')}", "SAYSO_LOG_FORMAT": form}
    server = await bots.serve("--agent", "app:agent", env=env, cwd=tmp_path, stderr=PIPE)
    await slack.say("UBOB", "COPS", "<@UBOT> private wish")
    await reply(slack, "UALICE", await next_card(slack), "no, private reason")
    await said(slack, "hit an error")
    server.terminate()
    log = (await server.communicate())[1].decode()
    assert [each for each in ("private", "hunter2", slack.bot_token, secret("ci")) if each in log] == []
    assert "RuntimeError: password=[masked] [masked]" in log
    if form == "text":
        assert " by=UALICE via=typed cause=person" in log
    else:
        lines = [json.loads(line) for line in log.splitlines()]
        told = [(each["event"], each.get("by"), each["tool"], each["level"]) for each in lines if "event" in each]
        assert told[::2] == [("asked", "UBOB", "drop_table", "INFO"), ("denied", "UALICE", "drop_table", "INFO")]


async def test_a_wrong_log_format_stops_serve_with_one_line(bots):
    done = await run("sayso serve", env=bots.env(SAYSO_LOG_FORMAT="xml"))
    assert (done.status, done.err) == (1, "sayso: SAYSO_LOG_FORMAT is 'xml'; set it to text or json.\n")
