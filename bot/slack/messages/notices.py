"""Notices: what the bot posts in a thread, other than cards."""

import json
from collections.abc import Sequence
from xml.sax.saxutils import escape

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages import endings
from sayso.bot.slack.messages.cards import objections, outcome, still_needs, title, to_notify, waits_for, what_ran
from sayso.bot.slack.messages.markdown import markdown_parts
from sayso.bot.slack.messages.markup import context, deadline, inline, link, literal, mention, mentions, sections, shown
from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.request import Request

_LISTED = 8
_OUTPUT_ROOM = 7000  # characters of JSON


def line(channel: str, thread: str, text: str, *, to: str | None = None, naming: Request | None = None) -> Event:
    """A notice in mrkdwn. See `Chat.notice`."""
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


def unshown(channel: str, thread: str | None, requests: Sequence[Request]) -> Event:
    """In place of the cards of requests that ended before they could be posted."""
    askers = mentions(list(dict.fromkeys(each.requester for each in requests if each.requester))[:_LISTED])
    ran = "" if any(each.may_run_anyway for each in requests) else ", and nothing ran"
    first = requests[0]
    if len(requests) > 1:
        text = f"{len(requests):,} requests ended before I could show them{ran}. {askers}".strip()
        text += listed([f"{title(each)} {_fate(each)}" for each in requests[:_LISTED]], len(requests))
    elif first.restored:
        text = f"{title(first)} was cancelled. {what_ran(first)} {askers}".strip()
    else:
        text = f"{title(first)} ended before I could show it: it {_fate(first)}{ran}. {askers}".strip()
    return Event(at=now(), kind="notice", topic="unshown", channel=channel, thread=thread, detail=text, unsent=True)


def moved(request: Request, url: str) -> Json:
    """For the place where it was asked, when a rule has sent its card elsewhere."""
    text = f"{title(request)} was sent to <#{request.channel}> by an admin's rule. See {link(url, 'its card')} there."
    return {"text": text, "blocks": sections(text)}


def _fate(unshown: Request) -> str:
    if unshown.run:
        return "was approved but not used"
    return "could not be posted in time" if unshown.cause == "undeliverable" else outcome(unshown)


def listed(lines: Sequence[str], total: int = 0) -> str:
    """`total` is how many there are, if `lines` holds only the first."""
    more = [f"and {left:,} more"] if (left := (total or len(lines)) - _LISTED) > 0 else []
    return "".join(f"\n• {each}" for each in (*lines[:_LISTED], *more))


def standing(request: Request) -> str:
    if request.status != "pending":
        after = waits_for(request) if request.status == "approved" else ""
        after = what_ran(request) if request.run or request.bypassed else after
        return f"{title(request)} {outcome(request)}. {after}".rstrip()
    if request.cardless and request.holds:
        return f"{title(request)} has not started. {waits_for(request)}"
    if request.cardless:
        return f"{title(request)} waits for its place in the queue. A rule or a grant is then to decide it."
    votes = f", with {len(request.votes)} of {request.terms.quorum} approvals" if request.terms.quorum > 1 else ""
    until = f" until {deadline(request.expires_at)}" if request.expires_at else ""
    held = f" It is on hold: {objections(request)}." if request.holds else ""
    return f"{title(request)} is waiting{votes}{until}.{still_needs(request)}{held}"


def notice(event: Event, requests: Sequence[Request]) -> Json:
    """The `text` and `blocks` for a notice. An expiry or an ending may cover several requests."""
    if event.topic == "agent":
        markdown = event.detail or ""
        return {"text": escape(markdown), "blocks": [{"type": "markdown", "text": markdown}]}
    if event.topic in ("result", "ending"):
        return _one_ending(requests[0], event.detail or "") if len(requests) == 1 else _several_endings(requests)
    text = (event.detail or "") if event.topic in ("line", "unshown") else _announcement(event.topic, requests)
    return {"text": text, "blocks": sections(text)}


def result(request: Request) -> str:
    why, room = endings.why(request), 1500 if request.run == "succeeded" else 300
    return endings.ending(request) + (f" {inline(why, room)}" if why else "")


def _one_ending(request: Request, output: str) -> Json:
    people = endings.notify([request])
    blocks = sections(f"{endings.ending(request)} {people}".strip())
    if why := shown(endings.why(request), 200 if output else 1500):
        blocks.append(literal(why, "preformatted" if request.has_started and not output else "quote"))
    if tail := shown(output).strip("\n"):
        while len(json.dumps(tail)) > _OUTPUT_ROOM:
            tail = "…" + tail[len(tail) // 8 :]
        blocks += [context("The end of its output:"), literal(tail, "preformatted")]
    return {"text": f"{result(request)} {people}".strip(), "blocks": blocks}


def _several_endings(requests: Sequence[Request]) -> Json:
    text = f"{endings.opening(requests)} {endings.notify(requests)}"
    text += listed([endings.in_brief(each) for each in requests[:_LISTED]], len(requests))
    return {"text": text, "blocks": sections(text)}


def _now_may_answer(request: Request) -> str:
    """A mention notifies, so it leaves out those who are away. Their stand-ins may have been approvers all along."""
    called, stand_ins = to_notify(request), [each.by for each in request.stand_ins]
    named = [id for id in request.terms.escalate_to if id in called or all(s.away != id for s in request.stand_ins)]
    others = [id for id in called if id not in named and (request.shown_copy or id in stand_ins)]
    escalated = f"{mentions(named)} may now answer too" if named else "This has been escalated"
    return f"{mentions(others)}: {escalated}" if others else escalated


def _announcement(topic: str | None, requests: Sequence[Request]) -> str:
    first = requests[0]
    askers = mentions(each.requester for each in requests if each.requester)
    match topic:
        case "expiry":
            unread = any(each.expired_unread for each in requests)
            caveat = " I could not read this thread for a last check, so I may have missed an answer." if unread else ""
            if any(each.asked_elsewhere for each in requests):
                summary = f":hourglass: Expired here, but a yes outside Slack may still count.{caveat} {askers}"
                return summary.strip() + listed([title(each) for each in requests])
            if len(requests) == 1:
                return f":hourglass: {title(first)} expired, so nothing ran.{caveat} {askers}".strip()
            summary = f":hourglass: {len(requests)} requests expired, so none ran.{caveat} {askers}".strip()
            return summary + listed([title(each) for each in requests])
        case "cancellation" if first.may_run_anyway:
            return f"{title(first)} was cancelled. {what_ran(first)} {askers}".strip()
        case "cancellation":
            why = escape(shown(first.reason or "", 300))
            return f"{title(first)} was cancelled, and nothing ran. {why} {askers}".strip()
        case "reminder":
            return f":bell: {mentions(to_notify(first))} {standing(first)}"
        case _:
            return f":rotating_light: {_now_may_answer(first)}: {standing(first)}"
