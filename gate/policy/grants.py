"""What a grant covers, and when a yes may give one."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from sayso.gate.commands.line import SimpleCommand
from sayso.gate.policy.action import Action
from sayso.gate.policy.people import Permissions
from sayso.gate.request import Act, Grant, Request, Vote
from sayso.gate.transitions import Draft

READING_ONLY = " (reading only)"
_MOST_PROGRAMS = 12  # more would not fit in the reply that says what a grant covers
_LONGEST_PROGRAM = 100
_MOST_COMMANDS = 200


def likeness(request: Request) -> tuple[object, ...]:
    """What a later request must share with the one that gave a grant, apart from its programs."""
    asker = request.client, request.from_turn, request.threads[0]
    line = request.shell, request.programs is None
    return request.channel, request.thread, asker, request.requester, request.tool, line


def programs_of(action: Action) -> tuple[str, ...] | None:
    """What a grant would cover of its command line. None with no line, and empty if there can be no grant."""
    if (line := action.likely_line) is None:
        return None
    if action.line_is_secret or line.hidden or len(line.commands) > _MOST_COMMANDS:
        return ()
    programs = tuple(dict.fromkeys(map(_program, line.commands)))
    return programs if len(programs) <= _MOST_PROGRAMS and all(len(p) <= _LONGEST_PROGRAM for p in programs) else ()


def _program(command: SimpleCommand) -> str:
    """A yes to `find . -name x` must not cover `find . -delete`."""
    return command.kind + READING_ONLY if command.read_only else command.kind


def not_covered(granting: Request, commands: Iterable[SimpleCommand]) -> list[SimpleCommand]:
    return [each for each in commands if {each.kind, _program(each)}.isdisjoint(granting.programs or ())]


def why_no_grant(request: Request, permissions: Permissions | None = None) -> str | None:
    """Why a yes to this request, by this person, cannot cover later ones. None if it can."""
    if request.question is not None:
        return "it is a question"
    if request.terms.grant_s is None:
        return "an admin has turned grants off here"
    if request.programs == ():
        return "I cannot list all that its command line runs"
    if request.terms.people_only:
        return "a person must answer each request like this"
    if request.thread is None and request.channel is None:
        return "it was not asked in a thread"
    if permissions and permissions.why_cannot_vote(request, "yes", request.created_at):
        return "you may answer such a request only once it is escalated"
    return None


def why_not_given(request: Request, permissions: Permissions | None) -> str:
    """For a yes that counted and asked for a grant, but gave none."""
    usual = "its time was over before I could count it, or an admin has since turned grants off"
    usual = "it has given one already" if request.grant else usual
    return why_no_grant(request, permissions) or usual


def give(draft: Draft, vote: Vote, seconds: float, permissions: Permissions) -> None:
    """After the yes that approved the request. The time counts from the yes, which may have been read late."""
    request = draft.request
    if request.grant is None and not why_no_grant(request, permissions):
        until = vote.at + timedelta(seconds=min(seconds, request.terms.grant_s or 0))
        if until > draft.now:
            grant = Grant(permissions.person.id, vote.at, until, vote.message)
            draft.move("granted", grant=grant).credit(vote).detail = _terms(request, grant)


def may_revoke(granting: Request, permissions: Permissions, at: datetime) -> bool:
    """Its giver, an admin, and anyone who could have denied the request."""
    person = permissions.person
    if granting.grant is None or person.barred:
        return False
    return person.admin or granting.grant.by in person.ids or not permissions.why_cannot_vote(granting, "no", at)


def revoke(draft: Draft, reason: str, act: Act | None = None) -> bool:
    request = draft.request
    if request.grant is None or not request.grants_at(draft.now):
        return False
    ended = replace(request.grant, until=draft.now, revoked=True, revoked_by=act.by if act else None)
    event = draft.move("revoked", grant=ended)
    (event.credit(act) if act else event).detail = reason
    return True


def shorten(draft: Draft, longest_s: float) -> None:
    request = draft.request
    assert request.grant
    until = request.grant.at + timedelta(seconds=longest_s)
    if not longest_s or until <= draft.now:
        revoke(draft, f"An admin {'shortened' if longest_s else 'turned off'} grants.")
    elif request.grants_at(until):
        grant = replace(request.grant, until=until)
        draft.move("shortened", grant=grant).detail = _terms(request, grant)


def _terms(request: Request, grant: Grant) -> str:
    what = ", ".join(request.programs) if request.programs else "with any arguments"
    return f"Until {grant.until:%Y-%m-%d %H:%M:%S} UTC: {request.tool}, {what}."
