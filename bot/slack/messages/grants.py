"""How a grant is described, on its card, in replies and in App Home."""

import json

from sayso.bot.slack.messages.markup import inline, mention, when
from sayso.gate.policy.grants import READING_ONLY, why_no_grant
from sayso.gate.request import Request

_BUTTON_S = 1800.0
_ROOM = 1500  # characters of JSON. Twelve programs fit, unless their names are very unusual
_UNITS = (("d", "day", 86400), ("h", "hour", 3600), ("m", "min", 60), ("s", "sec", 1))


def button_seconds(request: Request) -> float:
    return min(_BUTTON_S, request.terms.grant_s or _BUTTON_S)


def has_button(request: Request) -> bool:
    """Not on a held card: going on over an objection is enough for one click."""
    return was_asked_in_a_thread(request) and not (request.holds or why_no_grant(request))


def was_asked_in_a_thread(request: Request) -> bool:
    """Otherwise its card started the thread, and the asker's next card will start another."""
    return request.thread_name is not None or request.thread not in (None, request.first_card)


def length(seconds: float, *, typed: bool = False) -> str:
    """`30 min` for a label, or `30m` as someone would type it."""
    letter, word, size = next(unit for unit in _UNITS if round(seconds) % unit[2] == 0)
    count = round(seconds) // size
    return f"{count}{letter}" if typed else f"{count} {word}{'s' if count > 1 and size >= 3600 else ''}"


def example(request: Request) -> str:
    return f"`yes {request.code} for {length(button_seconds(request), typed=True)}`"


def covered(granting: Request) -> str:
    """Which later requests its grant approves, apart from where and when."""
    what = f"{inline(granting.tool, 80)} with any arguments"
    if granting.programs:
        programs = ", ".join(inline(each, 120) for each in granting.programs)
        if len(json.dumps(programs)) > _ROOM:
            programs = "the programs in its command line"
        what = f"{inline(granting.tool, 80)} running only {programs}"
        if not all(each.endswith(READING_ONLY) for each in granting.programs):
            what += ", with any further arguments (even flags such as `--force`)"
    asker = "the agent" if granting.from_turn else "this server's own code"
    if granting.client:
        asker = inline(granting.client, 40)
    requester = f"for {mention(granting.requester)}" if granting.requester else "with no requester"
    return f"{what}, asked by {asker} {requester}"


def ends(granting: Request) -> str:
    assert granting.grant
    return when(granting.grant.until, seconds=(granting.grant.until - granting.grant.at).total_seconds() < 300)


def live(granting: Request) -> str:
    assert granting.grant
    whose = f"{mention(granting.grant.by)}'s grant on *{granting.code}*"
    return f"{whose} covers {covered(granting)}, until {ends(granting)}."


def on_its_card(granting: Request) -> str:
    """A card is not redrawn when its grant runs out, so this stays true afterwards."""
    grant = granting.grant
    assert grant
    whose, what = f"{mention(grant.by)}'s grant", f"It covered {covered(granting)}."
    if grant.revoked:
        by = f" by {mention(grant.revoked_by)}" if grant.revoked_by else ""
        return f"{whose} was revoked{by}  ·  {when(grant.until)}\n{what}"
    if granting.veto:
        return f"{whose} ended with that no. {what}"
    where = "the thread where it was asked" if granting.shown_copy else "this thread"
    given = f"*Grant* from {mention(grant.by)}, in {where} until {ends(granting)}"
    return f"{given}: {covered(granting)}. To end it sooner, reply `revoke`."
