"""The one card renderer. A card is a pure function of its request's row."""

from collections.abc import Callable
from xml.sax.saxutils import escape

from sayso.bot.inbox.conversations import is_direct
from sayso.bot.slack.client import Json
from sayso.bot.slack.messages import editing, grants
from sayso.bot.slack.messages.action import action_blocks, has_guesses, overflows
from sayso.bot.slack.messages.copies import reach_blocks
from sayso.bot.slack.messages.evidence import reveal_block
from sayso.bot.slack.messages.markup import (
    button,
    context,
    deadline,
    inline,
    link,
    literal,
    mention,
    mentions,
    section,
    sections,
    shown,
    when,
)
from sayso.bot.slack.messages.titles import full_title
from sayso.bot.slack.messages.titles import title as title
from sayso.bot.slack.messages.why_asked import why_asked
from sayso.gate.clock import describe_duration
from sayso.gate.files import hides_an_edit, lacks_a_file, to_share
from sayso.gate.policy.votes import short_panels
from sayso.gate.reach import notified
from sayso.gate.request import Request
from sayso.gate.schedule import collectable_until
from sayso.gate.withdrawal import RESTORED

YES, GRANT, NO, CHOICE = "sayso:yes", "sayso:grant", "sayso:no", "sayso:choice:"
HELD = "held:"  # starts the `block_id` of a held request's buttons
_OVER_A_HOLD = {
    "title": "This is on hold",
    "text": "Someone has objected. Have you read why?",
    "confirm": "Approve",
    "deny": "Go back",
}
_MOST_OBJECTORS = _MOST_NOTES = _MOST_IN_A_PANEL = 5
_MOST_PANELS = 3
_HEADINGS = {
    "pending": (":raising_hand:", "Approval needed"),
    "approved": (":white_check_mark:", "Approved"),
    "running": (":gear:", "Running"),
    "succeeded": (":white_check_mark:", "Succeeded"),
    "failed": (":x:", "Failed"),
    "interrupted": (":warning:", "Outcome unknown"),
    "unused": (":heavy_multiplication_x:", "Approved but not run"),
    "answered": (":speech_balloon:", "Answered"),
    "person": (":no_entry:", "Denied"),
    "rule": (":no_entry:", "Denied"),
    "expired": (":hourglass:", "Expired"),
    "cancelled": (":heavy_multiplication_x:", "Cancelled"),
    "undeliverable": (":warning:", "Not delivered"),
}
RESULTS = {
    "started": "It has started.",
    "succeeded": "It ran and succeeded.",
    "failed": "It ran and failed.",
    "interrupted": "It was interrupted, so its result is unknown. Check before you run it again.",
    "unused": "It did not run: the approval went unused.",
}
_LOST_TOUCH = "Its asker went silent while it ran, so its result is unknown. Check before you run it again."
ELSEWHERE = "It was also asked outside Slack, and may have run on a yes there."
_UNWATCHED = "It has started. Its asker may not report how it ends."


def card(request: Request, url_of: Callable[[str, str, str], str] | None = None) -> Json:
    """The `text` and `blocks` of the message. `url_of` gives the link to a channel's thread and message."""
    blocks = [headline(request), *_asked_in(request, url_of), *editing.changes_blocks(request), *action_blocks(request)]
    if request.status == "pending":
        blocks += [
            *([reveal_block(request)] if has_guesses(request) else []),
            *why_asked(request),
            *_notes(request),
            *terms_blocks(request),
            *reach_blocks(request),
            buttons(request),
            context(_how(request)),
        ]
    else:
        blocks += _outcome(request)
    # Beside rich text, only the mentions in `text` notify anyone.
    notify = f" {mentions(to_notify(request))}" if request.status == "pending" else ""
    return {"text": f"{heading(request)} {full_title(request)}{notify}", "blocks": blocks}


def headline(request: Request) -> Json:
    return section(f"{heading(request)}  ·  `{request.code}`{_asker(request)}")


def heading(request: Request) -> str:
    return f"{emoji(request)} *{heading_words(request)}*"


def emoji(request: Request) -> str:
    return _heading(request)[0]


def heading_words(request: Request) -> str:
    return _heading(request)[1]


def _heading(request: Request) -> tuple[str, str]:
    if request.status == "pending" and request.question is not None:
        return (":question:", "Question")
    if request.bypassed:
        return (":warning:", "Ran without this approval")
    if request.unstarted and request.holds:
        return (":raised_hand:", "On hold")
    if request.run == "started":
        return _HEADINGS["running" if request.is_running else "interrupted" if request.lost_touch else "approved"]
    if request.run:
        return _HEADINGS[request.run]
    return _HEADINGS[request.cause if request.status == "denied" and request.cause else request.status]


def answerers(request: Request) -> list[str]:
    terms = request.terms
    own = [request.requester] if request.question is not None and request.from_turn and request.requester else []
    if own and not terms.chosen:
        return own
    barred = {*terms.exclude, *request.authors}
    named = (*terms.approvers, *(terms.escalate_to if request.escalated else ()))
    return own + [id for id in named if id not in barred]


def to_notify(request: Request) -> list[str]:
    return [copy.person] if (copy := request.shown_copy) else notified(request, answerers(request))


def buttons(request: Request, *, only_no: bool = False) -> Json:
    if request.question is None:
        elements = [button("Approve", YES, request.id, "primary"), button("Deny", NO, request.id, "danger")]
        if grants.has_button(request):
            elements.insert(
                1, button(f"Approve for {grants.length(grants.button_seconds(request))}", GRANT, request.id)
            )
        if editing.can_be_edited(request):
            elements.insert(-1, button("Edit", editing.EDIT, request.id))
    else:
        labels = [_label(choice) for choice in request.choices]
        elements = [button(label, f"{CHOICE}{number}", request.id) for number, label in enumerate(labels)]
        elements.append(button("Decline to answer", NO, request.id, "danger"))
    block = {"type": "actions", "elements": elements[-1:] if only_no or _awaits_files(request) else elements}
    if request.holds:
        elements[0]["confirm"] = {part: {"type": "plain_text", "text": text} for part, text in _OVER_A_HOLD.items()}
        block["block_id"] = HELD + request.id
    if request.edits:
        block["block_id"] = f"{block.get('block_id', request.id)}{editing.VERSION}{request.code}"
    return block


def request_of(message: Json) -> str | None:
    """The id of the request, if this message is a card with its buttons."""
    rows = (block["elements"] for block in message.get("blocks", ()) if block.get("type") == "actions")
    return next((each.get("value") for row in rows for each in row if each.get("action_id") == NO), None)


def twin(request: Request) -> Json:
    """What replaces a second copy of a card."""
    text = f"Slack posted the card for {title(request)} twice. This copy is void: use the other."
    return {"text": text, "blocks": [section(text)]}


def _label(choice: str) -> str:
    return next(label for limit in (75, 40, 15) if len(label := escape(shown(choice, limit))) <= 75)


def _asker(request: Request) -> str:
    through = f" through {inline(request.client, 40)}" if request.client else ""
    who = f" by {mention(request.requester)}" if request.requester else ""
    return f"  ·  asked{who}{through}" if who or through else ""


def _asked_in(request: Request, url_of: Callable[[str, str, str], str] | None) -> list[Json]:
    """Where it was asked, if a rule has sent its card elsewhere."""
    channel, origin = request.asked_in, request.origin
    if channel in (None, request.channel):
        return []
    place = "a direct message" if is_direct(channel or "") else f"<#{channel}>"
    if origin and origin[0] == channel and url_of and not is_direct(origin[0]):
        place += f", in {link(url_of(channel, origin[1], origin[1]), 'this thread')}"
    return [context(f"Asked in {place}. An admin's rule sent it here.")]


def terms_blocks(request: Request) -> list[Json]:
    terms = request.terms
    who = f"*Who may answer:* {mentions(answerers(request))}"
    barred = [*terms.exclude, *request.authors]
    if barred and request.question is None:
        who += f" (not {mentions(barred)})"
    lines = [f"*Expires:* {deadline(request.expires_at) if request.expires_at else 'never'}"]
    if request.pickup_s and request.question is None and request.owner != "queue":
        lines.append(f"*May start:* up to {describe_duration(request.pickup_s)} after it is approved")
    if request.holds:
        lines.insert(0, f"*On hold:* {objections(request)}")
    if request.authors and request.steered_by:
        lines.insert(0, f"*Steered by:* {mentions(request.steered_by)}, who may deny this but not approve it")
    if terms.panels:
        lines.insert(0, f"*Needs {_yeses(request)} from each of:* {_panels(request)}")
    if terms.quorum > 1:
        voters = f": {mentions(vote.by for vote in request.votes)}" if request.votes else ""
        lines.insert(0, f"*Approvals:* {len(request.votes)} of {terms.quorum}{voters}")
    return sections("\n".join([who, *lines]))


def _yeses(request: Request) -> str:
    return "a yes" if request.terms.quorum == 1 else f"{request.terms.quorum} yeses"


def _panels(request: Request) -> str:
    short = short_panels(request.terms, request.votes)
    panels = sorted(request.terms.panels, key=lambda panel: panel not in short)
    return _some([f"{_panel(each)} ({'missing' if each in short else 'given'})" for each in panels], _MOST_PANELS, "; ")


def _panel(people: tuple[str, ...]) -> str:
    return _some(list(map(mention, people)), _MOST_IN_A_PANEL, " or ")


def _some(parts: list[str], most: int, between: str) -> str:
    return between.join([*parts[:most], *([f"{len(parts) - most} more"] if len(parts) > most else [])])


def still_needs(request: Request) -> str:
    """A sentence on the panels that have yet to say yes, once another has. Otherwise it is empty."""
    short = short_panels(request.terms, request.votes) if request.votes else []
    missing = _some(list(map(_panel, short)), _MOST_PANELS, ", and from ")
    return f" It still needs {_yeses(request)} from {missing}." if short else ""


def objections(request: Request) -> str:
    """Who objects, each with a link to their latest words."""
    links = {hold.by: hold.link for hold in request.holds}
    said = [f"{mention(by)} {link(url, 'objected') if url else 'objected'}" for by, url in links.items()]
    return ", ".join(said[:_MOST_OBJECTORS]) + (" and others" if len(said) > _MOST_OBJECTORS else "")


def _notes(request: Request) -> list[Json]:
    noted = [vote for vote in request.votes if vote.note and vote.verdict == "yes"][-_MOST_NOTES:]
    pairs = (
        (context(f"Note from {mention(vote.by)}"), literal(shown(vote.note or "", 300), "quote")) for vote in noted
    )
    return [block for pair in pairs for block in pair]


def _awaits_files(request: Request) -> bool:
    return any(each.message is None for each in to_share(request, overflows))


def _how(request: Request) -> str:
    code = request.code
    if lacks_a_file(request):
        return f"Without its files you cannot say yes, so that is for someone else. `no {code}` still counts."
    if _awaits_files(request):
        verb = "approve" if request.question is None else "answer"
        return f"You can {verb} this once its files are in the thread. `no {code}` counts at any time."
    if request.holds:
        return f"Read the objection first. Reply `no {code}` to deny, or `yes {code}` to go on."
    if request.question is not None and request.meeting and not request.choices:
        return f"Reply in this thread, starting with the code: `{code}: your answer`"
    if request.question is not None:
        return f"Reply in this thread: your answer, or `{code}: your answer`"
    if editing.can_be_edited(request):
        return f"Reply in this thread: `yes`, `no`, `yes {code}` or {editing.example(request)}"
    return f"Reply in this thread: `yes`, `no` or `yes {code}`"


def outcome(request: Request) -> str:
    """How a request stands, in a few words of mrkdwn with nobody's own text."""
    if request.status == "pending":
        return "is still waiting"
    if request.cause == "person" and request.by:
        people = [vote.by for vote in request.votes] if request.status == "approved" else [request.by]
        return f"was {request.status} by {mentions(people)}"
    if request.under_grants and request.by:
        grant = "a grant" if len(request.under_grants) == 1 else f"{len(request.under_grants)} grants, one of them"
        return f"was approved under {grant} from {mention(request.by)}"
    causes = {"rule": f"was {request.status} by an admin's rule", "expired": "expired", "cancelled": "was cancelled"}
    return causes.get(request.cause or "", "could not be delivered")


def what_ran(request: Request) -> str:
    if request.bypassed:
        return "It ran without this approval."
    if request.asked_elsewhere and not request.has_started:
        return f"The approval went unused. {ELSEWHERE}" if request.run else ELSEWHERE
    if request.veto:
        return f"It did not run: {mention(request.veto.by)} said no before it started, so the approval went unused."
    if request.overruled:
        return "It did not run: an admin's rule denied it before it started, so the approval went unused."
    if request.run == "started" and not request.is_running:
        return _LOST_TOUCH if request.lost_touch else _UNWATCHED
    return RESTORED if request.restored else RESULTS[request.run or "unused"]


def waits_for(request: Request) -> str:
    """What an approval that has yet to be collected is waiting for."""
    if request.holds and request.cardless:  # nobody else has been shown it, so nobody else can pass the hold
        return f"It is on hold: {objections(request)}. Only their own yes lifts that, and `no {request.code}` drops it."
    if request.holds:
        return f"It has not started: {objections(request)}, so it waits for a new `yes {request.code}`."
    if not request.shown_copy and hides_an_edit(request, overflows):
        return "It has not started: it waits until this thread shows all of the edit."
    if request.owner == "queue":
        return "It has not started: it waits for its place in the queue."
    if request.paused:
        return "It has not started: it waits for someone to say `resume`."
    until = f", which lapses {when(lapses)}" if (lapses := collectable_until(request)) else ""
    return f"It has not started: it waits for its asker to collect the approval{until}."


def _outcome(request: Request) -> list[Json]:
    assert request.closed_at
    line = f"This request {outcome(request)}  ·  {when(request.closed_at)}"
    if request.status == "denied" and request.question is None and not (request.restored or request.bypassed):
        line += f"\n{ELSEWHERE}" if request.asked_elsewhere else "\nNothing ran."
    if over := [by for vote in request.votes if request.status == "approved" for by in vote.over]:
        line += f"\nA yes was given over the objection of {mentions(over)}."
    blocks = [section(line), *_notes(request)]
    has_reason = (request.status == "denied" or request.cause == "rule") and request.reason != request.detail
    if said := shown(request.answer or (request.reason if has_reason else "") or "", 500).strip():
        blocks.append(literal(said, "quote"))
    if request.state == "approved":
        blocks.append(section(f"{waits_for(request)} To stop it, reply `no {request.code}`."))
    elif request.run or request.bypassed:
        blocks.append(section(what_ran(request)))
        if not request.restored and (detail := shown(request.detail or "", 500).strip()):
            blocks.append(literal(detail, "quote"))
    if request.grant:
        blocks += sections(grants.on_its_card(request))
    if no := request.wordless_no:
        blocks.append(context(f"{mention(no.by)} can add why: reply `reason: …` in this thread."))
    return blocks
