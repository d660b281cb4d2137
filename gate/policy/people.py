"""Who someone is, and what that lets them do to a request."""

from collections.abc import Container, Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from sayso.gate.asking import Ask
from sayso.gate.request import Request, Verdict, Vote

ADMINS = "(admins)"  # the group that approves when no rule says otherwise


class Person(Struct, frozen=True):
    id: str
    name: str
    admin: bool = False
    bot: bool = False
    barred: str | None = None  # why they can neither answer nor start a turn
    handle: str = ""  # what follows the @ when they are mentioned
    other_ids: tuple[str, ...] = ()  # on Enterprise Grid, a workspace and its organisation each give someone an id

    @property
    def ids(self) -> tuple[str, ...]:
        return self.id, *self.other_ids

    def among(self, ids: Container[str | None]) -> bool:
        """Use this, not `==` or `in`: a stored request, a rule or a group may hold any of a person's ids."""
        return self.id in ids or (bool(self.other_ids) and any(id in ids for id in self.other_ids))

    def voter_id(self, request: Request) -> str:
        """The id under which they have voted already, if they have."""
        return next((vote.by for vote in request.votes if vote.by in self.ids), self.id)


class Place(Struct, frozen=True):
    channel: str | None = None
    thread: str | None = None
    thread_name: str | None = None
    meeting: str | None = None
    problem: str | None = None  # why no card can go there, with the cure


class Admins(Struct, frozen=True):
    """The admins as last listed. It is for mentions and early refusals, and lets nobody answer."""

    ids: frozenset[str]
    fresh: bool = True  # the whole workspace was listed so lately that nobody is likely to be missing


class Directory:
    """Takes every name on trust, as the gate alone does. The bot's directory asks Slack.

    A look-up raises `Refused` for a name that nobody has, and `Unavailable` when it cannot tell.
    """

    async def resolve(self, name: str) -> str:
        """The id of the person or group with this id, handle or email."""
        return name

    async def members(self, id: str) -> frozenset[str]:
        """Everyone in a group. A person is a group of one."""
        return frozenset() if id == ADMINS else frozenset({id})

    async def admins(self) -> Admins:
        return Admins(await self.members(ADMINS))

    async def person(self, id: str) -> Person:
        return Person(id, id)

    async def other_ids(self, ids: set[str]) -> set[str]:
        """The further ids that these people have."""
        return set()

    async def voter_id(self, id: str, request: Request) -> str:
        """As `Person.voter_id`, with no look-up unless one is needed."""
        if not request.votes or any(vote.by == id for vote in request.votes):
            return id
        return (await self.person(id)).voter_id(request)

    async def place(self, ask: Ask, client: str | None) -> Place:
        return Place(thread=ask.thread, meeting=ask.meeting)

    async def channel(self, name: str) -> str:
        """The id of the channel with this #name or id."""
        return name.removeprefix("#")

    async def everyone(self, ids: Iterable[str]) -> set[str]:
        people: set[str] = set()
        for id in ids:
            people |= await self.members(id)
        return people

    async def permissions(self, id: str, request: Request) -> "Permissions":
        person, named = await self.person(id), set[str]()
        roles = {ADMINS} if person.admin else set()
        for terms in (request.terms, *(edit.terms for edit in request.edits)):
            named.update(terms.approvers, terms.within, terms.exclude, terms.escalate_to, *terms.panels)
        for group in named - {ADMINS}:
            if person.barred is None and person.among(await self.members(group)):
                roles.add(group)
        return Permissions(person, frozenset(roles))


class Permissions(Struct, frozen=True):
    """A person, and which names in a request's terms include them.

    Each method returns the reason why they may not do something `at` that time, or None if they may.
    """

    person: Person
    roles: frozenset[str]
    void_votes: tuple[Vote, ...] = ()  # anyone's earlier yeses that must be taken back before another is counted

    def why_cannot_vote(self, request: Request, verdict: Verdict, at: datetime) -> str | None:
        own = self.person.among((request.requester, *request.authors))
        if own and (verdict == "no" or (request.question is not None and request.from_turn)):
            return self.person.barred
        # An edit takes away nobody's right to say no.
        if verdict == "no" and any(
            not self.why_not_an_approver(replace(request, terms=e.terms), at) for e in request.edits
        ):
            return None
        if self.person.among(request.authors):
            what = "your request" if request.requester in self.person.ids else "a request from a turn that you steered"
            what = "a request that you edited" if self.person.among(request.editors) else what
            return self.person.barred or f"self-approval is off, so someone else must approve {what}"
        return self.why_not_an_approver(request, at)

    def panels(self, request: Request, at: datetime) -> tuple[int, ...]:
        """Which of its panels this person is in. After an escalation, its people speak for any."""
        terms, escalates_at = request.terms, request.escalates_at
        escalated = escalates_at and at >= escalates_at and not self.roles.isdisjoint(terms.escalate_to)
        return tuple(n for n, panel in enumerate(terms.panels) if escalated or not self.roles.isdisjoint(panel))

    def why_not_an_approver(self, request: Request, at: datetime) -> str | None:
        terms, roles = request.terms, self.roles
        if self.person.barred:
            return self.person.barred
        if not roles.isdisjoint(terms.exclude):
            return "you are excluded from this request"
        escalates_at = None if roles.isdisjoint(terms.escalate_to) else request.escalates_at
        if escalates_at and at >= escalates_at:
            return None
        if roles.isdisjoint(terms.approvers) or (terms.within and roles.isdisjoint(terms.within)):
            return "you are not one of its approvers" + (" until it is escalated" if escalates_at else "")
        return None
