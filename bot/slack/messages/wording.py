"""The words of each thing that the bot tells a person in reply to them, in mrkdwn."""

from collections.abc import Callable, Sequence

from sayso.bot.slack.messages import editing, grants
from sayso.bot.slack.messages.cards import objections, outcome, title, waits_for, what_ran
from sayso.bot.slack.messages.markup import inline, link, mention
from sayso.bot.slack.messages.notices import listed, standing
from sayso.bot.slack.messages.titles import full_title
from sayso.gate.policy.grants import why_no_grant
from sayso.gate.request import Request
from sayso.gate.routing.actions import Tell, Topic

_FIXED: dict[Topic, str] = {
    "no-agent": "Nothing is waiting for an answer here, and no agent is set up to take requests.",
    "dropped-edited": "You edited that before the agent read it, so I dropped it. Send it again as a new message.",
    "dropped-stopped": "That was typed before the `stop`, so I dropped it. Send it again if you still want it.",
    "stopped": "Stopped.",
    "nothing-to-stop": "There is nothing here to stop.",
    "ruled": (
        "That changed nothing: no request is waiting here, and what the rules allow starts at once."
        " To have a person asked first, an admin can add a rule, as in `/sayso ask tool:NAME`."
    ),
    "paused": "Paused at the next step. Deadlines keep running. Say `resume` to go on.",
    "already-paused": "It is already paused.",
    "resumed": "Resumed.",
    "not-paused": "It is not paused.",
    "nothing-to-extend": "No request is waiting here, so there is nothing to extend.",
}
_WHY_REVOKED = {
    "objection": "That read as an objection, so ",
    "edit": "Your yes was changed or removed, so ",
    "card": "Its card was deleted, so ",
}
_NO_CHANGE = "That changed nothing:"
_MOST_GRANTS = 5  # described in one reply


def words(tells: Sequence[Tell], card_link: Callable[[Request], str]) -> str:
    revoked = any(tell.topic == "revoked" for tell in tells)
    if revoked or any(tell.topic == "cannot-revoke" for tell in tells):
        tells = [tell for tell in tells if tell.topic not in ("nothing-to-stop", "no-agent")]
    texts = (_words(tell, card_link) for tell in tells)
    if revoked:
        texts = (text.removeprefix(_NO_CHANGE).lstrip(" ") for text in texts)
    return "\n".join(filter(None, (text.strip("\n") for text in texts)))


def _words(tell: Tell, card_link: Callable[[Request], str]) -> str:
    if tell.topic == "elsewhere":
        thread = link(card_link(tell.requests[0]), "the thread of its card")
        return f"That did not count here. Answer {title(tell.requests[0])} in {thread}."
    if about_an_edit := editing.words(tell, title):
        return about_an_edit
    found = (each(tell) for each in (_question, _hold, _outcome, _giving, _revoking, _refusal))
    return _FIXED.get(tell.topic) or next(filter(None, found), None) or _control(tell)


def _question(tell: Tell) -> str | None:
    """The reply decided nothing, and these say how to answer."""
    if not tell.requests:
        return None
    first, code, several = tell.requests[0], tell.requests[0].code, _titles(tell.requests)
    by_code, answer = f"`yes {code}` or `no {code}`", f"`{code}: your answer`"
    match tell.topic:
        case "which" | "hint" if len(tell.requests) > 1:
            return f"Nothing is decided yet. Say which, as in {by_code}:{several}"
        case "which" | "hint" if first.question is not None:
            return f"{title(first)} is a question. Reply {answer}."
        case "which" | "hint" if first.holds:
            return f"Nothing is decided yet. {title(first)} is on hold: {objections(first)}. {_deny_or_go_on(first)}"
        case "which":
            how = by_code if tell.by_code else "`yes` or `no`"
            return f"Nothing is decided yet. Do you mean {title(first)}? Reply {how}."
        case "hint" if tell.by_code:
            return f"{title(first)} is still waiting. Reply {by_code}."
        case "hint":
            return f"{title(first)} is still waiting. Reply with just `yes`, or `no` and a reason after a comma."
        case "all":
            return f"Nothing is decided yet. To approve all of these, reply `yes all` again:{several}"
        case "left":
            return f"Still waiting. Answer by code, as in {by_code if first.question is None else answer}:{several}"
        case "edited" if first.question is not None:
            return f"An edited or deleted message is no answer. Reply {answer} in a new one."
        case "edited":
            return f"An edited or deleted message never approves. Reply `yes {code}` in a new one."
        case "mention":
            return f"If that answers {title(first)}, say it again as {answer}, or mention me."
        case "choose":
            return f"*{code}* takes one of these answers:{listed([inline(each, 75) for each in first.choices])}"
    return None


def _hold(tell: Tell) -> str | None:
    match tell.topic, tell.requests:
        case "held", [only]:
            return f"I put {title(only)} on hold. {_deny_or_go_on(only)}{editing.how_to_edit(only)}"
        case "held", [first, *_]:
            edit = next(filter(None, (editing.how_to_edit(each, by_code=True) for each in tell.requests)), "")
            how = f"Say which, as in `no {first.code}` to deny or `yes {first.code}` to go on:"
            return f"Nothing is decided yet. I put these on hold. {how}{_titles(tell.requests)}\n{edit.strip()}"
        case "lifted", [first, *_]:
            return f"Your hold is lifted: {standing(first)}"
        case "turned-back", [first, *_]:
            why = f"Your yes did not count, because {title(first)} is on hold: {objections(first)}."
            return f"{why} To approve it anyway, reply `yes {first.code}`."
    return None


def _outcome(tell: Tell) -> str | None:
    match tell.topic, tell.requests:
        case "done", [only]:
            return _fate(only)
        case "done", requests:
            return "Done:" + listed([_fate(each) for each in requests])
        case "status" | "started", requests:
            lines = [standing(each) if tell.topic == "status" else _had_started(each) for each in requests]
            return _NO_CHANGE + (f" {lines[0]}" if len(lines) == 1 else listed(lines))
        case "late", [first, *_] if first.bypassed:
            return f"That came too late: {title(first)} has already run, without this approval."
        case "late", [first, *_] if first.asked_elsewhere:
            return f"That came too late: {title(first)} {outcome(first)}. {what_ran(first)}"
        case "late", [first, *_] if first.restored:
            return f"That came too late: {title(first)} was cancelled. {what_ran(first)}"
        case "late", [first, *_]:
            return f"That came too late: {title(first)} {outcome(first)}, and nothing ran."
        case "explained", [first, *_]:
            return f"I added your reason to {title(first)}."
        case "taken-back", [first, *_]:
            return f"Your yes to {title(first)} was changed or removed, so it will not run."
        case "card-deleted", [first, *_]:
            ran = f". {what_ran(first)}" if first.may_run_anyway else " and nothing ran."
            return f"The card for {title(first)} was deleted, so the request is closed{ran}"
    return None


def _giving(tell: Tell) -> str | None:
    match tell.topic, tell.requests:
        case "granted", requests:
            lines = [_granted(each, tell.grant_s or 0) for each in requests[:_MOST_GRANTS]]
            if more := requests[_MOST_GRANTS:]:
                lines.append(f"{len(more)} more are approved with a grant, which each one's card describes.")
            return "\n".join([*lines, "To end that sooner, reply `revoke`."])
        case "no-grant", [only]:
            return f"{_fate(only)} No grant was given, because {tell.detail}."
        case "grant-again", [first, *_]:
            named, length = "all" if tell.detail == "all" else first.code, grants.length(tell.grant_s or 0, typed=True)
            return f"No grant was given. For one, give the time again, as in `yes {named} for {length}`."
        case "grant-again", _:
            return "No grant was given."
        case "grant-how", requests:
            first = next((each for each in requests if not why_no_grant(each)), requests[0])
            waiting = "" if tell.detail == "held" else f"{title(first)} is still waiting. "
            if why := why_no_grant(first):
                return f"{waiting}It can have no grant, because {why}. To approve it once, reply `yes {first.code}`."
            longest = grants.length(first.terms.grant_s or 0)
            return (
                f"{waiting}To approve it and others like it for a time, of up to {longest}, reply"
                f" {grants.example(first)}. To approve it once, reply `yes {first.code}`."
            )
    return None


def _granted(granting: Request, asked_s: float) -> str:
    assert granting.grant
    longest = round((granting.grant.until - granting.grant.at).total_seconds())
    is_cut = asked_s >= longest + 1 and not granting.grant.revoked
    cut = f" (cut to {grants.length(longest)}, the longest that a grant may last here)" if is_cut else ""
    text = f"{title(granting)} is approved, with a grant until {grants.ends(granting)}{cut}. It covers"
    which = "its" if len(granting.threads) > 1 or granting.shown_copy else "this"
    text += f" {grants.covered(granting)}, in {which} thread."
    if not grants.was_asked_in_a_thread(granting):
        text += " This one named no thread: a later one that names none gets a card as usual."
    return text


def _revoking(tell: Tell) -> str | None:
    requests = tell.requests
    codes = ", ".join(f"*{each.code}*" for each in requests[:50])
    the_grant = f"the grant on {codes}" if len(requests) == 1 else f"the grants on {codes}"
    match tell.topic:
        case "grants":
            return f"Live grants, which `revoke` ends:{listed([grants.live(each) for each in requests])}"
        case "revoked":
            text = f"{_WHY_REVOKED.get(tell.detail, '')}I ended {the_grant}."
            text += f" What {'it' if len(requests) == 1 else 'they'} covered needs a yes again."
            waiting = [each for each in requests if each.state == "approved" and tell.detail == "revoke"]
            return text + listed([f"{title(r)} keeps its yes. {waits_for(r)} `no {r.code}` stops it." for r in waiting])
        case "cannot-revoke":
            return f"Only the person who asked, an approver or an admin can end {the_grant}."
        case "nothing-to-revoke" if requests:
            return f"No live grant here has that code. `revoke` alone ends {the_grant}."
        case "nothing-to-revoke":
            return "No grant was live here when you sent that, so it changed nothing."
    return None


def _refusal(tell: Tell) -> str | None:
    match tell.topic:
        case "barred":
            return f"I can't act on that: {tell.detail}."
        case "refused":
            return f"That does not count for {title(tell.requests[0])}: {tell.detail}."
        case "unknown":
            waiting = (
                f" Waiting here:{_titles(tell.requests)}" if tell.requests else " Reply in the thread of its card."
            )
            return f"I know no request {tell.detail[:200]} in this thread.{waiting}"
        case "not-theirs":
            return f"Only the person who asked, or an approver, can {tell.detail} this."
        case "spared":
            return "Not yours to stop, so still open:" + _titles(tell.requests)
        case "cannot-extend":
            return f"Only an approver can extend {title(tell.requests[0])}."
    return None


def _control(tell: Tell) -> str:
    requests = tell.requests
    example = f"`extend 30m {requests[0].code}`" if requests else ""
    match tell.topic:
        case "halt":
            how = (
                "To halt it sooner, say `pause` or `stop`."
                if tell.may_stop
                else "Whoever started it can halt it sooner."
            )
            return f"The agent may not read that until it has finished. {how}"
        case "pass-on":
            instead = " To drop the request instead, say `stop`." if tell.may_stop else ""
            return f"I'll pass that on once the open request is answered.{instead}"
        case "fates":
            return listed(
                [f"{title(r)} {'had already started' if r.has_started else 'will not run'}." for r in requests]
            )
        case "dropped-unread":
            count = "1 message" if tell.detail == "1" else f"{tell.detail} messages"
            return f"• I dropped {count} that the agent had not read. Send again what you still want."
        case "no-turn":
            return "No turn is running here" + (f", so there is nothing to {tell.detail}." if tell.detail else ".")
        case "turn":
            return f"The turn for {mention(tell.person)} is {tell.detail}."
        case "standing":
            return listed([standing(each) for each in requests])
        case "extend-which":
            return f"Say how long and which, as in {example}:{_titles(requests)}"
        case "extend-how":
            return f"Give a time with its unit, of up to 30 days, as in {example}."
        case "extended":
            return f"Extended: {standing(requests[0])}"
        case "at-limit":
            return f"That changed nothing: {standing(requests[0])} A deadline is at most 30 days away."
    raise LookupError(f"There are no words for {tell.topic!r}.")


def _titles(requests: Sequence[Request]) -> str:
    return listed([full_title(each) for each in requests])


def _deny_or_go_on(request: Request) -> str:
    return f"Reply `no {request.code}` to deny it, or `yes {request.code}` to go on."


def _fate(request: Request) -> str:
    if request.takes_a_yes:
        return standing(request)
    if not request.veto:
        return f"{title(request)} is {request.status}."
    ended = " Its grant has ended too." if request.grant else ""
    return (
        f"{title(request)} {'was approved' if request.cause == 'rule' else 'had a yes'}, and now will not run.{ended}"
    )


def _had_started(request: Request) -> str:
    result = "" if request.run == "started" else f" {what_ran(request)}"
    return f"{title(request)} {outcome(request)}, and had already started.{result}"
