"""Works out who may answer a new request, or refuses it because nobody could."""

from collections.abc import Iterable

from msgspec.structs import replace

from sayso.gate.asking import Ask
from sayso.gate.errors import Refused
from sayso.gate.policy.people import ADMINS, Directory, Place
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.policy.rules import terms_for
from sayso.gate.request import Terms

_MOST_NAMED = 50


async def settle_terms(
    ask: Ask, place: Place, rules: Rulebook, directory: Directory, steered_by: tuple[str, ...], *, from_turn: bool
) -> tuple[str | None, Terms]:
    """The requester's id, and the terms to freeze."""
    requester = None if ask.requester is None else await directory.resolve(ask.requester)
    if requester is not None and await directory.members(requester) != {requester}:
        raise Refused(f"The requester must be one person, and {ask.requester!r} is a group.")
    approvers = ask.approvers and await _resolve(ask.approvers, directory)
    exclude = ask.exclude and await _resolve(ask.exclude, directory)
    if (approvers, exclude) != (ask.approvers, ask.exclude):
        ask = replace(ask, approvers=approvers, exclude=exclude)
    admins_set = rules.applying(place.channel, ask.tool or "question")
    terms = terms_for(ask, admins_set, in_meeting=place.meeting is not None)

    terms, able, all_known = await _name_approvers(terms, directory)
    left_out = await directory.everyone(terms.exclude)
    if ask.question is not None and from_turn and requester is not None:
        able.add(requester)
        left_out.difference_update((await directory.person(requester)).ids)
    elif ask.question is None and not terms.self_approval:
        if requester is None:
            raise Refused("Self-approval is off here, so the request needs a `requester`.")
        left_out.add(requester)
        barred = {*left_out, *steered_by}
        if all_known and steered_by and await _count(able, barred, terms.quorum, directory) < terms.quorum:
            # First raise the usual error, if there are too few approvers even with those who steered.
            await _check_quorum(able, left_out, terms, directory)
            raise Refused("Self-approval is off, and too few approvers have not steered this turn. Start a new one.")
    if all_known:  # otherwise a request that nobody can answer expires
        await _check_quorum(able, left_out, terms, directory)
    if terms.escalate_to:
        barred = left_out if terms.self_approval or ask.question is not None else {*left_out, *steered_by}
        terms = replace(
            terms, escalate_to=tuple([id for id in terms.escalate_to if await _has_any(id, barred, directory)])
        )
    return requester, terms


async def _name_approvers(terms: Terms, directory: Directory) -> tuple[Terms, set[str], bool]:
    """The terms with people for the card to mention, those who could approve, and whether that is all of them."""
    admins = await directory.admins() if terms.approvers == (ADMINS,) else None
    named = set(admins.ids) if admins else await directory.everyone(terms.approvers)
    able = await _within(named, terms.within, directory) if terms.within else named
    if admins:
        # Being an admin is still checked when they answer. One whom the list may have missed can answer too.
        approvers = (*sorted(able), *(() if admins.fresh else (ADMINS,)))
        return replace(terms, approvers=approvers, within=terms.within or (ADMINS,)), able, admins.fresh
    if able != named and len(able) <= _MOST_NAMED:
        terms = replace(terms, approvers=tuple(sorted(able)))
    return terms, able, True


async def _has_any(group: str, left_out: set[str], directory: Directory) -> bool:
    """Whether this person, or anyone in this group, could say yes. An escalation mentions only those who could."""
    return bool(await _count(set(await directory.members(group)), left_out, 1, directory))


async def _within(people: set[str], allowed: tuple[str, ...], directory: Directory) -> set[str]:
    members = await directory.everyone(allowed)
    return people if people <= members else people & (members | await directory.other_ids(members))


async def _resolve(names: Iterable[str], directory: Directory) -> tuple[str, ...]:
    return tuple(dict.fromkeys([await directory.resolve(name) for name in names]))


async def _count(people: set[str], left_out: set[str], enough: int, directory: Directory) -> int:
    """How many could say yes, up to `enough`. Someone who is listed under two ids counts once."""
    found, passed = 0, set(left_out)
    for id in sorted(people - left_out):
        person = await directory.person(id)
        found += person.barred is None and not person.among(passed)
        passed.update(person.ids)
        if found == enough:
            break
    return found


async def _check_quorum(people: set[str], left_out: set[str], terms: Terms, directory: Directory) -> None:
    found = await _count(people, left_out, terms.quorum, directory)
    if found == terms.quorum:
        return
    if found:
        raise Refused(f"The quorum of {terms.quorum} cannot be reached: only {found} may approve this.")
    if terms.chosen and terms.within:
        raise Refused(
            "Nobody could answer this: name `approvers` whom the admins' rule allows, and who are not excluded."
        )
    raise Refused(
        "Nobody could answer this: name `approvers` who are full members, not excluded, and allowed to approve it."
    )
