"""What App Home shows to one person."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter

from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.events.payloads import REVOKE
from sayso.bot.slack.messages import action, cards, grants
from sayso.bot.slack.messages.markup import button, context, section, sections, when
from sayso.bot.slack.messages.why_asked import why_asked
from sayso.gate.clock import now
from sayso.gate.gate import Gate
from sayso.gate.policy.grants import may_revoke
from sayso.gate.policy.people import Permissions, Person
from sayso.gate.request import Request, Terms
from sayso.storage.store import SqlStore

CHANGE_TIMEOUTS = "sayso:timeouts"
SHOW_MORE = "sayso:more"
MOST_WAITING = 8
_RESULT = "sayso:result"
_MOST_BLOCKS = 100  # Slack's limit
_RULES_BLOCKS = 3  # the fewest that show the rules
_MOST_LISTED = 5


@dataclass(frozen=True, slots=True)
class HomeRequests:
    """The requests that one person may see: those that they may answer, asked for, or have answered."""

    waiting: list[Request]  # those already on show, and the oldest of the rest
    settled: list[Request]  # on show, but no longer theirs to answer
    asked: list[Request]
    decided: list[Request]
    granting: list[Request]  # those whose grants they may revoke: their own first, and one more than are listed

    @property
    def ids(self) -> set[str]:
        return {each.id for each in (*self.waiting, *self.settled, *self.asked, *self.decided, *self.granting)}


async def requests_for(person: Person, on_show: Collection[str], gate: Gate, store: SqlStore) -> HomeRequests:
    """Raises `Unavailable`."""
    pending, at = gate.pending(), now()
    by_terms: dict[Terms, Permissions] = {}

    async def permissions(request: Request) -> Permissions:
        if request.terms not in by_terms:
            by_terms[request.terms] = await gate.directory.permissions(person.id, request)
        return by_terms[request.terms]

    waiting, further = [], 0
    for request in pending:
        if further > MOST_WAITING and request.id not in on_show:
            continue
        if request.card is None or request.overdue(at) or _has_voted(person, request):
            continue
        if (await permissions(request)).why_cannot_vote(request, "yes", at) is None:
            waiting.append(request)
            further += request.id not in on_show
    settled = await store.with_ids(list({*on_show} - {each.id for each in waiting}))
    still_open = [each for each in reversed(pending) if each.requester in person.ids][:_MOST_LISTED]
    latest = _newest([each for id in person.ids for each in await store.page(requester=id, limit=_MOST_LISTED)])
    asked = {each.id: each for each in (*still_open, *latest)}
    decided = _newest([each for id in person.ids for each in await store.decided_by(id, _MOST_LISTED)])
    granting: list[Request] = []
    newest_first = reversed(gate.granting())
    for request in sorted(newest_first, key=lambda each: not (each.grant and each.grant.by in person.ids)):
        if len(granting) <= _MOST_LISTED and may_revoke(request, await permissions(request), at):
            granting.append(request)
    return HomeRequests(waiting, settled, list(asked.values()), decided, granting)


def _newest(requests: list[Request]) -> list[Request]:
    return sorted(requests, key=attrgetter("id"), reverse=True)[:_MOST_LISTED]


def _has_voted(person: Person, request: Request) -> bool:
    return any(vote.by in person.ids for vote in request.votes)


def home(web: SlackClient, mine: HomeRequests, rules: str | None, rows: list[Json] | None) -> list[Json]:
    """Without `rows` it is a view with no buttons, which will not be kept up to date, and says so."""
    blocks, granted = [_header("Waiting for you")], _grants(web, mine.granting, with_buttons=rows is not None)
    if rows is None:
        blocks.insert(0, context(f"As of {when(now())}. Open this tab again to refresh it."))
        rows = [_line(web, each) for each in mine.waiting[:MOST_WAITING]]
        rows += more_waiting(can_clear=False) if len(mine.waiting) > MOST_WAITING else []
    blocks += [*(rows or [context("Nothing.")]), *granted]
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
    return _row(web, request, cards.terms_blocks(request), buttons, note)


def settled_row(web: SlackClient, request: Request, person: Person) -> list[Json]:
    """Line for line as tall as `waiting_row`. The result is a button, since nothing else has a button's height."""
    terms = cards.terms_blocks(request)
    if request.status != "pending":
        *kept, _expiry = "\n".join(block["text"]["text"] for block in terms).split("\n")
        ran = f" {cards.what_ran(request)}" if request.run in cards.RESULTS else ""
        text = "\n".join([*kept, f"This request {cards.outcome(request)}.{ran}"])
        terms = sections(text.replace("Who may answer", "Who could answer"))
    result = {"type": "actions", "elements": [button(_result(request, person), _RESULT, "none")]}
    return _row(web, request, terms, result, None)


def more_waiting(*, can_clear: bool) -> list[Json]:
    if not can_clear:
        return [context("More are waiting. Answer these to see them.")]
    show = {"type": "actions", "elements": [button("Show more", SHOW_MORE, "more")]}
    return [context("More are waiting. This clears the finished ones to make room."), show]


def _result(request: Request, person: Person) -> str:
    if request.status != "pending":
        return cards.heading_words(request)
    if _has_voted(person, request):
        return "Your yes is counted"
    return "Time is up" if request.overdue(now()) else "No longer waiting for you"


def _row(web: SlackClient, request: Request, terms: list[Json], buttons: Json, note: str | None) -> list[Json]:
    link = _link(web, request)
    place = context(f"{note or f'In <#{request.channel}>'}  ·  <{link}|Open the card>")
    return [
        cards.headline(request),
        *action.action_blocks(request, url=link),
        *why_asked(request),
        *terms,
        buttons,
        place,
    ]


def _line(web: SlackClient, request: Request) -> Json:
    votes = f", with {len(request.votes)} of {request.terms.quorum} approvals" if request.status == "pending" else ""
    text = f"{cards.title(request)} {cards.outcome(request)}{votes if request.terms.quorum > 1 else ''}."
    result = f" {cards.what_ran(request)}" if request.run in cards.RESULTS else ""
    link = f"  ·  <{_link(web, request)}|Card>" if request.card else ""
    return section(f"{text}{result}  ·  {when(request.closed_at or request.created_at)}{link}")


def _link(web: SlackClient, request: Request) -> str:
    return web.link(request.channel or "", request.thread or "", request.card or "").replace("&", "&amp;")


def _header(text: str) -> Json:
    return {"type": "header", "text": {"type": "plain_text", "text": text}}
