"""Looks up the people that an ask names, and refuses one that could never be approved."""

from collections.abc import Iterable

from msgspec.structs import replace

from sayso.gate.asking import Ask
from sayso.gate.errors import Refused
from sayso.gate.people import ADMINS, Directory, Place
from sayso.gate.policy import Rule, applying, terms_for
from sayso.gate.request import Terms

_MOST_NAMED = 50


async def admit(
    ask: Ask, place: Place, rules: Iterable[Rule], directory: Directory, *, from_turn: bool
) -> tuple[str | None, Terms]:
    """The requester's id, and the terms to freeze."""
    requester = None if ask.requester is None else await directory.resolve(ask.requester)
    if requester is not None and await directory.members(requester) != {requester}:
        raise Refused(f"The requester must be one person, and {ask.requester!r} is a group.")
    ask = replace(
        ask,
        approvers=None if ask.approvers is None else await _resolve(ask.approvers, directory),
        exclude=await _resolve(ask.exclude, directory),
    )
    admins_set = applying(rules, place.channel, ask.tool or "question")
    terms = terms_for(ask, admins_set, in_meeting=place.meeting is not None)

    named = await directory.everyone(terms.approvers)
    able = named & await directory.everyone(terms.within) if terms.within else named
    if terms.approvers == (ADMINS,):
        # The card needs people to mention; being an admin is still checked when they answer.
        terms = replace(terms, approvers=tuple(sorted(able)), within=(ADMINS,))
    elif able != named and len(able) <= _MOST_NAMED:
        terms = replace(terms, approvers=tuple(sorted(able)))

    able = able - await directory.everyone(terms.exclude)
    if ask.question is not None and from_turn and requester is not None:
        able.add(requester)
    elif ask.question is None and not terms.self_approval:
        if requester is None:
            raise Refused("Self-approval is off here, so the request needs a `requester`.")
        able.discard(requester)
    await _check_quorum(able, terms, directory)
    return requester, terms


async def _resolve(names: Iterable[str], directory: Directory) -> tuple[str, ...]:
    return tuple(dict.fromkeys([await directory.resolve(name) for name in names]))


async def _check_quorum(people: set[str], terms: Terms, directory: Directory) -> None:
    found = 0
    for id in sorted(people):
        found += (await directory.person(id)).barred is None
        if found == terms.quorum:
            return
    if found:
        raise Refused(f"The quorum of {terms.quorum} cannot be reached: only {found} may approve this.")
    if terms.chosen and terms.within:
        raise Refused("Nobody could answer this: name `approvers` whom the admins' rule allows, and who are not excluded.")
    raise Refused("Nobody could answer this: name `approvers` who are full members, not excluded, and allowed to approve it.")
