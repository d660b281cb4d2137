"""What App Home shows to one person."""

from dataclasses import dataclass

from sayso.bot.slack.showing import cards
from sayso.bot.slack.showing.markup import button, context, section, sections, when
from sayso.bot.slack.web import Json, Web
from sayso.gate.deadlines import now
from sayso.gate.gate import Gate
from sayso.gate.people import Standing
from sayso.gate.request import Request, Terms
from sayso.storage.store import SqlStore

CHANGE_TIMEOUTS = "sayso:timeouts"
_MOST_BLOCKS = 100  # Slack's limit
_MOST_WAITING = 8
_MOST_LISTED = 5


@dataclass(frozen=True, slots=True)
class Desk:
    """The requests that one person may see: those that they may answer, asked for, or have answered."""

    waiting: list[Request]
    more_waiting: bool
    asked: list[Request]
    decided: list[Request]

    @property
    def ids(self) -> set[str]:
        return {each.id for each in (*self.waiting, *self.asked, *self.decided)}


async def desk_of(user: str, gate: Gate, store: SqlStore) -> Desk:
    """Raises `Unavailable`."""
    pending, waiting = gate.pending(), []
    standings: dict[Terms, Standing] = {}
    at = now()
    for request in pending:
        if request.card is None or request.overdue(at) or any(vote.by == user for vote in request.votes):
            continue
        if (standing := standings.get(request.terms)) is None:
            standing = standings[request.terms] = await gate.directory.standing(user, request)
        if standing.against_vote(request, "yes", at) is None:
            waiting.append(request)
            if len(waiting) > _MOST_WAITING:
                break
    still_open = [each for each in reversed(pending) if each.requester == user][:_MOST_LISTED]
    asked = {each.id: each for each in (*still_open, *await store.page(requester=user, limit=_MOST_LISTED))}
    decided = await store.decided_by(user, _MOST_LISTED)
    return Desk(waiting[:_MOST_WAITING], len(waiting) > _MOST_WAITING, list(asked.values()), decided)


def home(web: Web, desk: Desk, rules: str | None, *, buttons: bool) -> list[Json]:
    """Without `buttons` it is a view that will not be kept up to date, and says so."""
    blocks = [] if buttons else [context(f"As of {when(now())}. Open this tab again to refresh it.")]
    blocks.append(_header("Waiting for you"))
    for request in desk.waiting:
        blocks += _waiting(web, request) if buttons else [_line(web, request)]
    if desk.more_waiting or not desk.waiting:
        blocks.append(context("More are waiting. These are the oldest." if desk.waiting else "Nothing."))
    for title, requests in {"You asked for": desk.asked, "Your recent decisions": desk.decided}.items():
        blocks += [_header(title), *([_line(web, each) for each in requests] or [context("Nothing yet.")])]
    if rules:
        change = {"type": "actions", "elements": [button("Change timeouts", CHANGE_TIMEOUTS, "open")]}
        room = _MOST_BLOCKS - len(blocks) - 2
        blocks += [_header("Rules"), *sections(rules)[:room], change]
    return blocks


def _waiting(web: Web, request: Request) -> list[Json]:
    action = cards.action_blocks(request, link=_link(web, request))
    place = context(f"In <#{request.channel}>  ·  <{_link(web, request)}|Open the card>")
    buttons = cards.buttons(request, only_no=not cards.fits(request))  # the rest is in a file that they may not see
    return [cards.headline(request), *action, *cards.terms_blocks(request), buttons, place]


def _line(web: Web, request: Request) -> Json:
    votes = f", with {len(request.votes)} of {request.terms.quorum} approvals" if request.status == "pending" else ""
    text = f"{cards.title(request)} {cards.outcome(request)}{votes if request.terms.quorum > 1 else ''}."
    result = f" {cards.what_ran(request)}" if request.run in cards.RESULTS else ""
    link = f"  ·  <{_link(web, request)}|Card>" if request.card else ""
    return section(f"{text}{result}  ·  {when(request.closed_at or request.created_at)}{link}")


def _link(web: Web, request: Request) -> str:
    return web.link(request.channel or "", request.thread or "", request.card or "").replace("&", "&amp;")


def _header(text: str) -> Json:
    return {"type": "header", "text": {"type": "plain_text", "text": text}}
