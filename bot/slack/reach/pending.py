"""`/sayso pending`."""

from sayso.bot.slack.client import SlackClient
from sayso.bot.slack.directory.sight import Sight
from sayso.bot.slack.messages.cards import title
from sayso.bot.slack.messages.markup import deadline, link
from sayso.bot.slack.reach.forwarding import Forwarding
from sayso.bot.slack.reach.waiting import Rights, asked_by, waiting_for
from sayso.gate.errors import Refused
from sayso.gate.gate import Gate
from sayso.gate.policy.people import Person
from sayso.gate.request import Request

_A_PAGE = 10


class Pending:
    def __init__(self, web: SlackClient, gate: Gate, sight: Sight, forwarding: Forwarding) -> None:
        self._web, self._gate, self._sight, self._forwarding = web, gate, sight, forwarding

    async def reply(self, person: Person, words: list[str]) -> str:
        number = " ".join(words).lower().removeprefix("page").strip() if words else "1"
        if not (number.isdecimal() and len(number) < 7 and int(number)):
            raise Refused("`pending` takes only a page number, as in `/sayso pending 2`.")
        theirs = await waiting_for(Rights(self._gate.directory, person), self._gate)
        listed = {each.id for each in theirs}
        asked = [each for each in asked_by(person, self._gate) if each.id not in listed]
        pages = (len(theirs) + len(asked) - 1) // _A_PAGE + 1
        page = max(min(int(number), pages), 1)
        shown = [*theirs, *asked][(page - 1) * _A_PAGE : page * _A_PAGE]
        lines = [f"*Waiting for you: {len(theirs):,}*" if theirs else "Nothing is waiting for you."]
        lines += [await self._line(person, each, may_answer=True) for each in shown if each.id in listed]
        lines += [f"*You asked for, and waiting for others: {len(asked):,}*"] if asked else []
        lines += [await self._line(person, each, may_answer=False) for each in shown if each.id not in listed]
        if pages > 1:
            following = f" `/sayso pending {page + 1}` shows the next." if page < pages else ""
            lines.append(f"Page {page:,} of {pages:,}, soonest first.{following}")
        return "\n".join(lines)

    async def _line(self, person: Person, request: Request, *, may_answer: bool) -> str:
        seen = await self._sight.as_seen_by(person, self._gate.peek(request.id) or request)  # a copy may have landed
        parts = [title(seen), f"expires {deadline(seen.expires_at)}" if seen.expires_at else "no deadline"]
        parts += ["on hold"] if seen.holds else []
        if seen.card:
            parts.append(link(self._web.link(seen.channel or "", seen.thread or "", seen.card), "Open the card"))
        elif may_answer and await self._forwarding.send_to(person.id, request.id):
            parts.append("Look for its card in your direct messages with me")
        return "• " + "  ·  ".join(parts)
