"""What the bot says in a thread, other than cards."""

from collections.abc import Sequence
from xml.sax.saxutils import escape

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.cards import answerers, objections, outcome, restored, title, waits_for, what_ran
from sayso.bot.slack.messages.markdown import markdown_parts
from sayso.bot.slack.messages.markup import deadline, inline, link, literal, mention, mentions, sections, shown
from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.table import Tell
from sayso.gate.schedule import UNREAD

_LISTED = 8


def line(channel: str, thread: str, text: str, *, to: str | None = None, naming: Request | None = None) -> Event:
    """A notice in mrkdwn. `naming` the one live request `to` someone lets their next yes count."""
    return Event(
        at=now(),
        kind="notice",
        topic="line",
        channel=channel,
        thread=thread,
        by=to,
        request=naming.id if naming else None,
        detail=f"{mention(to)} {text}" if to else text,
        unsent=True,
    )


def reply(message: Incoming, text: str, naming: Request | None = None) -> Event:
    return line(message.channel, message.thread, text, to=message.user, naming=naming)


def speech(channel: str, thread: str, markdown: str) -> list[Event]:
    """The agent's own words."""
    return [
        Event(at=now(), kind="notice", topic="agent", channel=channel, thread=thread, detail=part, unsent=True)
        for part in markdown_parts(markdown)
    ]


def plain_speech(event: Event) -> Json:
    """The agent's words as typed, for when Slack refuses them as Markdown."""
    return {"text": escape(event.detail or ""), "blocks": [literal(event.detail or "")]}


def frozen(request: Request) -> Event:
    """In place of the edit that would have closed a card."""
    assert request.channel
    assert request.thread
    text = f"{standing(request)} Slack would not let me update its card, whose buttons no longer do anything."
    return line(request.channel, request.thread, text)


def listed(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "".join(f"\n• {each}" for each in (*lines[:_LISTED], *more))


def standing(request: Request) -> str:
    if request.status != "pending":
        after = what_ran(request) if request.run else waits_for(request) if request.status == "approved" else ""
        return f"{title(request)} {outcome(request)}. {after}".rstrip()
    votes = f", with {len(request.votes)} of {request.terms.quorum} approvals" if request.terms.quorum > 1 else ""
    until = f" until {deadline(request.expires_at)}" if request.expires_at else ""
    held = f" It is on hold: {objections(request)}." if request.holds else ""
    return f"{title(request)} is waiting{votes}{until}.{held}"


def held(requests: Sequence[Request]) -> str:
    """To the objector."""
    code = requests[0].code
    if len(requests) == 1:
        return f"I put {title(requests[0])} on hold. Reply `no {code}` to deny it, or `yes {code}` to go on."
    how = f"Say which, as in `no {code}` to deny or `yes {code}` to go on:"
    return f"Nothing is decided yet. I put these on hold. {how}{listed([title(each) for each in requests])}"


def lifted(request: Request) -> str:
    return f"Your hold is lifted: {standing(request)}"


def turned_back(request: Request) -> str:
    return (
        f"Your yes did not count, because {title(request)} is on hold: {objections(request)}."
        f" To approve it anyway, reply `yes {request.code}`."
    )


def done(requests: Sequence[Request]) -> str:
    """What one message has just done, where a glance at one card would not show it."""
    fates = {"approved": "is approved", "denied": "is denied", "answered": "is answered"}

    def fate(request: Request) -> str:
        if request.takes_a_yes:
            return standing(request)
        return f"{title(request)} {'had a yes, and now will not run' if request.veto else fates[request.status]}."

    return fate(requests[0]) if len(requests) == 1 else "Done:" + listed([fate(each) for each in requests])


def telling(tell: Tell, url: str = "") -> str:
    """`url` is that of the first request's card."""
    requests = tell.requests
    code = requests[0].code if requests else ""
    several = listed([title(each) for each in requests])
    match tell.topic:
        case "status" if len(requests) == 1:
            return f"That changed nothing: {standing(requests[0])}"
        case "status":
            return "That changed nothing:" + listed([standing(each) for each in requests])
        case "late" if restored(requests[0]):
            return f"That came too late: {title(requests[0])} was cancelled. {what_ran(requests[0])}"
        case "late":
            return f"That came too late: {title(requests[0])} {outcome(requests[0])}, and nothing ran."
        case "started" if len(requests) == 1:
            return f"That changed nothing: {_started(requests[0])}"
        case "started":
            return "That changed nothing:" + listed([_started(each) for each in requests])
        case "left":
            how = f"`{code}: your answer`" if requests[0].question is not None else f"`yes {code}` or `no {code}`"
            return f"Still waiting. Answer by code, as in {how}:{several}"
        case "all":
            return f"Nothing is decided yet. To approve all of these, reply `yes all` again:{several}"
        case "dropped" if tell.detail == "edited":
            return "You edited that before the agent read it, so I dropped it. Send it again as a new message."
        case "dropped":
            return "That was typed before the `stop`, so I dropped it. Send it again if you still want it."
        case "edited" if requests[0].question is not None:
            return f"An edited or deleted message is no answer. Reply `{code}: your answer` in a new one."
        case "unknown":
            waiting = f" Waiting here:{several}" if requests else " Reply in the thread of its card."
            return f"I know no request {tell.detail[:200]} in this thread.{waiting}"
        case "which" | "hint" if len(requests) > 1:
            return f"Nothing is decided yet. Say which, as in `yes {code}` or `no {code}`:{several}"
        case "which" | "hint" if requests[0].question is not None:
            return f"{title(requests[0])} is a question. Reply `{code}: your answer`."
        case "which" | "hint" if requests[0].holds:
            hold = f"{title(requests[0])} is on hold: {objections(requests[0])}."
            return f"Nothing is decided yet. {hold} Reply `no {code}` to deny it, or `yes {code}` to go on."
        case "which":
            how = f"`yes {code}` or `no {code}`" if tell.by_code else "`yes` or `no`"
            return f"Nothing is decided yet. Do you mean {title(requests[0])}? Reply {how}."
        case "hint" if tell.by_code:
            return f"{title(requests[0])} is still waiting. Reply `yes {code}` or `no {code}`."
        case "hint":
            return f"{title(requests[0])} is still waiting. Reply with just `yes`, or `no` and a reason after a comma."
        case "edited":
            return f"An edited or deleted message never approves. Reply `yes {code}` in a new one."
        case "mention":
            return f"If that answers {title(requests[0])}, say it again as `{code}: your answer`, or mention me."
        case "elsewhere":
            where = "the thread of its card"
            return f"That did not count here. Answer {title(requests[0])} in {link(url, where) if url else where}."
        case "halt":
            return f"The agent may not read that until it has finished. {tell.detail}"
        case "choose":
            return f"*{code}* takes one of these answers:{listed([inline(each, 75) for each in requests[0].choices])}"
        case "barred":
            return f"I can't act on that: {tell.detail}."
        case _:
            return "Nothing is waiting for an answer here, and no agent is set up to take requests."


def _started(request: Request) -> str:
    result = "" if request.run == "started" else f" {what_ran(request)}"
    return f"{title(request)} {outcome(request)}, and had already started.{result}"


def notice(event: Event, requests: Sequence[Request]) -> Json:
    """The `text` and `blocks` for a notice. An expiry may cover several requests."""
    if event.topic == "agent":
        markdown = event.detail or ""
        return {"text": escape(markdown), "blocks": [{"type": "markdown", "text": markdown}]}
    text = (event.detail or "") if event.topic == "line" else _announcement(event.topic, requests)
    blocks = sections(text)
    if event.topic == "result" and (detail := shown(requests[0].detail or "", 1500).strip()):
        return {"text": result(requests[0]), "blocks": [*blocks, literal(detail, "preformatted")]}
    return {"text": text, "blocks": blocks}


def result(request: Request) -> str:
    return _announcement("result", [request]) + (f" {inline(request.detail, 1500)}" if request.detail else "")


def _announcement(topic: str | None, requests: Sequence[Request]) -> str:
    first = requests[0]
    askers = mentions(each.requester for each in requests if each.requester)
    match topic:
        case "expiry":
            unread = any(UNREAD in (each.reason or "") for each in requests)
            caveat = " I could not read this thread for a last check, so I may have missed an answer." if unread else ""
            if len(requests) == 1:
                return f":hourglass: {title(first)} expired, so nothing ran.{caveat} {askers}".strip()
            summary = f":hourglass: {len(requests)} requests expired, so none ran.{caveat} {askers}".strip()
            return summary + listed([title(each) for each in requests])
        case "cancellation" if restored(first):
            return f"{title(first)} was cancelled. {what_ran(first)} {askers}".strip()
        case "cancellation":
            why = escape(shown(first.reason or "", 300))
            return f"{title(first)} was cancelled, and nothing ran. {why} {askers}".strip()
        case "reminder":
            voted = {vote.by for vote in first.votes}
            return f":bell: {mentions(id for id in answerers(first) if id not in voted)} {standing(first)}"
        case "escalation":
            return f":rotating_light: {mentions(first.terms.escalate_to)} may now answer too: {standing(first)}"
        case _:
            return f"{title(first)}: {what_ran(first)}"
