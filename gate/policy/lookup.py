"""Turns the names in a rule, as they were typed, into ids."""

from collections.abc import Container

from msgspec.structs import replace

from sayso.gate.errors import Refused
from sayso.gate.policy.people import Directory
from sayso.gate.policy.rules import Rule


async def looked_up(rule: Rule, directory: Directory, existing: Container[Rule] = ()) -> Rule:
    """Raises `Refused` or `Unavailable`. The channel of an `existing` rule is not checked, since it may be gone."""
    ids = tuple(dict.fromkeys([await directory.resolve(name) for name in rule.people]))
    for id in ids:
        if await directory.members(id) == {id} and (barred := (await directory.person(id)).barred):
            raise Refused(f"{(await directory.person(id)).name} cannot approve: {barred}.")
    found = replace(rule, people=ids, to=rule.to and await directory.channel(rule.to))
    as_id = replace(found, channel=rule.channel and rule.channel.removeprefix("#"))
    return (
        as_id if as_id in existing else replace(found, channel=rule.channel and await directory.channel(rule.channel))
    )
