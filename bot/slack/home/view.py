"""What App Home shows to one person."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from operator import attrgetter

from sayso.bot.inbox.conversations import is_direct
from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.directory.sight import Sight
from sayso.bot.slack.events.payloads import REVOKE
from sayso.bot.slack.home.pages import Pages
from sayso.bot.slack.messages import action, cards, editing, grants
from sayso.bot.slack.messages.markup import button, context, section, sections, when
from sayso.bot.slack.messages.titles import full_title
from sayso.bot.slack.messages.why_asked import why_asked
from sayso.bot.slack.reach.waiting import Rights, asked_by, has_voted, waiting_for
from sayso.gate.clock import now
from sayso.gate.gate import Gate
from sayso.gate.policy.grants import may_revoke
from sayso.gate.policy.people import Person
from sayso.gate.request import Request
from sayso.storage.store import SqlStore

CHANGE_TIMEOUTS = "sayso:timeouts"
SHOW_MORE, NEXT, PREVIOUS = "sayso:more", "sayso:next", "sayso:previous"
SEND_COPY = "sayso:copy"
MOST_WAITING = 8
_RESULT = "sayso:result"
_MOST_BLOCKS = 100  # Slack's limit
_RULES_BLOCKS = 3  # the fewest that show the rules
_MOST_LISTED = 5
_MOST_VOTES_READ = 30  # some of them may have been withdrawn


@dataclass(frozen=True, slots=True)
class HomeRequests:
    """The requests that one person may see: those that they may answer, asked for, or have answered.

    Each has the card that this person can open, or none.
    """

    counted: frozenset[str]  # the ids of all that wait for them
    ahead: int  # how many of those are on earlier pages
    waiting: list[Request]  # this page's
    settled: list[Request]  # on show, but no longer theirs to answer
    asked: list[Request]
    decided: list[Request]
    granting: list[Request]  # those whose grants they may revoke: their own first, and one more than are listed

    @property
    def count(self) -> int:
        return len(self.counted)

    @property
    def ids(self) -> set[str]:
        return {*self.counted, *(each.id for each in (*self.settled, *self.asked, *self.decided, *self.granting))}


async def requests_for(
    person: Person, pages: Pages, on_show: Collection[str], gate: Gate, store: SqlStore, sight: Sight
) -> HomeRequests:
    """Raises `Unavailable`."""
    rights, at = Rights(gate.directory, person), now()
    waiting = await waiting_for(rights, gate)
    ahead = pages.start(waiting)
    settled = await store.with_ids(list({*on_show} - {each.id for each in waiting}))
    latest = _newest([each for id in person.ids for each in await store.page(requester=id, limit=_MOST_LISTED)])
    asked = {each.id: each for each in (*asked_by(person, gate)[:_MOST_LISTED], *latest)}
    voted = [each for id in person.ids for each in await store.decided_by(id, _MOST_VOTES_READ)]
    decided = _newest([each for each in voted if has_voted(person, each) or (each.veto and each.veto.by in person.ids)])
    granting: list[Request] = []
    newest_first = reversed(gate.granting())
    for request in sorted(newest_first, key=lambda each: not (each.grant and each.grant.by in person.ids)):
        if len(granting) <= _MOST_LISTED and may_revoke(request, await rights.to(request), at):
            granting.append(request)

    async def seen(requests: Iterable[Request]) -> list[Request]:
        return await asyncio.gather(*(sight.as_seen_by(person, each) for each in requests))

    lists = waiting[ahead : ahead + MOST_WAITING], settled, asked.values(), decided, granting
    return HomeRequests(frozenset(each.id for each in waiting), ahead, *await asyncio.gather(*map(seen, lists)))


def _newest(requests: list[Request]) -> list[Request]:
    return sorted(requests, key=attrgetter("id"), reverse=True)[:_MOST_LISTED]


def home(web: SlackClient, mine: HomeRequests, rules: str | None, rows: list[Json] | None) -> list[Json]:
    """Without `rows` it is a view with no buttons, which will not be kept up to date, and says so."""
    blocks, granted = [_header("Waiting for you")], _grants(web, mine.granting, with_buttons=rows is not None)
    if rows is None:
        blocks.insert(0, context(f"As of {when(now())}. Open this tab again to refresh it."))
        rows = [*counted(mine, len(mine.waiting)), *(_line(web, each) for each in mine.waiting)]
    blocks += [*rows, *granted]
    for title, requests in {"You asked for": mine.asked, "Your recent decisions": mine.decided}.items():
        blocks += [_header(title), *([_line(web, each) for each in requests] or [context("Nothing yet.")])]
    del blocks[_MOST_BLOCKS - (_RULES_BLOCKS if rules else 0) :]
    if rules:
        change = {"type": "actions", "elements": [button("Change timeouts", CHANGE_TIMEOUTS, "open")]}
        room = _MOST_BLOCKS - len(blocks) - 2
        blocks += [_header("Rules"), *sections(rules)[:room], change]
    return blocks


def _grants(web: SlackClient, granting: list[Request], *, with_buttons: bool) -> list[Json]:
    blocks = [_header("Live grants")] if granting else []
    for each in granting[:_MOST_LISTED]:
        line = section(f"{grants.live(each)}  ·  <{_link(web, each)}|Card>" if each.card else grants.live(each))
        blocks.append(line | {"accessory": button("Revoke", REVOKE, each.id, "danger")} if with_buttons else line)
    if len(granting) > _MOST_LISTED:
        blocks.append(context("More are live. `status` in a thread lists its grants, and `revoke` ends them."))
    return blocks


def waiting_row(web: SlackClient, request: Request, person: Person, note: str | None) -> list[Json]:
    if request.holds and all(person.among([act.by for act in hold.turned_back]) for hold in request.holds):
        note = ":raised_hand: Your yes did not count, because this is on hold. Read the objection before you go on."
    buttons = cards.buttons(request, only_no=not action.fits(request))  # the rest is in a file that they may not see
    if request.card is None:
        buttons["elements"].append(button("Send me its card", SEND_COPY, request.id))
        if not (note or action.fits(request)):
            note = "Its files come with its card. You can say yes only there."
    return _row(web, request, cards.terms_blocks(request), buttons, note)


def settled_row(web: SlackClient, request: Request, person: Person) -> list[Json]:
    """Line for line as tall as `waiting_row`. The result is a button, since nothing else has a button's height."""
    terms = cards.terms_blocks(request)
    if request.status != "pending":
        *kept, _expiry = "\n".join(block["text"]["text"] for block in terms).split("\n")
        ran = f" {cards.what_ran(request)}" if request.run or request.bypassed else ""
        text = "\n".join([*kept, f"This request {cards.outcome(request)}.{ran}"])
        terms = sections(text.replace("Who may answer", "Who could answer"))
    result = {"type": "actions", "elements": [button(_result(request, person), _RESULT, "none")]}
    return _row(web, request, terms, result, None)


def counted(mine: HomeRequests, shown: int) -> list[Json]:
    """Always one line, so that the rows below it stay where they are."""
    if not mine.count:
        return [context("Nothing is waiting.")]
    part = f" Showing {mine.ahead + 1:,} to {mine.ahead + shown:,}." if 0 < shown < mine.count else ""
    return [context(f"{mine.count:,} waiting{', soonest first' if mine.count > 1 else ''}.{part}")]


def pager(mine: HomeRequests, shown: int, *, can_clear: bool) -> list[Json]:
    left = mine.count - mine.ahead - shown
    buttons = [button(f"Previous ({mine.ahead:,} sooner)", PREVIOUS, "previous")] if mine.ahead else []
    if left and shown:
        buttons.append(button(f"Next ({left:,} more)", NEXT, "next"))
    if left and can_clear:
        buttons.append(button("Clear finished" if shown else "Show more", SHOW_MORE, "more"))
    return [{"type": "actions", "elements": buttons}] if buttons else []


def _result(request: Request, person: Person) -> str:
    if request.status != "pending":
        return cards.heading_words(request)
    if has_voted(person, request):
        return "Your yes is counted"
    return "Time is up" if request.overdue(now()) else "No longer waiting for you"


def _row(web: SlackClient, request: Request, terms: list[Json], buttons: Json, note: str | None) -> list[Json]:
    link = _link(web, request)
    place = context((note or _place(request)) + (f"  ·  <{link}|Open the card>" if request.card else ""))
    return [
        cards.headline(request),
        *editing.changes_blocks(request),
        *action.action_blocks(request, url=link if request.card else None),
        *why_asked(request),
        *terms,
        buttons,
        place,
        {"type": "divider"},
    ]


def _place(request: Request) -> str:
    if request.shown_copy or not request.card:
        return "Asked in a conversation that you cannot see"
    return "In your direct messages with me" if is_direct(request.channel or "") else f"In <#{request.channel}>"


def _line(web: SlackClient, request: Request) -> Json:
    votes = f", with {len(request.votes)} of {request.terms.quorum} approvals" if request.status == "pending" else ""
    text = f"{full_title(request)} {cards.outcome(request)}{votes if request.terms.quorum > 1 else ''}."
    text = f"{cards.heading(request)}  ·  {text}" if request.run else text
    result = f" {cards.what_ran(request)}" if request.run or request.bypassed else ""
    link = f"  ·  <{_link(web, request)}|Card>" if request.card else ""
    return section(f"{text}{result}  ·  {when(request.closed_at or request.created_at)}{link}")


def _link(web: SlackClient, request: Request) -> str:
    return web.link(request.channel or "", request.thread or "", request.card or "").replace("&", "&amp;")


def _header(text: str) -> Json:
    return {"type": "header", "text": {"type": "plain_text", "text": text}}
