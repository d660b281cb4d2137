"""What waits for one person, for App Home and `/sayso pending`."""

from datetime import UTC, datetime

from sayso.gate.clock import now
from sayso.gate.gate import Gate
from sayso.gate.policy.people import Directory, Permissions, Person
from sayso.gate.request import Request, Terms
from sayso.gate.tasks import yielding

Rank = tuple[datetime, str]
_NEVER = datetime.max.replace(tzinfo=UTC)


class Rights:
    """One person's permissions, looked up once for all the requests that share their terms."""

    def __init__(self, directory: Directory, person: Person) -> None:
        self._directory, self.person = directory, person
        self._by_terms: dict[Terms, Permissions] = {}

    async def to(self, request: Request) -> Permissions:
        if (found := self._by_terms.get(request.terms)) is None:
            found = self._by_terms[request.terms] = await self._directory.permissions(self.person.id, request)
        return found

    async def may_answer(self, request: Request) -> bool:
        at = now()
        if request.card is None or request.overdue(at) or has_voted(self.person, request):
            return False
        return (await self.to(request)).why_cannot_vote(request, "yes", at) is None


def rank(request: Request) -> Rank:
    """The soonest deadline goes first, and then the oldest request."""
    return request.expires_at or _NEVER, request.id


def has_voted(person: Person, request: Request) -> bool:
    return any(vote.by in person.ids for vote in request.votes)


async def waiting_for(rights: Rights, gate: Gate) -> list[Request]:
    """Raises `Unavailable`."""
    return sorted([each async for each in yielding(gate.pending()) if await rights.may_answer(each)], key=rank)


def asked_by(person: Person, gate: Gate) -> list[Request]:
    return sorted((each for each in gate.pending() if each.requester in person.ids), key=rank)
