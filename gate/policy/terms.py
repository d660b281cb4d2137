"""Works out who may answer a new request, or refuses it because nobody could."""

from collections.abc import Iterable

from msgspec.structs import replace

from sayso.gate.asking import Ask
from sayso.gate.errors import Refused
from sayso.gate.policy.action import Action
from sayso.gate.policy.people import ADMINS, Directory, Place
from sayso.gate.policy.policy import Ruling
from sayso.gate.policy.rules import DEFAULTS
from sayso.gate.request import Terms

_MOST_NAMED = 50


class OnlyAuthorsLeft(Refused):
    """There would be enough approvers, if some had not had a hand in the request."""


async def requester_of(name: str, directory: Directory) -> str:
    requester = await directory.resolve(name)
    if await directory.members(requester) != {requester}:
        raise Refused(f"The requester must be one person, and {name!r} is a group.")
    return requester


def terms_for(ask: Ask, ruling: Ruling, *, in_meeting: bool) -> Terms:
    """A caller's option replaces a default, but can only tighten what an admin has set."""
    admins_set = ruling.settings
    rules = DEFAULTS | admins_set
    timeouts = [ask.timeout_s]
    if ask.timeout_s is None or "timeout" in admins_set:
        timeouts.append(rules["timeout"].seconds)
    if in_meeting:
        timeouts.append(rules["meeting-timeout"].seconds)
    chosen, is_action = ask.approvers is not None, ask.question is None
    return Terms(
        approvers=rules["approvers"].people if ask.approvers is None else ask.approvers,
        within=rules["approvers"].people if chosen and "approvers" in admins_set else (),
        chosen=chosen,
        exclude=ask.exclude,
        quorum=max(ask.quorum or 1, rules["quorum"].count) if is_action else 1,
        own_quorum=ask.quorum or 0,
        panels=ruling.panels if is_action else (),
        self_approval=rules["self-approval"].on,
        auto=ruling.verdict == "allow" and ruling.decided_by[0].name == "auto-approve",
        people_only=ruling.people_only,
        grant_s=rules["grants"].seconds,
        timeout_s=min(filter(None, timeouts), default=None),
        remind_s=rules["remind"].seconds,
        escalate_s=rules["escalate"].seconds,
        escalate_to=rules["escalate"].people,
    )


async def settle_terms(
    ask: Ask, action: Action, ruling: Ruling, place: Place, steered_by: tuple[str, ...], directory: Directory
) -> Terms:
    """The terms to freeze."""
    requester, from_turn = action.requester, action.from_turn
    approvers = ask.approvers and await _resolve(ask.approvers, directory)
    exclude = ask.exclude and await _resolve(ask.exclude, directory)
    if (approvers, exclude) != (ask.approvers, ask.exclude):
        ask = replace(ask, approvers=approvers, exclude=exclude)
    terms = terms_for(ask, ruling, in_meeting=place.meeting is not None)
    if ruling.verdict != "ask" and not terms.auto:  # nobody has to be able to answer it
        # A turn's action may yet get a card, behind one that waits for a person.
        return (await _name_approvers(terms, directory))[0] if from_turn and ruling.verdict == "allow" else terms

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
        if all_known and steered_by and await count_able(able, barred, terms.quorum, directory) < terms.quorum:
            # First raise the usual error, if there are too few approvers even with those who steered.
            await _check_quorum(able, left_out, terms, directory)
            raise OnlyAuthorsLeft(
                "Self-approval is off, and too few approvers have not steered this turn. Start a new one."
            )
    if all_known:  # otherwise a request that nobody can answer expires
        await _check_quorum(able, left_out, terms, directory)
        for panel in terms.panels:
            in_panel = await _within(able, panel, directory)
            if await count_able(in_panel, left_out, terms.quorum, directory) < terms.quorum:
                why = " ".join(ruling.why_asked)
                raise Refused(f"Several `approvers` rules hold, and too few of one's people may approve. {why}".strip())
    if terms.escalate_to:
        barred = left_out if terms.self_approval or ask.question is not None else {*left_out, *steered_by}
        terms = replace(
            terms, escalate_to=tuple([id for id in terms.escalate_to if await _has_any(id, barred, directory)])
        )
    return terms


async def _name_approvers(terms: Terms, directory: Directory) -> tuple[Terms, set[str], bool]:
    """The terms with people for the card to mention, those who could approve, and whether that is all of them."""
    admins = await directory.admins() if terms.approvers == (ADMINS,) else None
    named = set(admins.ids) if admins else await _listed(terms.approvers, directory)
    able = await _within(named, terms.within, directory) if terms.within else named
    if admins:
        # Being an admin is still checked when they answer. One whom the list may have missed can answer too.
        approvers = (*sorted(able), *(() if admins.fresh else (ADMINS,)))
        return replace(terms, approvers=approvers, within=terms.within or (ADMINS,)), able, admins.fresh
    if (able != named or ADMINS in terms.approvers) and len(able) <= _MOST_NAMED:
        terms = replace(terms, approvers=tuple(sorted(able)))
    return terms, able, True


async def _has_any(group: str, left_out: set[str], directory: Directory) -> bool:
    """Whether this person, or anyone in this group, could say yes. An escalation mentions only those who could."""
    return bool(await count_able(set(await directory.members(group)), left_out, 1, directory))


async def _listed(ids: tuple[str, ...], directory: Directory) -> set[str]:
    """Slack's admins are not among any group's members, but they may be one of several panels."""
    return await directory.everyone(ids) | ((await directory.admins()).ids if ADMINS in ids else set())


async def _within(people: set[str], allowed: tuple[str, ...], directory: Directory) -> set[str]:
    members = await _listed(allowed, directory)
    return people if people <= members else people & (members | await directory.other_ids(members))


async def _resolve(names: Iterable[str], directory: Directory) -> tuple[str, ...]:
    return tuple(dict.fromkeys([await directory.resolve(name) for name in names]))


async def count_able(people: set[str], left_out: set[str], enough: int, directory: Directory) -> int:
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
    found = await count_able(people, left_out, terms.quorum, directory)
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
