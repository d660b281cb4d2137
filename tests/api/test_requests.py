"""A request's life over HTTP."""

import asyncio

import pytest

from sayso.bot.api import limits
from tests.api.support import ENV, Http
from tests.support import cards, closed, moving_clock, next_card, on_postgres, quiet, reply


async def wait(http, path, holder="h", seconds=20, **more):
    return await http.post(f"{path}/wait", {"holder": holder, "seconds": seconds}, **more)


async def test_a_yes_in_slack_grants_the_poll_and_the_result_reaches_the_card(http, slack, bots):
    path = await http.ask(args={"env": "prod"}, summary="Ship it")
    poll = bots.spawn(wait(http, path))
    card = await next_card(slack)
    await reply(slack, "UALICE", card, "yes")
    granted = (await poll).json
    assert (granted["granted"], granted["by"], granted["run"]) == (True, "UALICE", "started")
    assert granted["link"].endswith(f"/archives/COPS/p{card.ts.replace('.', '')}")
    await http.post(f"{path}/result", {"ok": False, "detail": "disk full"})
    assert (await http.post(f"{path}/result", {"ok": True})).json["run"] == "failed"
    await closed(slack, card, "disk full")


@pytest.mark.parametrize("decided", ["before", "during"])
async def test_twenty_waiters_get_one_grant_and_only_its_holder_gets_it_again(http, bots, decided):
    path = await http.ask()
    if decided == "before":
        await http.decide(path)
    polls = [bots.spawn(wait(http, path, f"h{n}")) for n in range(20)]
    await http.decide(path)
    first = [each.json["granted"] for each in await asyncio.gather(*polls)]
    assert first.count(True) == 1
    assert [(await wait(http, path, f"h{n}")).json["granted"] for n in range(20)] == first


async def test_a_key_finds_its_request_for_that_token_and_action_until_it_is_freed(http, slack, bot):
    body = {"tool": "deploy", "args": {"a": 1}, "key": "k"}
    replies = await asyncio.gather(*(http.post("/v1/requests", body) for _ in range(5)))
    assert sorted(each.status for each in replies) == [200, 200, 200, 200, 201]
    [path] = {each.headers["Location"] for each in replies}
    await quiet(slack, bot)
    assert len(cards(slack)) == 1
    assert (await http.post("/v1/requests", {**body, "args": {"a": 2}})).is_problem(409, "another action")
    assert await http.ask("other", **body) != path
    assert (await http.post(f"{path}/cancel")).json["cause"] == "cancelled"
    assert await http.ask(**body) != path


async def test_only_its_holder_hands_an_approval_back(http):
    path = await http.ask()
    assert (await http.post(f"{path}/result", {"ok": True})).is_problem(409, "pending")
    await http.decide(path)
    assert (await wait(http, path)).json["granted"] is True
    assert (await http.post(f"{path}/cancel", {"holder": "someone else"})).json["run"] == "started"
    assert (await http.post(f"{path}/cancel", {"holder": "h"})).json["run"] == "unused"
    assert (await wait(http, path)).json["granted"] is False


async def test_a_lease_that_is_not_renewed_cancels_and_no_lease_does_not(http, slack, bot):
    leased, free = await http.ask(lease_s=30), await http.ask()
    with moving_clock() as clock:
        clock.tick(31)
        await slack.until(lambda: len(bot.gate.unfinished()) == 1)
        assert [(await http.get(path)).json["cause"] for path in (leased, free)] == ["cancelled", None]


@on_postgres
async def test_a_database_outage_does_not_count_against_a_lease(hasty, http, slack, bot, postgres):
    kept, dropped = await http.ask(lease_s=2), await http.ask(lease_s=2)
    await quiet(slack, bot)
    await asyncio.to_thread(postgres.stop)
    try:
        await asyncio.sleep(2.5)  # the whole lease
    finally:
        await asyncio.to_thread(postgres.start)
    await slack.until(lambda: not bot.service.problems())
    assert len(bot.gate.pending()) == 2
    while len(bot.gate.unfinished()) == 2:
        await wait(http, kept, seconds=0.2)
    assert [(await http.get(path)).json["cause"] for path in (kept, dropped)] == [None, "cancelled"]


@pytest.mark.parametrize("by", ["UBOB", "UGUEST", "UBOT", "UNOBODY", "alice"])
async def test_a_relayed_person_is_checked_like_anyone(http, by):
    path = await http.ask()
    assert await http.decide(path, by=by) == "forbidden"
    assert await http.decide(path, "no", by="alice@example.com", reason="not today") == "ok"
    assert await http.decide(path) == "duplicate"
    assert await http.decide("/v1/requests/abc") == "unknown"
    assert (await wait(http, path)).json["reason"] == "not today"


async def test_a_question_takes_one_of_its_choices_and_grants_nothing(http):
    path = await http.ask(tool=None, question="Where?", choices=["EU", "US"])
    decision = f"{path}/decision"
    assert (await http.post(decision, {"by": "UALICE", "answer": "Mars"}, who="bridge")).is_problem(422, "EU, US")
    assert (await http.post(decision, {"by": "UALICE"}, who="bridge")).is_problem(422, "verdict")
    assert (await http.post(decision, {"by": "UALICE", "answer": "eu"}, who="bridge")).json == {"result": "ok"}
    waited = (await wait(http, path)).json
    assert (waited["status"], waited["answer"], waited["granted"]) == ("answered", "EU", False)


@pytest.mark.parametrize(("room", "sizes"), [(10_000, [3, 3, 1]), (4, [2, 2, 2, 1])])
async def test_pages_give_every_request_once_newest_first(http, monkeypatch, room, sizes):
    monkeypatch.setattr(limits, "PAGE_CHARACTERS", room)
    ids = [(await http.ask()).rpartition("/")[2] for _ in range(7)]
    pages = [(await http.get("/v1/requests?limit=3")).json]
    while pages[-1]["next"]:
        pages.append((await http.get(f"/v1/requests?limit=3&before={pages[-1]['next']}")).json)
    assert [len(page["requests"]) for page in pages] == sizes
    assert [each["id"] for page in pages for each in page["requests"]] == ids[::-1]


async def test_the_pending_limit_is_for_each_token_and_survives_a_restart(http, bots, bot, monkeypatch):
    monkeypatch.setattr(limits, "PENDING", 3)
    first = await http.ask(key="k")
    burst = await asyncio.gather(*(http.post("/v1/requests", {"tool": "deploy"}) for _ in range(10)))
    assert sorted(each.status for each in burst) == [201] * 2 + [429] * 8
    await bots.stop(bot)
    http = Http((await bots.start(env=ENV)).url)
    assert (await http.post("/v1/requests", {"tool": "deploy"})).is_problem(429, "3 pending")
    assert (await http.post("/v1/requests", {"tool": "deploy", "key": "k"})).status == 200
    await http.ask("other")
    await http.decide(first)
    await http.ask()


async def test_open_polls_are_limited_and_a_shutdown_ends_them_leaving_the_request(http, bots, bot, slack, monkeypatch):
    monkeypatch.setattr(limits, "POLLS", 1)
    path = await http.ask()
    poll = bots.spawn(wait(http, path, seconds=60))
    await slack.until(lambda: bot.gate.statistics().waiters)
    assert (await wait(http, path)).is_problem(429, "open polls")
    await bots.stop(bot)
    assert (await poll).is_problem(503, "shutting down")
    assert (await Http((await bots.start(env=ENV)).url).get(path)).json["status"] == "pending"


async def test_a_dropped_poll_frees_its_place_and_leaves_the_request(http, bots, bot, slack, monkeypatch):
    monkeypatch.setattr(limits, "POLLS", 1)
    path = await http.ask(lease_s=30)
    poll = bots.spawn(wait(http, path))
    await slack.until(lambda: bot.gate.statistics().waiters)
    poll.cancel()
    await slack.until(lambda: not bot.gate.statistics().waiters)
    assert (await wait(http, path, seconds=0)).json["status"] == "pending"


async def test_a_minimal_reply_has_only_what_an_asker_acts_on(http):
    minimal, brief = {"Prefer": "return=minimal"}, {"id", "code", "status", "run", "seconds_left"}
    path = await http.ask(args={"env": "prod"})
    await http.decide(path)
    waited, whole = (await wait(http, path, headers=minimal)).json, (await wait(http, path)).json
    assert waited.keys() == brief | {"cause", "by", "reason", "answer", "granted", "changes"}
    assert waited["granted"]
    assert waited.items() <= whole.items()
    assert (await http.post(f"{path}/result", {"ok": True}, headers=minimal)).json.keys() == brief
    assert (await http.get(path, headers=minimal)).json["args"] == {}


async def test_a_request_that_is_decided_before_its_card_is_posted_needs_no_redraw(http, slack, bot):
    hold = slack.hold("chat.postMessage")
    await http.ask()
    path = await http.ask()  # its card waits behind the first
    await http.decide(path)
    await wait(http, path)
    events = await bot.service.store.log.page(request=path.rpartition("/")[2])
    assert [(each.kind, each.unsent) for each in events] == [("asked", True), ("approved", False), ("collected", False)]
    hold.release()
    await quiet(slack, bot)
    assert sorted(bool(card.buttons) for card in cards(slack)) == [False, True]
