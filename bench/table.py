"""Every row, and the stores that it runs on."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from bench.figures import Figure
from bench.rig import Rig
from bench.rows import (
    attachments,
    chatter,
    commands,
    limits,
    mcp_proxy,
    rates,
    reading,
    replies,
    rules,
    scale,
    text,
    waiting,
)

STORES = ("empty", "history", "postgres")  # SQLite, SQLite with closed requests, PostgreSQL
_SQLITE = STORES[:2]


class Row(NamedTuple):
    measure: Callable[[Rig], AsyncIterator[Figure | str]]  # its docstring is the method, and a string is a remark
    stores: tuple[str, ...]


# `history` is one database for the whole run, so the rows that leave most in it come last.
ROWS = {
    row.measure.__name__: row
    for row in (
        Row(rates.gate, STORES),
        Row(replies.reply, STORES),
        Row(replies.cards, STORES),
        Row(replies.queue, STORES),
        Row(attachments.attachments, ("empty", "postgres")),
        Row(chatter.chatter, _SQLITE),
        Row(commands.commands, _SQLITE),
        Row(commands.offline, ("empty",)),
        Row(reading.reading, ("empty",)),
        Row(text.text, ("empty",)),
        Row(rules.coding, ("empty",)),
        Row(rules.support, ("empty",)),
        Row(rules.allowed, ("empty",)),
        Row(rules.rules, ("empty",)),
        *(Row(each, ("empty",)) for each in scale.ROWS),
        Row(mcp_proxy.mcp, ("empty",)),
        Row(limits.limits, ("empty",)),
        Row(rates.client, STORES),
        Row(waiting.parked, _SQLITE),
        Row(waiting.expiry, _SQLITE),
    )
}
