"""Who is away, and who stands in for them. Memory changes only after a commit."""

from collections.abc import Iterable

from sayso.gate.clock import now
from sayso.gate.events import Event
from sayso.gate.policy.people import ADMINS, Directory, Person
from sayso.gate.request import Request, StandIn
from sayso.storage import absences
from sayso.storage.absences import Absence
from sayso.storage.store import SqlStore

_LONGEST_CHAIN = 10
_MOST_STAND_INS = 20  # for one request


class Absences:
    def __init__(self, store: SqlStore, people: Directory) -> None:
        self._store, self._people = store, people
        self._by_person: dict[str, Absence] = {}

    async def load(self) -> None:
        self._by_person = {each.person: each for each in await absences.lasting(self._store.driver, now())}

    def lasting(self) -> list[Absence]:
        at = now()
        self._by_person = {id: each for id, each in self._by_person.items() if at < each.ends_at}
        return sorted(self._by_person.values())

    def of(self, person: Person) -> Absence | None:
        found = filter(None, map(self._by_person.get, person.ids))
        return next((each for each in found if now() < each.ends_at), None)

    async def save(self, absence: Absence, detail: str) -> None:
        """It replaces the person's last. One that ends now brings them back."""

        def settled(committed: bool) -> None:
            if committed:
                self._by_person[absence.person] = absence

        event = Event(at=now(), kind="away", by=absence.person, via="slack", detail=detail)
        await self._store.log.append([event], [absences.saving(absence)], settled)

    async def present_for(self, id: str, *, without: Person) -> Person | None:
        """This person or, while they are away, whoever is at the end of their chain. None if it is a loop."""
        for _ in range(_LONGEST_CHAIN):
            person = await self._people.person(id)
            if person.among(without.ids):
                return None
            if (absence := self.of(person)) is None:
                return person
            id = absence.stand_in
        return None

    async def stand_ins(self, request: Request, named: Iterable[str]) -> tuple[StandIn, ...]:
        """For those of the `named` people and groups who are away. Both must be able to answer the request."""
        found, named = [], set(named)
        everyone = await self._people.everyone(named)
        everyone |= (await self._people.admins()).ids if ADMINS in named else set()
        every_id = everyone | await self._people.other_ids(everyone)
        # Filtered before any look-up, since hundreds may be away in a large workspace.
        for absence in [each for each in self.lasting() if each.person in every_id][:_MOST_STAND_INS]:
            away = await self._people.person(absence.person)
            present = await self.present_for(absence.stand_in, without=away)
            if present and await self._may_answer(away, request) and await self._may_answer(present, request):
                found.append(StandIn(_as_named(away, everyone), _as_named(present, everyone)))
        return tuple(found)

    async def _may_answer(self, person: Person, request: Request) -> bool:
        return (await self._people.permissions(person.id, request)).why_cannot_vote(request, "yes", now()) is None


def _as_named(person: Person, named: set[str]) -> str:
    return next((id for id in person.ids if id in named), person.id)
