from bench import stock
from sayso.storage.store import open_store


async def test_the_page_of_pending_requests_leaves_out_closed_ones(database):
    await stock.store_closed(database, 3)
    async with open_store(database) as store:
        assert len(await store.page()) == 3
        assert await store.page(status="pending") == []
