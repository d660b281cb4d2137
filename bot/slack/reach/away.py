"""`/sayso away` and `/sayso back`."""

import re
from datetime import timedelta

from sayso.bot.slack.messages.markup import mention, when
from sayso.bot.slack.reach.absences import Absences
from sayso.bot.slack.reach.waiting import Rights, waiting_for
from sayso.gate.clock import now, parse_duration
from sayso.gate.errors import Refused
from sayso.gate.gate import Gate
from sayso.gate.policy.people import ADMINS, Person
from sayso.gate.policy.rules import DEFAULTS
from sayso.storage.absences import Absence

_LONGEST_S = 365 * 24 * 3600
_FILLERS = ("for", "to", "and", "with")
_ENDINGS = ("off", "back", "end", "stop", "cancel", "clear")
_PERSON = re.compile(r".*@.*|<!.*|[UWS][A-Z0-9]{2,}")
_PART_OF_A_TIME = re.compile(r"[0-9.].*|s|m|h|d|w|(sec|second|min|minute|hr|hour|day|wk|week|month|year)s?", re.I)
_HOW = "Say for how long and who stands in, as in `/sayso away 3d @carol`."


class Away:
    def __init__(self, gate: Gate, absences: Absences) -> None:
        self._gate, self._people, self._absences = gate, gate.directory, absences

    async def reply(self, person: Person, words: list[str]) -> str:
        if len(words) == 1 and words[0].lower() in _ENDINGS:
            return await self.back(person, [])
        if not words:
            absence = self._absences.of(person)
            return await self._describe(person, absence) if absence else f"You are not away. {_HOW}"
        name, seconds = _read(words)
        stand_in, ends_at = await self._stand_in(name, person), now() + timedelta(seconds=seconds)
        earlier = self._absences.of(person)  # it may be under another of their ids
        absence = Absence(earlier.person if earlier else person.id, stand_in.id, ends_at)
        reply = await self._describe(person, absence)  # first, so that a failed look-up changes nothing
        await self._absences.save(absence, f"Until {ends_at:%Y-%m-%d %H:%M:%S} UTC, with {stand_in.id} standing in.")
        return reply

    async def back(self, person: Person, words: list[str]) -> str:
        if words:
            raise Refused("`back` takes no other words.")
        if (absence := self._absences.of(person)) is None:
            return "You are not away, so nothing was changed."
        await self._absences.save(absence._replace(ends_at=now()), "Back.")
        return "Welcome back. You are notified again, and `/sayso pending` shows what waits for you."

    async def _stand_in(self, name: str, person: Person) -> Person:
        if name.lower().strip("<!@>") in ("here", "channel", "everyone"):
            raise Refused("Name one person to stand in, not a group.")
        id = person.id if name.lower() in ("me", "myself") else await self._people.resolve(name)
        if await self._people.members(id) != {id}:
            raise Refused("Name one person to stand in, not a group.")
        stand_in = await self._people.person(id)
        if stand_in.among(person.ids):
            raise Refused("You cannot stand in for yourself. Name someone else.")
        if stand_in.barred:
            raise Refused(f"{stand_in.name} cannot stand in: {stand_in.barred}.")
        return stand_in

    async def _describe(self, person: Person, absence: Absence) -> str:
        named = mention(absence.stand_in)
        lines = [
            f"You are away until {when(absence.ends_at)}. {named} is notified in your place of new requests and"
            " reminders, wherever the rules already let them answer. For the rest, you still are."
        ]
        present = await self._absences.present_for(absence.stand_in, without=person)
        if present is None:
            lines.append(
                f"Warning: {named} is away too, with nobody present to stand in. Until then, you are notified."
            )
        else:
            if not present.among([absence.stand_in]):
                lines.append(f"{named} is away too, so for now {mention(present.id)} stands in for you both.")
            lines += await self._limits_of(present, person)
        lines.append("You can still answer, and a mention of a group still reaches you. `/sayso back` ends this early.")
        return "\n".join(lines)

    async def _limits_of(self, stand_in: Person, person: Person) -> list[str]:
        lines, name = [], mention(stand_in.id)
        if not await self._is_named_by_a_rule(stand_in):
            lines.append(
                f"Warning: no rule makes {name} an approver, so they may answer nothing unless a request names them."
                " An admin can change that with `/sayso set approvers`."
            )
        if waiting := await waiting_for(Rights(self._people, person), self._gate):
            rights = Rights(self._people, stand_in)
            shared = sum([await rights.may_answer(each) for each in waiting])
            lines.append(f"Waiting for you now: {len(waiting):,}. Of those, {name} may answer {shared or 'none'}.")
        return lines

    async def _is_named_by_a_rule(self, person: Person) -> bool:
        rules = *self._gate.rules, (DEFAULTS | self._gate.rules.applying(None, None))["approvers"]
        named = {id for rule in rules for id in rule.people}
        return (person.admin and ADMINS in named) or person.among(await self._people.everyone(named))


def _read(words: list[str]) -> tuple[str, float]:
    """The name and the length of time, in either order."""
    words = [word for word in words if word.lower() not in _FILLERS]
    names = [word for word in words if _PERSON.fullmatch(word)]
    names = names or [word for word in words if not _PART_OF_A_TIME.fullmatch(word)]
    length = " ".join(word for word in words if word not in names)
    if len(set(names)) != 1 or not length:
        raise Refused(f"Name just one person. {_HOW}" if names[1:] and length else _HOW)
    try:
        return names[0], parse_duration(length, longest_s=_LONGEST_S)
    except Refused as error:
        raise Refused(f"{str(error).partition(' Give a unit')[0]} {_HOW}") from None
