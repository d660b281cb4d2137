"""The rules table."""

import hashlib

import msgspec

from sayso.gate.policy.rules import Rule
from sayso.gate.store import RuleChange
from sayso.storage.driver import Driver, Sql, Statement, to_json

_SET = Sql(
    "INSERT INTO rules (name, channel, tool, rest, body) VALUES (?, ?, ?, ?, ?)"
    " ON CONFLICT (name, channel, tool, rest) DO UPDATE SET body = excluded.body",
    in_order=("rules", 4),
)
_UNSET = Sql("DELETE FROM rules WHERE name = ? AND channel = ? AND tool = ? AND rest = ?", in_order=("rules", 4))


def saving(change: RuleChange) -> Statement:
    name, channel, tool, *rest = change.rule.key
    key = name, channel, tool, hashlib.sha256(msgspec.json.encode(rest)).hexdigest() if any(rest) else ""
    return (_UNSET, key) if change.remove else (_SET, (*key, to_json(change.rule)))


async def stored(driver: Driver) -> list[Rule]:
    return [msgspec.json.decode(body, type=Rule) for (body,) in await driver.fetch("SELECT body FROM rules")]
