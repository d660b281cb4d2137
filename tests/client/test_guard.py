"""`@client.guard`."""

import asyncio
import contextlib
from pathlib import Path

import pytest

from sayso import Client, Denied, Refused, SaysoError
from tests.api.support import secret
from tests.support import cards, closed, next_card, reply


@pytest.fixture
def sayso(bot):
    return Client(bot.url, secret("ci"))


@pytest.fixture
def answered(bots, slack):
    async def answered(call, text="yes", meanwhile=lambda: None):
        count, task = len(cards(slack)), bots.spawn(call)
        card = await next_card(slack, count)
        meanwhile()
        await reply(slack, "UALICE", card, text)
        return await task

    return answered


async def test_the_card_shows_bound_arguments_with_defaults_and_the_result(sayso, answered, slack):
    @sayso.guard
    async def copy(source, *more, force=False, **flags):
        """Copy files.

        At length."""
        return source

    assert await answered(copy(Path("a"), "b", mode=7)) == Path("a")
    [request] = (await sayso.page()).requests
    assert (request.tool, request.summary) == ("copy", "Copy files.")
    assert request.args == {"source": "a", "more": ["b"], "force": False, "flags": {"mode": 7}}
    await closed(slack, cards(slack)[0], "succeeded")


async def test_a_sync_method_runs_outside_any_loop_and_only_after_a_yes(sayso, answered):
    dropped = []

    class Database:
        @sayso.guard(channel="#deploys", omit=["connection"])
        def drop(self, table, connection):
            asyncio.run(asyncio.sleep(0))
            dropped.append(table)
            raise KeyError(table)

    with pytest.raises(Denied):
        await answered(asyncio.to_thread(Database().drop, "users", object()), "no")
    with pytest.raises(KeyError):
        await answered(asyncio.to_thread(Database().drop, "orders", object()))
    with pytest.raises(SaysoError, match="freeze"):
        Database().drop("logs", object())
    assert dropped == ["orders"]
    last = (await sayso.page()).requests[0]
    assert (last.tool, last.args, last.channel, last.run) == (
        "Database.drop",
        {"table": "orders"},
        "CDEPLOYS",
        "failed",
    )


@pytest.mark.parametrize("becomes", ["users", True, object()], ids=["text", "equal", "unshowable"])
@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_arguments_changed_while_waiting_do_not_run(sayso, answered, kind, becomes):
    ran, plan = [], {"tables": [1]}

    async def drop_async(plan):
        ran.append(plan)

    def drop_sync(plan):
        ran.append(plan)

    call = sayso.guard(drop_async)(plan) if kind == "async" else asyncio.to_thread(sayso.guard(drop_sync), plan)
    with pytest.raises(Denied, match="changed"):
        await answered(call, meanwhile=lambda: plan.update(tables=[becomes]))
    assert ran == []


async def test_a_call_that_cannot_be_shown_or_bound_asks_nobody(sayso):
    @sayso.guard
    async def drop(tables):
        raise AssertionError

    with pytest.raises(Refused, match="cannot show"):
        await drop(iter(["orders"]))
    with pytest.raises(TypeError, match="tables"):
        await drop()
    assert (await sayso.page()).requests == []


def test_what_cannot_be_guarded_is_refused_where_it_is_written():
    def lines():
        yield

    async def chunks():
        yield

    guard = Client().guard
    for wrong in (lines, chunks, contextlib.contextmanager(lines)):
        with pytest.raises(Refused, match="generator"):
            guard(wrong)
    for wrong in ("deploy", staticmethod(print), dict):
        with pytest.raises(Refused, match="function or method"):
            guard(wrong)
    for options, cause in (({"omit": ["db"]}, "db"), ({"chanel": "#ops"}, "chanel"), ({"timeout": "soon"}, "soon")):
        with pytest.raises(Refused, match=cause):
            guard(**options)(lambda: None)
