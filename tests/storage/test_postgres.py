"""PostgreSQL: how it is opened, who owns it, and what a lost connection does."""

import asyncio
import re
import sys
import traceback

import asyncpg
import pytest

from sayso import open_gate
from sayso.gate.errors import SetupError, StoreError
from sayso.storage.postgres import lock
from sayso.storage.store import open_store
from tests.gate.support import HERE, kinds, park, submit, until
from tests.postgres import PASSWORD, sql
from tests.support import free_port, on_postgres

pytestmark = on_postgres


async def refusal(url):
    with pytest.raises(SetupError) as caught:
        async with open_gate(url):
            pass
    assert "\n" not in str(caught.value)
    assert "horse" not in "".join(traceback.format_exception(caught.value, limit=0))
    return str(caught.value)


async def successor(database, stack):
    """A gate that opens as soon as the lock is free."""
    async with asyncio.timeout(30):
        while True:
            try:
                return await stack.enter_async_context(open_gate(database))
            except SetupError as error:
                if "Another Sayso" not in str(error):
                    raise


@pytest.mark.parametrize(
    ("old", "new", "cure"),
    [
        (PASSWORD, "wrong-horse", "Check the user and password"),
        ("/test", "/missing", "createdb"),
        (PASSWORD, "a/horse", "percent-encode"),
        (PASSWORD, "a@horse", "percent-encode"),
        (PASSWORD, "a#horse", "percent-encode"),
        (PASSWORD, "a[horse", "percent-encode"),
        ("127.0.0.1:", "127.0.0.1:x", "postgresql://USER"),
        ("postgresql://", "postgresql+asyncpg://", "starts with postgresql://"),
        ("postgresql://", "postgresql:/", "starts with postgresql://"),
        ("postgresql://", "host=db password=", "starts with postgresql://"),
    ],
)
async def test_a_wrong_url_gets_one_line_with_the_cure_and_no_password(database, old, new, cure):
    assert cure in await refusal(database.replace(old, new))


async def test_a_server_that_is_down_or_unfit_is_named(database, postgres):
    assert "Connection refused" in await refusal(database.replace(f":{postgres.port}", f":{free_port()}"))
    assert "primary" in await refusal(f"{database}?default_transaction_read_only=on")
    with postgres.database("ENCODING SQL_ASCII LOCALE_PROVIDER libc TEMPLATE template0") as ascii_only:
        assert "UTF8" in await refusal(ascii_only)
    await sql(database, "CREATE TABLE events (theirs TEXT)")
    assert "of its own" in await refusal(database)


async def test_a_missing_extra_is_named(monkeypatch, database):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "asyncpg", None)
        assert "pip install '.[postgres]'" in await refusal(database)


async def test_owning_the_database_is_all_the_privilege_needed(database):
    name = database.rpartition("/")[2]
    await sql(database, f"CREATE ROLE user_of_{name} LOGIN PASSWORD '{PASSWORD}'")
    plain = database.replace("//sayso:", f"//user_of_{name}:").replace("postgresql", "Postgres")
    assert "owner of the database" in await refusal(plain)
    await sql(database, f"ALTER DATABASE {name} OWNER TO user_of_{name}")
    async with open_gate(plain) as gate:
        assert await gate.decide((await submit(gate)).id, "yes", by="U1") == "ok"


async def test_commits_are_durable_whatever_the_default(database):
    async with open_store(f"{database}?synchronous_commit=off") as store, store.lock._session.using() as connection:
        assert await connection.fetchval("SHOW synchronous_commit") == "on"


async def test_a_second_gate_is_refused_and_the_first_goes_on(gate, database):
    assert "Another Sayso process" in await refusal(database)
    assert await gate.decide((await submit(gate)).id, "yes", by="U1") == "ok"


@pytest.mark.parametrize("delivered", [True, False])
async def test_a_commit_in_flight_at_a_break_happens_exactly_once(database, network, delivered):
    async with open_gate(network.instead_of(database) + "?sslmode=disable") as gate:
        task, request = await park(gate)
        sprung = network.cut_at(b"COMMIT", delivered=delivered)
        assert await gate.decide(request.id, "yes", by="U1") == "ok"
        assert sprung.is_set()
        assert await task
        assert await kinds(gate, request.id) == ["asked", "approved", "collected"]


async def test_an_outage_approves_nothing_and_the_wait_outlives_it(hasty, gate, postgres):
    task, request = await park(gate)
    await asyncio.to_thread(postgres.stop)
    with pytest.raises(StoreError, match="PostgreSQL"):
        await gate.decide(request.id, "yes", by="U1")
    assert "PostgreSQL" in (await gate.ask("refund", **HERE)).reason
    assert (task.done(), gate.pending()) == (False, [request])
    await asyncio.to_thread(postgres.start)
    await until(lambda: gate._store.writer.failure is None)  # with no write to find that out
    assert await gate.decide(request.id, "yes", by="U1") == "ok"
    assert await task


async def test_a_partitioned_owner_is_replaced_and_then_changes_nothing(hasty, database, network, stack):
    stale = await stack.enter_async_context(open_gate(network.instead_of(database)))
    waiting, _ = await park(stale)
    request = await submit(stale)
    network.flowing.clear()
    deciding = asyncio.create_task(stale.decide(request.id, "yes", by="U1"))
    await successor(database, stack)
    before = await sql(database, "SELECT * FROM events ORDER BY seq")
    network.flowing.set()
    with pytest.raises(StoreError):
        await deciding
    assert not await waiting
    with pytest.raises(StoreError, match="taken over"):
        await submit(stale)
    assert await sql(database, "SELECT * FROM events ORDER BY seq") == before


async def test_a_collection_that_is_heard_of_only_after_a_take_over_grants_nothing(hasty, database, network, stack):
    stale = await stack.enter_async_context(open_gate(network.instead_of(database) + "?sslmode=disable"))
    waiting, request = await park(stale)
    sprung = network.cut_at(b"COMMIT", delivered=True)
    deciding = asyncio.create_task(stale.decide(request.id, "yes", by="U1"))
    await sprung.wait()
    network.flowing.clear()
    assert (await (await successor(database, stack)).get(request.id)).run == "started"
    network.flowing.set()
    with pytest.raises(StoreError):
        await deciding
    assert not await waiting


async def test_a_holder_that_hangs_in_the_middle_of_a_statement_is_evicted(hasty, database, network, stack):
    """PostgreSQL's own timeouts do not run while it waits for a client to read."""
    hung = await asyncpg.connect(database)
    stack.callback(hung.terminate)
    await hung.execute(f"SELECT pg_advisory_lock({lock._LOCK})")
    hung._transport.pause_reading()
    flood = asyncio.create_task(hung.fetch("SELECT repeat('x', 100000) FROM generate_series(1, 1000)"))
    stack.callback(flood.cancel)
    assert await submit(await successor(database, stack))


async def test_a_database_that_forgets_a_commit_counts_as_restored(database):
    async with open_gate(database) as gate:
        request = await submit(gate)
        await sql(database, "UPDATE leader SET commits = commits - 1")  # as after a switch to a replica that lagged
        with pytest.raises(StoreError, match="lost writes"):
            await gate.decide(request.id, "yes", by="U1")
    async with open_gate(database) as gate:
        assert (await gate.get(request.id)).cause == "cancelled"


async def test_routine_upkeep_does_not_count_as_a_restore(database):
    async with open_gate(database) as gate:
        request = await submit(gate)
    await sql(database, "VACUUM (FULL, FREEZE, ANALYZE)")
    async with open_gate(database) as gate:
        assert gate.pending() == [request]


@pytest.mark.parametrize(
    "query",
    [
        "connect_timeout=10&channel_binding=prefer&gssencmode=disable&keepalives=1&sslcompression=0&sslsni=1&",
        "connect_timeout=0&keepalives=0&keepalives_idle=5&client_encoding=auto&fallback_application_name=x&ssl=false",
        "schema=public&connection_limit=5&supa=base&load_balance_hosts=random&target_session_attrs=primary",
    ],
)
async def test_the_parameters_that_hosted_services_hand_out_work(database, query):
    async with open_gate(f"{database}?{query}") as gate:
        assert await submit(gate)


async def test_keepalives_and_options_are_applied(database):
    query = "keepalives_idle=31&keepalives_interval=7&keepalives_count=4&options=-c%20work_mem%3D9MB"
    async with open_store(f"{database}?{query}") as store, store.lock._session.using() as connection:
        names = "tcp_keepalives_idle", "tcp_keepalives_interval", "tcp_keepalives_count", "work_mem"
        assert [await connection.fetchval(f"SHOW {name}") for name in names] == ["31", "7", "4", "9MB"]


async def test_connect_timeout_is_applied(database, network, monkeypatch):
    monkeypatch.setattr("sayso.storage.postgres.connect.CONNECT_S", 3600)
    network.flowing.clear()
    async with asyncio.timeout(30):
        assert "no answer" in await refusal(f"{network.instead_of(database)}?connect_timeout=1")


@pytest.mark.parametrize(
    ("query", "cure"),
    [
        ("channel_binding=require", "verify-full"),
        ("gssencmode=require", "verify-full"),
        ("require_auth=scram-sha-256", "verify-full"),
        ("oauth_client_secret=horse", "password"),
        ("pgbouncer=true", "session"),
        ("target_session_attrs=standby", "primary"),
        ("connect_timeout=soon", "whole number"),
        ("sslmode=required", "one of"),
        ("sslmode=verify-full", "CA file"),
        ("sslrootcert=missing.pem", "missing"),
        ("sslrootcert=system&sslmode=require", "verify-full"),
        ("ssl=true&sslmode=disable", "sslmode"),
        ("colour=red", "remove it"),
    ],
)
async def test_a_parameter_that_cannot_be_applied_is_refused_by_name(database, query, cure):
    message = await refusal(f"{database}?{query}")
    assert query.partition("=")[0] in message
    assert cure in message


@pytest.mark.parametrize("query", ["ssl=true", "requiressl=1", "sslrootcert=system"])
async def test_other_ways_of_asking_for_tls_do_not_connect_without_it(database, query):
    assert re.search("TLS|CA file", await refusal(f"{database}?{query}"))
