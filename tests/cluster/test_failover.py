"""Real servers on one PostgreSQL. bench/failover.py measures the times."""

import asyncio
import signal

import pytest

from sayso.storage.schema import scripts
from tests.cluster.servers import Servers, under_load
from tests.crashes.test_kills import Job
from tests.postgres import sql
from tests.support import kill, on_postgres

pytestmark = on_postgres


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


async def test_two_servers_that_start_at_once_migrate_once(slack, bots, database, runs):
    servers = Servers(bots, runs)
    held = [slack.hold("auth.test") for _ in servers.ports]  # the last step before the database
    starting = bots.spawn(asyncio.gather(*map(servers.start, servers.ports)))
    for hold in held:
        await hold.reached(60)
    for hold in held:
        hold.release()
    await starting
    assert await sql(database, "SELECT COUNT(*) FROM migrations") == [(len(scripts()),)]
    assert await sql(database, "SELECT COUNT(*) FROM origin") == [(1,)]
    assert slack.handshakes == 1


async def test_a_killed_leader_is_replaced_with_no_answer_lost_and_no_action_repeated(bots, runs):
    async with under_load(bots, runs) as servers:
        leader, standby = await servers.roles()
        await kill(servers.processes[leader])
        await servers.leads(standby)


@pytest.mark.slow
async def test_a_frozen_leader_is_replaced_and_does_no_harm_when_it_wakes(bots, runs):
    async with under_load(bots, runs) as servers:
        leader, standby = await servers.roles()
        servers.processes[leader].send_signal(signal.SIGSTOP)
        await servers.leads(standby)
        servers.processes[leader].send_signal(signal.SIGCONT)
        await servers.serves(leader)
        assert await servers.roles() == [standby, leader]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["restart", "crash"])
@pytest.mark.slow
async def test_waiting_clients_get_their_answers_across_a_restart_of_postgres(bots, runs, postgres, how):
    async with under_load(bots, runs):
        await asyncio.to_thread(postgres.stop, how)
        await asyncio.to_thread(postgres.start)


@pytest.mark.slow
async def test_waiting_clients_get_their_answers_across_a_rolling_restart(bots, runs, monkeypatch):
    said = Job.said  # a turn that is cut off is told of a shutdown here, and not of a crash
    instead = dict.fromkeys(("restarted", "was cancelled"), "is shutting down")
    monkeypatch.setattr(Job, "said", lambda job, words: said(job, words) or said(job, instead.get(words, words)))
    async with under_load(bots, runs) as servers:
        for port in await servers.roles():  # the leader first, so that each hands over
            servers.processes[port].terminate()
            assert await servers.processes[port].wait() == 0
            await servers.start(port)
            await servers.busy()
